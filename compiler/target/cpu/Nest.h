// A group as a loop nest over memory: all that its kernel's shape depends on.
#pragma once

#include "compiler/ir/Tiles.h"
#include "compiler/schedule/AccessPattern.h"
#include "compiler/schedule/Storage.h"

namespace voltaic::cpu {

using schedule::AccessPattern;

/// One tensor that a kernel reads or writes.
struct Operand : schedule::Addressing {
  Operand(vt::GroupOp group, const vt::Access &access, llvm::ArrayRef<int64_t> tileSizes,
          int64_t lanes);

  vt::Access::Role role;
  vt::DType type;
  bool isFlag;
  /// Whether one of the group's results takes its place in memory.
  bool isOverwritten;
  /// The size of the tensor's memory, and about how much of it one launch touches.
  int64_t bytes;
  int64_t touchedBytes;
  /// The position of the first operand of its region, from which the symbols in `computed` count.
  size_t firstOfRegion;
  /// A bit for each loop on which the element depends.
  uint64_t loopsUsed = 0;
  /// The pattern along the vector loop, in the layout that the tensor has.
  AccessPattern pattern;
  /// For a tensor in blocks: their format, and the terms that a step of each loop passes.
  schedule::BlockFormat format;
  llvm::SmallVector<int64_t, 4> termStrides;

  bool isInBlocks() const { return format.wordStride != 0; }
  bool runsAlong(int64_t loop) const { return loop != vt::kNoLoop && (loopsUsed >> loop & 1); }
  bool crossesPanels(int64_t loop) const { return loop == innermostLoop && panelStride != 0; }
};

struct Nest {
  /// In a region, the nest covers one tile, whose `tileSizes` are shorter at the region's edges.
  Nest(vt::GroupOp group, int64_t lanes, llvm::ArrayRef<int64_t> tileSizes);
  Nest(vt::GroupOp group, int64_t lanes) : Nest(group, lanes, vt::tileSizesOf(group)) {}

  /// The parallel loops, then the summed ones. A loop that is contiguous with the next in every
  /// operand is collapsed into it, and keeps a size of 1.
  llvm::SmallVector<int64_t> sizes;
  int64_t parallelLoops;
  int64_t vectorLoop;
  /// The sizes of the group's own loops, and the share of their points that the nest covers.
  llvm::SmallVector<int64_t> wholeSizes;
  double share = 1;
  bool isInRegion;
  /// The loops along which the tile begins at an index that is known only as the kernel runs.
  llvm::SmallVector<int64_t> cutLoops;
  /// The loop whose range a band narrows, which is known only as the kernel runs.
  int64_t bandedLoop;
  /// Whether the sum continues from tile to tile of a region, and perhaps in the middle of a chain.
  bool isCarried;
  bool leavesChainsOpen;
  /// Whether one thread runs the whole nest, as a part of a region's kernel.
  bool isInKernel;
  /// The terms, the inputs and the results: the order of a kernel's arguments. The count of live
  /// rows, if there is one, is the last argument.
  llvm::SmallVector<Operand> operands;

  int64_t sizeOf(int64_t loop) const { return loop == vt::kNoLoop ? 1 : sizes[loop]; }
  llvm::ArrayRef<int64_t> summed() const { return llvm::ArrayRef(sizes).drop_front(parallelLoops); }
  int64_t termCount() const { return mlir::ShapedType::getNumElements(summed()); }
  /// The last summed loop that is longer than 1, if there is one, and its size.
  int64_t runLoop() const;
  int64_t runLength() const { return sizeOf(runLoop()); }
  bool vectorizesSum() const { return vectorLoop >= parallelLoops; }
};

} // namespace voltaic::cpu
