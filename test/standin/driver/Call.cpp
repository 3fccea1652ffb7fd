#include "test/standin/driver/Call.h"

#include "test/standin/driver/Counts.h"

#include <mutex>

namespace voltaic::standin {

Result call(const std::function<void(DriverState &)> &body, std::string_view symbol) {
  // Never destroyed, so that the program's own static destructors can call the driver.
  static DriverState &state = *new DriverState;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);

  const std::string_view name = symbol.substr(0, symbol.find("_v"));
  ++counts().calls[name];
  try {
    body(state);
    return kSuccess;
  } catch (const Failure &failure) {
    if (!failure.mistake.empty()) {
      ++counts().mistakes;
      fmt::print(stderr, "stand-in: {}: {}\n", name, failure.mistake);
    }
    return failure.code;
  }
}

Result callOnDevice(DeviceHandle device, const std::function<void(DriverState &)> &body,
                    std::string_view symbol) {
  const auto checked = [&](DriverState &state) {
    if (!state.initialized)
      fail(kNotInitialized, "cuInit has not succeeded");
    if (device != 0)
      fail(kInvalidDevice, "there is no device {}", device);
    body(state);
  };
  return call(checked, symbol);
}

Result callInContext(const std::function<void(Context &)> &body, std::string_view symbol) {
  const auto checked = [&](DriverState &state) {
    if (!state.primaryContext || !DriverState::contextIsCurrent)
      fail(kInvalidContext, "this thread has no current context");
    if (state.primaryContext->stickyError != kSuccess)
      throw Failure{state.primaryContext->stickyError};
    body(*state.primaryContext);
  };
  return callOnDevice(0, checked, symbol);
}

} // namespace voltaic::standin
