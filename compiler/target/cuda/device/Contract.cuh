// ---- Contractions ----
//
// A block owns a tile of the result, a warp a part of that, and a thread a part of the warp's. Each
// element has one running sum in one thread, so no choice of tile changes the order of its terms.
// Terms past the end are zeros in both factors, which change no total.

// A warp's lanes lie 4 down by 8 across. A team of warps covers the tile; where there are several
// teams, each takes one chain. `kDepth` terms are staged in shared memory at a time.
template <int kThreadRows_, int kThreadColumns_, int kWarpsDown, int kWarpsAcross_, int kDepth_,
          int kTeams_>
struct Tile {
  static constexpr int kThreadRows = kThreadRows_, kThreadColumns = kThreadColumns_;
  static constexpr int kWarpsAcross = kWarpsAcross_, kDepth = kDepth_, kTeams = kTeams_;
  static constexpr int kLanesDown = 4, kLanesAcross = 8;
  static constexpr int kRows = kWarpsDown * kLanesDown * kThreadRows;
  static constexpr int kColumns = kWarpsAcross * kLanesAcross * kThreadColumns;
  static constexpr int kTeamThreads = kWarpsDown * kWarpsAcross * kWarp;
};

// How a factor is read, and whether neighbours in its memory are terms or lines. A line is a row of
// the left factor or a column of the right one.
enum Staging { kVectorsOfTerms, kVectorsOfLines, kScalarsAlongTerms, kScalarsAlongLines };

// One step's piece of a factor, on its way through registers into shared memory.
template <typename Tile, int kLines, Staging kStaging>
struct Panel {
  static constexpr int kDepth = Tile::kDepth;
  static constexpr int kFloats = kDepth * (kLines + 4);
  static constexpr int kPacks = kLines * kDepth / 4;
  static constexpr int kHeld = (kPacks + Tile::kTeamThreads - 1) / Tile::kTeamThreads;
  // Scalars are packed across the lanes' direction, so that each load of a warp is coalesced.
  static constexpr bool kPacksTerms = kStaging == kVectorsOfTerms || kStaging == kScalarsAlongLines;
  static constexpr bool kLanesTakeTerms =
      kStaging == kVectorsOfTerms || kStaging == kScalarsAlongTerms;

  int thread;
  Pack<float, 4> held[kHeld];

  // The padding spreads each store of a warp over all the banks.
  static __device__ __forceinline__ int start_of(int term) {
    return kPacksTerms ? term * kLines + quot(term, 4) * (128 / kDepth) : term * (kLines + 4);
  }
  static __device__ __forceinline__ int line_of(int pack) {
    if constexpr (kPacksTerms)
      return kLanesTakeTerms ? quot(pack, kDepth / 4) : rem(pack, kLines);
    return 4 * (kLanesTakeTerms ? quot(pack, kDepth) : rem(pack, kLines / 4));
  }
  static __device__ __forceinline__ int term_of(int pack) {
    if constexpr (kPacksTerms)
      return 4 * (kLanesTakeTerms ? rem(pack, kDepth / 4) : quot(pack, kLines));
    return kLanesTakeTerms ? rem(pack, kDepth) : quot(pack, kLines / 4);
  }
  __device__ __forceinline__ bool takes_part() const {
    return kPacks >= Tile::kTeamThreads || thread < kPacks;
  }

  template <typename Read>
  __device__ __forceinline__ void fetch(Read read, Range lines, int first, int end) {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      const int line = lines.begin + line_of(thread) + line_of(slot * Tile::kTeamThreads);
      const int term = term_of(thread) + term_of(slot * Tile::kTeamThreads);
      held[slot] = {};
      if constexpr (kStaging == kVectorsOfTerms || kStaging == kVectorsOfLines) {
        if (takes_part() && line < lines.end && first + term < end)
          held[slot] = read(line, first, term);
      } else {
#pragma unroll
        for (int lane = 0; lane < 4; ++lane) {
          const int own_line = line + (kPacksTerms ? 0 : lane);
          const int own_term = term + (kPacksTerms ? lane : 0);
          if (takes_part() && own_line < lines.end && first + own_term < end)
            held[slot][lane] = read(own_line, first, own_term);
        }
      }
    }
  }

  __device__ __forceinline__ void put(float *panel) const {
    if (!takes_part())
      return;
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      const int pack = slot * Tile::kTeamThreads;
      float *place = panel + start_of(term_of(thread)) + line_of(thread) + start_of(term_of(pack)) +
                     line_of(pack);
      if constexpr (kPacksTerms) {
#pragma unroll
        for (int lane = 0; lane < 4; ++lane)
          place[lane * kLines] = held[slot][lane];
      } else {
        reinterpret_cast<Pack<float, 4> &>(*place) = held[slot];
      }
    }
  }
};

// A thread's `kCount` rows or columns. They come in runs of at most four, and the `kLanes` lanes'
// runs are neighbours, so that a warp reads shared memory without conflicts.
template <int kCount, int kLanes>
struct Share {
  static constexpr int kRun = kCount < 4 ? kCount : 4;
  using Run = Pack<float, kRun>;
  Run runs[kCount / kRun];

  static __device__ __forceinline__ int first_of(int warp, int lane) {
    return warp * kLanes * kCount + lane * kRun;
  }
  static __device__ __forceinline__ int distance_to(int index) {
    return index / kRun * kRun * kLanes + index % kRun;
  }
  __device__ __forceinline__ float &operator[](int index) {
    return runs[index / kRun][index % kRun];
  }
  __device__ __forceinline__ void load(const float *first) {
#pragma unroll
    for (int run = 0; run < kCount / kRun; ++run)
      runs[run] = reinterpret_cast<const Run &>(first[run * kRun * kLanes]);
  }
  __device__ __forceinline__ void store(float *first) const {
#pragma unroll
    for (int run = 0; run < kCount / kRun; ++run)
      reinterpret_cast<Run &>(first[run * kRun * kLanes]) = runs[run];
  }
};

// Visits those of a thread's sums that lie inside the result, with the row and the column of each.
// The thread's first sum is where `rows` and `columns` begin.
template <typename Rows, int kRows, int kColumns, int kLanes, typename Visit>
__device__ __forceinline__ void for_each_sum(Share<kColumns, kLanes> (&sums)[kRows], Range rows,
                                             Range columns, Visit visit) {
#pragma unroll
  for (int i = 0; i < kRows; ++i)
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const int row = rows.begin + Rows::distance_to(i);
      const int column = columns.begin + Share<kColumns, kLanes>::distance_to(j);
      if (row < rows.end && column < columns.end)
        visit(sums[i][j], row, column);
    }
}

// Hands the tile's sums, which each team has left in shared memory, to `finish`. Going this way,
// its reads and writes are coalesced and its code exists once.
template <typename Tile, int kWidth, bool kHasStart, typename Earlier, typename Finish>
__device__ __forceinline__ void finish_tile(Range rows, Range columns, Earlier start,
                                            Finish finish) {
  constexpr int kElements = Tile::kRows * Tile::kColumns;
  for_each<Tile::kTeams * Tile::kTeamThreads, kElements, kWidth>({0, kElements}, [&](int element) {
    const int row = rows.begin + quot(element, Tile::kColumns);
    const int column = columns.begin + rem(element, Tile::kColumns);
    if (row >= rows.end || column >= columns.end)
      return;
    Pack<float, kWidth> total{};
    if constexpr (kHasStart) {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        total[lane] = start(row, column + lane);
    }
#pragma unroll
    for (int team = 0; team < Tile::kTeams; ++team) {
      const auto sums =
          reinterpret_cast<Pack<float, kWidth> &>(*shared_at<float>(team * kElements + element));
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        total[lane] = __fadd_rn(total[lane], sums[lane]);
    }
    finish(row, column, total);
  });
}

// Computes the tile whose corner is where `rows` and `columns` begin. `terms` begins a chain, and
// with `kManyChains` one team goes through several. A factor is read as `read(line, first, term)`,
// for term number `first + term`, where `first` steps by the tile's depth. If a chain is resumed,
// that has to give zero below term 0.
template <typename Tile, Staging kLeft, Staging kRight, bool kManyChains, int kWidth, Start kStart,
          typename Earlier, typename ReadLeft, typename ReadRight, typename Finish,
          typename Open = NoOpenChain>
__device__ __forceinline__ void contract(Range rows, Range columns, Range terms, Earlier start,
                                         ReadLeft read_left, ReadRight read_right, Finish finish,
                                         Open open = {}) {
  static_assert(kManyChains || !(Open::kIsResumed || Open::kStaysOpen));
  using Left = Panel<Tile, Tile::kRows, kLeft>;
  using Right = Panel<Tile, Tile::kColumns, kRight>;
  using Rows = Share<Tile::kThreadRows, Tile::kLanesDown>;
  using Columns = Share<Tile::kThreadColumns, Tile::kLanesAcross>;
  constexpr int kStepFloats = Left::kFloats + Right::kFloats;

  const int team = Tile::kTeams == 1 ? 0 : quot(threadIdx.x, Tile::kTeamThreads);
  const int thread = rem(threadIdx.x, Tile::kTeamThreads);
  const int warp = quot(thread, kWarp), lane = rem(thread, kWarp);
  // Lanes that differ in bit 0 share a column, and in bit 1 a row. A vector load then takes two
  // passes through shared memory instead of four.
  const int row = Rows::first_of(quot(warp, Tile::kWarpsAcross), quot(lane, 16) * 2 + rem(lane, 2));
  const int column = Columns::first_of(rem(warp, Tile::kWarpsAcross), rem(quot(lane, 2), 8));

  const int begin = terms.begin + team * kChain;
  const int end = kManyChains ? terms.end : min(terms.end, begin + kChain);
  // All teams take equally many steps, since they share the barriers.
  const int count = Tile::kTeams == 1 ? end - begin : kChain;

  // While one half of shared memory is multiplied, the next step's loads are in flight. They start
  // before the barrier, since within a trip `ptxas` would move them down to their first use.
  float *const halves = shared_at<float>(team * 2 * kStepFloats);
  int half = 0;
  Left left{thread, {}};
  Right right{thread, {}};
  const auto fetch = [&](int done) {
    left.fetch(read_left, rows, begin + done, end);
    right.fetch(read_right, columns, begin + done, end);
  };
  const auto advance_to = [&](int done) {
    half = kStepFloats - half;
    left.put(halves + half);
    right.put(halves + half + Left::kFloats);
    fetch(done + Tile::kDepth);
    __syncthreads();
  };
  int done = Open::kIsResumed ? max(-begin, 0) & -Tile::kDepth : 0;
  fetch(done);
  advance_to(done);

  const Range own_rows{rows.begin + row, rows.end};
  const Range own_columns{columns.begin + column, columns.end};
  const auto take_start = [&](float &sum, int r, int c) { sum = start(r, c); };
  Columns totals[Tile::kThreadRows] = {};
  if constexpr (kStart == kStartsTotal && kManyChains)
    for_each_sum<Rows>(totals, own_rows, own_columns, take_start);
  Columns sums[Tile::kThreadRows] = {};
  if constexpr (kStart == kStartsChain)
    for_each_sum<Rows>(sums, own_rows, own_columns, take_start);
  if constexpr (Open::kIsResumed)
    for_each_sum<Rows>(sums, own_rows, own_columns,
                       [&](float &sum, int r, int c) { sum = *open.place_of(r, c); });
#pragma unroll 1
  do {
    const int chain_end = (Open::kIsResumed ? done & -kChain : done) + kChain;
#pragma unroll 1
    for (const int stop = min(chain_end, count); done < stop; done += Tile::kDepth) {
#pragma unroll
      for (int term = 0; term < Tile::kDepth; ++term) {
        Rows lefts;
        Columns rights;
        lefts.load(halves + half + Left::start_of(term) + row);
        rights.load(halves + half + Left::kFloats + Right::start_of(term) + column);
#pragma unroll
        for (int i = 0; i < Tile::kThreadRows; ++i)
#pragma unroll
          for (int j = 0; j < Tile::kThreadColumns; ++j)
            sums[i][j] = __fmaf_rn(lefts[i], rights[j], sums[i][j]);
      }
      advance_to(done + Tile::kDepth);
    }
    // The first chain that is not full stays open, even if it is empty.
    if (Open::kStaysOpen && count < chain_end)
      break;
#pragma unroll
    for (int i = 0; i < Tile::kThreadRows; ++i)
#pragma unroll
      for (int j = 0; j < Tile::kThreadColumns; ++j) {
        totals[i][j] = kManyChains ? __fadd_rn(totals[i][j], sums[i][j]) : sums[i][j];
        sums[i][j] = 0.0f;
      }
  } while (kManyChains && done < count);
  if constexpr (Open::kStaysOpen)
    for_each_sum<Rows>(sums, own_rows, own_columns,
                       [&](float &sum, int r, int c) { *open.place_of(r, c) = sum; });

#pragma unroll
  for (int i = 0; i < Tile::kThreadRows; ++i)
    totals[i].store(shared_at<float>(
        (team * Tile::kRows + row + Rows::distance_to(i)) * Tile::kColumns + column));
  __syncthreads();
  finish_tile<Tile, kWidth, kStart == kStartsTotal && !kManyChains>(rows, columns, start, finish);
}
