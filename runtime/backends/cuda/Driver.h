// The part of NVIDIA's driver API that the runtime uses. It is declared here and loaded at run
// time, so that building needs no toolkit. test/runtime/backends/cuda/DriverDeclarations.cpp holds
// every line to cuda.h.
#pragma once

#include <cstddef>
#include <string_view>

namespace voltaic::rt::cuda {

/// CUDA 12.0 is the first with all the symbols below. The driver numbers it in this way.
constexpr int kOldestDriver = 12000;

/// The driver installs this name. Plain `libcuda.so` may be the toolkit's stub for linking.
constexpr const char *kLibrary = "libcuda.so.1";

/// The result codes that the runtime tells apart. The driver has many more.
enum class Result : unsigned {
  Success = 0,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  UnsupportedPtxVersion = 222,
};

enum class DeviceAttribute : unsigned {
  ClockKilohertz = 13,
  Multiprocessors = 16,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MaxSharedBytesOnRequest = 97,
};

enum class FunctionAttribute : unsigned { MaxDynamicSharedBytes = 8 };
enum class JitOption : unsigned { ErrorLog = 5, ErrorLogBytes = 6 };

/// A stream that does not wait for the default stream.
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventWithoutTiming = 2;

/// An address in the GPU's memory.
using Address = unsigned long long;
using DeviceHandle = int;
using ContextHandle = struct OpaqueContext *;
using ModuleHandle = struct OpaqueModule *;
using FunctionHandle = struct OpaqueFunction *;
using StreamHandle = struct OpaqueStream *;
using EventHandle = struct OpaqueEvent *;
using GraphHandle = struct OpaqueGraph *;
using NodeHandle = struct OpaqueNode *;
using ExecutableHandle = struct OpaqueExecutable *;

struct Uuid {
  char bytes[16];
};

struct KernelNode {
  FunctionHandle function;
  unsigned blocks[3];
  unsigned threads[3];
  unsigned sharedBytes;
  /// Points to each argument. The driver copies the values.
  void **arguments;
  /// The driver's other ways to give the arguments and the function are left null.
  void **packedArguments = nullptr;
  void *libraryKernel = nullptr;
  ContextHandle libraryContext = nullptr;
};

/// X(name in NVIDIA's manual, symbol in the library, parameters). Each returns a `Result`.
// clang-format off
#define VOLTAIC_DRIVER_FUNCTIONS(X)                                                                \
  X(cuDriverGetVersion, cuDriverGetVersion, (int *version))                                        \
  X(cuInit, cuInit, (unsigned flags))                                                              \
  X(cuGetErrorName, cuGetErrorName, (Result, const char **name))                                   \
  X(cuGetErrorString, cuGetErrorString, (Result, const char **text))                               \
  X(cuDeviceGetCount, cuDeviceGetCount, (int *count))                                              \
  X(cuDeviceGet, cuDeviceGet, (DeviceHandle *, int ordinal))                                       \
  X(cuDeviceGetName, cuDeviceGetName, (char *name, int capacity, DeviceHandle))                    \
  X(cuDeviceGetUuid, cuDeviceGetUuid_v2, (Uuid *, DeviceHandle))                                   \
  X(cuDeviceGetAttribute, cuDeviceGetAttribute, (int *value, DeviceAttribute, DeviceHandle))       \
  X(cuDeviceTotalMem, cuDeviceTotalMem_v2, (size_t *bytes, DeviceHandle))                          \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, (ContextHandle *, DeviceHandle))           \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, (DeviceHandle))                       \
  X(cuCtxSetCurrent, cuCtxSetCurrent, (ContextHandle))                                             \
  X(cuModuleLoadDataEx, cuModuleLoadDataEx,                                                        \
    (ModuleHandle *, const void *image, unsigned optionCount, JitOption *options, void **values))  \
  X(cuModuleUnload, cuModuleUnload, (ModuleHandle))                                                \
  X(cuModuleGetFunction, cuModuleGetFunction, (FunctionHandle *, ModuleHandle, const char *name))  \
  X(cuFuncSetAttribute, cuFuncSetAttribute, (FunctionHandle, FunctionAttribute, int value))        \
  X(cuMemGetInfo, cuMemGetInfo_v2, (size_t *freeBytes, size_t *totalBytes))                        \
  X(cuMemAlloc, cuMemAlloc_v2, (Address *, size_t bytes))                                          \
  X(cuMemFree, cuMemFree_v2, (Address))                                                            \
  X(cuMemAllocHost, cuMemAllocHost_v2, (void **, size_t bytes))                                    \
  X(cuMemFreeHost, cuMemFreeHost, (void *))                                                        \
  X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2,                                                       \
    (Address to, const void *from, size_t bytes, StreamHandle))                                    \
  X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, (void *to, Address from, size_t bytes, StreamHandle)) \
  X(cuMemsetD8Async, cuMemsetD8Async, (Address, unsigned char value, size_t bytes, StreamHandle))  \
  X(cuStreamCreate, cuStreamCreate, (StreamHandle *, unsigned flags))                              \
  X(cuStreamDestroy, cuStreamDestroy_v2, (StreamHandle))                                           \
  X(cuStreamSynchronize, cuStreamSynchronize, (StreamHandle))                                      \
  X(cuStreamWaitEvent, cuStreamWaitEvent, (StreamHandle, EventHandle, unsigned flags))             \
  X(cuEventCreate, cuEventCreate, (EventHandle *, unsigned flags))                                 \
  X(cuEventDestroy, cuEventDestroy_v2, (EventHandle))                                              \
  X(cuEventRecord, cuEventRecord, (EventHandle, StreamHandle))                                     \
  X(cuEventSynchronize, cuEventSynchronize, (EventHandle))                                         \
  /* Not `_v2`, which takes the same arguments but needs a driver for CUDA 12.8. */                \
  X(cuEventElapsedTime, cuEventElapsedTime, (float *milliseconds, EventHandle, EventHandle))       \
  X(cuLaunchKernel, cuLaunchKernel,                                                                \
    (FunctionHandle, unsigned blocksX, unsigned blocksY, unsigned blocksZ, unsigned threadsX,      \
     unsigned threadsY, unsigned threadsZ, unsigned sharedBytes, StreamHandle, void **arguments,   \
     void **packedArguments))                                                                      \
  X(cuGraphCreate, cuGraphCreate, (GraphHandle *, unsigned flags))                                 \
  X(cuGraphDestroy, cuGraphDestroy, (GraphHandle))                                                 \
  X(cuGraphAddKernelNode, cuGraphAddKernelNode_v2,                                                 \
    (NodeHandle *, GraphHandle, const NodeHandle *after, size_t afterCount, const KernelNode *))   \
  X(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags,                                      \
    (ExecutableHandle *, GraphHandle, unsigned long long flags))                                   \
  X(cuGraphExecDestroy, cuGraphExecDestroy, (ExecutableHandle))                                    \
  X(cuGraphLaunch, cuGraphLaunch, (ExecutableHandle, StreamHandle))
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration.
#define VOLTAIC_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  VOLTAIC_DRIVER_FUNCTIONS(VOLTAIC_DECLARE)
#undef VOLTAIC_DECLARE

  /// The newest CUDA that the driver supports, such as 12040 for 12.4.
  int version = 0;
};

/// Loads libcuda.so.1 and initialises it, once. Throws an `Error` that says why it cannot.
const Driver &driver();

/// Unless `result` is success, throws "the GPU failed to `action`" with the driver's explanation.
void check(Result result, std::string_view action);

} // namespace voltaic::rt::cuda
