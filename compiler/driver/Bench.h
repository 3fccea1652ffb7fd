// Times training steps and inference. All times are in seconds.
#pragma once

#include "compiler/driver/compile/Compile.h"

namespace voltaic::driver {

struct BenchOptions {
  int threads = 0;
  /// Overrides the program's device.
  std::optional<schema::Device> device;
  int64_t warmupSteps = 10;
  double seconds = 2;
};

struct Timing {
  bool onGpu = false;
  /// The name of the GPU, or of the CPU variant.
  std::string hardware;
  int threads = 0;
  /// Says why `device auto` chose the CPU, if it did.
  std::string deviceChoice;
  /// How many steps or batches were timed, and the time of a typical one and of the fastest.
  size_t count = 0;
  double typical = 0, fastest = 0;
  double rowsPerSecond = 0;
};

struct StepTiming : Timing {
  /// A typical step is the median, or the mean where steps differ in size.
  bool usesMean = false;
  /// The typical step of the first and of the last quarter.
  double early = 0, late = 0;
  int64_t flopsPerStep = 0;
  double gflops = 0, peakGflops = 0;
};

StepTiming timeTraining(const rt::Artifact &artifact, const schema::ProgramT &program,
                        const BenchOptions &options);

/// Times the entry `predict` on one batch of `rows` made-up rows.
Timing timeInference(const rt::Artifact &artifact, int64_t rows, const BenchOptions &options);

} // namespace voltaic::driver
