// A model's weights and state outside a device, and the files that hold them.
#pragma once

#include "runtime/formats/Tensor.h"

#include <filesystem>
#include <functional>

namespace voltaic::rt {

class Artifact;
class Device;

/// Reads whatever `listWeights` takes, a checkpoint or one of Volta's files, and checks names and
/// shapes against `model.state`. Only Volta's files, which hold no norms, may leave tensors out.
/// Any weight may come with a mask.
Weights readWeights(const std::filesystem::path &file, const schema::ManifestT &model);

/// Returns the name of a tensor that holds a NaN, or an empty string.
std::string findNan(const Weights &weights);

/// Whether the file begins as a safetensors file, a GGUF file or one of Volta's does.
bool isWeightsFile(const std::filesystem::path &file);

/// Writes safetensors, atomically, with `preprocessing` in the metadata.
void writeWeights(const std::filesystem::path &file, const Weights &weights,
                  const schema::PreprocessingT &preprocessing = {});

/// SHA-256 of the names, shapes and values, in hexadecimal.
std::string fingerprint(const Weights &weights);

/// Gives the device the weights in `given`, and draws the others from `seed`.
void setWeights(Device &device, const Weights &given, int64_t seed);

/// These copy weights and model state from the device, and make their NaNs canonical.
Weights getWeights(Device &device);
Tensor getTensor(Device &device, const schema::StateTensorT &tensor);
/// Streams the state's tensor at `position` in blocks, so that no second copy of it is made.
void streamTensor(Device &device, size_t position,
                  const std::function<void(std::span<const std::byte>)> &sink);

/// Throws if training with `artifact` would let pruned elements of `start` grow back.
void requireMasksKept(const Weights &start, const Artifact &artifact);

} // namespace voltaic::rt
