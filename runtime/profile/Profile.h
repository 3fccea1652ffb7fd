// Where a training step's time and memory go.
#pragma once

#include "runtime/backends/cuda/Gpu.h"
#include "runtime/exec/Executor.h"

namespace voltaic::rt {

struct ProfileOptions {
  /// 0 means the physical cores that this process may use.
  int threads = 0;
  /// Overrides the program's.
  std::optional<schema::Device> device;
  /// The steps to time. With 0, as many as take `seconds`.
  int64_t steps = 0;
  double seconds = 2;
};

/// All launches of one kernel from one line of the source. The figures are for one step.
struct KernelProfile {
  std::string kernel;
  /// Empty if unknown.
  std::string file;
  uint32_t line = 0;
  double launches = 0;
  /// Of all its launches together.
  double tiles = 0;
  double seconds = 0;
  /// The part of `seconds` for which the average CPU thread had nothing to do.
  double waitingSeconds = 0;
  /// 0 if unknown.
  double flops = 0;
  double traffic = 0;
};

struct GpuProfile {
  cuda::Gpu card;
  /// All that the runtime allocated: state, arena, ports, data and queue.
  uint64_t allocatedBytes = 0;
  /// All that was in use on the card, by the driver and by other programs too.
  uint64_t usedBytes = 0;
  bool streamsData = false;
};

struct Profile {
  std::string model;
  /// The executor's `deviceChoice`.
  std::string deviceChoice;
  /// On the CPU: the artifact's variant, and the threads.
  std::string variant;
  int threads = 0;
  uint64_t stateBytes = 0;
  uint64_t arenaBytes = 0;
  std::optional<GpuProfile> gpu;

  /// Measured on the path that `train` takes, with no kernel being timed.
  int64_t steps = 0;
  double secondsPerStep = 0;
  double rowsPerSecond = 0;
  int64_t flopsPerStep = 0;
  /// Measured on a CPU, and nominal on a GPU.
  double peakGflops = 0;
  /// The most resident memory that this process has had.
  uint64_t peakHostBytes = 0;

  /// Slowest first. Measured in further steps, in which the kernels run one at a time.
  std::vector<KernelProfile> kernels;
};

/// Trains from the seed, and writes no file. Throws if training diverges.
Profile profile(const Artifact &artifact, const schema::ProgramT &program,
                const ProfileOptions &options);

/// For people, or as one line of JSON. Either ends in a newline.
std::string describeProfile(const Profile &profile, bool json);

} // namespace voltaic::rt
