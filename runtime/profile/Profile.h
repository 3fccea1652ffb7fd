// Where a training step's time and memory go.
#pragma once

#include "runtime/exec/Device.h"

namespace voltaic::rt {

struct ProfileOptions {
  /// 0 means the physical cores that this process may use.
  int threads = 0;
  /// If given, this overrides the program's device.
  std::optional<schema::Device> device;
  /// The steps to time. With 0, as many as take `seconds`.
  int64_t steps = 0;
  double seconds = 2;
};

/// All launches of one kernel from one line of the source. The figures are for one step.
struct KernelProfile {
  std::string kernel;
  /// The file is empty if it is unknown.
  std::string file;
  uint32_t line = 0;
  double launches = 0;
  /// The tiles of all these launches together.
  double tiles = 0;
  double seconds = 0;
  /// The part of `seconds` for which the average CPU thread had nothing to do.
  double waitingSeconds = 0;
  /// These two are 0 if they are unknown.
  double flops = 0;
  double traffic = 0;
};

struct Profile {
  std::string model;
  DeviceInfo device;
  std::string deviceChoice;
  /// These two are reported for an accelerator only.
  MemoryUse memory;
  bool streamsData = false;

  /// These are measured on the path that `train` takes, while no kernel is being timed.
  int64_t steps = 0;
  double secondsPerStep = 0;
  double rowsPerSecond = 0;
  int64_t flopsPerStep = 0;
  /// The peak is measured on a CPU, and nominal on a GPU.
  double peakGflops = 0;
  /// The most resident memory that this process has had.
  uint64_t peakHostBytes = 0;

  /// The kernels, slowest first. They are timed in further steps, one kernel at a time.
  std::vector<KernelProfile> kernels;
};

/// Trains from the seed, and writes no file. Throws if training diverges.
Profile profile(const Artifact &artifact, const schema::ProgramT &program,
                const ProfileOptions &options);

/// Formats the profile for people, or as one line of JSON. Either ends in a newline.
std::string describeProfile(const Profile &profile, bool json);

} // namespace voltaic::rt
