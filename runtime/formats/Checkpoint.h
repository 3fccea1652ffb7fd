// The whole training state in one file. docs/reference/run-folder.md gives the format.
#pragma once

#include "runtime/formats/Tensor.h"

#include <filesystem>
#include <functional>
#include <span>

namespace voltaic::schema {
struct CheckpointT;
struct LoopStateT;
struct StoredTensorT;
} // namespace voltaic::schema

namespace voltaic::rt {

class File;

/// Whether the file begins as a checkpoint does.
bool isCheckpoint(const std::filesystem::path &file);

/// Checks the whole file and describes it for `voltaic info`, as text or as JSON.
std::string describeCheckpoint(const std::filesystem::path &file, bool json);

/// The total size of the checkpoint's tensors.
uint64_t tensorBytes(const schema::CheckpointT &index);

using ByteSink = std::function<void(std::span<const std::byte>)>;
using ByteSource = std::function<void(std::span<std::byte>)>;
/// Passes the tensor at that position of the index to the sink, in as many pieces as it likes.
using TensorWriter = std::function<void(size_t, const ByteSink &)>;

/// Writes the file atomically, and calls `write` for each tensor of `index` in order.
void writeCheckpoint(const std::filesystem::path &file, const schema::CheckpointT &index,
                     const TensorWriter &write);
/// The same for an empty file, which the caller commits.
void writeCheckpoint(File &file, const schema::CheckpointT &index, const TensorWriter &write);

/// Checks the whole file. Throws an `Error` that names the damage.
schema::CheckpointT readCheckpointIndex(const std::filesystem::path &file);

/// Calls `read` with the position and the source of each tensor. `index` must be the file's own.
void readCheckpointTensors(const std::filesystem::path &file, const schema::CheckpointT &index,
                           const std::function<void(size_t, const ByteSource &)> &read);
Tensor readStoredTensor(const schema::StoredTensorT &stored, const ByteSource &source);

/// Whether the run's result is early stopping's copy of the weights.
bool restoresBest(const schema::LoopStateT &loop);
/// Reads the weights that the run would give if it ended at this checkpoint.
Weights readCheckpointWeights(const std::filesystem::path &file);

} // namespace voltaic::rt
