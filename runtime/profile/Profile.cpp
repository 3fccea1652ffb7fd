#include "runtime/profile/Profile.h"

#include "runtime/profile/Benchmark.h"

#include <sys/resource.h>

#include <algorithm>
#include <numeric>

namespace voltaic::rt {
namespace {

/// The first steps touch fresh pages, and send the graph to the GPU.
constexpr int64_t kWarmupSteps = 3;
constexpr int64_t kMaxObservedSteps = 200;

std::vector<KernelProfile> profileKernels(StepBenchmark &benchmark, int64_t steps) {
  // The figures of each site, summed over all the steps.
  std::vector<KernelProfile> tallies;
  Device &device = benchmark.device();
  device.observe([&](uint32_t site, const LaunchTime &time) {
    tallies.resize(std::max<size_t>(tallies.size(), site + 1));
    ++tallies[site].launches;
    tallies[site].tiles += static_cast<double>(time.tiles);
    tallies[site].seconds += std::chrono::duration<double>(time.elapsed).count();
    tallies[site].waitingSeconds += std::chrono::duration<double>(time.waiting).count();
  });
  benchmark.run(steps);
  device.observe({});

  std::vector<KernelProfile> kernels;
  for (size_t index = 0; index < tallies.size(); ++index) {
    if (tallies[index].launches == 0)
      continue;
    const LaunchSite &site = device.sites().at(index);
    auto kernel = std::ranges::find_if(kernels, [&](const KernelProfile &other) {
      return other.kernel == site.kernel && other.file == site.file && other.line == site.line;
    });
    if (kernel == kernels.end())
      kernel = kernels.insert(kernel, {site.kernel, site.file, site.line});
    const double launches = tallies[index].launches / static_cast<double>(steps);
    kernel->launches += launches;
    kernel->seconds += tallies[index].seconds / static_cast<double>(steps);
    kernel->tiles += tallies[index].tiles / static_cast<double>(steps);
    kernel->waitingSeconds += tallies[index].waitingSeconds / static_cast<double>(steps);
    kernel->flops += launches * static_cast<double>(site.flops);
    kernel->traffic += launches * static_cast<double>(site.traffic);
  }
  std::ranges::sort(kernels, std::greater(), &KernelProfile::seconds);
  return kernels;
}

uint64_t peakResidentBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) << 10;
}

} // namespace

Profile profile(const Artifact &artifact, const schema::ProgramT &program,
                const ProfileOptions &options) {
  StepBenchmark benchmark(artifact, program, options.threads, options.device);
  benchmark.run(kWarmupSteps);
  const int64_t warmupRows = benchmark.rowsDone();
  const int64_t warmupFlops = benchmark.flopsDone();
  const std::vector<double> times =
      options.steps > 0 ? benchmark.run(options.steps) : benchmark.runFor(options.seconds);
  const double seconds = std::reduce(times.begin(), times.end());

  Profile result;
  result.model = program.model;
  result.deviceChoice = benchmark.device().choice;
  result.device = benchmark.device().info();
  result.streamsData = benchmark.streamsData();
  result.steps = std::ssize(times);
  result.secondsPerStep = seconds / static_cast<double>(result.steps);
  result.rowsPerSecond = static_cast<double>(benchmark.rowsDone() - warmupRows) / seconds;
  result.flopsPerStep = (benchmark.flopsDone() - warmupFlops) / result.steps;
  // A step allocates nothing, so the memory in use at this point is the peak.
  result.memory = benchmark.device().memoryUse();
  result.peakHostBytes = peakResidentBytes();
  result.kernels =
      profileKernels(benchmark, std::clamp<int64_t>(result.steps / 4, 1, kMaxObservedSteps));
  result.peakGflops = benchmark.peakGflops();
  return result;
}

} // namespace voltaic::rt
