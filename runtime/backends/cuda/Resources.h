// Owners of the driver's objects. Each must be destroyed before its `Context`, while that is
// current.
//
// After a kernel has faulted, the driver answers every call with that fault. It has been reported
// by then, so destructors ignore what the driver says.
#pragma once

#include "runtime/backends/cuda/Driver.h"
#include "runtime/backends/cuda/Gpu.h"

#include <chrono>
#include <map>
#include <utility>

namespace voltaic::rt::cuda {

template <typename Handle, Result (*Driver::*kRelease)(Handle)>
class Owned {
public:
  Owned() = default;
  Owned(Owned &&other) noexcept : handle(std::exchange(other.handle, {})) {}
  Owned &operator=(Owned &&other) noexcept {
    std::swap(handle, other.handle);
    return *this;
  }
  ~Owned() { // NOLINT(bugprone-exception-escape): the driver that gave the handle is loaded.
    if (handle)
      (driver().*kRelease)(handle);
  }

  Handle get() const { return handle; }
  /// Returns the pointer through which the driver stores a new handle.
  Handle *receiver() { return &handle; }

private:
  Handle handle{};
};

using DeviceMemory = Owned<Address, &Driver::cuMemFree>;
/// Host memory that the GPU copies from and to while the host goes on.
using PinnedMemory = Owned<void *, &Driver::cuMemFreeHost>;

/// A reference to the card's primary context. Constructing one makes that context current.
class Context {
public:
  explicit Context(Gpu gpu);
  ~Context();
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;

  const Gpu &gpu() const { return card; }
  /// A context is current for one thread at a time, so each thread that uses it must call this.
  Result makeCurrent() const;
  uint64_t freeBytes() const;
  /// The total of all that `allocate` has given.
  uint64_t allocatedBytes() const { return allocated; }

  /// Returns uninitialised memory, or nothing if that would not leave `spareBytes` free.
  std::optional<DeviceMemory> tryAllocate(uint64_t bytes, uint64_t spareBytes = 0);
  /// Throws if the card lacks the room, with a message that says `what` needs the memory.
  DeviceMemory allocate(uint64_t bytes, std::string_view what);
  PinnedMemory pin(uint64_t bytes) const;

private:
  Gpu card;
  ContextHandle context = nullptr;
  uint64_t allocated = 0;
};

class Event {
public:
  enum class Use { Ordering, Timing };
  explicit Event(Use use = Use::Ordering);

  EventHandle get() const { return event.get(); }
  /// Blocks until the work before its latest `Stream::record` is done.
  void wait() const;
  /// Both events must have been made for timing, and the GPU must have reached them.
  std::chrono::nanoseconds since(const Event &earlier) const;

private:
  Owned<EventHandle, &Driver::cuEventDestroy> event;
};

/// Work that the GPU does in order. Only `wait` and `drain` are sure to block, so the host memory
/// of a copy must be left alone until then, or until a later event has been reached.
class Stream {
public:
  Stream();
  ~Stream() { drain(); }

  StreamHandle get() const { return stream.get(); }
  void upload(Address to, const void *from, size_t bytes) const;
  void download(void *to, Address from, size_t bytes) const;
  void zero(Address to, size_t bytes) const;
  void record(const Event &event) const;
  /// Holds later work back until the event, as it is recorded now, has been reached.
  void follow(const Event &event) const;

  void wait() const;
  /// Waits without throwing, for use in destructors.
  void drain() const noexcept;

private:
  Owned<StreamHandle, &Driver::cuStreamDestroy> stream;
};

/// A PTX module, which the driver compiles for the card.
class Module {
public:
  Module(const std::string &ptx, const Gpu &gpu);

  /// Returns the kernel of that name, and allows it that much dynamic shared memory.
  FunctionHandle function(const std::string &name, unsigned sharedBytes);

private:
  struct Kernel {
    FunctionHandle function;
    unsigned sharedBytes;
  };

  const Gpu &gpu;
  Owned<ModuleHandle, &Driver::cuModuleUnload> module;
  std::map<std::string, Kernel> kernels;
};

} // namespace voltaic::rt::cuda
