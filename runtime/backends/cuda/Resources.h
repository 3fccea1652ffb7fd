// Owners of the driver's objects. All must die before their `Context`, on the thread that made it.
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
  /// For the call that creates the object.
  Handle *receiver() { return &handle; }

private:
  Handle handle{};
};

using DeviceMemory = Owned<Address, &Driver::cuMemFree>;
/// Host memory that the GPU copies from and to while the host goes on.
using PinnedMemory = Owned<void *, &Driver::cuMemFreeHost>;

/// A share in the card's primary context, which it makes current.
class Context {
public:
  explicit Context(Gpu gpu);
  ~Context();
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;

  const Gpu &gpu() const { return card; }
  uint64_t freeBytes() const;
  /// The total of all that `allocate` has given.
  uint64_t allocatedBytes() const { return allocated; }

  /// Not zeroed. Nothing if it would not leave `spareBytes` free.
  std::optional<DeviceMemory> tryAllocate(uint64_t bytes, uint64_t spareBytes = 0);
  /// If the card lacks the room, throws with both sizes, and `what` needs it.
  DeviceMemory allocate(uint64_t bytes, std::string_view what);
  PinnedMemory pin(uint64_t bytes) const;

private:
  Gpu card;
  uint64_t allocated = 0;
};

class Event {
public:
  enum class Use { Ordering, Timing };
  explicit Event(Use use = Use::Ordering);

  EventHandle get() const { return event.get(); }
  /// Blocks until the work before its latest `Stream::record` is done.
  void wait() const;
  /// Both must be for timing, and have been reached.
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
  /// `wait` for destructors.
  void drain() const noexcept;

private:
  Owned<StreamHandle, &Driver::cuStreamDestroy> stream;
};

/// PTX, which the driver compiles for the card.
class Module {
public:
  Module(const std::string &ptx, const Gpu &gpu);

  /// The kernel of that name, allowed at least that much dynamic shared memory.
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
