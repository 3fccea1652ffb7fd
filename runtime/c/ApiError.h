// Errors that carry a status of the C API, and the checks that throw them.
#pragma once

#include "runtime/c/voltaic.h"
#include "runtime/support/Error.h"

namespace voltaic::api {

/// An error with its own status. Any other gets the usual status of the function that it ends.
struct ApiError : rt::Error {
  ApiError(voltaic_status_t status, const std::string &message) : Error(message), status(status) {}
  voltaic_status_t status;
};

template <voltaic_status_t kStatus = VOLTAIC_BAD_ARGUMENT, typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) {
  throw ApiError(kStatus, fmt::format(format, std::forward<Args>(args)...));
}

template <typename T>
T *required(T *pointer, std::string_view name) {
  if (!pointer)
    refuse("`{}` is null", name);
  return pointer;
}

inline int64_t inRange(int64_t value, int64_t lowest, int64_t highest, std::string_view name) {
  if (value < lowest || value > highest)
    refuse("`{}` must be from {} to {}, not {}", name, lowest, highest, value);
  return value;
}

} // namespace voltaic::api
