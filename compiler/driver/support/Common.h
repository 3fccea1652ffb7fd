// The few names that all of the driver uses.
#pragma once

#include "runtime/support/Error.h"

#include <llvm/Support/Error.h>

#include <filesystem>
#include <iostream>

namespace voltaic::driver {

namespace fs = std::filesystem;

/// The compiler returns its errors, and the driver throws them as the runtime does.
template <typename T>
T orThrow(llvm::Expected<T> result) {
  if (!result)
    throw rt::Error(llvm::toString(result.takeError()));
  return std::move(*result);
}

/// Where the driver writes its progress and its diagnostics.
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
