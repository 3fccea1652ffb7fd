// ---- Sorts and sums of segments ----

constexpr int kSortWarps = 8;

// Each warp of a sorting block takes a stretch of the block's keys, 32 at a time, and has its own
// counter for each digit. `visit` gets each key's position and its counter's value before it.
template <int kDigits, typename Digit, typename Visit>
__device__ __forceinline__ void walk_digits(Range keys, Digit digit_of, Visit visit) {
  const int warp = quot(threadIdx.x, kWarp), lane = rem(threadIdx.x, kWarp);
  int *counters = shared_at<int>(warp * kDigits);
  const int length = quot(max(keys.end - keys.begin, 0) + kSortWarps - 1, kSortWarps);
  const int begin = keys.begin + warp * length, end = min(begin + length, keys.end);
  for (int first = begin; first < end; first += kWarp) {
    const bool is_real = first + lane < end;
    const int digit = is_real ? digit_of(first + lane) : 0;
    unsigned peers = __ballot_sync(kWholeWarp, is_real);
#pragma unroll
    for (int bit = 1; bit < kDigits; bit *= 2) {
      const unsigned set = __ballot_sync(kWholeWarp, digit & bit);
      peers &= digit & bit ? set : ~set;
    }
    const int before = counters[digit], rank = __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (is_real)
      visit(first + lane, before + rank);
    if (is_real && rank == 0)
      counters[digit] = before + __popc(peers);
    __syncwarp();
  }
}

// Leaves each warp's counts in shared memory, and gives `finish` the block's count of each digit.
template <int kDigits, typename Digit, typename Finish>
__device__ __forceinline__ void count_digits(Range keys, Digit digit_of, Finish finish) {
  for (int at = threadIdx.x; at < kSortWarps * kDigits; at += kSortWarps * kWarp)
    *shared_at<int>(at) = 0;
  __syncthreads();
  walk_digits<kDigits>(keys, digit_of, [](int, int) {});
  __syncthreads();
  for (int digit = threadIdx.x; digit < kDigits; digit += kSortWarps * kWarp) {
    int total = 0;
    for (int warp = 0; warp < kSortWarps; ++warp)
      total += *shared_at<int>(warp * kDigits + digit);
    finish(digit, total);
  }
}

// A key goes after all smaller digits, and after its own digit in earlier blocks, warps and lanes.
// `count_of` gives the count of a digit in any of several blocks.
template <int kDigits, int kBlocks, typename Digit, typename Count, typename Move>
__device__ __forceinline__ void sort_by_digit(int block, Range keys, Digit digit_of, Count count_of,
                                              Move move) {
  constexpr int kThreads = kSortWarps * kWarp;
  constexpr int kOwned = (kDigits + kThreads - 1) / kThreads;
  int *totals = shared_at<int>(kSortWarps * kDigits);
  int *earlier = totals + kDigits;
  int *stretches = earlier + kDigits;
  count_digits<kDigits>(keys, digit_of, [&](int digit, int total) {
    int before = 0;
    if constexpr (kBlocks > 1)
      for (int other = total = 0; other < kBlocks; ++other) {
        before = other == block ? total : before;
        total = add(total, count_of(other, digit));
      }
    totals[digit] = total;
    earlier[digit] = before;
  });
  __syncthreads();

  // Each thread turns the counts of a stretch of digits into the positions at which they start.
  const int first = int(threadIdx.x) * kOwned, last = min(first + kOwned, kDigits);
  int sum = 0;
  for (int digit = first; digit < last; ++digit)
    sum = add(sum, totals[digit]);
  stretches[threadIdx.x] = sum;
  __syncthreads();
  int smaller = 0;
  for (int thread = 0; thread < int(threadIdx.x) && first < last; ++thread)
    smaller = add(smaller, stretches[thread]);
  for (int digit = first; digit < last; ++digit) {
    int start = add(smaller, earlier[digit]);
    for (int warp = 0; warp < kSortWarps; ++warp) {
      int *counter = shared_at<int>(warp * kDigits + digit);
      const int count = *counter;
      *counter = start;
      start = add(start, count);
    }
    smaller = add(smaller, totals[digit]);
  }
  __syncthreads();
  walk_digits<kDigits>(keys, digit_of, move);
}

// The first of `count` ascending keys that is at least `wanted`. A warp tries 32 keys at once.
template <typename Key>
__device__ __forceinline__ int lower_bound(int count, int wanted, Key key_of) {
  int first = 0;
  for (int length = count; length > 0;) {
    const int step = quot(length + kWarp - 1, kWarp);
    const int probe = first + (rem(threadIdx.x, kWarp) + 1) * step - 1;
    first += step * __popc(__ballot_sync(kWholeWarp, probe < count && key_of(probe) < wanted));
    length = step - 1;
  }
  return first;
}

// A warp owns some columns of one entry, whose terms are those from `first` on that `belongs`
// accepts. Its lanes fetch 32 terms at once, and then each adds its own columns of them, in order.
template <int kWidth, int kCount, typename Earlier, typename Belongs, typename Source,
          typename Place, typename Update, typename Finish>
__device__ __forceinline__ void segment_sum(int first, bool has_columns, Range live, Earlier start,
                                            Belongs belongs, Source source_of, Place place_of,
                                            Update update_of, Finish finish) {
  // A frequent id would otherwise wait for memory once for each of its updates.
  constexpr int kInFlight = kWidth == 1 ? 16 : 8;
  Pack<float, kWidth> total{}, chain{};
#pragma unroll
  for (int column = 0; column < kWidth; ++column)
    if (has_columns)
      total[column] = start(column);
  int open = 0;
  for (int count = kWarp; count == kWarp; first += kWarp) {
    const int term = first + rem(threadIdx.x, kWarp);
    const bool is_own = term < kCount && belongs(term);
    const unsigned others = __ballot_sync(kWholeWarp, !is_own);
    count = others == 0 ? kWarp : __ffs(others) - 1;
    const int own_source = is_own ? source_of(term) : -1;
    const int own_chain = is_own ? place_of(term) & -kChain : 0;
    for (int done = 0; done < count; done += kInFlight) {
      Pack<float, kWidth> updates[kInFlight] = {};
#pragma unroll
      for (int next = 0; next < kInFlight; ++next) {
        const int source = __shfl_sync(kWholeWarp, own_source, done + next);
        if (has_columns && done + next < count && live.begin <= source && source < live.end)
          updates[next] = update_of(source);
      }
#pragma unroll
      for (int next = 0; next < kInFlight; ++next) {
        const int number = __shfl_sync(kWholeWarp, own_chain, done + next);
        const bool ends = done + next < count && number != open;
        open = ends ? number : open;
#pragma unroll
        for (int column = 0; column < kWidth; ++column) {
          if (ends) {
            total[column] = __fadd_rn(total[column], chain[column]);
            chain[column] = 0.0f;
          }
          chain[column] = __fadd_rn(chain[column], updates[next][column]);
        }
      }
    }
  }
#pragma unroll
  for (int column = 0; column < kWidth; ++column)
    total[column] = __fadd_rn(total[column], chain[column]);
  if (has_columns)
    finish(total);
}
