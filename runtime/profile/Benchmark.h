#pragma once

#include "runtime/exec/Executor.h"

namespace voltaic::rt {

/// Times whole steps on the path that `train` takes: batch, key, compiled step, non-finite check
/// and metric sums. Each call to `run` continues from the last. It writes no file.
class StepBenchmark {
public:
  /// `device` overrides the program's.
  StepBenchmark(const Artifact &artifact, const schema::ProgramT &program, int threads = 0,
                std::optional<schema::Device> device = std::nullopt);
  ~StepBenchmark();

  /// The seconds that each step took. Throws if training diverges. A GPU gets the steps as one
  /// burst, and each is given the mean, so a burst of a few short steps mostly times the wait.
  std::vector<double> run(int64_t steps);
  /// The same for about that long, with bursts that suit the device. At least eight steps.
  std::vector<double> runFor(double seconds);

  /// The rows that all steps so far have trained on.
  int64_t rowsDone() const;
  /// The operations of their contractions.
  int64_t flopsDone() const;
  /// See `Feeder::streams`.
  bool streamsData() const;
  /// `measureFmaCeiling` on the CPU, and the nominal peak on a GPU.
  double peakGflops();
  /// For `observe`.
  Executor &executor();
  ThreadPool &pool();

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

/// The GFLOP/s of fp32 FMAs on registers that the pool's threads reach together, with the widest
/// vectors of this processor. Takes about 0.2 s.
double measureFmaCeiling(ThreadPool &pool);

} // namespace voltaic::rt
