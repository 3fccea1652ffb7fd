// Keeps the places of the source out of generated code, so that it serves every script with the
// same graph. The passes work on a copy that has numbers for places and messages, and the manifest
// gets those of the script at hand just before linking.
#pragma once

#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::pipeline {

/// Two graphs with the same hash for `HashScope::Library` get the same numbers.
class Places {
public:
  explicit Places(mlir::ModuleOp graph);

  mlir::OwningOpRef<mlir::ModuleOp> numberedCopy() const;
  /// Returns the place that a location of the copy stands for. Any other stands for itself.
  mlir::Location resolve(mlir::Location location) const;
  /// Replaces the numbers in a manifest that was made from such a copy.
  void resolve(schema::ManifestT &manifest) const;

private:
  void resolve(std::string &file, uint32_t &line) const;
  void resolve(std::vector<std::unique_ptr<schema::GpuCommandT>> &commands) const;

  mlir::ModuleOp graph;
  std::vector<mlir::Location> locations;
  /// The message of each check, which names its place.
  std::vector<llvm::StringRef> messages;
};

} // namespace voltaic::pipeline
