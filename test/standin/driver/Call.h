// What every function of the driver does before and after its own work.
#pragma once

#include "test/standin/driver/Context.h"
#include "test/standin/driver/Functions.h"

#include <optional>

namespace voltaic::standin {

struct DriverState {
  bool initialized = false;
  /// It exists while it is retained.
  std::optional<Context> primaryContext;
  int retainCount = 0;
  static inline thread_local bool contextIsCurrent = false;
};

/// Runs `body` under the driver's lock, counts the call, and turns a `Failure` into its code.
/// A mistake is also printed, since the program may ignore the code.
Result call(const std::function<void(DriverState &)> &body,
            std::string_view symbol = __builtin_FUNCTION());
/// For a call that needs `cuInit` and names a device.
Result callOnDevice(DeviceHandle device, const std::function<void(DriverState &)> &body,
                    std::string_view symbol = __builtin_FUNCTION());
/// For a call that needs a current context, and one that no kernel has spoilt.
Result callInContext(const std::function<void(Context &)> &body,
                     std::string_view symbol = __builtin_FUNCTION());

template <typename T>
T &required(T *pointer) {
  if (!pointer)
    fail(kInvalidValue, "a pointer is null");
  return *pointer;
}

inline void requireFlags(unsigned long long flags, unsigned long long known) {
  if (flags & ~known)
    fail(kInvalidValue, "the stand-in does not know the flags {:#x}", flags & ~known);
}

} // namespace voltaic::standin
