// Contractions, sums in chains and maxima. Each element of a register tile owns one running sum, so
// no choice of tile, block or vector width can change the order of its terms.
//
// A chain of the numerics contract doubles as the cache block of the summed loop:
//
//   for each chain
//     for each register tile of the block
//       sum the chain's terms in registers, and add that to the tile's totals in scratch memory
//       after the last chain, run the body on the totals while they are still in the cache
//
// Factors are not packed: their panels already are, and packing the rest gained nothing on Zen 3.
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Prefetcher.h"
#include "compiler/target/cpu/Terms.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

class TiledReduction {
public:
  TiledReduction(Kernel &kernel, const BlockBounds &block)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block),
        type(kernel.typeAlong(tiling.columns.loop, b.getF32Type())), terms(liveTerms(kernel)),
        prefetcher(kernel, block, terms.end) {}

  void emit() {
    if (!tiling.keepsTotals)
      return emitChain(terms);
    if (hasStart(kernel) && !startsChain())
      emitStarts([&](Value row, Value column) { return totalsOf(row, column); }, /*adds=*/false);
    else
      b.loop(b.index(0), b.index(tiling.rows.block * tiling.columns.block), tiling.lanes,
             [&](Value at) { b.store(b.zero(type), b.advance(kernel.scratch(), at)); });
    // With no live rows there is still one chain, which runs the body.
    b.loop(
        terms.begin, b.max(terms.end, b.add(terms.begin, 1)), vt::kChainLength,
        [&](Value first) { emitChain({first, b.min(b.add(first, vt::kChainLength), terms.end)}); });
  }

  /// Adds a part's start to the sums that `emitChainAlone` has left at `sums`.
  void addStarts(Value sums) {
    emitStarts([&](Value row, Value column) { return sumsOf(sums, row, column); }, /*adds=*/true);
  }

  /// Leaves one chain's sums for the whole block at `sums`.
  void emitChainAlone(Range chain, Value sums) {
    kernel.forEachTile(block, [&](Value row, Value column) {
      Value first = sumsOf(sums, row, column);
      withRowCount(row, [&](int64_t rows) {
        for (auto [position, sum] : llvm::enumerate(sum({row, column, rows, chain})))
          b.store(sum, b.advance(first, position * tiling.lanes));
      });
    });
  }

  /// Runs the body on the totals that `emitChainAlone` would have left at `totals`.
  void emitBodies(Value totals) {
    kernel.forEachTile(
        block, [&](Value row, Value column) { finish(row, column, sumsOf(totals, row, column)); });
  }

private:
  using Tile = RegisterTile;

  bool startsChain() const { return part && part->hasStart && part->isOneChain; }

  void emitStarts(function_ref<Value(Value row, Value column)> placeOfTile, bool adds) {
    kernel.forEachTile(block, [&](Value firstRow, Value column) {
      forEachRow(
          firstRow, column, placeOfTile(firstRow, column), [&](const Point &row, Value slots) {
            for (int64_t offset = 0; offset < tiling.columns.tile; offset += tiling.lanes) {
              Value slot = b.advance(slots, offset);
              Value start = loadStart(kernel, row.shifted(tiling.columns.loop, offset));
              b.store(adds ? arith::AddFOp::create(b, start, b.load(type, slot)) : start, slot);
            }
          });
    });
  }

  /// Emits code for a whole tile, and again for the shorter one at the edge.
  void withRowCount(Value row, function_ref<void(int64_t)> emitFor) {
    int64_t edgeRows = tiling.rows.size % tiling.rows.tile;
    if (edgeRows == 0)
      return emitFor(tiling.rows.tile);
    b.when(
        b.less(row, b.index(tiling.rows.size - edgeRows)), [&] { emitFor(tiling.rows.tile); },
        [&] { emitFor(edgeRows); });
  }

  void emitChain(Range chain) {
    kernel.forEachTile(block, [&](Value row, Value column) {
      Value totals = totalsOf(row, column);
      withRowCount(row,
                   [&](int64_t rows) { addToTotals(sum({row, column, rows, chain}), totals); });
      auto finishTile = [&] { finish(row, column, totals); };
      if (tiling.keepsTotals)
        b.when(b.less(b.add(terms.end, -1), chain.end), finishTile);
      else
        finishTile();
    });
  }

  /// The sums of a whole chain lie point by point of the other loops, and then in panels.
  Value sumsOf(Value sums, Value row, Value column) {
    Value point = b.index(0);
    for (int64_t loop : tiling.otherLoops) {
      point = b.mul(point, kernel.nest.sizes[loop]);
      point = b.add(point, kernel.valueOf(block.point[loop]));
    }
    Value panel = b.mul(b.add(b.mul(point, tiling.columns.block), column), tiling.rows.size);
    return b.advance(sums, b.add(panel, b.mul(row, tiling.columns.tile)));
  }

  /// Totals lie in scratch memory tile by tile, in the order in which tiles are visited.
  Value totalsOf(Value row, Value column) {
    if (!tiling.keepsTotals)
      return kernel.scratch();
    Value rows = b.sub(row, block.rows.begin);
    Value columns = b.sub(column, block.columns.begin);
    Value outer = b.mul(tiling.rowsAreInner ? columns : rows, tiling.inner().block);
    Value inner = b.mul(tiling.rowsAreInner ? rows : columns, tiling.outer().tile);
    return b.advance(kernel.scratch(), b.add(outer, inner));
  }

  void addToTotals(const Values &sums, Value totals) {
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Value slot = b.advance(totals, position * tiling.lanes);
      Value total = tiling.keepsTotals ? b.load(type, slot) : b.zero(type);
      b.store(arith::AddFOp::create(b, total, sum), slot);
    }
  }

  void forEachRow(Value firstRow, Value column, Value totals,
                  function_ref<void(const Point &, Value slots)> visit) {
    Value rows = b.index(tiling.rows.tile);
    if (tiling.rows.size % tiling.rows.tile != 0)
      rows = b.min(rows, b.sub(b.index(tiling.rows.size), firstRow));
    b.loop(b.index(0), rows, 1, [&](Value row) {
      visit(kernel.pointOf(block, b.add(firstRow, row), column),
            b.advance(totals, b.mul(row, tiling.columns.tile)));
    });
  }

  void finish(Value firstRow, Value column, Value totals) {
    forEachRow(firstRow, column, totals, [&](const Point &row, Value slots) {
      Values reduced;
      for (int64_t vector : llvm::seq(tiling.vectorsInTile()))
        reduced.push_back(b.load(type, b.advance(slots, vector * tiling.lanes)));
      kernel.finishRow(row, reduced);
    });
  }

  /// What a chain's sums are before its first term.
  Values initialSums(const Tile &tile) {
    if (!startsChain())
      return Values(tile.rows * tiling.vectorsInTile(), kernel.neutral(type));
    Values sums;
    for (int64_t row : llvm::seq(tile.rows))
      for (int64_t offset = 0; offset < tiling.columns.tile; offset += tiling.lanes)
        sums.push_back(loadStart(
            kernel,
            cornerOf(tile).shifted(tiling.rows.loop, row).shifted(tiling.columns.loop, offset)));
    return sums;
  }

  Values addTerms(const Tile &tile, Range range, const Values &sums) {
    return b.loop(range.begin, range.end, 1, sums, [&](Value term, Values open) {
      return addTerm(kernel.atTerm(cornerOf(tile), Index::anywhere(term)), std::move(open));
    });
  }

  /// The sums of one chain, row by row. Terms are taken a panel at a time, since a factor may be
  /// cut into panels along the summed loop, and then one at a time.
  Values sum(const Tile &tile) {
    int64_t width = kernel.target.panelWidth;
    Values sums = initialSums(tile);
    int64_t run = kernel.nest.runLength();
    bool takesPanels =
        isContraction() && run >= width && (run == kernel.nest.termCount() || run % width == 0);
    if (!takesPanels && isContraction())
      prefetcher.beforeSum(tile);
    if (!takesPanels && run != kernel.nest.termCount())
      return addRuns(tile, sums);
    Value rest = tile.chain.begin;
    if (part && part->grain % width != 0) {
      if (!takesPanels)
        return addTerms(tile, tile.chain, sums);
      rest = b.mul(b.div(b.add(rest, width - 1), width), width);
      sums = addTerms(tile, {tile.chain.begin, b.min(rest, tile.chain.end)}, sums);
    }
    if (takesPanels) {
      Value begin = rest;
      rest = b.mul(b.div(tile.chain.end, width), width);
      if (part)
        rest = b.max(rest, begin);
      sums = b.loop(begin, rest, width, sums, [&](Value first, const Values &open) {
        prefetcher.beforePanelOfTerms(tile, first);
        return addPanelOfTerms(tile, first, open);
      });
      if (!kernel.group.getLive() && !part && kernel.nest.termCount() % width == 0)
        return sums;
    }
    if (!isContraction())
      return addTerms(tile, {rest, tile.chain.end}, sums);
    return b.loop(b.index(0), b.sub(tile.chain.end, rest), 1, sums, [&](Value within, Values open) {
      return addTerm(kernel.atTerm(cornerOf(tile), Index::aligned(rest, within)), std::move(open));
    });
  }

  /// Several summed loops that are not as one in memory. A chain may start or end inside a run.
  Values addRuns(const Tile &tile, const Values &sums) {
    int64_t length = kernel.nest.runLength();
    int64_t width = kernel.target.panelWidth;
    Value endRun = b.div(b.add(tile.chain.end, length - 1), length);
    return b.loop(b.div(tile.chain.begin, length), endRun, 1, sums, [&](Value run, Values open) {
      auto addAt = [&](Index within, Values before) {
        return addTerm(kernel.atTerm(cornerOf(tile), run, within), std::move(before));
      };
      if (length <= kUnroll && !tiling.keepsTotals && !part) {
        for (Index within; within.offset < length; ++within.offset)
          open = addAt(within, std::move(open));
        return open;
      }
      Value first = b.mul(run, length);
      Value begin = b.max(b.sub(tile.chain.begin, first), b.index(0));
      Value end = b.min(b.sub(tile.chain.end, first), b.index(length));
      if (length <= width || !isContraction())
        return b.loop(begin, end, 1, open, [&](Value within, Values before) {
          return addAt(Index::anywhere(within), std::move(before));
        });
      // A panel at a time, so that the innermost loop only steps its addresses.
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
  Point cornerOf(const Tile &tile) const { return kernel.pointOf(block, tile.row, tile.column); }

  Values addPanelOfTerms(const Tile &tile, Value first, const Values &sums) {
    return b.loop(b.index(0), b.index(kernel.target.panelWidth), kUnroll, sums,
                  [&](Value within, Values open) {
                    prefetcher.beforeTrip(tile, b.add(first, within));
                    for (Index term = Index::aligned(first, within); term.offset < kUnroll;
                         ++term.offset)
                      open = addTerm(kernel.atTerm(cornerOf(tile), term), std::move(open));
                    return open;
                  });
  }

  Values addTerm(const Point &corner, Values sums) {
    std::map<std::tuple<size_t, int64_t, int64_t>, Value> loaded;
    for (auto [position, sum] : llvm::enumerate(sums)) {
      int64_t row = position / tiling.vectorsInTile();
      int64_t column = position % tiling.vectorsInTile() * tiling.lanes;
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
          sum, kernel.evaluate(kernel.group.getTerm(), factors, point, tiling.columns.loop));
    }
    return sums;
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  Type type;
  std::optional<vt::Part> part = vt::Part::of(kernel.group);
  Range terms;
  Prefetcher prefetcher;
};

} // namespace

void emitTiledReduction(Kernel &kernel, const BlockBounds &block) {
  TiledReduction(kernel, block).emit();
}

void emitSharedChains(Kernel &kernel) {
  CodeBuilder &b = kernel.b;
  const Tiling &tiling = kernel.tiling;
  int64_t results = tiling.otherPoints * tiling.rows.size * tiling.columns.block;
  Range live = liveTerms(kernel);
  Value termCount = b.sub(live.end, live.begin);
  // With no live rows there is still one chain, of no terms.
  Value chains = b.div(b.add(b.max(termCount, b.index(1)), vt::kChainLength - 1), vt::kChainLength);
  Value totals = b.advance(kernel.chainMemory(), schedule::kCacheLineBytes, 1);
  auto sumsOf = [&](Value chain) { return b.advance(totals, b.mul(chain, results)); };

  Value firstChain = b.mul(kernel.tileNumber(), tiling.chainsInTile);
  b.loop(firstChain, b.min(b.add(firstChain, tiling.chainsInTile), chains), 1, [&](Value chain) {
    Value first = b.add(live.begin, b.mul(chain, vt::kChainLength));
    Range terms{first, b.min(b.add(first, vt::kChainLength), live.end)};
    kernel.forEachBlock([&](const BlockBounds &block) {
      TiledReduction(kernel, block).emitChainAlone(terms, sumsOf(chain));
    });
  });

  Type i32 = b.getI32Type();
  Value earlier = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, kernel.chainMemory(),
                                            b.constant(i32, b.getI32IntegerAttr(1)),
                                            LLVM::AtomicOrdering::acq_rel);
  Value others = b.constant(i32, b.getI32IntegerAttr(tiling.launchTiles() - 1));
  b.when(arith::CmpIOp::create(b, arith::CmpIPredicate::eq, earlier, others), [&] {
    // The totals take the first chain's place. Adding it to +0 turns a product's -0 into +0.
    Type type = kernel.typeAlong(tiling.columns.loop, b.getF32Type());
    auto addEach = [&](function_ref<Value(Value)> termAt) {
      b.loop(b.index(0), b.index(results), tiling.lanes, [&](Value at) {
        Value slot = b.advance(totals, at);
        Value total = b.load(type, slot);
        b.store(arith::AddFOp::create(b, total, termAt(at)), slot);
      });
    };
    if (hasStart(kernel))
      kernel.forEachBlock(
          [&](const BlockBounds &block) { TiledReduction(kernel, block).addStarts(totals); });
    else
      addEach([&](Value) { return b.zero(type); });
    b.loop(b.index(1), chains, 1, [&](Value chain) {
      addEach([&](Value at) { return b.load(type, b.advance(sumsOf(chain), at)); });
    });
    kernel.forEachBlock(
        [&](const BlockBounds &block) { TiledReduction(kernel, block).emitBodies(totals); });
  });
}

} // namespace voltaic::cpu
