// `sparsify`.
#pragma once

#include "tools/voltaic/Commands.h"

namespace voltaic::driver {

struct SparsifyOptions {
  /// May be empty if the choice is plain.
  std::string model;
  std::filesystem::path weights;
  /// Empty means beside the source.
  std::filesystem::path output;
  /// `2:4`, `block` or `channel`.
  std::string pattern;
  /// As typed. May be empty for `2:4`.
  std::string sparsity;
  /// Patterns of names, as for `freeze`.
  std::vector<std::string> only, skip;
  int threads = 0;
  std::optional<schema::Device> device;
};

int sparsify(const Input &input, const SparsifyOptions &options);

} // namespace voltaic::driver
