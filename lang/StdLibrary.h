// The files of lang/std, embedded when the compiler is built.
#pragma once

#include <span>
#include <string_view>

namespace voltaic::lang {

struct StdFile {
  /// A name such as `std/layers.vt`.
  std::string_view name;
  std::string_view text;
};

/// The files are sorted by name.
std::span<const StdFile> stdLibrary();

} // namespace voltaic::lang
