// Lists the tensors of safetensors and GGUF files from their headers, and reads chosen ones.
#pragma once

#include "runtime/formats/NumberFormat.h"
#include "runtime/formats/Tensor.h"

#include <filesystem>
#include <map>
#include <variant>

namespace voltaic::rt {

struct ListedTensor {
  /// The tensor's name, type and shape. Its bytes are empty.
  Tensor tensor;
  const NumberFormat *format = nullptr;
  /// The index in `Listing::files`. The values lie within that file, and overlap no others.
  size_t file = 0;
  uint64_t offset = 0;
};

/// Numbers and texts by name. A bool is stored as 0 or 1.
using Metadata = std::map<std::string, std::variant<double, std::string>, std::less<>>;

struct Listing {
  /// One file, or all the shards.
  std::vector<std::filesystem::path> files;
  /// The tensors are sorted by name, and no name appears twice.
  std::vector<ListedTensor> tensors;
  bool isGguf = false;
  /// A GGUF file's metadata, without its arrays.
  Metadata metadata = {};

  /// Returns the tensors without their bytes.
  Weights outline() const;
};

/// `path` is a safetensors or GGUF file, any one of its shards, their index, or a model's folder.
Listing listWeights(const std::filesystem::path &path);

/// The files that `listWeights` reads.
std::vector<std::filesystem::path> weightFilesOf(const std::filesystem::path &path);

/// Throws, saying how to convert it, if a tensor has a format that can only be listed.
void requireReadable(const Listing &listing);

/// Reads the listed tensors. Floats of any width become f32, and integers become i32.
Weights readListed(const Listing &listing);

} // namespace voltaic::rt
