// Contractions, sums in chains and maxima. Each element of a microtile owns one running sum, so no
// choice of microtile, block or vector width can change the order of its terms.
//
// A chain of the numerics contract doubles as the cache block of the summed loop:
//
//   for each chain
//     for each microtile of the block
//       sum the chain's terms in registers, and add that to the totals in scratch memory
//       after the last chain, run the epilogue on the totals while they are still in the cache
//
// Factors are not packed: their panels already are, and packing the rest gained nothing on Zen 3.
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Prefetcher.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

class TiledReduction {
public:
  TiledReduction(Kernel &kernel, const BlockBounds &block)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block), type(kernel.sumType()),
        terms(kernel.liveTerms()), prefetcher(kernel, block, terms.end) {}

  void emit() {
    if (!tiling.keepsTotals)
      return emitChain(terms);
    if (kernel.hasStart() && !startsChain())
      emitStarts([&](Value row, Value column) { return totalsOf(row, column); }, /*adds=*/false);
    else
      kernel.clearScratch(tiling.rows.block * tiling.columns.block);
    // With no live rows there is still one chain, which runs the epilogue.
    b.loop(
        terms.begin, b.max(terms.end, b.add(terms.begin, 1)), vt::kChainLength,
        [&](Value first) { emitChain({first, b.min(b.add(first, vt::kChainLength), terms.end)}); });
  }

  /// Adds a part's start to the sums that `emitChainAlone` has left at `sums`.
  void addStarts(Pointer sums) {
    emitStarts([&](Value row, Value column) { return sumsOf(sums, row, column); }, /*adds=*/true);
  }

  /// Leaves one chain's sums for the whole block at `sums`.
  void emitChainAlone(Range chain, Pointer sums) {
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      Pointer first = sumsOf(sums, row, column);
      kernel.withRowCount(row, [&](int64_t rows) {
        for (auto [position, sum] : llvm::enumerate(sum({row, column, rows, chain})))
          b.store(sum, b.advance(first, position * tiling.lanes));
      });
    });
  }

  /// Runs the epilogue on the totals that `emitChainAlone` would have left at `totals`.
  void emitEpilogues(Pointer totals) {
    kernel.forEachMicrotile(
        block, [&](Value row, Value column) { finish(row, column, sumsOf(totals, row, column)); });
  }

private:
  bool startsChain() const { return part && part->hasStart && part->isOneChain; }

  void emitStarts(function_ref<Pointer(Value row, Value column)> placeOfMicrotile, bool adds) {
    kernel.forEachMicrotile(block, [&](Value firstRow, Value column) {
      forEachRow(
          firstRow, column, placeOfMicrotile(firstRow, column),
          [&](const Point &row, Pointer slots) {
            for (int64_t offset = 0; offset < tiling.columns.microtile; offset += tiling.lanes) {
              Pointer slot = b.advance(slots, offset);
              Value start = kernel.loadStart(row.shifted(tiling.columns.loop, offset));
              b.store(adds ? arith::AddFOp::create(b, start, b.load(type, slot)) : start, slot);
            }
          });
    });
  }

  void emitChain(Range chain) {
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      Pointer totals = totalsOf(row, column);
      kernel.withRowCount(
          row, [&](int64_t rows) { addToTotals(sum({row, column, rows, chain}), totals); });
      auto finishMicrotile = [&] { finish(row, column, totals); };
      if (tiling.keepsTotals)
        b.when(b.less(b.add(terms.end, -1), chain.end), finishMicrotile);
      else
        finishMicrotile();
    });
  }

  /// The sums of a whole chain lie point by point of the other loops, and then in panels.
  Pointer sumsOf(Pointer sums, Value row, Value column) {
    Value point = b.index(0);
    for (int64_t loop : tiling.otherLoops) {
      point = b.mul(point, kernel.nest.sizes[loop]);
      point = b.add(point, kernel.valueOf(block.point[loop]));
    }
    Value panel = b.mul(b.add(b.mul(point, tiling.columns.block), column), tiling.rows.size);
    return b.advance(sums, b.add(panel, b.mul(row, tiling.columns.microtile)));
  }

  /// Totals lie in scratch memory in the order in which their microtiles are visited.
  Pointer totalsOf(Value row, Value column) {
    if (!tiling.keepsTotals)
      return kernel.scratch;
    Value rows = b.sub(row, block.rows.begin);
    Value columns = b.sub(column, block.columns.begin);
    Value outer = b.mul(tiling.rowsAreInner ? columns : rows, tiling.inner().block);
    Value inner = b.mul(tiling.rowsAreInner ? rows : columns, tiling.outer().microtile);
    return b.advance(kernel.scratch, b.add(outer, inner));
  }

  void addToTotals(const Values &sums, Pointer totals) {
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Pointer slot = b.advance(totals, position * tiling.lanes);
      Value total = tiling.keepsTotals ? b.load(type, slot) : b.zero(type);
      b.store(arith::AddFOp::create(b, total, sum), slot);
    }
  }

  void forEachRow(Value firstRow, Value column, Pointer totals,
                  function_ref<void(const Point &, Pointer slots)> visit) {
    Value rows = b.index(tiling.rows.microtile);
    if (tiling.rows.size % tiling.rows.microtile != 0)
      rows = b.min(rows, b.sub(b.index(tiling.rows.size), firstRow));
    b.loop(b.index(0), rows, 1, [&](Value row) {
      visit(kernel.pointOf(block, b.add(firstRow, row), column),
            b.advance(totals, b.mul(row, tiling.columns.microtile)));
    });
  }

  void finish(Value firstRow, Value column, Pointer totals) {
    forEachRow(firstRow, column, totals, [&](const Point &row, Pointer slots) {
      kernel.emitEpilogue(row, kernel.loadRow(slots));
    });
  }

  /// The values of a chain's sums before its first term.
  Values initialSums(const Microtile &micro) {
    if (!startsChain())
      return Values(micro.rows * tiling.vectorsInMicrotile(), kernel.identity(type));
    Values sums;
    for (int64_t row : llvm::seq(micro.rows))
      for (int64_t offset = 0; offset < tiling.columns.microtile; offset += tiling.lanes)
        sums.push_back(kernel.loadStart(
            cornerOf(micro).shifted(tiling.rows.loop, row).shifted(tiling.columns.loop, offset)));
    return sums;
  }

  Values addTerms(const Microtile &micro, Range range, const Values &sums) {
    return b.loop(range.begin, range.end, 1, sums, [&](Value term, Values open) {
      return addTerm(kernel.atTerm(cornerOf(micro), Index::anywhere(term)), std::move(open));
    });
  }

  /// The sums of one chain, row by row. Terms are taken a panel at a time, since a factor may be
  /// cut into panels along the summed loop, and then one at a time.
  Values sum(const Microtile &micro) {
    int64_t width = kernel.target.panelWidth;
    Values sums = initialSums(micro);
    int64_t run = kernel.nest.runLength();
    bool takesPanels =
        isContraction() && run >= width && (run == kernel.nest.termCount() || run % width == 0);
    if (!takesPanels && isContraction())
      prefetcher.beforeSum(micro);
    if (!takesPanels && run != kernel.nest.termCount())
      return addRuns(micro, sums);
    Value rest = micro.chain.begin;
    if (part && part->grain % width != 0) {
      if (!takesPanels)
        return addTerms(micro, micro.chain, sums);
      rest = b.mul(b.div(b.add(rest, width - 1), width), width);
      sums = addTerms(micro, {micro.chain.begin, b.min(rest, micro.chain.end)}, sums);
    }
    if (takesPanels) {
      Value begin = rest;
      rest = b.mul(b.div(micro.chain.end, width), width);
      if (part)
        rest = b.max(rest, begin);
      sums = b.loop(begin, rest, width, sums, [&](Value first, const Values &open) {
        prefetcher.beforePanelOfTerms(micro, first);
        return addPanelOfTerms(micro, first, open);
      });
      if (!kernel.group.getLive() && !part && kernel.nest.termCount() % width == 0)
        return sums;
    }
    if (!isContraction())
      return addTerms(micro, {rest, micro.chain.end}, sums);
    return b.loop(b.index(0), b.sub(micro.chain.end, rest), 1, sums,
                  [&](Value within, Values open) {
                    return addTerm(kernel.atTerm(cornerOf(micro), Index::aligned(rest, within)),
                                   std::move(open));
                  });
  }

  /// Handles summed loops that could not be collapsed. A chain may start or end inside a run.
  Values addRuns(const Microtile &micro, const Values &sums) {
    int64_t length = kernel.nest.runLength();
    int64_t width = kernel.target.panelWidth;
    Value endRun = b.div(b.add(micro.chain.end, length - 1), length);
    return b.loop(b.div(micro.chain.begin, length), endRun, 1, sums, [&](Value run, Values open) {
      auto addAt = [&](Index within, Values before) {
        return addTerm(kernel.atTerm(cornerOf(micro), run, within), std::move(before));
      };
      if (length <= kUnroll && !tiling.keepsTotals && !part) {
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

  bool isContraction() const { return kernel.group.getKind() == vt::GroupKind::Contract; }
  Point cornerOf(const Microtile &micro) const {
    return kernel.pointOf(block, micro.row, micro.column);
  }

  Values addPanelOfTerms(const Microtile &micro, Value first, const Values &sums) {
    return b.loop(b.index(0), b.index(kernel.target.panelWidth), kUnroll, sums,
                  [&](Value within, Values open) {
                    prefetcher.beforeUnrolledTerms(micro, b.add(first, within));
                    for (Index term = Index::aligned(first, within); term.offset < kUnroll;
                         ++term.offset)
                      open = addTerm(kernel.atTerm(cornerOf(micro), term), std::move(open));
                    return open;
                  });
  }

  Values addTerm(const Point &corner, Values sums) {
    std::map<std::tuple<size_t, int64_t, int64_t>, Value> loaded;
    for (auto [position, sum] : llvm::enumerate(sums)) {
      int64_t row = position / tiling.vectorsInMicrotile();
      int64_t column = position % tiling.vectorsInMicrotile() * tiling.lanes;
      Point point = corner.shifted(tiling.rows.loop, row).shifted(tiling.columns.loop, column);
      Values factors;
      for (size_t index : llvm::seq(kernel.group.getTerms().size())) {
        const Operand &operand = kernel.nest.operands[index];
        Value &value = loaded[{index, operand.runsAlong(tiling.rows.loop) ? row : 0,
                               operand.runsAlong(tiling.columns.loop) ? column : 0}];
        if (!value)
          value = kernel.load(index, point, tiling.columns.loop);
        factors.push_back(value);
      }
      sum = kernel.accumulate(
          sum, kernel.evaluate(kernel.group.getPrologue(), factors, point, tiling.columns.loop));
    }
    return sums;
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  Type type;
  const std::optional<vt::Part> &part = kernel.part;
  Range terms;
  Prefetcher prefetcher;
};

} // namespace

void emitTiledReduction(Kernel &kernel, const BlockBounds &block) {
  TiledReduction(kernel, block).emit();
}

void emitSplitK(Kernel &kernel) {
  CodeBuilder &b = kernel.b;
  const Tiling &tiling = kernel.tiling;
  int64_t results = tiling.otherPoints * tiling.rows.size * tiling.columns.block;
  Range live = kernel.liveTerms();
  Value termCount = b.sub(live.end, live.begin);
  // With no live rows there is still one chain, of no terms.
  Value chains = b.div(b.add(b.max(termCount, b.index(1)), vt::kChainLength - 1), vt::kChainLength);
  Pointer totals = b.advance(kernel.workspace, schedule::kCacheLineBytes).as(vt::kAccumulatorType);
  auto sumsOf = [&](Value chain) { return b.advance(totals, b.mul(chain, results)); };

  Value firstChain = b.mul(kernel.tileNumber, tiling.chainsInTile);
  b.loop(firstChain, b.min(b.add(firstChain, tiling.chainsInTile), chains), 1, [&](Value chain) {
    Value first = b.add(live.begin, b.mul(chain, vt::kChainLength));
    Range terms{first, b.min(b.add(first, vt::kChainLength), live.end)};
    kernel.forEachBlock([&](const BlockBounds &block) {
      TiledReduction(kernel, block).emitChainAlone(terms, sumsOf(chain));
    });
  });

  // The last tile to finish adds up all the chains in order, so the schedule cannot change a bit.
  Type i32 = b.getI32Type();
  Value earlier = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, kernel.workspace.address,
                                            b.constant(i32, b.getI32IntegerAttr(1)),
                                            LLVM::AtomicOrdering::acq_rel);
  Value others = b.constant(i32, b.getI32IntegerAttr(tiling.launchTiles() - 1));
  b.when(arith::CmpIOp::create(b, arith::CmpIPredicate::eq, earlier, others), [&] {
    // The totals take the first chain's place. Adding it to +0 turns a product's -0 into +0.
    Type type = kernel.sumType();
    auto addEach = [&](function_ref<Value(Value)> termAt) {
      b.loop(b.index(0), b.index(results), tiling.lanes, [&](Value at) {
        Pointer slot = b.advance(totals, at);
        Value total = b.load(type, slot);
        b.store(arith::AddFOp::create(b, total, termAt(at)), slot);
      });
    };
    if (kernel.hasStart())
      kernel.forEachBlock(
          [&](const BlockBounds &block) { TiledReduction(kernel, block).addStarts(totals); });
    else
      addEach([&](Value) { return b.zero(type); });
    b.loop(b.index(1), chains, 1, [&](Value chain) {
      addEach([&](Value at) { return b.load(type, b.advance(sumsOf(chain), at)); });
    });
    kernel.forEachBlock(
        [&](const BlockBounds &block) { TiledReduction(kernel, block).emitEpilogues(totals); });
  });
}

} // namespace voltaic::cpu
