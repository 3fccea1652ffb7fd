#include "runtime/profile/Benchmark.h"

#include "runtime/backends/Open.h"
#include "runtime/step/Predictions.h"

#include <numeric>

namespace voltaic::rt {

StepBenchmark::StepBenchmark(const Artifact &artifact, const schema::ProgramT &program, int threads,
                             std::optional<schema::Device> wanted)
    : opened(openDevice(artifact, threads,
                        wanted.value_or(requireTraining(program, artifact).device))),
      data(loadData(artifact, *program.dataset, program.training->seed)),
      feeder(opened->feed(data.splits())), stepper(*feeder, data, program, 0) {
  stepper.start({});
}

double StepBenchmark::timeBurst(int64_t steps) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t begun = 0; begun < steps && !stepper.submit();)
    ++begun;
  if (const auto divergence = stepper.wait())
    throw Error(divergence->describe());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> StepBenchmark::run(int64_t steps) {
  std::vector<double> seconds(steps);
  if (opened->info().isHost())
    std::ranges::generate(seconds, [&] { return timeBurst(1); });
  else
    std::ranges::fill(seconds, timeBurst(steps) / static_cast<double>(steps));
  return seconds;
}

std::vector<double> StepBenchmark::runFor(double seconds) {
  constexpr size_t kMinSteps = 8;
  constexpr size_t kMaxSteps = 5'000'000;
  // In a burst this long, filling and draining a GPU's queue counts for little.
  constexpr double kBurstSeconds = 0.05;
  std::vector<double> times;
  double spent = 0;
  for (int64_t burst = 1;
       times.size() < kMinSteps || (spent < seconds && times.size() < kMaxSteps);) {
    const std::vector<double> latest = run(burst);
    const double took = std::reduce(latest.begin(), latest.end());
    times.insert(times.end(), latest.begin(), latest.end());
    spent += took;
    if (took < std::min(kBurstSeconds, seconds / 4))
      burst *= 2;
  }
  return times;
}

} // namespace voltaic::rt
