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
#include "compiler/cpu/Prefetcher.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

class TiledReduction {
public:
  TiledReduction(Kernel &kernel, const BlockBounds &block)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block),
        type(kernel.typeAlong(tiling.columns.loop, b.getF32Type())),
        termCount(kernel.liveTermCount()), prefetcher(kernel, block, termCount) {}

  void emit() {
    if (!tiling.keepsTotals)
      return emitChain({b.index(0), termCount});
    b.loop(b.index(0), b.index(tiling.rows.block * tiling.columns.block), tiling.lanes,
           [&](Value at) { b.store(b.zero(type), b.advance(kernel.scratch(), at)); });
    // With no live rows there is still one chain, which runs the body.
    b.loop(b.index(0), b.max(termCount, b.index(1)), vt::kChainLength, [&](Value first) {
      emitChain({first, b.min(b.add(first, vt::kChainLength), termCount)});
    });
  }

private:
  using Tile = RegisterTile;

  void emitChain(Range chain) {
    int64_t edgeRows = tiling.rows.size % tiling.rows.tile;
    kernel.forEachTile(block, [&](Value row, Value column) {
      Value totals = totalsOf(row, column);
      auto emitWhole = [&] { addToTotals(sum({row, column, tiling.rows.tile, chain}), totals); };
      auto emitEdge = [&] { addToTotals(sum({row, column, edgeRows, chain}), totals); };
      if (edgeRows == 0)
        emitWhole();
      else
        b.when(b.less(row, b.index(tiling.rows.size - edgeRows)), emitWhole, emitEdge);

      auto finishTile = [&] { finish(row, column, totals); };
      if (tiling.keepsTotals)
        b.when(b.less(b.add(termCount, -1), chain.end), finishTile);
      else
        finishTile();
    });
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

  void finish(Value firstRow, Value column, Value totals) {
    Value rows = b.index(tiling.rows.tile);
    if (tiling.rows.size % tiling.rows.tile != 0)
      rows = b.min(rows, b.sub(b.index(tiling.rows.size), firstRow));
    b.loop(b.index(0), rows, 1, [&](Value row) {
      Value slots = b.advance(totals, b.mul(row, tiling.columns.tile));
      Values reduced;
      for (int64_t vector : llvm::seq(tiling.vectorsInTile()))
        reduced.push_back(b.load(type, b.advance(slots, vector * tiling.lanes)));
      kernel.finishRow(kernel.pointOf(block, b.add(firstRow, row), column), reduced);
    });
  }

  /// The sums of one chain, row by row. Terms are taken a panel at a time, since a factor may be
  /// cut into panels along the summed loop, and then one at a time.
  Values sum(const Tile &tile) {
    int64_t width = kernel.target.panelWidth;
    Values sums(tile.rows * tiling.vectorsInTile(), kernel.neutral(type));
    int64_t run = kernel.nest.runLength();
    bool takesPanels =
        isContraction() && run >= width && (run == kernel.nest.termCount() || run % width == 0);
    if (!takesPanels && isContraction())
      prefetcher.beforeSum(tile);
    if (!takesPanels && run != kernel.nest.termCount())
      return addRuns(tile, sums);
    Value rest = tile.chain.begin;
    if (takesPanels) {
      rest = b.mul(b.div(tile.chain.end, width), width);
      sums = b.loop(tile.chain.begin, rest, width, sums, [&](Value first, const Values &open) {
        prefetcher.beforePanelOfTerms(tile, first);
        return addPanelOfTerms(tile, first, open);
      });
      if (!kernel.group.getLive() && kernel.nest.termCount() % width == 0)
        return sums;
    }
    return b.loop(rest, tile.chain.end, 1, sums, [&](Value term, Values open) {
      return addTerm(kernel.atTerm(cornerOf(tile), Index::anywhere(term)), std::move(open));
    });
  }

  /// Several summed loops that are not as one in memory. A chain may start or end inside a run.
  Values addRuns(const Tile &tile, const Values &sums) {
    int64_t length = kernel.nest.runLength();
    Value endRun = b.div(b.add(tile.chain.end, length - 1), length);
    return b.loop(b.div(tile.chain.begin, length), endRun, 1, sums, [&](Value run, Values open) {
      auto addAt = [&](Index within, Values before) {
        return addTerm(kernel.atTerm(cornerOf(tile), run, within), std::move(before));
      };
      if (length <= kUnroll && !tiling.keepsTotals) {
        for (Index within; within.offset < length; ++within.offset)
          open = addAt(within, std::move(open));
        return open;
      }
      Value first = b.mul(run, length);
      Value begin = b.max(b.sub(tile.chain.begin, first), b.index(0));
      Value end = b.min(b.sub(tile.chain.end, first), b.index(length));
      return b.loop(begin, end, 1, open, [&](Value within, Values before) {
        return addAt(Index::anywhere(within), std::move(before));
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
      Values terms;
      for (size_t index : llvm::seq(kernel.group.getTerms().size())) {
        const Operand &operand = kernel.nest.operands[index];
        Value &value = loaded[{index, operand.runsAlong(tiling.rows.loop) ? row : 0,
                               operand.runsAlong(tiling.columns.loop) ? column : 0}];
        if (!value)
          value = kernel.load(index, point, tiling.columns.loop);
        terms.push_back(value);
      }
      sum = kernel.accumulate(
          sum, kernel.evaluate(kernel.group.getTerm(), terms, point, tiling.columns.loop));
    }
    return sums;
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  Type type;
  Value termCount;
  Prefetcher prefetcher;
};

} // namespace

void emitTiledReduction(Kernel &kernel, const BlockBounds &block) {
  TiledReduction(kernel, block).emit();
}

} // namespace voltaic::cpu
