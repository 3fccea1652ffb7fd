// The runtime reports every failure by throwing one of these. `what()` is ready to show.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace voltaic::rt {

/// A program that catches this exits with 1.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A mistake on the command line. A program that catches this exits with 2.
struct UsageError : Error {
  using Error::Error;
};

/// The machine lacks the memory for a buffer or a plan.
struct MemoryError : Error {
  using Error::Error;
};

/// A device is absent, cannot run the artifact, or has failed. Another device may still work.
struct DeviceError : Error {
  using Error::Error;
};

template <typename Kind = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace voltaic::rt
