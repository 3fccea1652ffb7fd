// The whole training state in one file. docs/runs.md gives the format.
#pragma once

#include "runtime/weights/Weights.h"

#include <functional>

namespace voltaic::schema {
struct CheckpointT;
}

namespace voltaic::rt {

/// Whether the file begins as a checkpoint does.
bool isCheckpoint(const std::filesystem::path &file);

/// Checks the whole file and describes it for `voltaic info`, as text or as JSON.
std::string describeCheckpoint(const std::filesystem::path &file, bool json);

/// The size of all its tensors.
uint64_t tensorBytes(const schema::CheckpointT &index);

/// Writes atomically, asking for each tensor of `index` in turn so that only one is in memory.
void writeCheckpoint(const std::filesystem::path &file, const schema::CheckpointT &index,
                     const std::function<Tensor(size_t)> &tensorAt);

/// Checks the whole file. Throws an `Error` that names the damage.
schema::CheckpointT readCheckpointIndex(const std::filesystem::path &file);

/// Hands over each tensor of a file whose `index` has been read.
void readCheckpointTensors(const std::filesystem::path &file, const schema::CheckpointT &index,
                           const std::function<void(size_t, Tensor)> &take);

/// The weights that the run would give if it ended there.
Weights readCheckpointWeights(const std::filesystem::path &file);

} // namespace voltaic::rt
