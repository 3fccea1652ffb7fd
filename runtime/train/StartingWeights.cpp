#include "runtime/train/StartingWeights.h"

#include "runtime/abi/Masks.h"
#include "runtime/data/Adopt.h"
#include "runtime/support/Error.h"

#include <map>

namespace voltaic::rt {
namespace {

/// Returns the file of a `load` statement, or an empty path if it cannot be found.
std::filesystem::path findLoaded(const schema::LoadT &load, const Artifact &artifact) {
  const std::filesystem::path folder = std::filesystem::path(artifact.name()).parent_path();
  for (const std::filesystem::path &file :
       {folder / load.file, std::filesystem::path(load.file), std::filesystem::path(load.found_at)})
    if (std::error_code absent; std::filesystem::exists(file, absent))
      return file;
  return {};
}

/// Serializes the part of the preprocessing that the compiled code depends on.
std::string outlineOf(const schema::PreprocessingT &full) {
  schema::PreprocessingT outline;
  outline.input_names = full.input_names;
  outline.labels = full.labels;
  outline.characters = full.characters;
  outline.words = full.words;
  outline.ids = schema::PreprocessingT(full).ids;
  outline.raw_inputs = full.statistics.empty();
  return preprocessingToText(outline);
}

void readLoad(const schema::LoadT &load, const std::filesystem::path &file,
              StartingWeights &start) {
  schema::ManifestT loaded;
  loaded.state = schema::LoadT(load).tensors;
  std::map<std::string, std::string> places;
  for (size_t index = 0; index < std::min(load.tensors.size(), load.places.size()); ++index) {
    if (load.places[index].empty())
      continue;
    places[load.tensors[index]->name] = load.places[index];
    places[schema::maskName(load.tensors[index]->name)] = schema::maskName(load.places[index]);
  }
  for (Tensor &tensor : readSoundWeights(file, loaded))
    if (const auto place = places.find(tensor.name); place != places.end())
      start.weights.emplace_back(std::move(tensor)).name = place->second;

  schema::PreprocessingT saved = readPreprocessing(file).value_or(schema::PreprocessingT());
  if (load.is_whole) {
    start.preprocessing = std::move(saved);
    return;
  }
  if (outlineOf(saved) !=
      outlineOf(load.preprocessing ? *load.preprocessing : schema::PreprocessingT()))
    fail("{} has other columns, numberings or statistics than the library was compiled for; "
         "compile it again with that file in its place",
         file.string());
  if (!load.gives_statistics || saved.statistics.empty())
    return;
  schema::PreprocessingT &all =
      start.preprocessing ? *start.preprocessing : start.preprocessing.emplace();
  all.statistics = std::move(saved.statistics);
}

} // namespace

Weights readSoundWeights(const std::filesystem::path &file, const schema::ManifestT &model) {
  Weights weights = readWeights(file, model);
  if (const std::string name = findNan(weights); !name.empty())
    fail("`{}` in {} holds NaN; use the weights of an earlier checkpoint", name, file.string());
  return weights;
}

StartingWeights readLoads(const Artifact &artifact) {
  StartingWeights start;
  const schema::ProgramT *program = artifact.manifest().program.get();
  if (!program)
    return start;
  start.lacking = program->trained_earlier;
  if (!start.lacking.empty())
    start.reason =
        fmt::format("the script gives `{}` its value in an earlier `train`, which is not "
                    "part of the library; `save {}` before this `train`, run the script, "
                    "and start from that file",
                    start.lacking.front(), program->model);
  for (const auto &load : program->loads) {
    if (const std::filesystem::path file = findLoaded(*load, artifact); !file.empty()) {
      readLoad(*load, file, start);
      continue;
    }
    std::ranges::copy_if(load->places, std::back_inserter(start.lacking),
                         [](const std::string &place) { return !place.empty(); });
    start.reason = fmt::format("the script loads {}, but there is no such file beside the library "
                               "or in the working directory; put it there, or start from a file "
                               "with all the weights of `{}`",
                               load->file, program->model);
  }
  std::ranges::sort(start.weights, {}, &Tensor::name);
  return start;
}

schema::ProgramT withPreprocessingOfRun(schema::ProgramT program, const RunFiles &files) {
  schema::DatasetT &dataset = *program.dataset;
  std::error_code absent;
  // A later `train` may have inherited the vocabularies of an earlier one.
  const bool hadWeights = std::filesystem::exists(files.startFile(), absent);
  if (!dataset.preprocessing || (!dataset.standardize && !hadWeights))
    return program;
  for (const int64_t step : files.checkpointSteps()) {
    try {
      schema::PreprocessingT begun =
          readPreprocessing(files.checkpointFile(step)).value_or(schema::PreprocessingT());
      schema::DatasetT adopted = dataset;
      if (hadWeights)
        adoptVocabularies(adopted, begun);
      adoptStatistics(adopted, begun);
      dataset = std::move(adopted);
      break;
    } catch (const Error &) { // NOLINT(bugprone-empty-catch)
      // Damage, or a changed script, is reported when the run is opened.
    }
  }
  return program;
}

} // namespace voltaic::rt
