// The two kernels for `sum_lanes`. The numerics contract deals its terms to 32 interleaved lanes,
// and then adds the lanes in a halving tree.
#include "compiler/target/cpu/Kernel.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// Folds the upper half onto the lower until one value is left. A lane that had no terms may be
/// missing from the end: it holds +0, and no lane holds -0.
Value foldHalves(Kernel &kernel, Values lanes) {
  for (size_t half = llvm::PowerOf2Ceil(lanes.size()) / 2; half >= 1; half /= 2) {
    for (size_t lane : llvm::seq(half, lanes.size()))
      lanes[lane - half] = kernel.accumulate(lanes[lane - half], lanes[lane]);
    lanes.resize(half);
  }
  return lanes.front();
}

Value foldVector(Kernel &kernel, Value lanes) {
  CodeBuilder &b = kernel.b;
  for (int64_t half = kernel.target.lanes / 2; half >= 1; half /= 2) {
    auto part = [&](int64_t first) -> Value {
      return vector::ShuffleOp::create(b, lanes, lanes,
                                       llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value lower = part(0);
    lanes = kernel.accumulate(lower, part(half));
  }
  return vector::ExtractOp::create(b, lanes, 0);
}

/// Adds the `count` terms from `first` on to `sums`, which together hold the 32 lanes.
Values addTerms(Kernel &kernel, const Point &row, Value first, int64_t count, Values sums) {
  int64_t loop = kernel.nest.vectorLoop;
  int64_t lanes = kernel.target.lanes;
  for (int64_t offset = 0; offset < count; offset += lanes) {
    Point point = row.with(loop, Index::aligned(first)).shifted(loop, offset);
    Value &sum = sums[offset / lanes];
    Value added = kernel.accumulate(sum, kernel.evaluatePrologue(point));
    sum = offset + lanes <= count ? added
                                  : kernel.b.select(kernel.lanesInside(point, loop), added, sum);
  }
  return sums;
}

} // namespace

void emitLaneSums(Kernel &kernel, const BlockBounds &block) {
  CodeBuilder &b = kernel.b;
  const Tiling &tiling = kernel.tiling;
  Type type = kernel.sumType();
  Range live = kernel.liveTerms();
  int64_t lanes = std::min(kernel.nest.termCount(), vt::kSumLanes);
  auto slot = [&](Value lane, int64_t vector) {
    Pointer first = b.advance(kernel.scratch, b.mul(lane, tiling.columns.microtile));
    return b.advance(first, vector * tiling.lanes);
  };

  kernel.forEachMicrotile(block, [&](Value row, Value column) {
    Point point = kernel.pointOf(block, row, column);
    // The terms are taken in the order of their memory, which the processor can prefetch.
    auto addToLanes = [&](Value begin, Value end, bool isFirst) {
      b.loop(begin, end, 1, [&](Value term) {
        Point at = kernel.atTerm(point, Index::anywhere(term));
        for (int64_t vector : llvm::seq(tiling.vectorsInMicrotile())) {
          Pointer sum = slot(isFirst ? term : b.rem(term, vt::kSumLanes), vector);
          Values value =
              kernel.evaluatePrologue(at.shifted(tiling.columns.loop, vector * tiling.lanes));
          b.store(kernel.accumulate(isFirst ? b.zero(type) : b.load(type, sum), value), sum);
        }
      });
    };
    if (kernel.nest.bandedLoop >= kernel.nest.parallelLoops) {
      kernel.clearScratch(lanes * tiling.columns.microtile);
      addToLanes(live.begin, live.end, /*isFirst=*/false);
    } else {
      addToLanes(b.index(0), b.index(lanes), /*isFirst=*/true);
      if (kernel.nest.termCount() > lanes)
        addToLanes(b.index(lanes), live.end, /*isFirst=*/false);
    }

    Values totals;
    for (int64_t vector : llvm::seq(tiling.vectorsInMicrotile())) {
      Values sums;
      for (int64_t lane : llvm::seq(lanes))
        sums.push_back(b.load(type, slot(b.index(lane), vector)));
      totals.push_back(foldHalves(kernel, sums));
    }
    kernel.emitEpilogue(point, totals);
  });
}

void emitRowReduction(Kernel &kernel, const BlockBounds &block) {
  CodeBuilder &b = kernel.b;
  Type type = kernel.typeAlong(kernel.nest.vectorLoop, b.getF32Type());
  int64_t terms = kernel.nest.termCount();
  int64_t whole = llvm::alignDown(terms, vt::kSumLanes);
  Range live = kernel.liveTerms();

  kernel.forEachMicrotile(block, [&](Value row, Value column) {
    Point point = kernel.pointOf(block, row, column);
    Values sums(vt::kSumLanes / kernel.target.lanes, kernel.identity(type));
    if (whole > 0)
      sums = b.loop(live.begin, b.min(live.end, b.index(whole)), vt::kSumLanes, sums,
                    [&](Value first, Values open) {
                      return addTerms(kernel, point, first, vt::kSumLanes, std::move(open));
                    });
    // This runs once, unless a band hides the last terms.
    if (whole < terms)
      sums = b.loop(b.index(whole), live.end, vt::kSumLanes, sums, [&](Value first, Values open) {
        return addTerms(kernel, point, first, terms - whole, std::move(open));
      });
    Value total = foldVector(kernel, foldHalves(kernel, sums));
    if (kernel.group.getKind() == vt::GroupKind::Max)
      total = arith::AddFOp::create(b, total, b.zero(b.getF32Type()));
    kernel.emitEpilogue(point, total);
  });
}

} // namespace voltaic::cpu
