#include "compiler/driver/package/CHeader.h"

#include "compiler/driver/package/Embedded.h"
#include "runtime/abi/DType.h"
#include "runtime/exec/Artifact.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

namespace voltaic::driver {
namespace {

using Ports = std::vector<std::unique_ptr<schema::PortT>>;

class HeaderWriter {
public:
  explicit HeaderWriter(const schema::ManifestT &manifest)
      : manifest(manifest), prefix("VT_" + macroCase(manifest.program->model)) {}

  std::string write() {
    text = fmt::format("{0} Do not edit. */\n{1}\n#ifndef {2}_H\n#define {2}_H\n", kHeaderBanner,
                       embedded::voltaic_abi, prefix);
    section("Equals the manifest's, if this header belongs to the library.");
    define("GRAPH_HASH", fmt::format("\"{}\"", manifest.graph_hash));
    rows();
    variants();
    entries();
    state();
    return text + "\n#endif\n";
  }

private:
  void section(std::string_view comment) { text += fmt::format("\n/* {} */\n", comment); }

  template <typename Value>
  void define(std::string_view name, const Value &value) {
    text += fmt::format("#define {}_{} {}\n", prefix, name, value);
  }

  /// Numbers a name that is taken, since `a.b` and `a_b` would otherwise share a macro.
  std::string unique(std::string_view name) {
    std::string macro = macroCase(name);
    for (int copy = 2; !taken.insert(macro).second; ++copy)
      macro = fmt::format("{}_{}", macroCase(name), copy);
    return macro;
  }

  void shape(const std::string &name, schema::DType type, const std::vector<int64_t> &sizes) {
    define(name + "_ELEMENTS",
           fmt::format("{} /* {} */", rt::elementCount(sizes), tensorType(type, sizes)));
    if (!sizes.empty())
      define(name + "_SHAPE", fmt::format("{{{}}}", fmt::join(sizes, ", ")));
  }

  /// Defines the sizes of rows, which a caller of voltaic.h needs.
  void rows() {
    section("For voltaic.h: the most rows of a step, and one row of each argument and result.");
    if (manifest.program->training)
      define("TRAIN_ROWS", manifest.program->training->rows_per_step);
    rowsOf(schema::EntryKind::Infer, &schema::EntryT::inputs, schema::Role::Input, "INPUT");
    rowsOf(schema::EntryKind::Train, &schema::EntryT::inputs, schema::Role::Target, "TARGET");
    rowsOf(schema::EntryKind::Infer, &schema::EntryT::outputs, schema::Role::Prediction, "OUTPUT");
  }

  void rowsOf(schema::EntryKind kind, Ports schema::EntryT::*side, schema::Role role,
              const std::string &noun) {
    const schema::EntryT *entry = schema::findEntry(manifest, {kind});
    if (!entry)
      return;
    int count = 0;
    for (const auto &port : entry->*side)
      if (port->role == role)
        shape(fmt::format("{}_{}", noun, count++), port->type,
              {port->shape.begin() + 1, port->shape.end()});
    define(noun + "_COUNT", count);
  }

  void variants() {
    section("Call the first variant whose features the processor has. Scratch is per worker.");
    define("VARIANT_COUNT", manifest.variants.size());
    for (size_t index = 0; index < manifest.variants.size(); ++index) {
      const schema::VariantT &variant = *manifest.variants[index];
      const std::string name = fmt::format("VARIANT_{}", index);
      define(name + "_FEATURES", fmt::format("\"{}\"", fmt::join(variant.cpu_features, " ")));
      define(name + "_STATE_BYTES", variant.state_bytes);
      define(name + "_ARENA_BYTES", variant.arena_bytes);
      define(name + "_SCRATCH_BYTES", variant.scratch_bytes);
    }
    define("ENTRY_COUNT", manifest.entries.size());
  }

  void entries() {
    std::set<size_t> stateEntries;
    for (const auto &tensor : manifest.state)
      stateEntries.insert({tensor->import_entry, tensor->export_entry});
    for (size_t index = 0; index < manifest.entries.size(); ++index) {
      if (stateEntries.contains(index))
        continue;
      const schema::EntryT &entry = *manifest.entries[index];
      const std::string name = unique(entry.name);
      section(fmt::format("The entry `{}`, and the place of each of its buffers.", entry.name));
      define("ENTRY_" + name, index);
      ports(name + "_IN", entry.inputs);
      ports(name + "_OUT", entry.outputs);
    }
  }

  void ports(const std::string &side, const Ports &list) {
    define(side + "_COUNT", list.size());
    for (size_t index = 0; index < list.size(); ++index) {
      const schema::PortT &port = *list[index];
      const bool roleSuffices = std::ranges::count(list, port.role, &schema::PortT::role) == 1;
      const std::string role = llvm::convertToSnakeFromCamelCase(schema::EnumNameRole(port.role));
      const std::string name =
          unique(fmt::format("{}_{}{}", side, role, roleSuffices ? "" : "_" + port.name));
      define(name, index);
      shape(name, port.type, port.shape);
    }
  }

  void state() {
    section("The entries that copy each tensor from one input, or to one output.");
    for (const auto &tensor : manifest.state) {
      const std::string name = unique("state_" + tensor->name);
      define(name + "_IMPORT", tensor->import_entry);
      define(name + "_EXPORT", tensor->export_entry);
      shape(name, tensor->type, tensor->shape);
    }
  }

  const schema::ManifestT &manifest;
  std::string prefix;
  std::string text;
  std::set<std::string> taken;
};

} // namespace

std::string cHeader(const schema::ManifestT &manifest) { return HeaderWriter(manifest).write(); }

std::string macroCase(std::string_view name) {
  std::string macro;
  for (char c : name)
    macro += llvm::isAlnum(c) ? llvm::toUpper(c) : '_';
  return macro;
}

std::string tensorType(schema::DType type, const std::vector<int64_t> &shape) {
  return fmt::format("{}[{}]", schema::nameOf(type), fmt::join(shape, ", "));
}

} // namespace voltaic::driver
