// How the stand-in refuses a call or reports a fault.
#pragma once

#include "runtime/backends/cuda/Driver.h"

#include <fmt/core.h>

#include <string>

namespace voltaic::standin {

using rt::cuda::Result;

/// X(our name, number, NVIDIA's name, description)
#define VOLTAIC_STANDIN_RESULTS(X)                                                                 \
  X(kSuccess, 0, CUDA_SUCCESS, "no error")                                                         \
  X(kInvalidValue, 1, CUDA_ERROR_INVALID_VALUE, "invalid argument")                                \
  X(kOutOfMemory, 2, CUDA_ERROR_OUT_OF_MEMORY, "out of memory")                                    \
  X(kNotInitialized, 3, CUDA_ERROR_NOT_INITIALIZED, "not initialized")                             \
  X(kStubLibrary, 34, CUDA_ERROR_STUB_LIBRARY, "the driver is a stub")                             \
  X(kNoDevice, 100, CUDA_ERROR_NO_DEVICE, "no device")                                             \
  X(kInvalidDevice, 101, CUDA_ERROR_INVALID_DEVICE, "no such device")                              \
  X(kInvalidContext, 201, CUDA_ERROR_INVALID_CONTEXT, "invalid context")                           \
  X(kInvalidPtx, 218, CUDA_ERROR_INVALID_PTX, "the PTX does not compile")                          \
  X(kUnsupportedPtxVersion, 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new")         \
  X(kInvalidHandle, 400, CUDA_ERROR_INVALID_HANDLE, "invalid handle")                              \
  X(kNotFound, 500, CUDA_ERROR_NOT_FOUND, "no such symbol")                                        \
  X(kNotReady, 600, CUDA_ERROR_NOT_READY, "not ready")                                             \
  X(kIllegalAddress, 700, CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access")                     \
  X(kAssert, 710, CUDA_ERROR_ASSERT, "a kernel's assertion failed")                                \
  X(kMisalignedAddress, 716, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address")                  \
  X(kLaunchFailed, 719, CUDA_ERROR_LAUNCH_FAILED, "a kernel failed")                               \
  X(kNotSupported, 801, CUDA_ERROR_NOT_SUPPORTED, "not supported")                                 \
  X(kDriverMismatch, 803, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "the driver's parts do not match")    \
  X(kUnknown, 999, CUDA_ERROR_UNKNOWN, "unknown error")

#define VOLTAIC_DEFINE(name, number, ...) inline constexpr Result name{number};
VOLTAIC_STANDIN_RESULTS(VOLTAIC_DEFINE)
#undef VOLTAIC_DEFINE

/// Thrown inside the stand-in, and returned as its code by the driver call.
struct Failure {
  Result code;
  /// What the program did wrong. It is empty for what can befall a correct program, such as a
  /// full card.
  std::string mistake = {};
};

template <typename... Arguments>
[[noreturn]] void fail(Result code, fmt::format_string<Arguments...> format,
                       Arguments &&...arguments) {
  throw Failure{code, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

} // namespace voltaic::standin
