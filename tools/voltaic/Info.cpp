// `info` and `version`. The text that `info` prints is a view of its JSON, so the two agree.
#include "lang/Parser.h"
#include "runtime/backends/cuda/Gpu.h"
#include "runtime/backends/cuda/Launches.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/support/Buffer.h"
#include "tools/voltaic/CHeader.h"
#include "tools/voltaic/Embedded.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Session.h"

#include <fmt/ranges.h>
#include <llvm/Config/llvm-config.h>
#include <nlohmann/json.hpp>

#include <map>

namespace voltaic::driver {
namespace {

void countStatements(const lang::Block &block, std::map<std::string, int64_t> &counts) {
  for (const lang::Stmt &statement : block) {
    ++counts[std::string(lang::kindName(statement))];
    for (const lang::Block *inner : lang::blocksOf(statement))
      countStatements(*inner, counts);
  }
}

Json tensorsOf(const schema::ManifestT &manifest, schema::StateKind kind) {
  Json tensors = Json::array();
  for (const auto &tensor : manifest.state)
    if (tensor->kind == kind)
      tensors.push_back({{"name", tensor->name},
                         {"type", tensorType(tensor->type, tensor->shape)},
                         {"shape", tensor->shape},
                         {"count", rt::elementCount(tensor->shape)}});
  return tensors;
}

Json describeGpuCode(const schema::ManifestT &manifest) {
  const schema::GpuCodeT &code = *manifest.gpu;
  Json gpu{{"name", fmt::format("sm_{}", code.architecture)},
           {"state_bytes", code.state_bytes},
           {"arena_bytes", code.arena_bytes},
           {"total_bytes", rt::cuda::planBytes(manifest)}};
  // A script is planned, but not compiled.
  if (!code.ptx.empty())
    gpu.update({{"ptx_bytes", code.ptx.size()},
                {"cuda", rt::cuda::showCudaVersion(static_cast<int>(code.cuda_version))}});
  return gpu;
}

Json describeModel(const schema::ManifestT &manifest) {
  const schema::ProgramT &program = *manifest.program;
  Json model{{"model", program.model},
             {"weights", tensorsOf(manifest, schema::StateKind::Weight)},
             {"state", tensorsOf(manifest, schema::StateKind::ModelState)}};
  int64_t parameters = 0;
  for (const Json &weight : model["weights"])
    parameters += weight["count"].get<int64_t>();
  model["parameters"] = parameters;
  if (program.training && program.dataset) {
    model["dataset"] = program.dataset->name;
    model["rows_per_step"] = program.training->rows_per_step;
    model["flops_per_step"] = flopsPerStep(manifest);
  }
  model["settings"] = Json::array();
  for (const auto &setting : program.settings)
    model["settings"].push_back(
        {{"name", setting->name}, {"value", setting->value}, {"origin", setting->origin}});
  if (manifest.kernels == schema::Kernels::OneDnn)
    model["settings"].push_back(
        {{"name", "kernels"}, {"value", "onednn"}, {"origin", "--kernels"}});
  model["variants"] = Json::array();
  for (const auto &variant : manifest.variants)
    model["variants"].push_back({{"name", variant->name},
                                 {"state_bytes", variant->state_bytes},
                                 {"arena_bytes", variant->arena_bytes},
                                 {"scratch_bytes", variant->scratch_bytes}});
  if (manifest.gpu)
    model["gpu"] = describeGpuCode(manifest);
  return model;
}

std::string grouped(const Json &count) {
  return fmt::format("{}", fmt::group_digits(count.get<int64_t>()));
}

void printModel(const Json &model) {
  auto text = [](const Json &value) { return value.get<std::string>(); };
  auto row = [](std::string_view label, std::string_view value) {
    printLine(fmt::format("  {:<26} {}", label, value));
  };
  printLine(fmt::format("\nmodel {}{}", text(model["model"]),
                        model.contains("dataset") ? ", trained on " + text(model["dataset"]) : ""));
  for (const Json &weight : model["weights"])
    row(text(weight["name"]),
        fmt::format("{:<18} {:>11}", text(weight["type"]), grouped(weight["count"])));
  row("parameters", fmt::format("{:>30}", grouped(model["parameters"])));
  for (const Json &tensor : model["state"])
    row(text(tensor["name"]), text(tensor["type"]) + " (state)");
  printLine("");
  for (const Json &setting : model["settings"])
    row(text(setting["name"]),
        fmt::format("{} ({})", text(setting["value"]), text(setting["origin"])));
  if (model.contains("dataset"))
    row("one step", fmt::format("{}, {} FLOPs", counted(model["rows_per_step"], "row"),
                                grouped(model["flops_per_step"])));
  for (const Json &variant : model["variants"])
    row("memory on " + text(variant["name"]),
        fmt::format("{} of state, {} of temporaries, {} a thread",
                    rt::showBytes(variant["state_bytes"]), rt::showBytes(variant["arena_bytes"]),
                    rt::showBytes(variant["scratch_bytes"])));
  if (!model.contains("gpu"))
    return;
  const Json &gpu = model["gpu"];
  row("memory on " + text(gpu["name"]),
      fmt::format("{} of state, {} of temporaries, {} with one batch",
                  rt::showBytes(gpu["state_bytes"]), rt::showBytes(gpu["arena_bytes"]),
                  rt::showBytes(gpu["total_bytes"])));
  if (gpu.contains("ptx_bytes"))
    row("GPU code", fmt::format("{} of PTX, for a driver of CUDA {} or later",
                                rt::showBytes(gpu["ptx_bytes"]), text(gpu["cuda"])));
}

int show(const Input &input, Json report, const std::string &summary, const Json &models) {
  if (input.json) {
    report["models"] = models;
    printJson(report);
    return kSuccess;
  }
  printLine(fmt::format("{}: {}", input.file.string(), summary));
  for (const Json &model : models)
    printModel(model);
  return kSuccess;
}

int infoOnLibrary(const Input &input) {
  const schema::ManifestT manifest = rt::readManifest(input.file);
  if (!manifest.program)
    rt::fail("{} has a damaged manifest; compile or copy it again", input.file.string());
  return show(input,
              {{"compiler_version", manifest.compiler_version},
               {"source", manifest.program->source_name},
               {"graph_hash", manifest.graph_hash}},
              fmt::format("compiled from {} by voltaic {}", manifest.program->source_name,
                          manifest.compiler_version),
              Json::array({describeModel(manifest)}));
}

int infoOnSource(const Input &input) {
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  std::map<std::string, int64_t> counts;
  countStatements(lang::parse(session.file(), session.diagnostics()).statements, counts);
  int64_t total = 0;
  std::vector<std::string> kinds;
  for (const auto &[kind, count] : counts) {
    total += count;
    kinds.push_back(fmt::format("{} {}", count, kind));
  }
  Json models = Json::array();
  for (const auto &lowered : session.script().programs)
    models.push_back(describeModel(manifestForDeviceOf(*lowered)));
  const int64_t warnings = session.count(lang::Severity::Warning);
  return show(input, {{"statements", total}, {"by_kind", counts}, {"warnings", warnings}},
              fmt::format("{}{}, {}", counted(total, "statement"),
                          kinds.empty() ? "" : fmt::format(" ({})", fmt::join(kinds, ", ")),
                          counted(warnings, "warning")),
              models);
}

} // namespace

int info(const Input &input) {
  const bool isCheckpoint =
      std::filesystem::is_regular_file(input.file) && rt::isCheckpoint(input.file);
  if (!isCheckpoint && !isLibrary(input.file))
    return infoOnSource(input);
  if (!input.settings.overrides.empty() || input.settings.seed)
    rt::fail<rt::UsageError>("`info` takes `--set`, `--config` and `--seed` only with a .vt file");
  if (!isCheckpoint)
    return infoOnLibrary(input);
  printLine(llvm::StringRef(rt::describeCheckpoint(input.file, input.json)).rtrim('\n'));
  return kSuccess;
}

int version(bool json) {
  if (json)
    printJson({{"version", kVersion},
               {"abi", VOLTAIC_ABI_VERSION},
               {"numerics", VOLTAIC_NUMERICS_VERSION},
               {"llvm", LLVM_VERSION_STRING}});
  else
    printLine(fmt::format("voltaic {} (ABI {}, numerics {}, LLVM {})", kVersion,
                          VOLTAIC_ABI_VERSION, VOLTAIC_NUMERICS_VERSION, LLVM_VERSION_STRING));
  return kSuccess;
}

} // namespace voltaic::driver
