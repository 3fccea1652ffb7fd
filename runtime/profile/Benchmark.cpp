#include "runtime/profile/Benchmark.h"

#include "runtime/backends/cuda/GpuBackend.h"
#include "runtime/step/Results.h"
#include "runtime/step/Stepper.h"
#include "runtime/support/Error.h"
#include "runtime/support/Processor.h"

#include <numeric>

namespace voltaic::rt {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Enough independent chains to fill two FMA units of latency 4 to 6, and few enough for AVX2's
/// sixteen registers.
constexpr int kChains = 12;
constexpr int kChainLength = 50'000;

/// Returns the number of floating-point operations done.
template <int kLanes>
[[gnu::always_inline]] inline int64_t runChains() {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  // Volatile, so that the compiler can neither fold the chains nor merge or drop them.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector chains[kChains];
#pragma unroll
  for (Vector &chain : chains)
    chain = Vector{} + opaque;
  for (int round = 0; round < kChainLength; ++round) {
#pragma unroll
    for (Vector &chain : chains)
      chain = __builtin_elementwise_fma(factor, factor, chain);
  }
#pragma unroll
  for (const Vector &chain : chains) {
    [[maybe_unused]] volatile const Vector sink = chain;
  }
  return int64_t{2} * kLanes * kChains * kChainLength;
}

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] int64_t runAvx2Chains() { return runChains<8>(); }
[[gnu::target("avx512f"), clang::min_vector_width(512)]] int64_t runAvx512Chains() {
  return runChains<16>();
}
#endif

auto widestChains() {
#if defined(__x86_64__)
  if (!hasCpuFeature("avx2") || !hasCpuFeature("fma"))
    fail("this processor lacks AVX2 and FMA");
  return hasCpuFeature("avx512f") ? runAvx512Chains : runAvx2Chains;
#else
  return runChains<4>;
#endif
}

} // namespace

struct StepBenchmark::Parts {
  Parts(const Artifact &artifact, const schema::ProgramT &program, int threads,
        schema::Device device)
      : pool(threads), executor(artifact, pool, device),
        data(loadData(artifact, *program.dataset, program.training->seed)), feeder(executor, data),
        stepper(feeder, data, program, 0) {}

  /// The seconds that the steps took together.
  double timeBurst(int64_t steps) {
    const auto start = Clock::now();
    for (int64_t begun = 0; begun < steps && !stepper.advance();)
      ++begun;
    if (const auto divergence = stepper.settle())
      fail("step {} made {} NaN or infinite", divergence->step, divergence->culprit);
    return secondsSince(start);
  }

  ThreadPool pool;
  Executor executor;
  Data data;
  Feeder feeder;
  Stepper stepper;
};

StepBenchmark::StepBenchmark(const Artifact &artifact, const schema::ProgramT &program, int threads,
                             std::optional<schema::Device> device)
    : parts(std::make_unique<Parts>(artifact, program, threads,
                                    device.value_or(requireTraining(program, artifact).device))) {
  parts->stepper.start({});
}

StepBenchmark::~StepBenchmark() = default;

std::vector<double> StepBenchmark::run(int64_t steps) {
  std::vector<double> seconds(steps);
  if (executor().gpu())
    std::ranges::fill(seconds, parts->timeBurst(steps) / static_cast<double>(steps));
  else
    std::ranges::generate(seconds, [&] { return parts->timeBurst(1); });
  return seconds;
}

std::vector<double> StepBenchmark::runFor(double seconds) {
  constexpr size_t kFewestSteps = 8;
  constexpr size_t kMostSteps = 5'000'000;
  // Against this, filling and draining a GPU's queue counts for little.
  constexpr double kBurstSeconds = 0.05;
  std::vector<double> times;
  double spent = 0;
  for (int64_t burst = 1;
       times.size() < kFewestSteps || (spent < seconds && times.size() < kMostSteps);) {
    const std::vector<double> latest = run(burst);
    const double took = std::reduce(latest.begin(), latest.end());
    times.insert(times.end(), latest.begin(), latest.end());
    spent += took;
    if (took < std::min(kBurstSeconds, seconds / 4))
      burst *= 2;
  }
  return times;
}

int64_t StepBenchmark::rowsDone() const { return parts->stepper.rowsDone; }

int64_t StepBenchmark::flopsDone() const { return parts->stepper.flopsDone; }

bool StepBenchmark::streamsData() const { return parts->feeder.streams(); }

double StepBenchmark::peakGflops() {
  cuda::GpuBackend *gpu = executor().gpu();
  return gpu ? gpu->context().gpu().peakGflops() : measureFmaCeiling(pool());
}

Executor &StepBenchmark::executor() { return parts->executor; }

ThreadPool &StepBenchmark::pool() { return parts->pool; }

double measureFmaCeiling(ThreadPool &pool) {
  constexpr int kTilesPerThread = 50;
  const auto chains = widestChains();
  double best = 0;
  for (const auto begin = Clock::now(); secondsSince(begin) < 0.2;) {
    std::atomic<int64_t> operations = 0;
    const auto start = Clock::now();
    pool.forEach(int64_t{kTilesPerThread} * pool.size(), [&](int64_t) { operations += chains(); });
    best = std::max(best, static_cast<double>(operations) / secondsSince(start) / 1e9);
  }
  return best;
}

} // namespace voltaic::rt
