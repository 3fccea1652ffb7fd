// The tensors that an entry computes, as arrays.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Executor.h"

namespace voltaic::rt {

/// One array with no rows for each Prediction port.
std::vector<Array> emptyPredictions(const schema::EntryT &entry);
/// Adds the first `rows` of each Prediction port to its array. NaNs become canonical.
void appendPredictions(const Call &call, int64_t rows, std::vector<Array> &parts);

/// Runs an entry that takes no batch, and gives its results by name. All such entries have one key,
/// so a random tensor of the script is the same in each.
ComputedArrays computeArrays(Executor &executor, EntryKind entry, int64_t seed);

/// `loadData`, with whatever arrays the artifact computes.
Data loadData(const Artifact &artifact, const schema::DatasetT &dataset, int64_t seed,
              int threads = 0);

} // namespace voltaic::rt
