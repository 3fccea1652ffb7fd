// Where the driver writes its progress and its diagnostics.
#pragma once

#include <fmt/core.h>

#include <iostream>

namespace voltaic::driver {

struct Log {
  std::ostream &stream = std::cerr;
  /// A quiet log drops progress, and keeps notes and diagnostics.
  bool quiet = false;

  template <typename... Args>
  void note(fmt::format_string<Args...> format, Args &&...args) const {
    stream << fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  template <typename... Args>
  void progress(fmt::format_string<Args...> format, Args &&...args) const {
    if (!quiet)
      note(format, std::forward<Args>(args)...);
  }
};

} // namespace voltaic::driver
