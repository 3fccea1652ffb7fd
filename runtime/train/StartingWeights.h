// The weights that a library starts from, and how its data is then read.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/weights/Preprocessing.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// Reads weights as `readWeights` does, and throws if they hold a NaN.
Weights readSoundWeights(const std::filesystem::path &file, const schema::ManifestT &model);

/// What the script gives the model before its `train`.
struct StartingWeights {
  Weights weights;
  SavedPreprocessing preprocessing;
  /// The weights whose values could not be loaded, and a message that says why.
  std::vector<std::string> lacking;
  std::string reason;
};

/// Carries out the library's `load` statements. Their files are looked for as its data is.
StartingWeights readLoads(const Artifact &artifact);

/// Returns `program` with the statistics and vocabularies that the run in `files` began with, if
/// any. The run's weights depend on those, whatever the data would give today.
schema::ProgramT withPreprocessingOfRun(schema::ProgramT program, const RunFiles &files);

} // namespace voltaic::rt
