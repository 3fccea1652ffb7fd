// The stand-in's "PTX": the directives that a driver checks, and then the CUDA C++ itself.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace voltaic::standin {

/// That of the stand-in's NVRTC, and of its driver unless a setting says otherwise.
inline constexpr int kCudaVersion = 13000;

struct Ptx {
  /// The least compute capability, such as 89.
  int architecture = 0;
  std::string_view source;

  std::string print() const;
  /// Gives nothing for any other text, such as real PTX.
  static std::optional<Ptx> parse(std::string_view text);
};

} // namespace voltaic::standin
