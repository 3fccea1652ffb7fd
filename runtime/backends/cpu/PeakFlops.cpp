// Measures the processor's FMA ceiling.
#include "runtime/backends/cpu/CpuDevice.h"
#include "runtime/support/Processor.h"

namespace voltaic::rt {
namespace {

/// These chains of FMAs are enough to fill two units of latency 4 to 6, and few enough for AVX2's
/// sixteen registers.
constexpr int kChains = 12;
constexpr int kChainLength = 50'000;

/// Returns the number of floating-point operations done.
template <int kLanes>
[[gnu::always_inline]] inline int64_t runChains() {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  // The volatile keeps the compiler from folding, merging or dropping the chains.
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

double CpuDevice::peakGflops() {
  constexpr int kTilesPerThread = 50;
  const auto now = std::chrono::steady_clock::now;
  const auto chains = widestChains();
  double best = 0;
  for (const auto end = now() + std::chrono::milliseconds(200); now() < end;) {
    std::atomic<int64_t> operations = 0;
    const auto start = now();
    pool.forEach(int64_t{kTilesPerThread} * pool.size(), [&](int64_t) { operations += chains(); });
    const std::chrono::duration<double, std::nano> elapsed = now() - start;
    best = std::max(best, static_cast<double>(operations) / elapsed.count());
  }
  return best;
}

} // namespace voltaic::rt
