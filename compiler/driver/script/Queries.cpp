#include "compiler/driver/script/Queries.h"

#include "runtime/formats/Masks.h"
#include "runtime/weights/Weights.h"

namespace voltaic::driver {

std::map<std::string, TrainedWeight> inheritedWeights(const frontend::Script &script,
                                                      int64_t trainIndex) {
  using ByName = std::map<std::string, TrainedWeight>;
  std::map<int64_t, TrainedWeight> byIdentity;
  std::map<fs::path, ByName> files;
  const auto trainedIn = [&](const LoweredProgram &model) {
    ByName trained;
    for (const auto &[name, identity] : model.identities)
      if (const auto found = byIdentity.find(identity); found != byIdentity.end())
        trained[name] = found->second;
    return trained;
  };
  for (const Statement &statement : script.statements) {
    const LoweredProgram *model = statement.program.get();
    if (statement.as<action::Train>()) {
      if (model->trainIndex == trainIndex)
        return trainedIn(*model);
      for (const auto &[name, identity] : model->identities)
        byIdentity[identity] = {model->trainIndex, name};
    } else if (const auto *save = statement.as<action::Save>()) {
      files[rt::OutputGuard::canonicalPath(save->path)] = trainedIn(*model);
    } else if (const auto *load = statement.as<action::Load>()) {
      const ByName &saved = files[rt::OutputGuard::canonicalPath(load->path)];
      for (const auto &[name, identity] : model->identities) {
        byIdentity.erase(identity);
        if (const auto found = saved.find(name); found != saved.end())
          byIdentity[identity] = found->second;
      }
    }
  }
  return {};
}

void listLoads(const frontend::Script &script, const LoweredProgram &compiled, bool keepsPaths,
               schema::ProgramT &program) {
  // These are the `train`s and `load`s before the compiled `train`, numbered as in
  // `ModelPreprocessing`, and for each weight's id the last of them to set that weight.
  std::vector<const Statement *> writers;
  std::map<int64_t, size_t> lastWriter;
  int64_t statisticsFrom = -1;
  for (const Statement &statement : script.statements) {
    if (statement.as<action::Train>() && statement.program.get() == &compiled) {
      statisticsFrom = statement.preprocessing.statisticsFrom;
      break;
    }
    if (!statement.as<action::Train>() && !statement.as<action::Load>())
      continue;
    for (const auto &[name, identity] : statement.program->identities)
      lastWriter[identity] = writers.size();
    writers.push_back(&statement);
  }

  // For each `load`, this maps the ids of the weights that it sets to their names in `compiled`.
  std::map<size_t, std::map<int64_t, std::string>> places;
  for (const auto &[name, identity] : compiled.identities) {
    const auto found = lastWriter.find(identity);
    if (found == lastWriter.end())
      continue;
    if (writers[found->second]->as<action::Train>())
      program.trained_earlier.push_back(name);
    else
      places[found->second][identity] = name;
  }
  for (auto &[index, names] : places) {
    const LoweredProgram &loaded = *writers[index]->program;
    const schema::PreprocessingT &preprocessing = writers[index]->preprocessing.known;
    const std::string &path = writers[index]->as<action::Load>()->path;
    schema::LoadT &load = *program.loads.emplace_back(std::make_unique<schema::LoadT>());
    load.file = script.loadedPaths.at(path);
    load.found_at = keepsPaths ? path : "";
    schema::ManifestT manifest = manifestOf(loaded);
    for (auto &tensor : manifest.state) {
      if (tensor->kind == schema::StateKind::OptimizerState)
        continue;
      load.places.push_back(names[loaded.identities.at(tensor->name)]);
      load.tensors.push_back(std::move(tensor));
    }
    load.is_whole = loaded.program.model == compiled.program.model;
    load.gives_statistics = compiled.program.training ? std::cmp_equal(statisticsFrom, index)
                                                      : !preprocessing.statistics.empty();
    if (!load.is_whole)
      load.preprocessing = std::make_unique<schema::PreprocessingT>(preprocessing);
  }
}

fs::path weightsToEmbed(const frontend::Script &script, const LoweredProgram &lowered,
                        const fs::path &given, const Log &log) {
  if (!given.empty())
    return given;
  fs::path file;
  for (const Statement &statement : script.statements)
    if (const auto *load = statement.as<action::Load>();
        load && statement.program->program.model == lowered.program.model)
      file = load->path;
  // The script may have yet to write the file.
  if (!fs::exists(file) || !lowered.canInfer ||
      rt::maskedNames(rt::readWeights(file, manifestOf(lowered))).empty())
    return {};
  log.note("embedding the pruned weights of {}", file.string());
  return file;
}

rt::OutputGuard guardAllInputs(const CompilationUnit &unit) {
  rt::OutputGuard guard = unit.outputGuard();
  for (const Statement &statement : unit.script().statements) {
    if (const auto *load = statement.as<action::Load>())
      guard.protect(load->path, "weights that the script loads");
    else if (const auto *infer = statement.as<action::InferFile>())
      guard.protect(infer->input, "the input of an `infer`");
  }
  return guard;
}

} // namespace voltaic::driver
