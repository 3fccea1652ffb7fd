// ---- Quantizing the factors of int8 products ----

// The terms that are rotated together.
constexpr int kRun = 16;
// The words that the integers of one block take.
constexpr int kBlockWords = kChain / 4;
// A short block is filled with zeros to a multiple of this, which is the most that a product
// stages.
constexpr int kBlockGrain = 128;

// A tensor in blocks. Block number `chain * kLines + line` has 256 bytes to itself, so a tile of a
// product reads one stretch of memory for each chain. The scales follow in the same order.
template <typename Word, int kLines_, int kChains>
struct Blocks {
  static constexpr int kLines = kLines_, kCount = kLines * kChains;
  Word *words;

  __device__ __forceinline__ Word *integers_of(int block) const {
    assert(below(block, kCount));
    return &words[block * kBlockWords];
  }
  __device__ __forceinline__ Word *scale_of(int block) const {
    assert(below(block, kCount));
    return &words[kCount * kBlockWords + block];
  }
};

template <int kLines, int kChains, typename Word, int kSize>
__device__ __forceinline__ Blocks<Word, kLines, kChains> in_blocks(Tensor<Word, kSize> tensor) {
  static_assert(kSize == kLines * kChains * (kBlockWords + 1));
  return {tensor.data};
}

// From 2^23 to 2^24, the floats are the integers. So a sum with this one rounds to an integer, and
// its bits count on from those of the constant.
constexpr float kIntegerBias = 12582912.0f;
constexpr int kIntegerBiasBits = 0x4b400000;

// The greater of two magnitudes, or NaN if either is.
__device__ __forceinline__ float greater_magnitude(float a, float b) {
#ifdef __CUDA_ARCH__
  float greater;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
  return greater;
#else
  return a > b || a != a ? a : b;
#endif
}

__device__ __forceinline__ void rotate_run(float (&run)[kRun]) {
  constexpr int kNegated = 1 << 3 | 1 << 7 | 1 << 11 | 1 << 12 | 1 << 13 | 1 << 14;
#pragma unroll
  for (int i = 0; i < kRun; ++i)
    run[i] = (kNegated >> i & 1) != 0 ? -run[i] : run[i];
#pragma unroll
  for (int distance = 1; distance < kRun; distance *= 2)
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      if ((i & distance) == 0) {
        const float a = run[i], b = run[i + distance];
        run[i] = __fadd_rn(a, b);
        run[i + distance] = __fsub_rn(a, b);
      }
}

// Half a warp holds the runs of one block.
template <bool kIsNarrow>
__device__ __forceinline__ float peak_of_block(const float (&run)[kRun]) {
  float peak = 0.0f;
#pragma unroll
  for (int i = 0; i < kRun / 2; ++i) {
    const float a = fabsf(run[i]), b = fabsf(run[i + kRun / 2]);
    peak = greater_magnitude(peak, kIsNarrow ? __fadd_rn(a, b) : greater_magnitude(a, b));
  }
#pragma unroll
  for (int half = kChain / kRun / 2; half > 0; half /= 2)
    peak = greater_magnitude(peak, __shfl_xor_sync(kWholeWarp, peak, half));
  return peak;
}

__device__ __forceinline__ float scale_of_peak(float peak) {
  const float scale = choose(peak < 0x1p-100f, 0.0f, __fdiv_rn(peak, 508.0f));
  return choose(peak < __uint_as_float(0x7f800000u), scale, __uint_as_float(0x7fc00000u));
}

__device__ __forceinline__ Pack<int, 4> round_run(const float (&run)[kRun], float peak) {
  const float factor = __fdiv_rn(127.0f, peak);
  const auto rounded = [&](int i) {
    return __float_as_uint(__fadd_rn(__fmul_rn(run[i], factor), kIntegerBias));
  };
  Pack<int, 4> words;
#pragma unroll
  for (int i = 0; i < kRun; i += 4)
    words[i / 4] = __byte_perm(__byte_perm(rounded(i), rounded(i + 1), 0x40),
                               __byte_perm(rounded(i + 2), rounded(i + 3), 0x40), 0x5410);
  return words;
}

// Quantizes chain number `chain` of `kTileLines` lines, out of `kLines` lines of `kTerms` terms.
//
// `produce(line, term)` gives `kWidth` neighbours in memory, which are terms or else lines. They
// pass through shared memory, so that its accesses are coalesced in either direction and its code
// exists only `kUnroll` times. A thread then takes a whole run. `block_of(line)` is the number of
// the line's first block in `blocks`.
template <int kThreads, int kTileLines, int kLines, int kTerms, bool kIsNarrow, bool kAlongTerms,
          int kWidth, int kUnroll, typename Result, typename BlockOf, typename Produce>
__device__ __forceinline__ void quantize(int first_line, int chain, Result blocks, BlockOf block_of,
                                         Produce produce) {
  // The padding of runs and of lines spreads the accesses of a warp over the banks.
  constexpr int kRuns = kChain / kRun;
  constexpr int kLineFloats = kRuns * (kRun + 1) + kWarp / kTileLines;
  const auto place_of = [](int line, int term) {
    return shared_at<float>(line * kLineFloats + term + quot(term, kRun));
  };
  const auto has_line = [&](int line) {
    return kLines % kTileLines == 0 || first_line + line < kLines;
  };

  constexpr int kAcross = (kAlongTerms ? kChain : kTileLines) / kWidth;
  constexpr int kDown = kThreads / kAcross;
  const int across = rem(threadIdx.x, kAcross) * kWidth, down = quot(threadIdx.x, kAcross);
  const auto stage = [&](bool is_whole) {
#pragma unroll kUnroll
    for (int done = 0; done < (kAlongTerms ? kTileLines : kChain); done += kDown) {
      const int line = kAlongTerms ? done + down : across;
      const int term = kAlongTerms ? across : done + down;
      Pack<float, kWidth> values{};
      if (is_whole || (has_line(line) && chain * kChain + term < kTerms))
        values = produce(first_line + line, chain * kChain + term);
      float *const place =
          kAlongTerms ? place_of(line, term) : place_of(line, down) + done + quot(done, kRun);
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        place[kAlongTerms ? lane : lane * kLineFloats] = values[lane];
    }
  };
  // Loads are in flight together only if no test comes between them.
  if (has_line(kTileLines - 1) && (kTerms % kChain == 0 || chain < kTerms / kChain))
    stage(true);
  else
    stage(false);
  __syncthreads();

  const int first = rem(threadIdx.x, kRuns) * kRun;
#pragma unroll 1
  for (int done = 0; done < kTileLines / 2; done += kThreads / kWarp) {
    const int line =
        done + quot(threadIdx.x, kWarp) + rem(quot(threadIdx.x, kRuns), 2) * (kTileLines / 2);
    float run[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      run[i] = place_of(line, first)[i];
    rotate_run(run);
    const float peak = peak_of_block<kIsNarrow>(run);
    if (!has_line(line) || chain * kChain + (first & -kBlockGrain) >= kTerms)
      continue;
    const int block = block_of(first_line + line) + chain * Result::kLines;
    reinterpret_cast<Pack<int, 4> &>(blocks.integers_of(block)[first / 4]) = round_run(run, peak);
    if (first == 0)
      *blocks.scale_of(block) = scale_of_peak(peak);
  }
}
