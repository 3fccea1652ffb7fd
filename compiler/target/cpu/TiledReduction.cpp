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
#include "compiler/target/cpu/ChainSum.h"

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
      return tiling.isHot && hasShortEpilogue() ? emitOnlyChain() : emitChain(terms);
    if (kernel.hasStart() && !startsChain())
      emitStarts([&](Value row, Value column) { return totalsOf(row, column); }, /*adds=*/false);
    else
      clearTotals();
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
    Range chain = liveOfChain(first);
    TermTables tables(kernel, chain, terms.end);
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      Pointer slots = sumsOf(sums, row, column);
      kernel.withRowCount(row, [&](int64_t rows) {
        Microtile micro{row, column, rowsOf(row, column, rows), chain, tables};
        micro.totals = slots;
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

  bool hasShortEpilogue() const {
    constexpr size_t kMaxOps = 8;
    return kernel.group.getEpilogue().front().getOperations().size() <= kMaxOps;
  }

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
      Range chain = liveOfChain(first);
      TermTables tables(kernel, chain, terms.end);
      kernel.forEachMicrotile(block, [&](Value row, Value column) {
        kernel.withRowCount(row, [&](int64_t rows) {
          Microtile micro{row, column, rowsOf(row, column, rows), chain, tables};
          micro.totals = sumsOf(totals, row, column);
          Pointer slots = sumsOf(open, row, column);
          Values initial = hasOpen ? loadSums(slots, rows) : initialSums(micro);
          Values sums = withoutHiddenRows(micro, sum(micro, initial), initial);
          auto close = [&] { addToTotals(sums, micro.totals); };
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

  void clearTotals() {
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      storeSums(Values(tiling.rows.microtile * tiling.vectorsInMicrotile(), b.zero(type)),
                totalsOf(row, column));
    });
  }

  /// Repeats the epilogue for each row, so that it can take the sums from their registers.
  void emitOnlyChain() {
    TermTables tables(kernel, terms, terms.end);
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      kernel.withRowCount(row, [&](int64_t rows) {
        Microtile micro{row, column, rowsOf(row, column, rows), terms, tables};
        Values sums = sum(micro, initialSums(micro));
        for (Value &one : sums)
          one = arith::AddFOp::create(b, b.zero(type), one);
        int64_t vectors = tiling.vectorsInMicrotile();
        for (auto [index, point] : llvm::enumerate(micro.rows))
          kernel.emitEpilogue(point, ArrayRef(sums).slice(index * vectors, vectors));
      });
    });
  }

  void emitChain(Range chain) {
    TermTables tables(kernel, chain, terms.end);
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      Pointer totals = totalsOf(row, column);
      kernel.withRowCount(row, [&](int64_t rows) {
        Microtile micro{row, column, rowsOf(row, column, rows), chain, tables};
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

  Value rowCountFrom(Value firstRow) {
    Value rows = b.index(tiling.rows.microtile);
    if (tiling.rows.size % tiling.rows.microtile == 0)
      return rows;
    return b.min(rows, b.sub(b.index(tiling.rows.size), firstRow));
  }

  void forEachRow(Value firstRow, Value column, Pointer totals,
                  function_ref<void(const Point &, Pointer slots)> visit) {
    b.loop(b.index(0), rowCountFrom(firstRow), 1, [&](Value row) {
      visit(kernel.pointOf(block, b.add(firstRow, row), column),
            b.advance(totals, b.mul(row, tiling.columns.microtile)));
    });
  }

  void finish(Value firstRow, Value column, Pointer totals) {
    Value count = rowCountFrom(firstRow);
    b.loop(b.index(0), count, tiling.epilogueRows, [&](Value first) {
      SmallVector<Point, 0> points;
      Values sums;
      for (int64_t below : llvm::seq(tiling.epilogueRows)) {
        Value row = below == 0 ? first : b.min(b.add(first, below), b.add(count, -1));
        points.push_back(kernel.pointOf(block, b.add(firstRow, row), column));
        sums.append(kernel.loadRow(b.advance(totals, b.mul(row, tiling.columns.microtile))));
      }
      kernel.emitEpilogue(points, sums);
    });
  }

  /// The values of a chain's sums before its first term.
  Values initialSums(const Microtile &micro) {
    if (!startsChain())
      return Values(micro.rows.size() * tiling.vectorsInMicrotile(), kernel.identity(type));
    Values sums;
    for (const Point &row : micro.rows)
      for (int64_t offset = 0; offset < tiling.columns.microtile; offset += tiling.lanes)
        sums.push_back(kernel.loadStart(row.shifted(tiling.columns.loop, offset)));
    return sums;
  }

  SmallVector<Point, 0> rowsOf(Value first, Value column, int64_t count) {
    return llvm::map_to_vector<0>(llvm::seq(count), [&](int64_t row) {
      return kernel.pointBelow(block, first, column, row);
    });
  }

  Values sum(const Microtile &micro, Values initial) {
    // The chain of an int8 product is never left open, and so has nothing to start from.
    if (kernel.group.multipliesInt8())
      return multiplyBlocks(kernel, prefetcher, micro);
    return sumChain(kernel, prefetcher, micro, std::move(initial));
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
  endChain = b.max(firstChain, b.min(b.add(firstChain, tiling.chainsInTile), endChain));
  Range own = kernel.ownPieces({firstChain, endChain}, Halving::Chains, 1);
  b.loop(own.begin, own.end, 1, [&](Value chain) {
    Value first = b.add(live.begin, b.sub(b.mul(chain, vt::kChainLength), earlier));
    kernel.forEachBlock([&](const BlockBounds &block) {
      TiledReduction(kernel, block).emitChainAlone(first, sumsOf(chain));
    });
  });

  // The last tile to finish adds up all the chains in order, so the schedule cannot change a bit.
  Type i32 = b.getI32Type();
  Value pieces = arith::TruncIOp::create(b, i32, kernel.ownPieceCount());
  Value finished = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, kernel.workspace.address,
                                             pieces, LLVM::AtomicOrdering::acq_rel);
  Value others = b.sub(b.constant(i32, b.getI32IntegerAttr(tiling.launchPieces())), pieces);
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
          [&](const BlockBounds &block) { TiledReduction(kernel, block).addStarts(totals); },
          /*isWhole=*/true);
    else
      addEach([&](Value) { return b.zero(type); });
    b.loop(b.index(1), chains, 1, [&](Value chain) {
      addEach([&](Value at) { return b.load(type, b.advance(sumsOf(chain), at)); });
    });
    kernel.forEachBlock(
        [&](const BlockBounds &block) { TiledReduction(kernel, block).emitEpilogues(totals); },
        /*isWhole=*/true);
  });
}

} // namespace voltaic::cpu
