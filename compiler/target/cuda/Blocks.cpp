#include "compiler/target/cuda/Blocks.h"

#include "compiler/ir/Tiles.h"

using namespace mlir;

namespace voltaic::cuda {

bool touchesBlocks(Operation *op) {
  return isa<vt::GroupOp>(op) && (llvm::any_of(op->getOperands(), vt::blocksOf) ||
                                  llvm::any_of(op->getResults(), vt::blocksOf));
}

BlockLayout blockLayoutOf(RankedTensorType type) {
  auto blocks = cast<vt::BlocksAttr>(type.getEncoding());
  BlockLayout layout{.isNarrow = blocks.getNarrow()};
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    (llvm::is_contained(blocks.getAxes(), axis) ? layout.terms : layout.lines) *= size;
  return layout;
}

Operand describeBlocks(const vt::Access &access, ArrayRef<int64_t> sizes) {
  const RankedTensorType type = vt::storedTypeOf(access.tensor);
  ArrayRef<int64_t> termAxes = vt::blocksOf(access.tensor).getAxes();
  Operand operand;
  operand.strides.assign(sizes.size(), 0);
  BlockLayout &layout = operand.blocks.emplace(blockLayoutOf(type));
  auto advanceAlong = [&](int64_t axis, int64_t &stride) {
    if (vt::shapeOf(access.tensor)[axis] > 1)
      operand.strides[access.loops[axis]] = stride;
    stride *= type.getDimSize(axis);
  };
  int64_t terms = 1;
  for (int64_t axis : llvm::reverse(termAxes)) {
    advanceAlong(axis, terms);
    if (access.loops[axis] != vt::kNoLoop)
      layout.termLoops.insert(layout.termLoops.begin(), access.loops[axis]);
  }
  int64_t lines = 1;
  for (int64_t axis : llvm::reverse(llvm::seq(type.getRank())))
    if (!llvm::is_contained(termAxes, axis))
      advanceAlong(axis, lines);
  return operand;
}

std::string printBlocks(const Operand &operand, const Elements &elements) {
  return fmt::format("in_blocks<{}, {}>({})", operand.blocks->lines, operand.blocks->chains(),
                     elements.tensorOf(operand));
}

std::string firstBlockOf(const Nest &nest, const Operand &operand, const Point &line) {
  const BlockLayout &layout = *operand.blocks;
  std::string block = line.offsetOf(operand);
  for (const Cut &cut : nest.cuts) {
    if (!llvm::is_contained(layout.pieces, cut.number))
      continue;
    std::string distance =
        fmt::format("{} * {}", Cut::originOf(cut.level, cut.number), operand.strides[cut.loop]);
    block += llvm::is_contained(layout.termLoops, cut.loop)
                 ? fmt::format(" + quot({}, kChain) * {}", distance, layout.lines)
                 : " + " + distance;
  }
  return block;
}

} // namespace voltaic::cuda
