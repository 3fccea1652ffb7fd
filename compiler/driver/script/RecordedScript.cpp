#include "compiler/driver/script/RecordedScript.h"

#include "runtime/runs/RecordedDefaults.h"
#include "runtime/weights/Preprocessing.h"

namespace voltaic::driver {
namespace {

/// The folder of a later `train` lies inside that of the first, which decides for all of them.
bool scriptBeganUnderFirstRelease(const RunRecord &run) {
  return rt::beganUnderFirstRelease(run.files) ||
         (run.recipe->statement > 1 &&
          rt::beganUnderFirstRelease(rt::RunFiles(fs::absolute(run.files.path()).parent_path())));
}

/// Lists where a data file may be: as seen from here, and then from where the run was trained.
std::vector<fs::path> usualPlaces(const fs::path &path, const RunRecord &run) {
  // The front end has joined a path that it could not find to the working directory.
  const fs::path written = path.lexically_relative(fs::current_path());
  const fs::path scriptFolder = (run.directory / run.sourceName).parent_path();
  std::vector<fs::path> places{path, scriptFolder / written};
  for (const auto &file : run.recipe->imports)
    places.push_back((scriptFolder / file->name).parent_path() / written);
  places.push_back(run.directory / written);
  return places;
}

/// Joins each tail of the path to `folder`. The longest comes first, so that `train/x.npy` is not
/// taken for `test/x.npy`.
std::vector<fs::path> placesIn(const fs::path &folder, const fs::path &path) {
  std::vector<fs::path> places;
  fs::path tail;
  for (fs::path head = path.lexically_normal(); head.has_relative_path();
       head = head.parent_path()) {
    tail = tail.empty() ? head.filename() : head.filename() / tail;
    places.insert(places.begin(), folder / tail);
  }
  return places;
}

} // namespace

RecordedScript::RecordedScript(const RunRecord &run, fs::path dataFolder)
    : FileHost(scriptBeganUnderFirstRelease(run)),
      unit(run.sourceName, run.sourceText, *run.recipe, run.seed), run(run),
      dataFolder(std::move(dataFolder)) {
  unit.evaluate(*this);
}

const LoweredProgram &RecordedScript::trainedProgram() const {
  for (const auto &lowered : unit.script().programs)
    if (lowered->program.training && lowered->trainIndex + 1 == run.recipe->statement)
      return *lowered;
  rt::fail("the source in {} has no `train` number {}", run.files.manifestFile().string(),
           run.recipe->statement);
}

std::vector<std::string> RecordedScript::describe(schema::DatasetT &dataset,
                                                  const frontend::DatasetHints &hints) {
  schema::forEachPath(dataset, [&](std::string &path) {
    path = find(path, !dataset.named.empty());
    namesData = true;
  });
  FileHost::describe(dataset, hints);
  // The warnings were shown when the run was trained.
  return {};
}

std::optional<schema::PreprocessingT> RecordedScript::preprocessingIn(const std::string &,
                                                                      size_t index) {
  const std::vector<std::string> &texts = run.recipe->loaded;
  return rt::preprocessingFromText(index < texts.size() ? texts[index] : "",
                                   run.files.manifestFile())
      .value_or(schema::PreprocessingT());
}

fs::path RecordedScript::find(const fs::path &path, bool isNamedSet) const {
  for (const fs::path &candidate :
       dataFolder.empty() ? usualPlaces(path, run) : placesIn(dataFolder, path))
    if (std::error_code absent; fs::exists(candidate, absent))
      return candidate;
  // A named set may be fetched into a folder that does not exist yet.
  if (isNamedSet)
    return dataFolder.empty() ? path : dataFolder;
  if (!dataFolder.empty())
    rt::fail("there is no `{}` in {}", path.filename().string(), dataFolder.string());
  rt::fail("cannot find `{}`; name the folder that holds it with `--data`",
           path.filename().string());
}

bool recordsSameProgram(const fs::path &folder, const LoweredProgram &lowered) {
  const RunRecord run(folder);
  if (!run.recipe)
    return false;
  // Entries for short batches come and go with the data and `drop_last`, so they do not count.
  const auto hashOf = [](const LoweredProgram &program) {
    return pipeline::hashGraph(*program.graph, pipeline::HashScope::BitsOfFullBatches);
  };
  RecordedScript recorded(run, {});
  return recorded.unit.diagnostics().hasErrors() ||
         hashOf(recorded.trainedProgram()) == hashOf(lowered);
}

} // namespace voltaic::driver
