// The driver's functions for itself, the device and the primary context.
#include "test/standin/driver/Call.h"

#include <algorithm>

namespace voltaic::standin {
namespace {

struct ErrorWords {
  Result code;
  const char *name, *description;
};

#define VOLTAIC_WORDS(code, number, name, description) {code, #name, description},
constexpr ErrorWords kErrorWords[] = {VOLTAIC_STANDIN_RESULTS(VOLTAIC_WORDS)};
#undef VOLTAIC_WORDS

const ErrorWords &wordsFor(Result code) {
  const ErrorWords *found = std::ranges::find(kErrorWords, code, &ErrorWords::code);
  if (found == std::end(kErrorWords))
    throw Failure{kInvalidValue};
  return *found;
}

int valueOf(DeviceAttribute attribute) {
  switch (attribute) {
  case DeviceAttribute::ClockKilohertz:
    return card::kClockKilohertz;
  case DeviceAttribute::Multiprocessors:
    return card::kMultiprocessors;
  case DeviceAttribute::CapabilityMajor:
    return card::capability() / 10;
  case DeviceAttribute::CapabilityMinor:
    return card::capability() % 10;
  case DeviceAttribute::MaxSharedBytesOnRequest:
    return card::mostSharedBytes();
  }
  fail(kInvalidValue, "the stand-in does not know attribute {}", static_cast<int>(attribute));
}

ContextHandle primaryHandle(DriverState &state) {
  return reinterpret_cast<ContextHandle>(&state.primaryContext);
}

} // namespace

Result cuDriverGetVersion(int *version) {
  return call([&](DriverState &) { required(version) = card::driverVersion(); });
}

Result cuInit(unsigned flags) {
  return call([&](DriverState &state) {
    requireFlags(flags, 0);
    if (numberSetting("NO_DEVICE").value_or(0))
      throw Failure{kNoDevice};
    if (const auto code = numberSetting("INIT_ERROR"))
      throw Failure{static_cast<Result>(*code)};
    state.initialized = true;
  });
}

Result cuGetErrorName(Result code, const char **name) {
  return call([&](DriverState &) {
    required(name) = nullptr;
    *name = wordsFor(code).name;
  });
}

Result cuGetErrorString(Result code, const char **text) {
  return call([&](DriverState &) {
    required(text) = nullptr;
    *text = wordsFor(code).description;
  });
}

Result cuDeviceGetCount(int *count) {
  return callOnDevice(0, [&](DriverState &) { required(count) = 1; });
}

Result cuDeviceGet(DeviceHandle *device, int ordinal) {
  return callOnDevice(ordinal, [&](DriverState &) { required(device) = ordinal; });
}

Result cuDeviceGetName(char *name, int capacity, DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &) {
    if (capacity <= 0)
      fail(kInvalidValue, "there is no room for the name");
    name[card::kName.copy(&required(name), capacity - 1)] = '\0';
  });
}

Result cuDeviceGetUuid_v2(Uuid *uuid, DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &) {
    required(uuid) = {{static_cast<char>(numberSetting("SERIAL").value_or(0))}};
  });
}

Result cuDeviceGetAttribute(int *value, DeviceAttribute attribute, DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &) { required(value) = valueOf(attribute); });
}

Result cuDeviceTotalMem_v2(size_t *bytes, DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &) { required(bytes) = card::kMemoryBytes; });
}

Result cuDevicePrimaryCtxRetain(ContextHandle *context, DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &state) {
    required(context) = primaryHandle(state);
    if (state.retainCount++ == 0)
      state.primaryContext.emplace();
  });
}

Result cuDevicePrimaryCtxRelease_v2(DeviceHandle device) {
  return callOnDevice(device, [&](DriverState &state) {
    if (state.retainCount == 0)
      fail(kInvalidContext, "the context is not retained");
    if (--state.retainCount > 0)
      return;
    // Work that nobody waited for can still be at fault.
    try {
      state.primaryContext->waitFor(state.primaryContext->queue.end());
    } catch (const Failure &) {
      state.primaryContext.reset();
      throw;
    }
    state.primaryContext.reset();
  });
}

Result cuCtxSetCurrent(ContextHandle context) {
  return callOnDevice(0, [&](DriverState &state) {
    if (context && (context != primaryHandle(state) || !state.primaryContext))
      fail(kInvalidContext, "{} is not a live context", static_cast<void *>(context));
    DriverState::contextIsCurrent = context != nullptr;
  });
}

} // namespace voltaic::standin
