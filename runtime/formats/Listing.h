// What safetensors and GGUF files hold, as their headers tell it.
#pragma once

#include "runtime/formats/NumberFormat.h"
#include "runtime/weights/Weights.h"

#include <map>
#include <variant>

namespace voltaic::rt {

struct ListedTensor {
  /// Without its words.
  Tensor tensor;
  const NumberFormat *format = nullptr;
  /// Its values are known to lie in this one of `Listing::files`, and to overlap no others.
  size_t file = 0;
  uint64_t offset = 0;
};

/// Numbers and texts by name. Truth is 1.
using Metadata = std::map<std::string, std::variant<double, std::string>, std::less<>>;

struct Listing {
  /// One file, or all the shards.
  std::vector<std::filesystem::path> files;
  /// Sorted by name, and no name twice.
  std::vector<ListedTensor> tensors;
  bool isGguf = false;
  /// GGUF's, without its arrays.
  Metadata metadata = {};

  /// The tensors without their words.
  Weights outline() const;
};

/// `path` is a safetensors or GGUF file, any one of its shards, their index, or a model's folder.
Listing listWeights(const std::filesystem::path &path);

/// The files that `listWeights` reads.
std::vector<std::filesystem::path> weightFilesOf(const std::filesystem::path &path);

/// Throws, saying how to convert it, if a tensor has a format that can only be listed.
void requireReadable(const Listing &listing);

/// Floats of any width become f32, and integers i32.
Weights readListed(const Listing &listing);

} // namespace voltaic::rt
