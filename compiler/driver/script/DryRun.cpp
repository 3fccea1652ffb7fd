#include "compiler/driver/script/DryRun.h"

#include "compiler/driver/script/WeightStore.h"
#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "runtime/exec/Device.h"
#include "runtime/train/StartingWeights.h"

namespace voltaic::driver {
namespace {

/// Each `check` throws for a statement that would fail, and notes its effect on files and weights.
class StatementChecker {
public:
  StatementChecker(CompilationUnit &unit, const fs::path &runDir, bool replacesFiles)
      : diagnostics(unit.diagnostics()), guard(unit.outputGuard()), replacesFiles(replacesFiles) {
    guard.protectRun(runDir);
  }

  void check(const action::Print &, const Statement &) {}
  void check(const action::PrintTensors &, const Statement &) {}

  void check(const action::Train &, const Statement &statement) {
    hasTrained = true;
    markInitialized(*statement.program);
    store.noteTraining(*statement.program, std::nullopt);
  }

  void check(const action::InferRows &infer, const Statement &statement) {
    if (const auto preprocessing = preprocessingOf(statement))
      rt::readInputCells(infer.rows, statement.program->inputs, *preprocessing);
  }

  void check(const action::InferFile &infer, const Statement &statement) {
    const auto &[input, output] = infer;
    if (resolved(input) == resolved(output))
      rt::fail("the predictions would replace their own input, `{}`", input);
    const bool inputIsMade = isMadeByScript(input);
    wasRead.insert(resolved(input));
    for (const fs::path &file : rt::predictionFiles(output, statement.program->outputParts))
      willWrite(file, /*isWeights=*/false);
    if (inputIsMade)
      return;
    if (!fs::exists(input))
      rt::fail("cannot read `{}`: there is no such file", input);
    // Reading a pipe would empty it. The warnings are shown when the statement really runs.
    rt::Warnings unshown;
    if (const auto preprocessing = preprocessingOf(statement);
        preprocessing && !fs::is_other(input))
      rt::readInputFile(input, statement.program->inputs, *preprocessing, unshown);
  }

  void check(const action::Generate &generate, const Statement &statement) {
    if (const auto preprocessing = preprocessingOf(statement))
      promptTokens(generate, *preprocessing, *statement.program->program.dataset);
  }

  void check(const action::SaveTensor &save, const Statement &) {
    rt::checkTensorFile(save.path, save.shape);
    willWrite(save.path, /*isWeights=*/false);
  }

  void check(const action::Save &save, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    const bool isInitial = store.isInitial(lowered);
    const bool losesTraining = isInitial && holdsTraining(save.path);
    willWrite(save.path, /*isWeights=*/true);
    if (losesTraining) {
      diagnostics
          .error(statement.span,
                 fmt::format("`{}` has weights that have not been trained or loaded, so "
                             "saving it would replace `{}` with initial weights",
                             lowered.program.model, save.path))
          .help("`train` or `load` the model first, choose another name, or delete that file");
      return;
    }
    if (llvm::none_of(lowered.identities,
                      [&](auto &it) { return initialized.contains(it.second); }))
      diagnostics.warning(
          statement.span,
          fmt::format("`{}` has not been trained or loaded, so this saves its initial weights",
                      lowered.program.model));
    (saved[resolved(save.path)] = store.savedPreprocessing(statement)).initial = isInitial;
  }

  void check(const action::Load &load, const Statement &statement) {
    const LoweredProgram &lowered = *statement.program;
    markInitialized(lowered);
    loaded.insert(resolved(load.path));
    if (isMadeByScript(load.path)) {
      const auto own = saved.find(resolved(load.path));
      return store.noteLoad(lowered,
                            own == saved.end() ? std::nullopt : std::optional(own->second));
    }
    store.noteLoad(lowered, FileHost().preprocessingIn(load.path, 0));
    rt::Weights weights = rt::readSoundWeights(load.path, manifestOf(lowered));
    rt::readPreprocessing(load.path);
    if (!firstLoad.statement && !hasTrained)
      firstLoad = {&statement, std::move(weights)};
  }

  FirstLoad firstLoad;

private:
  static fs::path resolved(const fs::path &path) { return rt::OutputGuard::canonicalPath(path); }

  void markInitialized(const LoweredProgram &lowered) {
    for (const auto &[name, identity] : lowered.identities)
      initialized.insert(identity);
  }

  /// Returns nothing if the preprocessing depends on a file that the script has yet to make.
  std::optional<schema::PreprocessingT> preprocessingOf(const Statement &statement) const {
    if (statement.preprocessing.statisticsFrom >= 0 &&
        statement.preprocessing.known.statistics.empty())
      return std::nullopt;
    return store.inputPreprocessing(statement);
  }

  /// Whether the file will by then hold anything but weights that were saved as initial.
  bool holdsTraining(const fs::path &path) const {
    if (const auto own = saved.find(resolved(path)); own != saved.end())
      return !own->second.initial;
    if (!replacesFiles || !fs::is_regular_file(path) || fs::is_empty(path))
      return false;
    const rt::SavedPreprocessing preprocessing = FileHost().preprocessingIn(path, 0);
    return !preprocessing || !preprocessing->initial;
  }

  bool isMadeByScript(const fs::path &path) const {
    return written.contains(resolved(path)) || guard.isInRun(path);
  }

  /// A script may write a file and read it later, and may save weights over those it has loaded.
  void willWrite(const fs::path &path, bool isWeights) {
    const bool wasLoaded = loaded.contains(resolved(path));
    const bool isOwn = !written.insert(resolved(path)).second;
    guard.check(path);
    if (wasLoaded ? !isWeights : wasRead.contains(resolved(path)) && !isOwn)
      rt::fail("writing `{}` would replace a file that the script has read", path.string());
  }

  lang::Diagnostics &diagnostics;
  rt::OutputGuard guard;
  bool replacesFiles;
  bool hasTrained = false;
  WeightStore store;
  /// The ids of the weights that a `train` or a `load` has set.
  std::set<int64_t> initialized;
  /// The preprocessing that the script has saved with the weights in each file.
  std::map<fs::path, schema::PreprocessingT> saved;
  std::set<fs::path> written, loaded, wasRead;
};

} // namespace

FirstLoad dryRun(CompilationUnit &unit, const fs::path &runDir, bool replacesFiles) {
  StatementChecker checker(unit, runDir, replacesFiles);
  for (const Statement &statement : unit.script().statements) {
    try {
      std::visit([&](const auto &kind) { checker.check(kind, statement); }, statement.action);
    } catch (const std::runtime_error &error) {
      unit.diagnostics().error(statement.span, error.what());
    }
  }
  return std::move(checker.firstLoad);
}

void checkScript(CompilationUnit &unit) {
  if (!unit.evaluate())
    return;
  for (const auto &lowered : unit.script().programs) {
    try {
      const schema::ManifestT manifest = manifestForDeviceOf(*lowered);
      rt::requireMemory(manifest, *manifest.variants.front());
    } catch (const rt::Error &error) {
      unit.diagnostics().error({}, error.what());
    }
  }
  dryRun(unit);
}

} // namespace voltaic::driver
