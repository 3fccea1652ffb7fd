// The runtime reports every failure by throwing one of these. `what()` is ready to show.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace voltaic::rt {

/// A program that catches this exits with 1.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A mistake on the command line. A program that catches this exits with 2.
class UsageError : public Error {
public:
  using Error::Error;
};

template <typename Kind = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace voltaic::rt
