#include "runtime/backends/cuda/Resources.h"

#include "runtime/support/Bytes.h"

#include <array>

namespace voltaic::rt::cuda {
namespace {

/// A kernel's fault is reported by whichever call comes next.
constexpr std::string_view kFinish = "finish its work";

/// Every kernel may use this much shared memory without asking the driver.
constexpr unsigned kPlainSharedBytes = 48 << 10;

} // namespace

Context::Context(Gpu gpu) : card(std::move(gpu)) {
  check(driver().cuDevicePrimaryCtxRetain(&context, card.handle), "open");
  const Result result = makeCurrent();
  if (result != Result::Success)
    driver().cuDevicePrimaryCtxRelease(card.handle);
  check(result, "open");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded.
Context::~Context() { driver().cuDevicePrimaryCtxRelease(card.handle); }

Result Context::makeCurrent() const { return driver().cuCtxSetCurrent(context); }

uint64_t Context::freeBytes() const {
  size_t free = 0;
  size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "report its free memory");
  return free;
}

std::optional<DeviceMemory> Context::tryAllocate(uint64_t bytes, uint64_t spareBytes) {
  // Free memory is checked first because some drivers, as under WSL, spill to the host instead.
  if (bytes + spareBytes > freeBytes())
    return std::nullopt;
  DeviceMemory memory;
  const Result result = driver().cuMemAlloc(memory.receiver(), std::max<uint64_t>(bytes, 1));
  if (result == Result::OutOfMemory)
    return std::nullopt;
  check(result, "allocate memory");
  allocated += bytes;
  return memory;
}

DeviceMemory Context::allocate(uint64_t bytes, std::string_view what) {
  std::optional<DeviceMemory> memory = tryAllocate(bytes);
  if (!memory)
    fail<DeviceError>(
        "{} needs {} of GPU memory, but {} has {} free of {}; lower `batch`, or close "
        "other programs that use the GPU",
        what, showBytes(bytes), card.name, showBytes(freeBytes()), showBytes(card.memoryBytes));
  return std::move(*memory);
}

PinnedMemory Context::pin(uint64_t bytes) const {
  PinnedMemory memory;
  check(driver().cuMemAllocHost(memory.receiver(), std::max<uint64_t>(bytes, 1)),
        fmt::format("pin {} of host memory", showBytes(bytes)));
  return memory;
}

Event::Event(Use use) {
  check(driver().cuEventCreate(event.receiver(), use == Use::Timing ? 0 : kEventWithoutTiming),
        "create an event");
}

void Event::wait() const { check(driver().cuEventSynchronize(get()), kFinish); }

std::chrono::nanoseconds Event::since(const Event &earlier) const {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, earlier.get(), get()), "time a kernel");
  return std::chrono::nanoseconds(static_cast<int64_t>(1e6 * milliseconds));
}

Stream::Stream() {
  check(driver().cuStreamCreate(stream.receiver(), kStreamNonBlocking), "create a stream");
}

void Stream::upload(Address to, const void *from, size_t bytes) const {
  if (bytes != 0)
    check(driver().cuMemcpyHtoDAsync(to, from, bytes, get()), "receive data");
}

void Stream::download(void *to, Address from, size_t bytes) const {
  if (bytes != 0)
    check(driver().cuMemcpyDtoHAsync(to, from, bytes, get()), "deliver results");
}

void Stream::zero(Address to, size_t bytes) const {
  if (bytes != 0)
    check(driver().cuMemsetD8Async(to, 0, bytes, get()), "clear memory");
}

void Stream::record(const Event &event) const {
  check(driver().cuEventRecord(event.get(), get()), kFinish);
}

void Stream::follow(const Event &event) const {
  check(driver().cuStreamWaitEvent(get(), event.get(), 0), kFinish);
}

void Stream::wait() const { check(driver().cuStreamSynchronize(get()), kFinish); }

// NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded.
void Stream::drain() const noexcept { driver().cuStreamSynchronize(get()); }

Module::Module(const std::string &ptx, const Gpu &gpu) : gpu(gpu) {
  std::array<char, 1024> log{};
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a number is passed in the place of a pointer.
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  const Result result = driver().cuModuleLoadDataEx(module.receiver(), ptx.c_str(), options.size(),
                                                    options.data(), values.data());
  if (result == Result::UnsupportedPtxVersion)
    fail<DeviceError>(
        "the NVIDIA driver, which supports CUDA {}, is too old for the PTX; update it",
        showCudaVersion(gpu.driverVersion));
  const std::string_view complaint = log.data();
  check(result, complaint.empty()
                    ? "load the PTX"
                    : fmt::format("load the PTX ({})", complaint.substr(0, complaint.find('\n'))));
}

FunctionHandle Module::function(const std::string &name, unsigned sharedBytes) {
  Kernel &kernel = kernels.try_emplace(name, Kernel{nullptr, kPlainSharedBytes}).first->second;
  if (!kernel.function)
    check(driver().cuModuleGetFunction(&kernel.function, module.get(), name.c_str()),
          fmt::format("load the kernel `{}`", name));
  if (sharedBytes > kernel.sharedBytes) {
    if (sharedBytes > gpu.sharedBytes)
      fail<DeviceError>("the kernel `{}` needs {} of shared memory, but {} has {} for a block",
                        name, showBytes(sharedBytes), gpu.name, showBytes(gpu.sharedBytes));
    check(driver().cuFuncSetAttribute(kernel.function, FunctionAttribute::MaxDynamicSharedBytes,
                                      static_cast<int>(sharedBytes)),
          "reserve shared memory");
    kernel.sharedBytes = sharedBytes;
  }
  return kernel.function;
}

} // namespace voltaic::rt::cuda
