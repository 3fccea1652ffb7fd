// The kernel of a block-sparse contraction. For each chain, a panel of outputs has a list of its
// nonzero terms, with their weights packed together. The inner loop is that of a dense kernel,
// except that the list says where the next element of the other factor lies.
//
//   for each few rows
//     for each chain
//       for each panel of the block: sum its list in registers, and add that to its totals
//     run the epilogue on the totals
//
// The rows of one chain stay in the level-1 cache while the weights stream past them.
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Kernel.h"
#include "compiler/target/cpu/Symbols.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <span>

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cpu {
namespace {

using vt::kBlockOutputs;

/// This many independent sums hide the latency of an FMA.
constexpr int64_t kSumsInFlight = 8;

class SparseProduct {
public:
  SparseProduct(Kernel &kernel, Symbols &symbols)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), factor(kernel.group.getSparseAttr()),
        chains(divideCeilSigned(kernel.nest.termCount(), vt::kChainLength)),
        input(kernel.nest.operands.front()), vectors(tiling.vectorsInMicrotile()),
        type(kernel.sumType()) {
    int64_t rowLoop = tiling.rows.loop;
    if (!input.computed.empty() || (input.panelStride != 0 && input.innermostLoop == rowLoop))
      llvm::reportFatalInternalError("the input of a sparse product does not lie by strides");
    rowStride = rowLoop == vt::kNoLoop ? 0 : input.strides[rowLoop];
    pack(symbols);
  }

  void emit(const BlockBounds &block) {
    b.loop(block.rows.begin, block.rows.end, tiling.rows.microtile, [&](Value row) {
      kernel.clearScratch(tiling.rows.microtile * tiling.columns.block);
      kernel.withRowCount(row, [&](int64_t rows) { sumRows(block, row, rows); });
      finish(block, row);
    });
  }

private:
  /// For each term, the distance of its element from the input's first.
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
    std::vector<int32_t> listStarts{0}, listed;
    std::vector<float> packed;
    ArrayRef<int32_t> blockStarts = factor.getStarts(), terms = factor.getTerms();
    ArrayRef<float> values = factor.getValues();
    for (int64_t column = 0; column < tiling.columns.size; column += tiling.columns.microtile)
      for (int64_t chain : llvm::seq(chains)) {
        int64_t list = column / kBlockOutputs * chains + chain;
        for (int64_t block : llvm::seq(blockStarts[list], blockStarts[list + 1])) {
          listed.push_back(distanceOfTerm[terms[block]]);
          llvm::append_range(packed, values.slice(block * kBlockOutputs + column % kBlockOutputs,
                                                  tiling.columns.microtile));
        }
        listStarts.push_back(static_cast<int32_t>(listed.size()));
      }
    auto addressOf = [&](const auto &array, vt::DType element) {
      return symbols.addressOf(
          b, {reinterpret_cast<const char *>(array.data()), std::span(array).size_bytes()},
          element);
    };
    starts = addressOf(listStarts, vt::DType::I32);
    distances = addressOf(listed, vt::DType::I32);
    weights = addressOf(packed, vt::DType::F32);
  }

  Value entryOf(Pointer table, Value position) {
    return arith::ExtUIOp::create(b, b.getI64Type(),
                                  b.load(b.getI32Type(), b.advance(table, position)));
  }

  /// Totals lie in scratch memory panel by panel.
  Pointer totalsOf(const BlockBounds &block, Value column) {
    return b.advance(kernel.scratch,
                     b.mul(b.sub(column, block.columns.begin), tiling.rows.microtile));
  }

  void sumRows(const BlockBounds &block, Value row, int64_t rows) {
    Pointer corner = kernel.address(0, kernel.pointOf(block, row, block.columns.begin));
    auto eachChain = [&](function_ref<void(Value)> body) {
      b.loop(b.index(0), b.index(chains), 1, body);
    };
    auto eachPanel = [&](function_ref<void(Value)> body) {
      b.loop(block.columns.begin, block.columns.end, tiling.columns.microtile, body);
    };
    auto add = [&](Value chain, Value column) {
      addChain(corner, rows, chain, column, totalsOf(block, column));
    };
    // Very few rows stay in the cache in any order, so the weights are read in the order of memory.
    if (rows * vectors < kSumsInFlight)
      eachPanel([&](Value column) { eachChain([&](Value chain) { add(chain, column); }); });
    else
      eachChain([&](Value chain) { eachPanel([&](Value column) { add(chain, column); }); });
  }

  void addChain(Pointer corner, int64_t rows, Value chain, Value column, Pointer totals) {
    Value list = b.add(b.mul(b.div(column, tiling.columns.microtile), chains), chain);
    Value begin = entryOf(starts, list);
    Value end = entryOf(starts, b.add(list, 1));
    Values sums =
        b.loop(begin, end, 1, Values(rows * vectors, b.zero(type)),
               [&](Value block, Values open) { return addBlock(corner, block, std::move(open)); });
    for (auto [position, sum] : llvm::enumerate(sums))
      b.addTo(b.advance(totals, position * tiling.lanes), sum);
  }

  /// Adds one block of the weight to `sums`, which holds a microtile row by row.
  Values addBlock(Pointer corner, Value block, Values sums) {
    Values loaded = kernel.loadRow(b.advance(weights, b.mul(block, tiling.columns.microtile)));
    Pointer term = b.advance(corner, entryOf(distances, block));
    for (int64_t row : llvm::seq(std::ssize(sums) / vectors)) {
      Value element = b.splat(type, b.load(b.getF32Type(), b.advance(term, row * rowStride)));
      for (auto [sum, weight] : llvm::zip(llvm::drop_begin(sums, row * vectors), loaded))
        sum = kernel.accumulate(sum, {element, weight});
    }
    return sums;
  }

  void finish(const BlockBounds &block, Value firstRow) {
    Value rows = b.min(b.index(tiling.rows.microtile), b.sub(b.index(tiling.rows.size), firstRow));
    b.loop(block.columns.begin, block.columns.end, tiling.columns.microtile, [&](Value column) {
      b.loop(b.index(0), rows, 1, [&](Value row) {
        Values reduced = kernel.loadRow(
            b.advance(totalsOf(block, column), b.mul(row, tiling.columns.microtile)));
        kernel.emitEpilogue(kernel.pointOf(block, b.add(firstRow, row), column), reduced);
      });
    });
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  vt::SparseAttr factor;
  int64_t chains;
  const Operand &input;
  int64_t vectors;
  Type type;
  int64_t rowStride = 0;
  Pointer starts, distances, weights;
};

} // namespace

void emitSparseProduct(Kernel &kernel, Symbols &symbols) {
  SparseProduct product(kernel, symbols);
  kernel.forEachBlock([&](const BlockBounds &block) { product.emit(block); });
}

void Tiling::cutSparse(vt::GroupOp group, const schedule::Target &target) {
  // At these limits, a chain's rows and the totals fill 18 KiB of the level-1 cache.
  constexpr int64_t kMaxRows = 12;
  constexpr int64_t kMaxColumns = 128;
  // This many FMAs take about five microseconds, which repays handing a tile to another core.
  constexpr int64_t kMinFmasInTile = 32'000;
  constexpr int64_t kMaxLaunchTiles = 64;
  auto evenShare = [](int64_t count, int64_t most) {
    return divideCeilSigned(count, divideCeilSigned(count, most));
  };
  DenseF32ArrayAttr values = group.getSparseAttr().getValues();
  rows.microtile =
      evenShare(rows.size, std::min(target.accumulators / vectorsInMicrotile(), kMaxRows));
  rowsAreInner = true;

  // A single row is bound by loading the weights, and takes as long as several rows.
  int64_t fmas = values.size() / lanes * otherPoints * std::max(rows.size, kSumsInFlight);
  int64_t wanted = std::clamp<int64_t>(fmas / kMinFmasInTile, 1, kMaxLaunchTiles);
  int64_t panelBytes =
      std::ssize(values.getRawData()) / columns.microtiles() + schedule::kCacheLineBytes;
  int64_t panels = std::min({kMaxColumns / columns.microtile, target.cacheBytes / 2 / panelBytes,
                             columns.microtiles() * rows.microtiles() * otherPoints / wanted});
  columns.block = evenShare(columns.microtiles(), std::max<int64_t>(panels, 1)) * columns.microtile;
  wanted = divideCeilSigned(wanted, columns.blocks());
  otherPointsInTile = divideCeilSigned(otherPoints, wanted);
  rows.block =
      divideCeilSigned(rows.microtiles(), divideCeilSigned(wanted, otherPoints)) * rows.microtile;
  scratchBytes = rows.microtile * columns.block * vt::kAccumulatorBytes;
  reason = "a block's packed weights stay in the level-2 cache, and a few rows in the level-1";
}

} // namespace voltaic::cpu
