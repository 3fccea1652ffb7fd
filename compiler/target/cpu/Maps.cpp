// The kernels without a reduction: elementwise maps, and relayouts.
#include "compiler/target/cpu/Kernel.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// Transposes a square of vectors by swapping the off-diagonal blocks of each size.
void transpose(CodeBuilder &b, Values &square) {
  int64_t lanes = std::ssize(square);
  for (int64_t size = lanes / 2; size >= 1; size /= 2) {
    SmallVector<int64_t> upper;
    SmallVector<int64_t> lower;
    for (int64_t lane : llvm::seq(lanes)) {
      upper.push_back(lane & size ? lanes + lane - size : lane);
      lower.push_back(upper.back() + size);
    }
    for (int64_t row : llvm::seq(lanes)) {
      if (row & size)
        continue;
      Value top = square[row];
      Value bottom = square[row + size];
      square[row] = vector::ShuffleOp::create(b, top, bottom, upper);
      square[row + size] = vector::ShuffleOp::create(b, top, bottom, lower);
    }
  }
}

void relayoutSquare(Kernel &kernel, const Point &corner) {
  constexpr size_t kSource = 0;
  constexpr size_t kDestination = 1;
  CodeBuilder &b = kernel.b;
  const Dimension &rows = kernel.tiling.rows;
  const Dimension &columns = kernel.tiling.columns;
  // Rows start at whole vectors, so each load stays inside one panel of the source.
  Values square;
  for (int64_t lane : llvm::seq(kernel.target.lanes)) {
    Point point = corner.shifted(columns.loop, lane);
    if (columns.size % columns.microtile != 0) {
      Value clamped = b.min(kernel.valueOf(point[columns.loop]), b.index(columns.size - 1));
      point = point.with(columns.loop, Index::anywhere(clamped));
    }
    square.push_back(kernel.load(kSource, point, rows.loop));
  }
  transpose(b, square);
  for (int64_t lane : llvm::seq(kernel.target.lanes)) {
    Point point = corner.shifted(rows.loop, lane);
    auto store = [&] { kernel.store(kDestination, point, columns.loop, square[lane]); };
    if (lane <= (rows.size - 1) % rows.microtile)
      store();
    else
      b.when(b.less(kernel.valueOf(point[rows.loop]), b.index(rows.size)), store);
  }
}

} // namespace

void emitMap(Kernel &kernel, const BlockBounds &block) {
  kernel.forEachMicrotile(block, [&](Value row, Value column) {
    const Dimension &rows = kernel.tiling.rows;
    auto points = llvm::map_to_vector<0>(llvm::seq(rows.microtile), [&](int64_t below) {
      if (below <= (rows.size - 1) % rows.microtile)
        return kernel.pointBelow(block, row, column, below);
      CodeBuilder &b = kernel.b;
      return kernel.pointOf(block, b.min(b.add(row, below), b.index(rows.size - 1)), column);
    });
    kernel.emitEpilogue(points, {});
  });
}

void emitRelayout(Kernel &kernel, const BlockBounds &block) {
  CodeBuilder &b = kernel.b;
  const Dimension &columns = kernel.tiling.columns;
  kernel.forEachMicrotile(block, [&](Value row, Value column) {
    b.loop(b.index(0), b.index(columns.microtile), kernel.target.lanes, [&](Value within) {
      Point corner = kernel.pointOf(block, row, column);
      relayoutSquare(kernel, corner.with(columns.loop, Index::aligned(column, within)));
    });
  });
}

} // namespace voltaic::cpu
