// Runs the entries whose outputs are arrays: `infer`, `predict`, `compute` and `compute_data`.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Device.h"

namespace voltaic::rt {

/// Describes the inputs that `infer` takes.
schema::Fields inferenceInputs(const Artifact &artifact);

/// Each part of the output, with a row for each member. A part that has a value for each token is
/// as long as the longest bucket, with zeros past each sequence's end.
/// `entry` is `infer`, or `predict` for the weights inside the artifact.
std::vector<Array> predict(Device &device, const Split &rows, int64_t seed,
                           EntryKind entry = EntryKind::Infer);

/// Runs an entry that takes no batch, and gives its results by name. All such entries have one key,
/// so a random tensor of the script is the same in each.
ComputedArrays computeArrays(Device &device, EntryKind entry, int64_t seed);

/// Loads a dataset, after computing on the CPU any of its arrays that the script defines.
Data loadData(const Artifact &artifact, const schema::DatasetT &dataset, int64_t seed,
              int threads = 0);

} // namespace voltaic::rt
