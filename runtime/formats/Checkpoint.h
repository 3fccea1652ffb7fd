// The whole training state in one file. docs/reference/run-folder.md gives the format.
#pragma once

#include "runtime/weights/Weights.h"

#include <functional>
#include <span>

namespace voltaic::schema {
struct CheckpointT;
struct LoopStateT;
struct StoredTensorT;
} // namespace voltaic::schema

namespace voltaic::rt {

/// Whether the file begins as a checkpoint does.
bool isCheckpoint(const std::filesystem::path &file);

/// Checks the whole file and describes it for `voltaic info`, as text or as JSON.
std::string describeCheckpoint(const std::filesystem::path &file, bool json);

/// The size of all its tensors.
uint64_t tensorBytes(const schema::CheckpointT &index);

using WordSink = std::function<void(std::span<const uint32_t>)>;
using WordSource = std::function<void(std::span<uint32_t>)>;

/// Writes atomically. `write` is called for each tensor of `index` in turn, and passes its words
/// to the sink in as many pieces as it likes.
void writeCheckpoint(const std::filesystem::path &file, const schema::CheckpointT &index,
                     const std::function<void(size_t, const WordSink &)> &write);
void writeCheckpoint(const std::filesystem::path &file, const schema::CheckpointT &index,
                     const std::function<Tensor(size_t)> &tensorAt);

/// Checks the whole file. Throws an `Error` that names the damage.
schema::CheckpointT readCheckpointIndex(const std::filesystem::path &file);

/// Calls `read` for each tensor of a file whose `index` has been read, with the source of its
/// words.
void readCheckpointWords(const std::filesystem::path &file, const schema::CheckpointT &index,
                         const std::function<void(size_t, const WordSource &)> &read);
Tensor readStoredTensor(const schema::StoredTensorT &stored, const WordSource &source);
/// Hands over each tensor whole.
void readCheckpointTensors(const std::filesystem::path &file, const schema::CheckpointT &index,
                           const std::function<void(size_t, Tensor)> &take);

/// Whether the run's result is early stopping's copy of the weights.
bool restoresBest(const schema::LoopStateT &loop);
/// The weights that the run would give if it ended there.
Weights readCheckpointWeights(const std::filesystem::path &file);

} // namespace voltaic::rt
