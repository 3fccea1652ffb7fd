// Holds runtime/backends/cuda/Driver.h to NVIDIA's own header. It passes if it compiles.
#include "runtime/backends/cuda/Driver.h"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <type_traits>

namespace voltaic::rt::cuda {
namespace {

/// NVIDIA's spelling of one of our types.
template <typename T>
struct Official : std::type_identity<T> {};
template <typename T>
using OfficialOf = Official<T>::type;
template <typename T>
struct Official<T *> : std::type_identity<OfficialOf<T> *> {};
template <typename T>
struct Official<const T> : std::type_identity<const OfficialOf<T>> {};
template <typename Returned, typename... Parameters>
struct Official<Returned(Parameters...)>
    : std::type_identity<OfficialOf<Returned>(OfficialOf<Parameters>...)> {};

#define SAME_TYPE(ours, theirs)                                                                    \
  template <>                                                                                      \
  struct Official<ours> : std::type_identity<theirs> {};                                           \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))

SAME_TYPE(Result, CUresult);
SAME_TYPE(DeviceAttribute, CUdevice_attribute);
SAME_TYPE(FunctionAttribute, CUfunction_attribute);
SAME_TYPE(JitOption, CUjit_option);
SAME_TYPE(ContextHandle, CUcontext);
SAME_TYPE(ModuleHandle, CUmodule);
SAME_TYPE(FunctionHandle, CUfunction);
SAME_TYPE(StreamHandle, CUstream);
SAME_TYPE(EventHandle, CUevent);
SAME_TYPE(GraphHandle, CUgraph);
SAME_TYPE(NodeHandle, CUgraphNode);
SAME_TYPE(ExecutableHandle, CUgraphExec);
SAME_TYPE(Uuid, CUuuid);
SAME_TYPE(KernelNode, CUDA_KERNEL_NODE_PARAMS_v2);

// cuda.h picks each call's current version by defining its name as a macro.
#define SPELLING(text) #text
#define SAME_FUNCTION(name, symbol, parameters)                                                    \
  static_assert(std::is_same_v<OfficialOf<Result parameters>, decltype(symbol)>);                  \
  static_assert(std::string_view(#symbol) == SPELLING(name) ||                                     \
                std::string_view(#symbol) == "cuDeviceGetUuid_v2" ||                               \
                std::string_view(#symbol) == "cuEventElapsedTime");
VOLTAIC_DRIVER_FUNCTIONS(SAME_FUNCTION)
static_assert(std::is_same_v<decltype(&cuEventElapsedTime), PFN_cuEventElapsedTime_v2000>);
// cuda.h has a macro for this one only from CUDA 13 on.
static_assert(std::is_same_v<decltype(&cuDeviceGetUuid_v2), PFN_cuDeviceGetUuid_v11040>);
// The youngest of the symbols.
static_assert(std::is_same_v<decltype(&cuGraphAddKernelNode), PFN_cuGraphAddKernelNode_v12000> &&
              kOldestDriver == 12000);

#define SAME_VALUE(ours, theirs)                                                                   \
  static_assert(static_cast<unsigned>(ours) == static_cast<unsigned>(theirs))

SAME_VALUE(Result::Success, CUDA_SUCCESS);
SAME_VALUE(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Result::StubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Result::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME_VALUE(DeviceAttribute::ClockKilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
SAME_VALUE(DeviceAttribute::Multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_VALUE(DeviceAttribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(DeviceAttribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(DeviceAttribute::MaxSharedBytesOnRequest,
           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_VALUE(FunctionAttribute::MaxDynamicSharedBytes,
           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
SAME_VALUE(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);

#define SAME_PLACE(ours, theirs)                                                                   \
  static_assert(offsetof(KernelNode, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS, theirs))

SAME_PLACE(function, func);
SAME_PLACE(blocks[0], gridDimX);
SAME_PLACE(blocks[1], gridDimY);
SAME_PLACE(blocks[2], gridDimZ);
SAME_PLACE(threads[0], blockDimX);
SAME_PLACE(threads[1], blockDimY);
SAME_PLACE(threads[2], blockDimZ);
SAME_PLACE(sharedBytes, sharedMemBytes);
SAME_PLACE(arguments, kernelParams);
SAME_PLACE(packedArguments, extra);
SAME_PLACE(libraryKernel, kern);
SAME_PLACE(libraryContext, ctx);

} // namespace
} // namespace voltaic::rt::cuda
