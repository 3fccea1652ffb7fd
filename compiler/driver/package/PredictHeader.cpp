// Generates the C function that infers with a library's embedded weights.
#include "compiler/driver/package/CHeader.h"
#include "compiler/driver/package/Embedded.h"
#include "compiler/pipeline/Manifest.h"
#include "runtime/abi/DType.h"
#include "runtime/exec/Artifact.h"
#include "runtime/support/Threefry.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

namespace voltaic::driver {
namespace {

using schema::Role;
using Ports = std::vector<std::unique_ptr<schema::PortT>>;

constexpr std::string_view kModelPart = R"(
{shared}
#ifndef {prefix}_PREDICT_H
#define {prefix}_PREDICT_H

/* The fingerprint of the weights inside the library. */
#define {prefix}_WEIGHTS "{fingerprint}"
/* The rows that are computed at once, and the elements in one row of each argument. */
#define {prefix}_BATCH {batch}
{widths}#define {prefix}_WORKSPACE_BYTES {workspace}

/* Predicts for `rows` rows, which it standardizes if training did, and returns a VOLTAIC_PREDICT_
 * status. `workspace` is {prefix}_WORKSPACE_BYTES that no other thread is using, or NULL to have
 * them allocated for this call. */
static inline int {function}_predict({parameters}, int64_t rows, void *workspace) {{
  static const voltaic_predict_port_v1_t ports[] = {{
      {ports}}};
  const void *const given[] = {{{given}}};
  void *buffers[{port_count}];
  const int64_t entry =
      !voltaic_manifest_has_v1({manifest_bytes}, {hash_offset}, {prefix}_GRAPH_HASH) ? -1
      : !voltaic_manifest_has_v1({manifest_bytes}, {fingerprint_offset}, {prefix}_WEIGHTS) ? -1
{variants}      : -1;
  const voltaic_predict_plan_v1_t plan = {{
      entry, {prefix}_BATCH, {whole}, {scratch_offset}, {prefix}_WORKSPACE_BYTES, {input_count}, {port_count}, ports}};
  return voltaic_predict_v1(&plan, given, buffers, rows, workspace);
}}

#endif
)";

/// The ports as the C function sees them, and their places in the workspace.
struct Signature {
  Signature(std::string prefix, rt::Key key) : prefix(std::move(prefix)), key(key) {}

  uint64_t reserve(uint64_t bytes) {
    return std::exchange(workspace, workspace + llvm::alignTo(bytes, VOLTAIC_ALIGNMENT));
  }

  void add(const Ports &side) {
    const auto hasRows = [](const auto &port) {
      return port->role == Role::Input || port->role == Role::Prediction;
    };
    const bool isNumbered = llvm::count_if(side, hasRows) > 1;
    int number = 0;
    for (const auto &port : side) {
      std::string &argument = given.emplace_back("NULL");
      std::string kind;
      if (hasRows(port)) {
        argument = fmt::format("{}{}", port->role == Role::Input ? "input" : "output",
                               isNumbered ? std::to_string(number++) : "");
        kind = "ROWS, " + addParameter(*port, argument);
      } else if (schema::isCheck(port->role)) {
        kind = fmt::format("CHECK, {:d}", !port->shape.empty());
      } else if (port->role == Role::LiveRows) {
        kind = "LIVE, 0";
      } else {
        kind = fmt::format("WORD, {}u", key[port->role == Role::Key1]);
      }
      ports.push_back(
          fmt::format("{{VOLTAIC_PORT_{}, {}}}", kind,
                      reserve(rt::elementCount(port->shape) * schema::sizeOf(port->type))));
    }
  }

  /// Returns the name of the macro that holds the number of elements in one row of the port.
  std::string addParameter(const schema::PortT &port, const std::string &name) {
    batch = port.shape.front();
    const std::vector<int64_t> row(port.shape.begin() + 1, port.shape.end());
    const std::string macro = fmt::format("{}_{}_WIDTH", prefix, macroCase(name));
    widths += fmt::format("#define {} {} /* {} */\n", macro, rt::elementCount(row),
                          tensorType(port.type, row));
    parameters.push_back(fmt::format("{}{} *{}", port.role == Role::Input ? "const " : "",
                                     port.type == schema::DType::F32 ? "float" : "int32_t", name));
    return macro;
  }

  std::string prefix;
  rt::Key key;
  uint64_t workspace = 0;
  int64_t batch = 0;
  std::string widths;
  std::vector<std::string> parameters, ports, given;
};

/// Returns the lines of a conditional expression that picks the entry of the first usable variant.
std::string chooseVariant(const schema::ManifestT &manifest, size_t entry) {
  std::string lines;
  for (const auto &variant : manifest.variants) {
    std::vector<std::string> tests;
    for (const std::string &feature : variant->cpu_features)
      tests.push_back(feature == "neon" ? "1"
                                        : fmt::format("__builtin_cpu_supports(\"{}\")", feature));
    lines += fmt::format("      : {} ? {}\n", fmt::join(tests, " &&\n        "), entry);
    entry += manifest.entries.size();
  }
  return lines;
}

} // namespace

std::string predictHeader(const schema::ManifestT &manifest, int64_t seed) {
  const schema::ProgramT &program = *manifest.program;
  if (!program.embedded)
    return "";
  const auto entry =
      std::ranges::find(manifest.entries, schema::EntryKey{schema::EntryKind::Predict},
                        [](const auto &one) { return schema::keyOf(*one); });
  uint64_t arena = 0;
  uint64_t scratch = 0;
  for (const auto &variant : manifest.variants) {
    arena = std::max(arena, variant->arena_bytes);
    scratch = std::max(scratch, variant->scratch_bytes);
  }
  Signature signature("VT_" + macroCase(program.model),
                      rt::streamKey(seed, rt::Stream::Evaluation));
  signature.reserve(arena);
  const uint64_t scratchOffset = signature.reserve(scratch);
  signature.add((*entry)->inputs);
  signature.add((*entry)->outputs);

  const std::string bytes = pipeline::serialize(manifest);
  using fmt::arg;
  return fmt::format(
      fmt::runtime(kModelPart), arg("shared", embedded::predict), arg("prefix", signature.prefix),
      arg("function", llvm::StringRef(signature.prefix).lower()),
      arg("fingerprint", program.embedded->fingerprint), arg("batch", signature.batch),
      arg("widths", signature.widths), arg("workspace", signature.workspace + VOLTAIC_ALIGNMENT),
      arg("parameters", llvm::join(signature.parameters, ", ")),
      arg("ports", llvm::join(signature.ports, ",\n      ")),
      arg("given", llvm::join(signature.given, ", ")), arg("port_count", signature.ports.size()),
      arg("input_count", (*entry)->inputs.size()), arg("manifest_bytes", bytes.size()),
      arg("hash_offset", bytes.find(manifest.graph_hash)),
      arg("fingerprint_offset", bytes.find(program.embedded->fingerprint)),
      arg("variants", chooseVariant(manifest, entry - manifest.entries.begin())),
      arg("whole", int{takesWholeBatches(**entry)}), arg("scratch_offset", scratchOffset));
}

} // namespace voltaic::driver
