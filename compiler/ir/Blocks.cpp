#include "compiler/ir/Blocks.h"

namespace voltaic::vt {

int64_t countTerms(mlir::Value x, llvm::ArrayRef<int64_t> axes) {
  return llvm::product_of(llvm::map_range(axes, [&](int64_t axis) { return shapeOf(x)[axis]; }));
}

mlir::Value blocksOf(GraphBuilder &builder, mlir::Value x, int64_t axis, int64_t count,
                     int64_t length) {
  Shape shape(shapeOf(x));
  shape[axis] = length;
  shape.insert(shape.begin() + axis, count);
  auto indices = llvm::to_vector(builder.getMultiDimIdentityMap(shape.size()).getResults());
  indices[axis] = indices[axis] * length + indices[axis + 1];
  indices.erase(indices.begin() + axis + 1);
  return builder.window(x, shape, indices);
}

mlir::Value sumInBlocks(GraphBuilder &builder, mlir::Value x, int64_t axis,
                        llvm::function_ref<mlir::Value(mlir::Value, int64_t)> sumAlong) {
  // Padding the last block would make the planner store a tensor that may need no memory.
  int64_t count = shapeOf(x)[axis] / kBlockLength;
  int64_t rest = shapeOf(x)[axis] % kBlockLength;
  mlir::Value blocks = blocksOf(builder, x, axis, count, kBlockLength);
  mlir::Value total = sumAlong(sumAlong(blocks, axis + 1), axis);
  if (rest == 0)
    return total;
  mlir::Value last = sumAlong(builder.slice(x, axis, count * kBlockLength, rest), axis);
  return builder.apply(Elementwise::Add, {total, last});
}

} // namespace voltaic::vt
