#include "compiler/driver/script/Executor.h"

#include "compiler/driver/compile/Specialize.h"
#include "compiler/driver/script/CheckNumerics.h"
#include "compiler/driver/script/DryRun.h"
#include "compiler/driver/script/Queries.h"
#include "compiler/driver/script/RecordedScript.h"
#include "compiler/driver/script/WeightStore.h"
#include "runtime/data/Adopt.h"
#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "runtime/formats/Masks.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/step/Model.h"
#include "runtime/support/Counted.h"
#include "runtime/train/RunFolder.h"
#include "runtime/train/StartingWeights.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

class ScriptExecutor {
public:
  ScriptExecutor(CompilationUnit &unit, ScriptOptions options, const ResultHandler &handle,
                 const Log &log)
      : unit(unit), options(std::move(options)), handle(handle), log(log) {
    this->options.dataWarningsShown = true;
  }

  /// Throws before any work is done if a GPU is demanded and cannot be had.
  void chooseDevices() {
    if (options.device)
      placementOf(*options.device);
    for (const auto &lowered : unit.script().programs)
      placementOf(*lowered);
  }

  /// Stops at a statement that fails, which gets a diagnostic, or at a `train` that is suspended.
  ScriptOutcome run() {
    for (const Statement &statement : unit.script().statements) {
      try {
        std::visit([&](const auto &kind) { execute(kind, statement); }, statement.action);
      } catch (const std::exception &error) {
        unit.diagnostics().error(statement.span, error.what());
        return ScriptOutcome::Failed;
      }
      if (suspension)
        return *suspension;
    }
    return ScriptOutcome::Finished;
  }

  FirstLoad firstLoad;

private:
  void execute(const action::Print &print, const Statement &) { handle(result::Line{print.text}); }

  void execute(const action::PrintTensors &print, const Statement &statement) {
    std::string text = print.pieces.front();
    for (auto [index, tensor] : llvm::enumerate(compute(*statement.program)))
      text += rt::showTensor(tensor) + print.pieces[index + 1];
    handle(result::Line{text});
  }

  void execute(const action::SaveTensor &save, const Statement &statement) {
    const std::string path = pathToWrite(save.path);
    rt::writeTensor(path, compute(*statement.program).front());
    log.progress("saved a tensor of the shape {} to {}", rt::showShape(save.shape), path);
  }

  void execute(const action::Train &, const Statement &statement) {
    const LoweredProgram &unmasked = *statement.program;
    // The script goes on only if training completes, which gives all these tensors new values.
    rt::Weights start = store.take(unmasked);
    std::optional<LoweredProgram> masked;
    if (!rt::maskedNames(start).empty())
      masked = withMasks(unmasked, start);
    const LoweredProgram &lowered = masked ? *masked : unmasked;
    const rt::Artifact artifact = masked ? compile(lowered) : compileOnce(lowered);
    std::vector<std::string> settings;
    for (const auto &setting : lowered.program.settings)
      settings.push_back(fmt::format("{} {} ({})", setting->name, setting->value, setting->origin));
    log.progress("settings: {}", fmt::join(settings, ", "));
    if (lowered.trainIndex == 0)
      options.runDir = rt::chooseRunFolder(options, lowered.program.source_name);
    schema::ProgramT program = unit.withRecipe(lowered);
    rt::adoptPreprocessing(*program.dataset, store.savedPreprocessing(statement));
    rt::RunOptions placed = options;
    placed.device = placementOf(lowered).device;
    placed.continuesEarlierTrain = !inheritedWeights(unit.script(), lowered.trainIndex).empty();
    placed.recordsSameProgram = [&](const fs::path &folder) {
      return recordsSameProgram(folder, unmasked);
    };
    if (options.checksNumerics)
      placed.inspectNonFinite = [&](rt::Device &device, const rt::Call &step) {
        log.progress("replaying the step that diverged, one operation at a time");
        unit.diagnostics().add(findNonFiniteOperation(lowered, unit, device, step));
      };
    rt::TrainResult trained = rt::train(artifact, program, placed, std::move(start),
                                        static_cast<int>(lowered.trainIndex));
    handle(result::Training{trained});
    if (!trained.complete()) {
      suspension = trained.outcome == rt::Outcome::Paused ? ScriptOutcome::Paused
                                                          : ScriptOutcome::Interrupted;
      return;
    }
    store.put(lowered, std::move(trained.weights));
    store.noteTraining(lowered, std::move(trained.preprocessing));
  }

  void execute(const action::Save &save, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const std::string path = pathToWrite(save.path);
    // Only compiled code can draw the weights that have no value yet.
    rt::Weights weights = store.weightsOf(lowered);
    if (!store.hasAllOf(lowered))
      weights = modelOf(compile(withMasks(lowered, weights)), lowered, weights)->weights();
    schema::PreprocessingT preprocessing = store.savedPreprocessing(statement);
    preprocessing.initial = store.isInitial(lowered);
    rt::writeWeights(path, weights, preprocessing);
    log.progress("saved {} to {}", lowered.program.model, path);
  }

  void execute(const action::Load &load, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const std::string path = pathToRead(load.path);
    store.put(lowered, &statement == firstLoad.statement
                           ? std::move(firstLoad.weights)
                           : rt::readSoundWeights(path, manifestOf(lowered)));
    store.noteLoad(lowered, rt::readPreprocessing(path).value_or(schema::PreprocessingT()));
  }

  void execute(const action::InferRows &infer, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const std::vector<rt::Array> parts = modelToInfer(lowered)->infer(
        rt::readInputCells(infer.rows, lowered.inputs, store.inputPreprocessing(statement)));
    for (int64_t row = 0; row < std::ssize(infer.rows); ++row) {
      result::Prediction prediction{lowered.program.model, infer.rows[row]};
      for (const rt::Array &part : parts) {
        std::vector<float> &values = prediction.outputs.emplace_back();
        for (int64_t column = 0; column < part.rowWidth(); ++column)
          values.push_back(static_cast<float>(part.at(row * part.rowWidth() + column)));
      }
      handle(std::move(prediction));
    }
  }

  void execute(const action::InferFile &infer, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const std::string output = pathToWrite(infer.output, lowered.outputParts);
    const int64_t rows = modelToInfer(lowered)->inferFile(pathToRead(infer.input), output,
                                                          store.inputPreprocessing(statement));
    log.progress("wrote {} to {}", rt::counted(rows, "prediction"), output);
  }

  void execute(const action::Generate &generate, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const schema::PreprocessingT preprocessing = store.inputPreprocessing(statement);
    const std::vector<int32_t> prompt =
        promptTokens(generate, preprocessing, *lowered.program.dataset);
    const auto sampler = modelToInfer(lowered);
    std::string text;
    const auto show = [&](int32_t token) {
      const std::string piece = token < std::ssize(preprocessing.characters)
                                    ? preprocessing.characters[token]
                                    : fmt::format("{}{}", text.empty() ? "" : " ", token);
      text += piece;
      handle(result::Token{piece});
    };
    if (!generate.text.empty() || !generate.tokens.empty())
      std::ranges::for_each(prompt, show);
    sampler->generate(prompt, generate.length, show);
    handle(result::Generation{lowered.program.model, text});
  }

  /// Moves a path into the output folder, if there is one. `parts` is as for `rt::predictionFiles`.
  std::string pathToWrite(const std::string &path, size_t parts = 1) {
    if (std::error_code absent; options.outputFolder.empty() || fs::is_other(path, absent))
      return path;
    fs::path moved = options.outputFolder;
    for (const fs::path &part : fs::path(path).lexically_normal().relative_path())
      moved /= part == ".." ? "up" : part;
    rt::makeFolder(moved.parent_path());
    for (const fs::path &file : rt::predictionFiles(path, parts))
      movedFiles[rt::OutputGuard::canonicalPath(file)] = moved.parent_path() / file.filename();
    return moved;
  }

  /// Finds a file in the output folder if the script has written it there.
  std::string pathToRead(const std::string &path) const {
    const auto found = movedFiles.find(rt::OutputGuard::canonicalPath(path));
    return found == movedFiles.end() ? path : found->second.string();
  }

  const Placement &placementOf(schema::Device wanted) {
    if (!placements.contains(wanted))
      announce(placements.emplace(wanted, place(wanted)).first->second.choice);
    return placements.at(wanted);
  }

  const Placement &placementOf(const LoweredProgram &lowered) {
    return placementOf(options.device.value_or(deviceOf(lowered)));
  }

  rt::Artifact compile(const LoweredProgram &lowered) {
    return compileToRun(
        lowered, {.kernels = options.kernels, .tunes = options.tunes, .threads = options.threads},
        placementOf(lowered), log);
  }

  /// Programs are told apart by address, so this is only for those that the script owns.
  const rt::Artifact &compileOnce(const LoweredProgram &lowered) {
    if (!artifacts.contains(&lowered))
      artifacts.emplace(&lowered, compile(lowered));
    return artifacts.at(&lowered);
  }

  std::vector<rt::Array> compute(const LoweredProgram &lowered) {
    return modelOf(compileOnce(lowered), lowered, store.weightsOf(lowered))->compute();
  }

  /// On the CPU, pruned weights get a library of their own, whose kernels skip their zeros.
  std::unique_ptr<rt::Model> modelToInfer(const LoweredProgram &lowered) {
    const rt::Weights weights = store.weightsOf(lowered);
    if (rt::maskedNames(weights).empty() || placementOf(lowered).device != schema::Device::Cpu)
      return modelOf(compileOnce(lowered), lowered, weights);
    return modelOf(compile(withSparseKernels(lowered, weights)), lowered, weights);
  }

  std::unique_ptr<rt::Model> modelOf(const rt::Artifact &artifact, const LoweredProgram &lowered,
                                     const rt::Weights &weights) {
    auto model = std::make_unique<rt::Model>(artifact, weights, lowered.seed, options.threads,
                                             placementOf(lowered).device);
    // Training announces its own choice of device.
    if (!lowered.program.training)
      announce(model->deviceChoice());
    return model;
  }

  void announce(const std::string &choice) {
    if (!choice.empty() && announced.insert(choice).second)
      log.progress("{}", choice);
  }

  CompilationUnit &unit;
  ScriptOptions options;
  const ResultHandler &handle;
  const Log &log;
  WeightStore store;
  std::optional<ScriptOutcome> suspension;
  std::map<fs::path, fs::path> movedFiles;
  std::map<const LoweredProgram *, rt::Artifact> artifacts;
  std::map<schema::Device, Placement> placements;
  std::set<std::string> announced;
};

bool resumesFirstRelease(const ScriptOptions &options, const std::string &sourceName) {
  if (!options.resume)
    return false;
  const auto folder = options.runDir.empty() ? rt::findLatestRun(sourceName) : options.runDir;
  return folder && rt::beganUnderFirstRelease(rt::RunFiles(*folder));
}

void warnOfUnusedOptions(CompilationUnit &unit, const ScriptOptions &options) {
  if (!unit.trains() && (options.resume || options.stopAfter || !options.runDir.empty() ||
                         !options.onMetrics.empty() || options.checksNumerics))
    unit.diagnostics().warning(
        {}, "this script trains nothing, so `--run-dir`, `--resume`, "
            "`--stop-after`, `--on-metrics` and `--check-numerics` have no effect");
  const auto skips = [](const auto &setting) {
    return setting->name == "on_nonfinite" && setting->value == "skip";
  };
  for (const auto &lowered : unit.script().programs)
    if (options.checksNumerics && std::ranges::any_of(lowered->program.settings, skips))
      unit.diagnostics()
          .warning({}, fmt::format("`{}` trains with `on_nonfinite skip`, so `--check-numerics` "
                                   "has no step to check",
                                   lowered->program.model))
          .help("add `--set train.on_nonfinite=stop`");
}

} // namespace

ScriptOutcome runScript(CompilationUnit &unit, const ScriptOptions &options,
                        const ResultHandler &handle, const Log &log) {
  ScriptExecutor executor(unit, options, handle, log);
  FileHost host(resumesFirstRelease(options, unit.file().name()));
  if (unit.evaluate(host)) {
    warnOfUnusedOptions(unit, options);
    executor.firstLoad =
        dryRun(unit, options.runDir, /*replacesFiles=*/options.outputFolder.empty());
  } else {
    // A faulty script keeps only its prints, which help to find the cause.
    executor.run();
  }
  if (!unit.report(log))
    return ScriptOutcome::Failed;
  executor.chooseDevices();
  const ScriptOutcome outcome = executor.run();
  return unit.report(log) ? outcome : ScriptOutcome::Failed;
}

} // namespace voltaic::driver
