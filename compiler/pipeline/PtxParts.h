// Cuts CUDA C++ into one translation unit for each kernel, and joins their PTX into one module.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>

#include <string>
#include <vector>

namespace voltaic::pipeline {

struct PtxParts {
  /// `source` has the code that its kernels share, and then only kernels.
  explicit PtxParts(llvm::StringRef source);

  /// `compiled` has the PTX of `shared`, and then that of `shared` with each of the kernels.
  std::string join(llvm::ArrayRef<std::string> compiled) const;

  std::string shared;
  /// They all have one name, since their own depend on what else the model has.
  std::vector<std::string> kernels;

private:
  std::vector<std::string> names;
};

} // namespace voltaic::pipeline
