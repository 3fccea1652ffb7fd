// Times whole training steps.
#pragma once

#include "runtime/step/Stepper.h"

namespace voltaic::rt {

/// Takes the path that `train` takes: batch, key, compiled step, non-finite check and metric sums.
/// Each call of `run` continues from the last. It writes no file.
class StepBenchmark {
public:
  /// `wanted` overrides the program's device.
  StepBenchmark(const Artifact &artifact, const schema::ProgramT &program, int threads = 0,
                std::optional<schema::Device> wanted = std::nullopt);

  /// Returns the seconds that each step took, and throws if training diverges. A GPU gets the steps
  /// as one burst and each is given the mean, so a few short steps mostly time the wait for them.
  std::vector<double> run(int64_t steps);
  /// Runs for about that long, in bursts that suit the device, and for at least eight steps.
  std::vector<double> runFor(double seconds);

  /// The rows that all steps so far have trained on, and the operations of their contractions.
  int64_t rowsDone() const { return stepper.rowsDone; }
  int64_t flopsDone() const { return stepper.flopsDone; }
  bool streamsData() const { return feeder->streams(); }
  double peakGflops() { return opened->peakGflops(); }
  Device &device() { return *opened; }

private:
  /// Returns the seconds that the steps took together.
  double timeBurst(int64_t steps);

  std::unique_ptr<Device> opened;
  Data data;
  std::unique_ptr<Feeder> feeder;
  Stepper stepper;
};

} // namespace voltaic::rt
