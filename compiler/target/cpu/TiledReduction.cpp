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
    if (kernel.nest.isCarried)
      return emitCarried();
    if (!tiling.keepsTotals)
      return emitChain(terms);
    if (kernel.hasStart() && !startsChain())
      emitStarts([&](Value row, Value column) { return totalsOf(row, column); }, /*adds=*/false);
    else
      kernel.clearScratch(tiling.rows.block * tiling.columns.block);
    // With no live rows there is still one chain, which runs the epilogue.
    Value start = part ? terms.begin : b.alignDown(terms.begin, vt::kChainLength);
    b.loop(start, b.max(terms.end, b.add(start, 1)), vt::kChainLength,
           [&](Value first) { emitChain(liveOfChain(first)); });
  }

  /// Adds a part's start to the sums that `emitChainAlone` has left at `sums`.
  void addStarts(Pointer sums) {
    emitStarts([&](Value row, Value column) { return sumsOf(sums, row, column); }, /*adds=*/true);
  }

  /// Leaves the sums of the chain from term `first` for the whole block at `sums`. If that term
  /// lies in an earlier tile of a region, they continue from what is there.
  void emitChainAlone(Value first, Pointer sums) {
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      Pointer slots = sumsOf(sums, row, column);
      kernel.withRowCount(row, [&](int64_t rows) {
        Microtile micro{row, column, rows, liveOfChain(first)};
        Values initial = initialSums(micro);
        if (kernel.nest.leavesChainsOpen)
          for (auto [start, open] : llvm::zip_equal(initial, loadSums(slots, rows)))
            start = b.select(b.less(first, b.index(0)), open, start);
        storeSums(sum(micro, initial), slots);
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

  Range liveOfChain(Value first) {
    Value begin = b.max(first, terms.begin);
    return {begin, b.max(begin, b.min(b.add(first, vt::kChainLength), terms.end))};
  }

  Values loadSums(Pointer slots, int64_t rows) {
    return llvm::map_to_vector(
        llvm::seq(rows * tiling.vectorsInMicrotile()),
        [&](int64_t position) { return b.load(type, b.advance(slots, position * tiling.lanes)); });
  }

  void storeSums(const Values &sums, Pointer slots) {
    for (auto [position, sum] : llvm::enumerate(sums))
      b.store(sum, b.advance(slots, position * tiling.lanes));
  }

  /// Adds the terms of one tile of a serial region. Between the tiles, the workspace holds the
  /// totals, and then the sums of the chain that is still open, which are zero if none is.
  void emitCarried() {
    Pointer totals = kernel.workspace.as(vt::kAccumulatorType);
    Pointer open = b.advance(totals, tiling.paddedResults());
    bool hasOpen = kernel.nest.leavesChainsOpen;
    auto forEachVector = [&](Value row, Value column, function_ref<void(Pointer, Pointer)> visit) {
      forEachRow(row, column, sumsOf(totals, row, column), [&](const Point &, Pointer slots) {
        for (int64_t offset = 0; offset < tiling.columns.microtile; offset += tiling.lanes)
          visit(b.advance(slots, offset), b.advance(slots, tiling.paddedResults() + offset));
      });
    };
    auto clear = [&](Value row, Value column) {
      forEachVector(row, column, [&](Pointer total, Pointer chain) {
        b.store(b.zero(type), total);
        if (hasOpen)
          b.store(b.zero(type), chain);
      });
    };
    Value earlier = kernel.earlierTerms();
    b.when(b.less(earlier, b.index(1)), [&] { kernel.forAllMicrotiles(block, clear); });

    Value start = hasOpen ? b.sub(b.index(0), b.rem(earlier, vt::kChainLength)) : b.index(0);
    b.loop(start, terms.end, vt::kChainLength, [&](Value first) {
      kernel.forEachMicrotile(block, [&](Value row, Value column) {
        kernel.withRowCount(row, [&](int64_t rows) {
          Microtile micro{row, column, rows, liveOfChain(first)};
          Pointer slots = sumsOf(open, row, column);
          Values initial = hasOpen ? loadSums(slots, rows) : initialSums(micro);
          Values sums = withoutHiddenRows(micro, sum(micro, initial), initial);
          auto close = [&] { addToTotals(sums, sumsOf(totals, row, column)); };
          if (!hasOpen)
            return close();
          b.when(
              b.less(terms.end, b.add(first, vt::kChainLength)), [&] { storeSums(sums, slots); },
              [&] {
                close();
                storeSums(initialSums(micro), slots);
              });
        });
      });
    });

    b.when(kernel.isLastTile(), [&] {
      kernel.forAllMicrotiles(block, [&](Value row, Value column) {
        if (hasOpen)
          forEachVector(row, column,
                        [&](Pointer total, Pointer chain) { b.addTo(total, b.load(type, chain)); });
        finish(row, column, sumsOf(totals, row, column));
      });
    });
  }

  /// A microtile may straddle the edge of a band, beyond which its factors were never computed.
  Values withoutHiddenRows(const Microtile &micro, Values sums, const Values &initial) {
    if (tiling.rows.loop == vt::kNoLoop || kernel.nest.bandedLoop != tiling.rows.loop)
      return sums;
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Value row = b.add(micro.row, static_cast<int64_t>(position) / tiling.vectorsInMicrotile());
      sum = b.select(kernel.visible.contains(b, row), sum, initial[position]);
    }
    return sums;
  }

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
      kernel.withRowCount(row, [&](int64_t rows) {
        Microtile micro{row, column, rows, chain};
        addToTotals(sum(micro, initialSums(micro)), totals);
      });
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
    Value panel = b.mul(b.add(b.mul(point, tiling.columns.paddedSize()), column), tiling.rows.size);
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
  Values sum(const Microtile &micro, Values sums) {
    int64_t width = kernel.target.panelWidth;
    int64_t run = kernel.nest.runLength();
    bool takesPanels =
        isContraction() && run >= width && (run == kernel.nest.termCount() || run % width == 0);
    if (!takesPanels && isContraction())
      prefetcher.beforeSum(micro);
    if (!takesPanels && run != kernel.nest.termCount())
      return addRuns(micro, sums);
    Value rest = micro.chain.begin;
    if (kernel.nest.leavesChainsOpen || (part && part->grain % width != 0)) {
      if (!takesPanels)
        return addTerms(micro, micro.chain, sums);
      rest = b.mul(b.div(b.add(rest, width - 1), width), width);
      sums = addTerms(micro, {micro.chain.begin, b.min(rest, micro.chain.end)}, sums);
    }
    if (takesPanels) {
      Value begin = rest;
      rest = b.mul(b.div(micro.chain.end, width), width);
      if (isPartial())
        rest = b.max(rest, begin);
      sums = b.loop(begin, rest, width, sums, [&](Value first, const Values &open) {
        prefetcher.beforePanelOfTerms(micro, first);
        return addPanelOfTerms(micro, first, open);
      });
      if (!kernel.group.getLive() && !isPartial() && kernel.nest.termCount() % width == 0)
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
  int64_t results = tiling.paddedResults();
  Range live = kernel.liveTerms();
  // The chains of a carried sum are numbered across the tiles of its region.
  bool isCarried = kernel.nest.isCarried;
  Value earlier = isCarried ? kernel.earlierTerms() : b.index(0);
  Value termCount = isCarried ? kernel.allLiveTerms() : b.sub(live.end, live.begin);
  // With no live rows there is still one chain, of no terms.
  Value chains = b.div(b.add(b.max(termCount, b.index(1)), vt::kChainLength - 1), vt::kChainLength);
  Pointer totals = b.advance(kernel.workspace, schedule::kCacheLineBytes).as(vt::kAccumulatorType);
  auto sumsOf = [&](Value chain) { return b.advance(totals, b.mul(chain, results)); };

  Value firstChain =
      b.add(b.div(earlier, vt::kChainLength), b.mul(kernel.tileNumber, tiling.chainsInTile));
  Value endChain =
      b.min(chains, b.div(b.add(earlier, kernel.nest.termCount() + vt::kChainLength - 1),
                          vt::kChainLength));
  b.loop(firstChain, b.min(b.add(firstChain, tiling.chainsInTile), endChain), 1, [&](Value chain) {
    Value first = b.add(live.begin, b.sub(b.mul(chain, vt::kChainLength), earlier));
    kernel.forEachBlock([&](const BlockBounds &block) {
      TiledReduction(kernel, block).emitChainAlone(first, sumsOf(chain));
    });
  });

  // The last tile to finish adds up all the chains in order, so the schedule cannot change a bit.
  Type i32 = b.getI32Type();
  Value finished = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, kernel.workspace.address,
                                             b.constant(i32, b.getI32IntegerAttr(1)),
                                             LLVM::AtomicOrdering::acq_rel);
  Value others = b.constant(i32, b.getI32IntegerAttr(tiling.launchTiles() - 1));
  Value isLast = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, finished, others);
  b.when(isCarried ? arith::AndIOp::create(b, isLast, kernel.isLastTile()) : isLast, [&] {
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
