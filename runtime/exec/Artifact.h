// Loads a compiled library, and looks up its entries.
#pragma once

#include "runtime/abi/Entries.h"
#include "runtime/abi/voltaic_abi.h"
#include "runtime/support/Shape.h"

#include <filesystem>
#include <memory>

namespace voltaic::rt {

using schema::EntryKey;
using schema::EntryKind;

/// A compiled model, loaded and checked. Copies share one loaded library.
class Artifact {
public:
  /// `variant` names the code to run; empty picks the best that this processor supports.
  static Artifact load(const std::filesystem::path &file, std::string_view variant = {});
  /// Loads a shared object from memory. `name` stands for it in messages.
  static Artifact fromBytes(std::string_view bytes, const std::string &name,
                            std::string_view variant = {});

  const std::string &name() const;
  const schema::ManifestT &manifest() const;
  /// The version of docs/numerics.md that the code was compiled for.
  uint32_t numericsVersion() const;
  const schema::VariantT &variant() const;
  /// The number of processes that the artifact trains on.
  int64_t ranks() const { return manifest().program ? manifest().program->ranks : 1; }

  bool has(const EntryKey &key) const { return schema::findEntry(manifest(), key) != nullptr; }
  /// The index of an entry in the manifest. Throws if there is no such entry.
  uint32_t indexOf(const EntryKey &key) const;
  const schema::EntryT &entry(const EntryKey &key) const {
    return *manifest().entries[indexOf(key)];
  }
  voltaic_entry_t code(uint32_t entry) const;

private:
  struct Library;
  std::shared_ptr<const Library> library;
};

/// Reads the manifest of an artifact for any architecture, without running any of its code.
schema::ManifestT readManifest(const std::filesystem::path &file);

/// Names the model in a message.
inline std::string modelName(const schema::ManifestT &manifest) {
  return manifest.program ? "`" + manifest.program->model + "`" : "the model";
}

} // namespace voltaic::rt
