#include "compiler/target/cpu/ChainSum.h"

using namespace mlir;

namespace voltaic::cpu {
namespace {

class ChainSum {
public:
  ChainSum(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), prefetcher(prefetcher), micro(micro) {}

  /// Terms are taken a panel at a time, since a factor may be cut into panels along the summed
  /// loop, and then one at a time.
  Values emit(Values sums) {
    int64_t width = kernel.target.panelWidth;
    int64_t run = kernel.nest.runLength();
    bool takesPanels =
        tiling.tables.isUsed() ||
        (isContraction() && run >= width && (run == kernel.nest.termCount() || run % width == 0));
    if (!takesPanels && isContraction())
      prefetcher.beforeSum(micro);
    if (!takesPanels && run != kernel.nest.termCount())
      return addRuns(sums);
    Value rest = micro.chain.begin;
    if (kernel.nest.leavesChainsOpen || (part && part->grain % width != 0)) {
      if (!takesPanels)
        return addTerms(micro.chain, sums);
      rest = b.mul(b.div(b.add(rest, width - 1), width), width);
      sums = addTerms({micro.chain.begin, b.min(rest, micro.chain.end)}, sums);
    }
    if (takesPanels) {
      Value begin = rest;
      rest = b.mul(b.div(micro.chain.end, width), width);
      if (isPartial())
        rest = b.max(rest, begin);
      sums = b.loop(begin, rest, width, sums, [&](Value first, const Values &open) {
        prefetcher.beforePanelOfTerms(micro, first);
        return addPanelOfTerms(first, open);
      });
      if (!kernel.group.getLive() && !isPartial() && kernel.nest.termCount() % width == 0)
        return sums;
    }
    if (!isContraction() || tiling.tables.isUsed())
      return addTerms({rest, micro.chain.end}, sums);
    return b.loop(b.index(0), b.sub(micro.chain.end, rest), 1, sums,
                  [&](Value within, Values open) {
                    return addTerm(Index::aligned(rest, within), std::move(open));
                  });
  }

private:
  Values addTerms(Range range, const Values &sums) {
    return b.loop(range.begin, range.end, 1, sums, [&](Value term, Values open) {
      return addTerm(Index::anywhere(term), std::move(open));
    });
  }

  /// Handles summed loops that are neither collapsed nor listed in tables. A chain may start or end
  /// inside a run.
  Values addRuns(const Values &sums) {
    int64_t length = kernel.nest.runLength();
    int64_t width = kernel.target.panelWidth;
    Value endRun = b.div(b.add(micro.chain.end, length - 1), length);
    return b.loop(b.div(micro.chain.begin, length), endRun, 1, sums, [&](Value run, Values open) {
      auto addAt = [&](Index within, Values before) {
        Point term = kernel.atTerm(Point(kernel.nest.sizes.size()), run, within);
        return addTerm(term, SmallVector<Point>(kernel.group.getTerms().size(), term),
                       std::move(before));
      };
      if (length <= kUnroll && !tiling.keepsTotals && !isPartial()) {
        for (Index within; within.offset < length; ++within.offset)
          open = addAt(within, std::move(open));
        return open;
      }
      Value first = b.mul(run, length);
      Value begin = b.max(b.sub(micro.chain.begin, first), b.index(0));
      Value end = b.min(b.sub(micro.chain.end, first), b.index(length));
      if (length <= width || !isContraction())
        return b.loop(begin, end, 1, open, [&](Value within, Values before) {
          return addAt(Index::anywhere(within), std::move(before));
        });
      // Taking a panel at a time lets the innermost loop merely increment its addresses.
      Value firstPanel = b.mul(b.div(begin, width), width);
      return b.loop(firstPanel, end, width, open, [&](Value panel, const Values &earlier) {
        Value from = b.max(b.sub(begin, panel), b.index(0));
        Value to = b.min(b.sub(end, panel), b.index(width));
        return b.loop(from, to, 1, earlier, [&](Value within, Values before) {
          return addAt(Index::aligned(panel, within), std::move(before));
        });
      });
    });
  }

  /// Whether a chain may begin or end at any term.
  bool isPartial() const { return part || kernel.nest.leavesChainsOpen; }
  bool isContraction() const { return kernel.group.getKind() == vt::GroupKind::Contract; }

  Values addPanelOfTerms(Value first, Values sums) {
    if (tiling.unrollsPanels && std::ssize(micro.rows) == tiling.rows.microtile) {
      for (Index term = Index::aligned(first); term.offset < kernel.target.panelWidth;
           ++term.offset) {
        if (term.offset % kUnroll == 0)
          prefetcher.beforeUnrolledTerms(micro, b.add(first, term.offset));
        sums = addTerm(term, std::move(sums));
      }
      return sums;
    }
    return b.loop(b.index(0), b.index(kernel.target.panelWidth), kUnroll, sums,
                  [&](Value within, Values open) {
                    prefetcher.beforeUnrolledTerms(micro, b.add(first, within));
                    for (Index term = Index::aligned(first, within); term.offset < kUnroll;
                         ++term.offset)
                      open = addTerm(term, std::move(open));
                    return open;
                  });
  }

  Values addTerm(Index number, Values sums) {
    // Where there are tables, the prologue has no use for the indices of the summed loops.
    Point origin(kernel.nest.sizes.size());
    Point term = tiling.tables.isUsed() ? origin : kernel.atTerm(origin, number);
    SmallVector<Point> places(kernel.group.getTerms().size(), term);
    if (tiling.tables.isUsed())
      for (auto [factor, place] : llvm::enumerate(places))
        place = micro.tables.atTerm(factor, origin, number);
    return addTerm(term, places, std::move(sums));
  }

  /// `term` has the indices of the summed loops, and `places` has what each factor needs of them.
  Values addTerm(const Point &term, ArrayRef<Point> places, Values sums) {
    std::map<std::tuple<size_t, int64_t, int64_t>, Value> loaded;
    for (auto [position, sum] : llvm::enumerate(sums)) {
      int64_t row = position / tiling.vectorsInMicrotile();
      int64_t column = position % tiling.vectorsInMicrotile() * tiling.lanes;
      auto inResult = [&](Point point) {
        for (int64_t loop : llvm::seq(kernel.nest.parallelLoops))
          point = point.with(loop, micro.rows[row][loop]);
        return point.shifted(tiling.columns.loop, column);
      };
      Values factors;
      for (size_t index : llvm::seq(kernel.group.getTerms().size())) {
        const Operand &operand = kernel.nest.operands[index];
        Value &value = loaded[{index, operand.runsAlong(tiling.rows.loop) ? row : 0,
                               operand.runsAlong(tiling.columns.loop) ? column : 0}];
        if (!value)
          value = kernel.load(index, inResult(places[index]), tiling.columns.loop);
        factors.push_back(value);
      }
      sum = kernel.accumulate(sum, kernel.evaluate(kernel.group.getPrologue(), factors,
                                                   inResult(term), tiling.columns.loop));
    }
    return sums;
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const std::optional<vt::Part> &part = kernel.part;
  Prefetcher &prefetcher;
  const Microtile &micro;
};

} // namespace

Values sumChain(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro, Values sums) {
  return ChainSum(kernel, prefetcher, micro).emit(std::move(sums));
}

} // namespace voltaic::cpu
