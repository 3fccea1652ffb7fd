// The weights that a library starts from, and how its data is then read.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/weights/Encoding.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// `readWeights`, which also refuses a NaN.
Weights readSoundWeights(const std::filesystem::path &file, const schema::ManifestT &model);

/// What the script gives the model before its `train`.
struct StartingWeights {
  Weights weights;
  SavedEncoding encoding;
  /// The weights whose values cannot be had, and a message that says why.
  std::vector<std::string> lacking;
  std::string reason;
};

/// Carries out the library's `load` statements. Their files are looked for as its data is.
StartingWeights readLoads(const Artifact &artifact);

/// `program`, with the statistics and numberings that the run in `files` has begun with, if any.
/// Those decide what its weights mean, whatever would be measured today.
schema::ProgramT withEncodingOfRun(schema::ProgramT program, const RunFiles &files);

} // namespace voltaic::rt
