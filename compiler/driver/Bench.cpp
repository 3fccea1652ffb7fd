#include "compiler/driver/Bench.h"

#include "runtime/backends/Open.h"
#include "runtime/profile/Benchmark.h"
#include "runtime/support/Processor.h"

#include <chrono>

namespace voltaic::driver {
namespace {

double median(std::span<const double> sample) {
  std::vector<double> sorted(sample.begin(), sample.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double mean(std::span<const double> sample) {
  return llvm::sum_of(sample) / static_cast<double>(sample.size());
}

Timing timingOn(const rt::Device &device, int threads, const std::vector<double> &times) {
  const rt::DeviceInfo &info = device.info();
  return {.onGpu = !info.isHost(),
          .hardware = info.isHost() ? info.target : info.name,
          .threads = threads > 0 ? threads : rt::defaultThreadCount(),
          .deviceChoice = device.choice,
          .count = times.size(),
          .fastest = std::ranges::min(times)};
}

/// Numbers are uniform in [0, 1), and ids stay 0, which every embedding table has.
void fillInputs(rt::Call &call) {
  for (auto [index, port] : llvm::enumerate(call.entry().inputs))
    if (port->role == schema::Role::Input && port->type == schema::DType::F32)
      for (auto [element, value] : llvm::enumerate(call.input<float>(index)))
        value = static_cast<float>(rt::randomBits({}, element) >> 8) * 0x1p-24F;
}

} // namespace

StepTiming timeTraining(const rt::Artifact &artifact, const schema::ProgramT &program,
                        const BenchOptions &options) {
  rt::StepBenchmark benchmark(artifact, program, options.threads, options.device);
  benchmark.run(options.warmupSteps);
  const int64_t warmupRows = benchmark.rowsDone();
  const int64_t warmupFlops = benchmark.flopsDone();
  const std::vector<double> times = benchmark.runFor(options.seconds);

  StepTiming timing{timingOn(benchmark.device(), options.threads, times)};
  // Where steps differ in size, the median would hide the long ones.
  timing.usesMean = program.dataset->kind == schema::DatasetKind::Ragged ||
                    program.dataset->dedup == schema::Dedup::Training;
  const auto typical = timing.usesMean ? mean : median;
  timing.typical = typical(times);
  timing.early = typical(std::span(times).first(times.size() / 4));
  timing.late = typical(std::span(times).last(times.size() / 4));
  timing.rowsPerSecond = static_cast<double>(benchmark.rowsDone() - warmupRows) /
                         static_cast<double>(times.size()) / timing.typical;
  timing.flopsPerStep = (benchmark.flopsDone() - warmupFlops) / std::ssize(times);
  timing.gflops = static_cast<double>(timing.flopsPerStep) / timing.typical / 1e9;
  timing.peakGflops = benchmark.peakGflops();
  return timing;
}

Timing timeInference(const rt::Artifact &artifact, int64_t rows, const BenchOptions &options) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kMinCalls = 8;
  const std::unique_ptr<rt::Device> device =
      rt::openDevice(artifact, options.threads, options.device.value_or(schema::Device::Cpu));
  rt::Call call(artifact, schema::EntryKind::Predict);
  call.set(schema::Role::LiveRows, static_cast<double>(rows));
  fillInputs(call);
  for (int64_t warmup = 0; warmup < options.warmupSteps; ++warmup)
    device->run(call);
  std::vector<double> times;
  for (double total = 0; total < options.seconds || times.size() < kMinCalls;) {
    const auto start = Clock::now();
    device->run(call);
    total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  Timing timing = timingOn(*device, options.threads, times);
  timing.typical = median(times);
  timing.rowsPerSecond = static_cast<double>(rows) / timing.typical;
  return timing;
}

} // namespace voltaic::driver
