// `info` and `version`. The text that `info` prints is a view of its JSON, so the two agree.
#include "compiler/driver/package/CHeader.h"
#include "lang/Parser.h"
#include "runtime/backends/Gpu.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Commands.h"

#include <llvm/Config/llvm-config.h>

namespace voltaic::cli {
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
           {"total_bytes", rt::gpuPlanBytes(manifest)}};
  // A script is only planned, so it has no PTX to describe.
  if (!code.ptx.empty())
    gpu.update({{"ptx_bytes", code.ptx.size()},
                {"cuda", rt::showCudaVersion(static_cast<int>(code.cuda_version))}});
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
    model["precision"] = schema::snakeCase(schema::EnumNamePrecision(program.training->precision));
    const schema::EntryT *step = schema::findEntry(manifest, {schema::EntryKind::Train});
    model["flops_per_step"] = step ? step->flops : 0;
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
  auto printField = [](std::string_view label, std::string_view value) {
    printLine("  {:<26} {}", label, value);
  };
  printLine("\nmodel {}{}", text(model["model"]),
            model.contains("dataset") ? ", trained on " + text(model["dataset"]) : "");
  for (const Json &weight : model["weights"])
    printField(text(weight["name"]),
               fmt::format("{:<18} {:>11}", text(weight["type"]), grouped(weight["count"])));
  printField("parameters", fmt::format("{:>30}", grouped(model["parameters"])));
  for (const Json &tensor : model["state"])
    printField(text(tensor["name"]), text(tensor["type"]) + " (state)");
  print("\n");
  for (const Json &setting : model["settings"])
    printField(text(setting["name"]),
               fmt::format("{} ({})", text(setting["value"]), text(setting["origin"])));
  if (model.contains("dataset"))
    printField("one step", fmt::format("{}, {} FLOPs", counted(model["rows_per_step"], "row"),
                                       grouped(model["flops_per_step"])));
  for (const Json &variant : model["variants"])
    printField("memory on " + text(variant["name"]),
               fmt::format("{} of state, {} of temporaries, {} a thread",
                           rt::showBytes(variant["state_bytes"]),
                           rt::showBytes(variant["arena_bytes"]),
                           rt::showBytes(variant["scratch_bytes"])));
  if (!model.contains("gpu"))
    return;
  const Json &gpu = model["gpu"];
  printField("memory on " + text(gpu["name"]),
             fmt::format("{} of state, {} of temporaries, {} with one batch",
                         rt::showBytes(gpu["state_bytes"]), rt::showBytes(gpu["arena_bytes"]),
                         rt::showBytes(gpu["total_bytes"])));
  if (gpu.contains("ptx_bytes"))
    printField("GPU code", fmt::format("{} of PTX, for a driver of CUDA {} or later",
                                       rt::showBytes(gpu["ptx_bytes"]), text(gpu["cuda"])));
}

void printInfo(const Flags &flags, Json report, const std::string &summary, const Json &models) {
  if (flags.json) {
    report["models"] = models;
    return printJson(report);
  }
  printLine("{}: {}", flags.file.string(), summary);
  for (const Json &model : models)
    printModel(model);
}

void infoOnLibrary(const Flags &flags) {
  const schema::ManifestT manifest = rt::readManifest(flags.file);
  if (!manifest.program)
    rt::fail("{} has a damaged manifest; compile or copy it again", flags.file.string());
  printInfo(flags,
            {{"compiler_version", manifest.compiler_version},
             {"source", manifest.program->source_name},
             {"graph_hash", manifest.graph_hash}},
            fmt::format("compiled from {} by voltaic {}", manifest.program->source_name,
                        manifest.compiler_version),
            Json::array({describeModel(manifest)}));
}

void infoOnSource(const Flags &flags) {
  CompilationUnit unit = flags.readScript();
  unit.evaluate();
  unit.stopOnErrors(flags.log());
  std::map<std::string, int64_t> counts;
  countStatements(lang::parse(unit.file(), unit.diagnostics()).statements, counts);
  int64_t total = 0;
  std::vector<std::string> kinds;
  for (const auto &[kind, count] : counts) {
    total += count;
    kinds.push_back(fmt::format("{} {}", count, kind));
  }
  Json models = Json::array();
  for (const auto &lowered : unit.script().programs)
    models.push_back(describeModel(manifestForDeviceOf(*lowered)));
  const int64_t warnings = unit.count(lang::Severity::Warning);
  printInfo(flags, {{"statements", total}, {"by_kind", counts}, {"warnings", warnings}},
            fmt::format("{}{}, {}", counted(total, "statement"),
                        kinds.empty() ? "" : fmt::format(" ({})", fmt::join(kinds, ", ")),
                        counted(warnings, "warning")),
            models);
}

} // namespace

void infoCommand(const Flags &flags) {
  const bool isCheckpoint = fs::is_regular_file(flags.file) && rt::isCheckpoint(flags.file);
  if (!isCheckpoint && !isLibrary(flags.file))
    return infoOnSource(flags);
  if (!flags.settings.overrides.empty() || flags.settings.seed)
    rt::fail<rt::UsageError>("`info` takes `--set`, `--config` and `--seed` only with a .vt file");
  if (!isCheckpoint)
    return infoOnLibrary(flags);
  printLine("{}", rt::trim(rt::describeCheckpoint(flags.file, flags.json), "\n"));
}

void versionCommand(const Flags &flags) {
  if (flags.json)
    printJson({{"version", VOLTAIC_VERSION},
               {"abi", VOLTAIC_ABI_VERSION},
               {"numerics", VOLTAIC_NUMERICS_VERSION},
               {"llvm", LLVM_VERSION_STRING}});
  else
    printLine("voltaic {} (ABI {}, numerics {}, LLVM {})", VOLTAIC_VERSION, VOLTAIC_ABI_VERSION,
              VOLTAIC_NUMERICS_VERSION, LLVM_VERSION_STRING);
}

} // namespace voltaic::cli
