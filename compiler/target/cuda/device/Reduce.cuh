// ---- Maps, sums and maxima ----

struct Sum {
  static __device__ __forceinline__ float neutral() { return 0.0f; }
  static __device__ __forceinline__ float join(float total, float term) {
    return __fadd_rn(total, term);
  }
  static __device__ __forceinline__ float close(float total) { return total; }
};

struct Max {
  static __device__ __forceinline__ float neutral() { return __uint_as_float(0xff800000u); }
  static __device__ __forceinline__ float join(float total, float term) {
    return choose(term != term || term > total, term, total);
  }
  // Turns -0 into +0, so that the order of the terms cannot show.
  static __device__ __forceinline__ float close(float total) { return __fadd_rn(total, 0.0f); }
};

// Which +0 of a sum in chains gives way to `start`, where it goes on from an earlier part.
enum Start { kFromZero, kStartsChain, kStartsTotal };

// A sum that comes in pieces may have a chain that one piece leaves unfinished and the next
// resumes. `place_of` points to where the chain of a result waits. A piece numbers its own terms
// from 0, so the chain that it resumes begins at a negative number.
template <bool kIsResumed_, bool kStaysOpen_, typename Place>
struct OpenChain {
  static constexpr bool kIsResumed = kIsResumed_, kStaysOpen = kStaysOpen_;
  Place place_of;
};
using NoOpenChain = OpenChain<false, false, int>;

template <bool kIsResumed, bool kStaysOpen, typename Place>
__device__ __forceinline__ OpenChain<kIsResumed, kStaysOpen, Place> open_chain(Place place_of) {
  return {place_of};
}

// Where the first chain of a piece begins, if the whole sum begins at `begin`.
__device__ __forceinline__ int start_of_chain(int begin) {
  return begin < 0 ? -rem(-begin, kChain) : begin;
}

// Visits every `kWidth`th of a block's points, of which there are at most `kMostPoints`.
template <int kThreads, int kMostPoints, int kWidth, typename Visit>
__device__ __forceinline__ void for_each(Range points, Visit visit) {
  for (int done = 0; done < kMostPoints; done += kThreads * kWidth)
    if (const int point = points.begin + done + int(threadIdx.x) * kWidth; point < points.end)
      visit(point);
}

// A thread adds one chain of one point. `kTeams` chains of a point are added side by side, and
// their results then in order.
template <typename Op, int kThreads, int kMostPoints, int kTerms, int kLength, int kTeams,
          int kUnroll, Start kStart, typename Terms, typename Earlier, typename Add,
          typename Finish, typename Open = NoOpenChain>
__device__ __forceinline__ void reduce_in_chains(Range points, Terms terms_of, Earlier start,
                                                 Add add_term, Finish finish, Open open = {}) {
  static_assert(kTeams == 1 || !(Open::kIsResumed || Open::kStaysOpen));
  constexpr int kPoints = kThreads / kTeams;
  const int team = quot(threadIdx.x, kPoints);
#pragma unroll 1
  for (int done = 0; done < kMostPoints; done += kPoints) {
    const int point = points.begin + done + rem(threadIdx.x, kPoints);
    const bool is_real = point < points.end;
    const Range terms = is_real ? terms_of(point) : Range{0, 0};
    float total = kStart == kStartsTotal && is_real ? start(point) : Op::neutral();
#pragma unroll 1
    for (int first = 0; first < kTerms; first += kTeams * kLength) {
      const int begin = terms.begin + first + team * kLength;
      const int end = min(begin + kLength, terms.end);
      float chain = kStart == kStartsChain && is_real ? start(point) : Op::neutral();
      if constexpr (Open::kIsResumed)
        if (is_real && first == 0)
          chain = *open.place_of(point);
#pragma unroll kUnroll
      for (int term = Open::kIsResumed ? max(begin, 0) : begin; term < end; ++term)
        chain = add_term(point, term, chain);
      // The first chain that is not full stays open, even if it is empty.
      if constexpr (Open::kStaysOpen)
        if (is_real && first == (max(terms.end - terms.begin, 0) & -kChain)) {
          *open.place_of(point) = chain;
          break;
        }

      if constexpr (kTeams == 1) {
        total = Op::join(total, chain);
      } else {
        float *chains = shared_at<float>(threadIdx.x);
        *chains = chain;
        __syncthreads();
        if (team == 0)
          for (int other = 0; other < kTeams; ++other)
            total = Op::join(total, chains[other * kPoints]);
        __syncthreads();
      }
    }
    if (team == 0 && is_real)
      finish(point, Op::close(total));
  }
}

// Where the lanes of each point wait for more terms, if a sum takes them in several calls.
struct Carry {
  float *lanes;
  bool is_first, is_last;
};

// The contract's 32 lanes are those of a warp. A short row takes only `kLanes` of them, since the
// rest would hold +0.
template <typename Op, int kThreads, int kMostPoints, int kTerms, int kLanes, int kUnroll,
          typename Add, typename Finish>
__device__ __forceinline__ void reduce_in_lanes(Range points, Add add_term, Finish finish,
                                                Carry carry = {nullptr, true, true}) {
  const int lane = rem(threadIdx.x, kLanes);
#pragma unroll 1
  for (int done = 0; done < kMostPoints; done += kThreads / kLanes) {
    const int point = points.begin + done + quot(threadIdx.x, kLanes);
    float total = Op::neutral();
    if (point < points.end) {
      if (!carry.is_first)
        total = carry.lanes[point * kLanes + lane];
#pragma unroll kUnroll
      for (int first = 0; first < kTerms / kLanes * kLanes; first += kLanes)
        total = add_term(point, first + lane, total);
      if (lane < kTerms % kLanes)
        total = add_term(point, kTerms / kLanes * kLanes + lane, total);
      if (!carry.is_last)
        carry.lanes[point * kLanes + lane] = total;
    }
    if (!carry.is_last)
      continue;
#pragma unroll
    for (int half = kLanes / 2; half > 0; half /= 2)
      total = Op::join(total, __shfl_xor_sync(kWholeWarp, total, half));
    if (lane == 0 && point < points.end)
      finish(point, Op::close(total));
  }
}

// With a warp for each long row, so many rows would be in flight that a second pass over one would
// miss the cache. So the whole block computes the terms of one row, `kEach` at a time in a thread.
// The first warp adds them to its lanes in order, while the others compute the next ones.
template <typename Op, int kThreads, int kTerms, int kEach, int kUnroll, typename Add,
          typename Finish>
__device__ __forceinline__ void reduce_long_rows(Range points, Add add_term, Finish finish) {
  constexpr int kInTrip = kThreads * kEach;
#pragma unroll 1
  for (int point = points.begin; point < points.end; ++point) {
    float total = Op::neutral();
    const auto take_trip = [&](int first, int count) {
      float *const terms = shared_at<float>(rem(quot(first, kInTrip), 2) * kInTrip + threadIdx.x);
#pragma unroll kUnroll
      for (int done = 0; done < count; done += kThreads)
        terms[done] = count == kInTrip || done + int(threadIdx.x) < count
                          ? add_term(point, first + done + threadIdx.x, Op::neutral())
                          : Op::neutral();
      __syncthreads();
      if (threadIdx.x < kWarp)
#pragma unroll 16
        for (int done = 0; done < count; done += kWarp)
          total = Op::join(total, terms[done]);
    };
#pragma unroll 1
    for (int first = 0; first + kInTrip <= kTerms; first += kInTrip)
      take_trip(first, kInTrip);
    if constexpr (kTerms % kInTrip != 0)
      take_trip(kTerms / kInTrip * kInTrip, kTerms % kInTrip);
#pragma unroll
    for (int half = kWarp / 2; half > 0; half /= 2)
      total = Op::join(total, __shfl_xor_sync(kWholeWarp, total, half));
    if (threadIdx.x == 0)
      finish(point, Op::close(total));
    __syncthreads();
  }
}

// A warp owns some columns of one entry, so nothing else adds to them. Its lanes compare 32 ids at
// once, and then each adds its own columns of the updates that matched, in order.
template <int kWidth, Start kStart, typename Earlier, typename Id, typename Update, typename Finish>
__device__ __forceinline__ void scatter_add(int entry, bool has_columns, Range terms, Earlier start,
                                            Id id_of, Update update_of, Finish finish) {
  // A frequent id would otherwise wait for memory once for each of its updates.
  constexpr int kInFlight = 4;
  const int lane = rem(threadIdx.x, kWarp);
  Pack<float, kWidth> total{};
#pragma unroll
  for (int column = 0; column < kWidth; ++column)
    if (kStart != kFromZero && has_columns)
      total[column] = start(column);
  for (int begin = terms.begin; begin < terms.end; begin += kChain) {
    const int end = min(begin + kChain, terms.end);
    Pack<float, kWidth> chain{};
    if constexpr (kStart == kStartsChain) {
      chain = total;
      total = {};
    }
    for (int first = begin; first < end; first += kWarp) {
      unsigned hits = __ballot_sync(kWholeWarp, first + lane < end && id_of(first + lane) == entry);
      while (hits != 0) {
        Pack<float, kWidth> updates[kInFlight] = {};
#pragma unroll
        for (int next = 0; next < kInFlight; ++next, hits &= hits - 1)
          if (hits != 0 && has_columns)
            updates[next] = update_of(first + __ffs(hits) - 1);
#pragma unroll
        for (int next = 0; next < kInFlight; ++next)
#pragma unroll
          for (int column = 0; column < kWidth; ++column)
            chain[column] = __fadd_rn(chain[column], updates[next][column]);
      }
    }
#pragma unroll
    for (int column = 0; column < kWidth; ++column)
      total[column] = __fadd_rn(total[column], chain[column]);
  }
  if (has_columns)
    finish(total);
}
