// The little that the stand-in must read in CUDA C++ before the host's compiler can take it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace voltaic::standin {

struct KernelDeclaration {
  std::string name;
  /// The arguments of `__launch_bounds__`, if it has them.
  std::string launchBounds;
};

/// Fails on what the host's compiler would accept with another meaning than a GPU's.
std::vector<KernelDeclaration> findKernels(std::string_view source);

/// Blanks each `#pragma unroll`, which at -O1 makes the compilation eight times as long. Lines
/// keep their numbers.
std::string withoutUnrolling(std::string_view source);

} // namespace voltaic::standin
