// The interface between the runtime and a back end. Code outside runtime/backends uses no other.
#pragma once

#include "runtime/exec/Feeder.h"

#include <chrono>

namespace voltaic::rt {

/// A place in an entry that launches a kernel.
struct LaunchSite {
  std::string kernel;
  /// The script that the kernel came from. It is empty if that is unknown.
  std::string file;
  uint32_t line = 0;
  /// The operations of one launch's contractions, and the bytes that it moves; 0 if unknown.
  int64_t flops = 0, traffic = 0;
};

struct LaunchTime {
  /// The number of CPU tiles or GPU blocks.
  int64_t tiles = 0;
  std::chrono::nanoseconds elapsed{};
  /// The part of `elapsed` for which the average CPU thread had no tile to work on.
  std::chrono::nanoseconds waiting{};
};

/// What profiles, messages and a run's provenance say about a device.
struct DeviceInfo {
  /// The back end as `--device` spells it, and `CPU` or the accelerator's product name.
  std::string backend, name;
  /// The code that runs, such as `x86-64-v3` or `sm_89`.
  std::string target;
  uint64_t stateBytes = 0, arenaBytes = 0;
  /// The host threads that compute. An accelerator has 0, and fills in the three fields below.
  int threads = 0;
  unsigned architecture = 0;
  std::string driverVersion = {};
  uint64_t memoryBytes = 0;

  bool isHost() const { return threads > 0; }
};

/// What is known of a GPU before it is opened.
struct GpuInfo {
  std::string name;
  /// The compute capability, such as 89.
  unsigned architecture = 0;
  uint64_t memoryBytes = 0;
  /// The newest CUDA that the driver supports, such as 12040 for 12.4.
  int driverVersion = 0;
};

/// The memory of an accelerator that this runtime has allocated, and that all programs use.
struct MemoryUse {
  uint64_t allocatedBytes = 0, usedBytes = 0;
};

/// One instance of an artifact on some hardware. It owns the state, which starts as zeros, and only
/// one thread may use it at a time. A back end must define the four pure functions; the other
/// virtual ones have defaults that work everywhere, and are overridden for speed or memory.
class Device {
public:
  /// Is called after each launch. `site` indexes `sites()`.
  using Observer = std::function<void(uint32_t site, const LaunchTime &)>;
  /// Is called with each block of a tensor in row-major order. A block lives only for the call.
  using BlockVisitor = std::function<void(std::span<std::byte>)>;

  explicit Device(Artifact artifact) : loaded(std::move(artifact)) {}
  Device(const Device &) = delete;
  virtual ~Device() = default;

  const Artifact &artifact() const { return loaded; }
  const DeviceInfo &info() const { return description; }

  /// Runs an entry on dense host buffers, and returns once the outputs are there.
  virtual void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) = 0;
  void run(Call &call) { invoke(call.entryIndex(), call.inputData(), call.outputData()); }
  /// Prepares to run batches of those splits. A back end may keep their rows in its own memory, and
  /// have several batches in flight.
  virtual std::unique_ptr<Feeder> feed(const std::vector<const Split *> &splits);

  /// These copy a tensor of `manifest().state` from or to a dense row-major buffer.
  void importState(const schema::StateTensorT &tensor, const void *values) {
    invoke(tensor.import_entry, &values, nullptr);
  }
  void exportState(const schema::StateTensorT &tensor, void *values) {
    invoke(tensor.export_entry, nullptr, &values);
  }
  /// These do the same for the tensor at `position` in blocks, so that a large one need not exist
  /// twice. By default the whole tensor is one block.
  virtual void importBlocks(size_t position, const BlockVisitor &fill);
  virtual void exportBlocks(size_t position, const BlockVisitor &take);
  /// These copy all `info().stateBytes` of the state, in the device's private layout.
  virtual void copyStateTo(std::byte *hostCopy) = 0;
  virtual void copyStateFrom(const std::byte *hostCopy) = 0;

  /// Must be called before another thread than the previous one uses the device.
  virtual void attachThread() {}
  /// Frees the state and the arena if they take host memory. Nothing may run afterwards.
  virtual void releaseHostMemory() {}
  virtual MemoryUse memoryUse() const { return {}; }
  /// The fp32 rate against which a profile measures its kernels.
  virtual double peakGflops() = 0;

  /// Times each launch, which makes kernels run one at a time. An empty observer turns that off.
  void observe(Observer given) { observer = std::move(given); }
  /// Includes at least every site that an observer has been called for.
  const std::vector<LaunchSite> &sites() const { return launchSites; }

  /// For `device auto`, a line that tells the user what was chosen and why. Otherwise it is empty.
  std::string choice;

protected:
  DeviceInfo description;
  std::vector<LaunchSite> launchSites;
  Observer observer;

private:
  Artifact loaded;
};

/// Throws if the state, the arena and the largest entry's ports do not fit this machine's memory.
void requireMemory(const schema::ManifestT &manifest, const schema::VariantT &variant);

/// Whether the program's memory budget leaves `bytes` beside the plan and the threads' scratch.
bool budgetHasRoom(const Artifact &artifact, int threads, uint64_t bytes = 0);
/// Returns `wanted` (0 for the default), or warns and returns as many as the budget has room for.
int threadsWithinBudget(const Artifact &artifact, int wanted);

} // namespace voltaic::rt
