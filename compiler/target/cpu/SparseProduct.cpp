// A panel of outputs has, for each chain, a list of the terms that are left, with their weights
// packed one after another. So the inner loop is a dense kernel's, except that it reads from the
// list where the other factor's next element lies.
//
//   for each few rows
//     for each chain
//       for each panel of the block: sum its list in registers, and add that to its totals
//     run the body on the totals
//
// The rows of one chain stay in the level-1 cache while the weights stream past them.
#include "compiler/target/cpu/SparseProduct.h"

#include "compiler/schedule/Sparse.h"
#include "compiler/schedule/Storage.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cpu {
namespace {

using schedule::kBlockOutputs;

/// Sums that cover the latency of an FMA.
constexpr int64_t kSumsInFlight = 8;

class SparseProduct {
public:
  SparseProduct(Kernel &kernel, Symbols &symbols)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), factor(kernel.group),
        input(kernel.nest.operands.front()), vectors(tiling.vectorsInTile()),
        type(kernel.typeAlong(tiling.columns.loop, b.getF32Type())) {
    int64_t rowLoop = tiling.rows.loop;
    if (!input.computed.empty() || (input.panelStride != 0 && input.innermostLoop == rowLoop))
      llvm::reportFatalInternalError("the input of a sparse product does not lie by strides");
    rowStride = rowLoop == vt::kNoLoop ? 0 : input.strides[rowLoop];
    pack(symbols);
  }

  void emit(const BlockBounds &block) {
    b.loop(block.rows.begin, block.rows.end, tiling.rows.tile, [&](Value row) {
      b.loop(b.index(0), b.index(tiling.rows.tile * tiling.columns.block), tiling.lanes,
             [&](Value at) { b.store(b.zero(type), b.advance(kernel.scratch(), at)); });
      int64_t edgeRows = tiling.rows.size % tiling.rows.tile;
      auto whole = [&] { sumRows(block, row, tiling.rows.tile); };
      if (edgeRows == 0)
        whole();
      else
        b.when(b.less(row, b.index(tiling.rows.size - edgeRows)), whole,
               [&] { sumRows(block, row, edgeRows); });
      finish(block, row);
    });
  }

private:
  /// How far each term lies from the input's first.
  std::vector<int32_t> distancesOfTerms() const {
    const Nest &nest = kernel.nest;
    SmallVector<int64_t> termStrides = computeStrides(nest.summed());
    int64_t width = kernel.target.panelWidth;
    std::vector<int32_t> found;
    for (int64_t term : llvm::seq(nest.termCount())) {
      int64_t distance = 0;
      int64_t loop = nest.parallelLoops;
      for (int64_t index : delinearize(term, termStrides)) {
        distance += loop == input.innermostLoop && input.panelStride != 0
                        ? index / width * input.panelStride + index % width
                        : index * input.strides[loop];
        ++loop;
      }
      found.push_back(static_cast<int32_t>(distance));
    }
    return found;
  }

  /// Cuts the blocks to the width of a panel, and gives each chain of each panel its list.
  void pack(Symbols &symbols) {
    std::vector<int32_t> distanceOfTerm = distancesOfTerms();
    std::vector<int32_t> listStarts{0}, listed, words;
    for (int64_t column = 0; column < tiling.columns.size; column += tiling.columns.tile)
      for (int64_t chain : llvm::seq(factor.chains)) {
        int64_t list = column / kBlockOutputs * factor.chains + chain;
        for (int64_t block : llvm::seq(factor.starts[list], factor.starts[list + 1])) {
          listed.push_back(distanceOfTerm[factor.terms[block]]);
          for (float value : factor.values.slice(block * kBlockOutputs + column % kBlockOutputs,
                                                 tiling.columns.tile))
            words.push_back(std::bit_cast<int32_t>(value));
        }
        listStarts.push_back(static_cast<int32_t>(listed.size()));
      }
    starts = LLVM::AddressOfOp::create(b, symbols.globalFor(listStarts, b.getLoc()));
    distances = LLVM::AddressOfOp::create(b, symbols.globalFor(listed, b.getLoc()));
    weights = LLVM::AddressOfOp::create(b, symbols.globalFor(words, b.getLoc()));
  }

  Value entryOf(Value table, Value position) {
    return arith::ExtUIOp::create(b, b.getI64Type(),
                                  b.load(b.getI32Type(), b.advance(table, position)));
  }

  /// Totals lie in scratch memory panel by panel.
  Value totalsOf(const BlockBounds &block, Value column) {
    return b.advance(kernel.scratch(), b.mul(b.sub(column, block.columns.begin), tiling.rows.tile));
  }

  void sumRows(const BlockBounds &block, Value row, int64_t rows) {
    Value corner = kernel.address(0, kernel.pointOf(block, row, block.columns.begin));
    auto eachChain = [&](function_ref<void(Value)> body) {
      b.loop(b.index(0), b.index(factor.chains), 1, body);
    };
    auto eachPanel = [&](function_ref<void(Value)> body) {
      b.loop(block.columns.begin, block.columns.end, tiling.columns.tile, body);
    };
    auto add = [&](Value chain, Value column) {
      addChain(corner, rows, chain, column, totalsOf(block, column));
    };
    // All of a few rows stay in the cache anyway, so the weights are better read in their order.
    if (rows * vectors < kSumsInFlight)
      eachPanel([&](Value column) { eachChain([&](Value chain) { add(chain, column); }); });
    else
      eachChain([&](Value chain) { eachPanel([&](Value column) { add(chain, column); }); });
  }

  void addChain(Value corner, int64_t rows, Value chain, Value column, Value totals) {
    Value list = b.add(b.mul(b.div(column, tiling.columns.tile), factor.chains), chain);
    Value begin = entryOf(starts, list);
    Value end = entryOf(starts, b.add(list, 1));
    Values sums =
        b.loop(begin, end, 1, Values(rows * vectors, b.zero(type)),
               [&](Value block, Values open) { return addBlock(corner, block, std::move(open)); });
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Value slot = b.advance(totals, position * tiling.lanes);
      b.store(arith::AddFOp::create(b, b.load(type, slot), sum), slot);
    }
  }

  /// `sums` are row by row.
  Values addBlock(Value corner, Value block, Values sums) {
    Value packed = b.advance(weights, b.mul(block, tiling.columns.tile));
    Values loaded;
    for (int64_t vector : llvm::seq(vectors))
      loaded.push_back(b.load(type, b.advance(packed, vector * tiling.lanes)));
    Value term = b.advance(corner, entryOf(distances, block));
    for (int64_t row : llvm::seq(std::ssize(sums) / vectors)) {
      Value element = b.splat(type, b.load(b.getF32Type(), b.advance(term, row * rowStride)));
      for (auto [sum, weight] : llvm::zip(llvm::drop_begin(sums, row * vectors), loaded))
        sum = kernel.accumulate(sum, {element, weight});
    }
    return sums;
  }

  void finish(const BlockBounds &block, Value firstRow) {
    Value rows = b.min(b.index(tiling.rows.tile), b.sub(b.index(tiling.rows.size), firstRow));
    b.loop(block.columns.begin, block.columns.end, tiling.columns.tile, [&](Value column) {
      b.loop(b.index(0), rows, 1, [&](Value row) {
        Value slots = b.advance(totalsOf(block, column), b.mul(row, tiling.columns.tile));
        Values reduced;
        for (int64_t vector : llvm::seq(tiling.vectorsInTile()))
          reduced.push_back(b.load(type, b.advance(slots, vector * tiling.lanes)));
        kernel.finishRow(kernel.pointOf(block, b.add(firstRow, row), column), reduced);
      });
    });
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  schedule::SparseFactor factor;
  const Operand &input;
  int64_t vectors;
  Type type;
  int64_t rowStride = 0;
  Value starts, distances, weights;
};

} // namespace

void emitSparseProduct(Kernel &kernel, Symbols &symbols) {
  SparseProduct product(kernel, symbols);
  kernel.forEachBlock([&](const BlockBounds &block) { product.emit(block); });
}

void Tiling::cutSparse(vt::GroupOp group, const schedule::Target &target) {
  // With these, a chain's rows and the totals fill 18 KiB of the level-1 cache.
  constexpr int64_t kMostRows = 12;
  constexpr int64_t kMostColumns = 128;
  // About five microseconds of them.
  constexpr int64_t kFewestFmasInTile = 32'000;
  constexpr int64_t kMostLaunchTiles = 64;
  auto evenShare = [](int64_t count, int64_t most) {
    return divideCeilSigned(count, divideCeilSigned(count, most));
  };
  schedule::SparseFactor factor(group);
  rows.tile = evenShare(rows.size, std::min(target.accumulators / vectorsInTile(), kMostRows));
  rowsAreInner = true;

  // A single row waits for each weight as long as several would compute with it.
  int64_t fmas =
      std::ssize(factor.values) / lanes * otherPoints * std::max(rows.size, kSumsInFlight);
  int64_t wanted = std::clamp<int64_t>(fmas / kFewestFmasInTile, 1, kMostLaunchTiles);
  int64_t panelBytes = std::ssize(factor.values) * schedule::kElementBytes / columns.tiles() +
                       schedule::kCacheLineBytes;
  int64_t panels = std::min({kMostColumns / columns.tile, target.cacheBytes / 2 / panelBytes,
                             columns.tiles() * rows.tiles() * otherPoints / wanted});
  columns.block = evenShare(columns.tiles(), std::max<int64_t>(panels, 1)) * columns.tile;
  wanted = divideCeilSigned(wanted, columns.blocks());
  otherPointsInTile = divideCeilSigned(otherPoints, wanted);
  rows.block = divideCeilSigned(rows.tiles(), divideCeilSigned(wanted, otherPoints)) * rows.tile;
  scratchBytes = rows.tile * columns.block * schedule::kElementBytes;
  reason = "a block's packed weights stay in the level-2 cache, and a few rows in the level-1";
}

} // namespace voltaic::cpu
