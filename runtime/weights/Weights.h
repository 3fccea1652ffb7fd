// A model's weights and state outside an executor, and the files that hold them.
#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace voltaic::rt {

class Executor;

struct Tensor {
  std::string name;
  schema::DType type = schema::DType::F32;
  std::vector<int64_t> shape;
  /// The bits of each element, row-major.
  std::vector<uint32_t> words;

  bool operator==(const Tensor &) const = default;
};

/// Sorted by name.
using Weights = std::vector<Tensor>;

/// Reads whatever `listWeights` takes, a checkpoint or one of Volta's files, and checks names and
/// shapes against `model.state`. Only Volta's files, which hold no norms, may leave tensors out.
/// Any weight may come with a mask.
Weights readWeights(const std::filesystem::path &file, const schema::ManifestT &model);

/// The name of a tensor that holds a NaN, or nothing.
std::string findNan(const Weights &weights);

/// Whether the file begins as a safetensors file, a GGUF file or one of Volta's does.
bool isWeightsFile(const std::filesystem::path &file);

/// Writes safetensors, atomically, with `encoding` in the metadata.
void writeWeights(const std::filesystem::path &file, const Weights &weights,
                  const schema::EncodingT &encoding = {});

/// SHA-256 of the names, shapes and values, in hexadecimal.
std::string fingerprint(const Weights &weights);

/// Gives the executor the weights in `given`, and draws the others from `seed`.
void setWeights(Executor &executor, const Weights &given, int64_t seed);

/// The executor's weights and model state. Like `getTensor`, it makes NaNs canonical.
Weights getWeights(Executor &executor);
Tensor getTensor(Executor &executor, const schema::StateTensorT &tensor);
void canonicalizeNans(schema::DType type, std::span<uint32_t> words);

} // namespace voltaic::rt
