// ---- Int8 products on tensor cores ----
//
// A block owns a tile of the result, and a warp a part of that. Each element has an integer sum for
// the current chain and a float total, both in one thread, so no choice of tile changes a bit.

// Whatever else compiles this file has to bring these five instructions.
#ifdef __CUDACC__
// `cp.async`: starts to copy `kBytes` into shared memory.
template <int kBytes>
__device__ __forceinline__ void copy_async(bool is_wanted, void *to, const void *from) {
  const unsigned place = __cvta_generic_to_shared(to);
  if constexpr (kBytes == 16)
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"
                 " @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(place),
                 "l"(from), "r"(int(is_wanted))
                 : "memory");
  else
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"
                 " @p cp.async.ca.shared.global [%0], [%1], %3; }" ::"r"(place),
                 "l"(from), "r"(int(is_wanted)), "n"(kBytes)
                 : "memory");
}

// Makes a group of the copies that this thread has started since the last one.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this thread's groups but the last `kPending`.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// `ldmatrix`: lanes `8 * i` to `8 * i + 7` point to the rows of matrix `i`, which have four words.
// Each lane gets the word of each matrix that has the lane's own number.
__device__ __forceinline__ void load_matrices(int (&words)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
}

// `mma`: adds to 16 by 8 sums the products of 32 terms.
__device__ __forceinline__ void multiply_matrices(int (&sums)[4], const int (&left)[4], int right0,
                                                  int right1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1));
}
#endif

// The terms of one `mma`.
constexpr int kSlice = 32;

// Shared memory holds `kStages` steps of `kDepth` terms, and the scales of the chains among them.
template <int kWarpRows_, int kWarpColumns_, int kWarpsDown, int kWarpsAcross_, int kDepth_,
          int kStages_>
struct MmaTile {
  static constexpr int kWarpRows = kWarpRows_, kWarpColumns = kWarpColumns_;
  static constexpr int kWarpsAcross = kWarpsAcross_, kDepth = kDepth_, kStages = kStages_;
  static constexpr int kRows = kWarpsDown * kWarpRows, kColumns = kWarpsAcross * kWarpColumns;
  static constexpr int kThreads = kWarpsDown * kWarpsAcross * kWarp;
  static constexpr int kStepsInChain = kChain / kDepth;
  static constexpr int kStageBytes = (kRows + kColumns) * kDepth;
  static constexpr int kScaleStages = (kStages + kStepsInChain - 1) / kStepsInChain + 1;

  // Where a line's run number `run` lies in a stage. The runs change places so that those of eight
  // lines, which `ldmatrix` reads at once, are in different banks.
  static __device__ __forceinline__ int place_of(int line, int run) {
    return line * kDepth + (run ^ rem(quot(line, 128 / kDepth), kDepth / kRun)) * kRun;
  }
  static __device__ __forceinline__ float *scales_of(int chain) {
    return shared_at<float>(kStages * kStageBytes / 4 +
                            rem(chain, kScaleStages) * (kRows + kColumns));
  }
};

struct Corner {
  int row, column;
};

// The tiles are numbered row by row within a band of `kBand` tiles across, and then band by band.
template <typename Tile, int kDown, int kAcross, int kBand>
__device__ __forceinline__ Corner corner_of(int tile) {
  constexpr int kRest = kAcross % kBand == 0 ? kBand : kAcross % kBand;
  const int band = quot(tile, kDown * kBand), within = rem(tile, kDown * kBand);
  const bool is_whole = band < kAcross / kBand;
  const int row = is_whole ? quot(within, kBand) : quot(within, kRest);
  const int column = band * kBand + within - row * (is_whole ? kBand : kRest);
  return {row * Tile::kRows, column * Tile::kColumns};
}

// One factor of a product. It has `kLines` lines, and `block_of(line)` is the first block of each.
template <int kLines_, typename Stored, typename BlockOf>
struct MmaFactor {
  static constexpr int kLines = kLines_, kBlocksInChain = Stored::kLines;
  Stored blocks;
  BlockOf block_of;
};

template <int kLines, typename Stored, typename BlockOf>
__device__ __forceinline__ MmaFactor<kLines, Stored, BlockOf> int8_factor(Stored blocks,
                                                                          BlockOf block_of) {
  return {blocks, block_of};
}

// A thread's share of copying `kTileLines` lines of a factor, which a stage has from `kPlace` on.
// Lines past the factor's end repeat its last one, so no copy needs a test of its own.
template <typename Tile, int kTileLines, int kPlace, typename Factor>
struct Copier {
  static constexpr int kRuns = Tile::kDepth / kRun, kLinesAtOnce = Tile::kThreads / kRuns;
  static constexpr int kCopies = kTileLines / kLinesAtOnce;
  static_assert(kTileLines % kLinesAtOnce == 0 && kTileLines <= Tile::kThreads);

  Factor factor;
  const float *integers, *scale;
  // These are constants where the lines lie evenly and fill their tiles.
  int distances[kCopies];

  __device__ __forceinline__ Copier(Factor factor, int first_line, int chain) : factor(factor) {
    const auto block_at = [&](int line) {
      line += first_line;
      return factor.block_of(Factor::kLines % kTileLines == 0 ? line
                                                              : min(line, Factor::kLines - 1)) +
             chain * Factor::kBlocksInChain;
    };
    const int line = quot(threadIdx.x, kRuns);
    integers = factor.blocks.integers_of(block_at(line)) + rem(threadIdx.x, kRuns) * (kRun / 4);
    scale = factor.blocks.scale_of(block_at(rem(threadIdx.x, kTileLines)));
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy)
      distances[copy] = (block_at(line + copy * kLinesAtOnce) - block_at(line)) * kBlockWords;
  }

  // The calls go through the steps in order. This one is number `step` of its chain.
  __device__ __forceinline__ void copy(bool is_wanted, int step, char *stage, float *scales) {
    assert(!is_wanted || scale <= factor.blocks.scale_of(factor.blocks.kCount - 1));
    char *const to =
        stage + Tile::place_of(kPlace + quot(threadIdx.x, kRuns), rem(threadIdx.x, kRuns));
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy)
      copy_async<kRun>(is_wanted, to + copy * kLinesAtOnce * Tile::kDepth,
                       integers + distances[copy] + step * (Tile::kDepth / 4));
    if (step == 0)
      copy_async<4>(is_wanted && threadIdx.x < kTileLines, scales + kPlace + threadIdx.x, scale);
    if (step == Tile::kStepsInChain - 1) {
      integers += Factor::kBlocksInChain * kBlockWords;
      scale += Factor::kBlocksInChain;
    }
  }
};

// Hands the totals that wait in shared memory to `finish`, so that its accesses are coalesced and
// its code exists only `kUnroll` times.
template <typename Tile, int kRows, int kColumns, int kRowFloats, int kWidth, int kUnroll,
          typename Finish>
__device__ __forceinline__ void finish_int8_tile(Corner corner, Finish finish) {
  const auto visit = [&](bool is_whole) {
    constexpr int kAcross = Tile::kColumns / kWidth;
#pragma unroll kUnroll
    for (int done = 0; done < Tile::kRows * kAcross; done += Tile::kThreads) {
      constexpr bool kKeepsColumn = Tile::kThreads % kAcross == 0;
      const int row = kKeepsColumn ? done / kAcross + quot(threadIdx.x, kAcross)
                                   : quot(done + threadIdx.x, kAcross);
      const int column = rem(kKeepsColumn ? threadIdx.x : done + threadIdx.x, kAcross) * kWidth;
      if (is_whole || (corner.row + row < kRows && corner.column + column < kColumns))
        finish(
            corner.row + row, corner.column + column,
            *reinterpret_cast<Pack<float, kWidth> *>(shared_at<float>(row * kRowFloats + column)));
    }
  };
  // Loads are in flight together only if no test comes between them.
  if ((kRows % Tile::kRows == 0 || corner.row + Tile::kRows <= kRows) &&
      (kColumns % Tile::kColumns == 0 || corner.column + Tile::kColumns <= kColumns))
    visit(true);
  else
    visit(false);
}

// Visits a thread's results: number `k` in the matrix of 16 by 8 that is `i` down and `j` across.
template <int kDown, int kAcross, typename Visit>
__device__ __forceinline__ void for_each_fragment(Visit visit) {
#pragma unroll
  for (int n = 0; n < kDown * kAcross * 4; ++n)
    visit(n / 4 / kAcross, n / 4 % kAcross, n % 4);
}

// Computes one tile of a product of `kTerms` terms. `terms` are those that count. They begin a
// chain, and the rest of their last chain is zeros.
template <typename Tile, int kTerms, int kWidth, int kUnroll, Start kStart, typename Earlier,
          typename Left, typename Right, typename Finish>
__device__ __forceinline__ void contract_int8(Corner corner, Range terms, Earlier start, Left left,
                                              Right right, Finish finish) {
  static_assert(kStart != kStartsChain);
  constexpr int kDown = Tile::kWarpRows / 16, kAcross = Tile::kWarpColumns / 8;
  constexpr int kSlicesInStep = Tile::kDepth / kSlice;
  const int warp = quot(threadIdx.x, kWarp), lane = rem(threadIdx.x, kWarp);
  const int warp_row = quot(warp, Tile::kWarpsAcross) * Tile::kWarpRows;
  const int warp_column = rem(warp, Tile::kWarpsAcross) * Tile::kWarpColumns;
  // Of each 16 by 8 results, a lane has two neighbours in one row, and the two 8 rows below.
  const int own_row = warp_row + quot(lane, 4), own_column = warp_column + rem(lane, 4) * 2;
  const auto row_of = [&](int i, int k) { return own_row + 16 * i + 8 * (k / 2); };
  const auto column_of = [&](int j, int k) { return own_column + 8 * j + k % 2; };

  constexpr bool kEndsInChain = (kTerms - 1) % kChain < kChain - Tile::kDepth;
  constexpr int kGrain = kEndsInChain ? Tile::kDepth : kChain;
  const int steps =
      quot(max(terms.end - terms.begin, 0) + kGrain - 1, kGrain) * (kGrain / Tile::kDepth);
  const int first_chain = steps > 0 ? quot(terms.begin, kChain) : 0;
  Copier<Tile, Tile::kRows, 0, Left> left_copier(left, corner.row, first_chain);
  Copier<Tile, Tile::kColumns, Tile::kRows, Right> right_copier(right, corner.column, first_chain);
  char *const stages = shared_at<char>(0);
  // `step` counts from the start of `chain`, and may lie beyond its end.
  const auto copy_step = [&](int chain, int step, int stage) {
    const bool is_wanted = chain * Tile::kStepsInChain + step < steps;
    float *const scales = Tile::scales_of(chain + step / Tile::kStepsInChain);
    left_copier.copy(is_wanted, step % Tile::kStepsInChain, stages + stage, scales);
    right_copier.copy(is_wanted, step % Tile::kStepsInChain, stages + stage, scales);
    commit_copies();
  };
#pragma unroll
  for (int step = 0; step < Tile::kStages; ++step)
    copy_step(0, step, step * Tile::kStageBytes);

  float totals[kDown][kAcross][4] = {};
  if constexpr (kStart == kStartsTotal)
    for_each_fragment<kDown, kAcross>([&](int i, int j, int k) {
      const int row = corner.row + row_of(i, k), column = corner.column + column_of(j, k);
      if ((Left::kLines % Tile::kRows == 0 || row < Left::kLines) &&
          (Right::kLines % Tile::kColumns == 0 || column < Right::kLines))
        totals[i][j][k] = start(row, column);
    });

  const int left_place = Tile::place_of(warp_row + rem(lane, 16), quot(lane, 16));
  const int right_place = Tile::place_of(
      Tile::kRows + warp_column + quot(lane, 16) * 8 + rem(lane, 8), rem(quot(lane, 8), 2));
  int stage = 0;
  const auto multiply_slice = [&](int (&sums)[kDown][kAcross][4], int chain, int slice) {
    int lefts[kDown][4], rights[kAcross / 2][4];
    const int within = slice % kSlicesInStep * kSlice;
#pragma unroll
    for (int j = 0; j < kAcross / 2; ++j)
      load_matrices(rights[j], stages + stage + (right_place ^ within) + j * 16 * Tile::kDepth);
#pragma unroll
    for (int i = 0; i < kDown; ++i)
      load_matrices(lefts[i], stages + stage + (left_place ^ within) + i * 16 * Tile::kDepth);
    // One barrier says both that the next stage is full and that this one is free.
    if (within + kSlice == Tile::kDepth) {
      wait_for_copies<Tile::kStages - 2>();
      __syncthreads();
      copy_step(chain, slice / kSlicesInStep + Tile::kStages, stage);
      stage = stage == (Tile::kStages - 1) * Tile::kStageBytes ? 0 : stage + Tile::kStageBytes;
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i)
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const int *const pair = &rights[j / 2][j % 2 * 2];
        multiply_matrices(sums[i][j], lefts[i], pair[0], pair[1]);
      }
  };

  wait_for_copies<Tile::kStages - 1>();
  __syncthreads();
#pragma unroll 1
  for (int chain = 0; chain * Tile::kStepsInChain < steps; ++chain) {
    // A chain's sum is at most 2^22. So one that starts from the bias is a float all along.
    int sums[kDown][kAcross][4];
    for_each_fragment<kDown, kAcross>(
        [&](int i, int j, int k) { sums[i][j][k] = kIntegerBiasBits; });
#pragma unroll
    for (int slice = 0; slice < kChain / kSlice; ++slice) {
      if (kEndsInChain && slice > 0 && slice % kSlicesInStep == 0 &&
          chain * Tile::kStepsInChain + slice / kSlicesInStep == steps)
        break;
      multiply_slice(sums, chain, slice);
    }
    const float *const scales = Tile::scales_of(chain);
    for_each_fragment<kDown, kAcross>([&](int i, int j, int k) {
      const auto pair =
          reinterpret_cast<const Pack<float, 2> &>(scales[Tile::kRows + column_of(j, 0)]);
      const float sum = __fsub_rn(__int_as_float(sums[i][j][k]), kIntegerBias);
      const float scale = __fmul_rn(scales[row_of(i, k)], pair[k % 2]);
      totals[i][j][k] = __fadd_rn(totals[i][j][k], __fmul_rn(sum, scale));
    });
  }
  __syncthreads();

  // The padding puts the four rows that half a warp stores into different banks.
  constexpr int kRowFloats = Tile::kColumns + 8;
  for_each_fragment<kDown, kAcross>([&](int i, int j, int k) {
    float *const place = shared_at<float>(row_of(i, k) * kRowFloats + column_of(j, k));
    if (k % 2 == 0)
      reinterpret_cast<Pack<float, 2> &>(*place) = {{totals[i][j][k], totals[i][j][k + 1]}};
  });
  __syncthreads();
  finish_int8_tile<Tile, Left::kLines, Right::kLines, kRowFloats, kWidth, kUnroll>(corner, finish);
}
