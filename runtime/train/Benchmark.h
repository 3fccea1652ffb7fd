#pragma once

#include "runtime/core/Executor.h"

namespace voltaic::rt {

/// Times whole steps on the path that `train` takes: batch, key, compiled step, non-finite check
/// and metric sums. Each call to `run` continues from the last. It writes no file.
class StepBenchmark {
public:
  StepBenchmark(const Artifact &artifact, const schema::ProgramT &program, int threads = 0);
  ~StepBenchmark();

  /// The seconds that each step took. Throws if training diverges.
  std::vector<double> run(int64_t steps);

  /// The rows that all steps so far have trained on.
  int64_t rowsDone() const;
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
