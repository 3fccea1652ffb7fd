// What every kind of kernel is made of: its loops over blocks, its reads and writes, and its
// scalar regions widened to vectors.
#pragma once

#include "compiler/target/cpu/CodeBuilder.h"
#include "compiler/target/cpu/Tiling.h"

#include <map>

namespace voltaic::cpu {

/// The index of one loop, as a sum whose parts tell in which panel it falls.
struct Index {
  mlir::Value base;
  int64_t offset = 0;
  /// Whether `base` is a multiple of the target's panel width.
  bool isAligned = false;
  /// If present, `within + offset` stays inside the panel at `base`.
  mlir::Value within;

  static Index anywhere(mlir::Value value) { return {value, 0, false, {}}; }
  static Index aligned(mlir::Value value, mlir::Value within = {}) {
    return {value, 0, true, within};
  }
};

/// An index for each loop of the nest. A default index is 0.
class Point {
public:
  explicit Point(size_t loops) : indices(loops) {}

  const Index &operator[](int64_t loop) const { return indices[loop]; }
  /// Both leave the point as it is for `kNoLoop`.
  Point with(int64_t loop, Index index) const;
  Point shifted(int64_t loop, int64_t distance) const;

private:
  llvm::SmallVector<Index, 4> indices;
};

/// The elements of one dimension that a block covers.
struct Range {
  mlir::Value begin;
  mlir::Value end;
};

struct BlockBounds {
  /// Fixes the loops other than rows and columns.
  Point point;
  Range rows;
  Range columns;
};

class Kernel {
public:
  /// `entry` has the arguments of a `voltaic_kernel_t`; code goes to its end.
  Kernel(vt::GroupOp group, const schedule::Target &target, const Tactic &tactic,
         mlir::Block &entry);

  vt::GroupOp group;
  const schedule::Target &target;
  const Nest nest;
  const Tiling tiling;
  CodeBuilder b;

  mlir::Value scratch() const { return scratchPointer; }
  mlir::Value tileNumber() const { return tile; }
  /// The memory of `vt::kChainBytesAttr`.
  mlir::Value chainMemory() const { return chainPointer; }
  /// `element` in as many lanes as values along `loop` have.
  mlir::Type typeAlong(int64_t loop, mlir::Type element) const;
  mlir::Value valueOf(const Index &index);
  /// The terms that a reduction has, given the live rows.
  mlir::Value liveTermCount();
  /// `point` with the summed loops at term number `term`.
  Point atTerm(const Point &point, Index term);
  /// The same for term `within` of run number `run`. A run is one pass of the last summed loop.
  Point atTerm(const Point &point, mlir::Value run, Index within);
  /// The i32 index of `loop` in each lane of a vector along `along`.
  mlir::Value indexOf(const Point &point, int64_t loop, int64_t along);

  /// Visits the blocks of this tile of the launch: all of them, if tiles share the chains.
  void forEachBlock(llvm::function_ref<void(const BlockBounds &)> visit);
  /// Visits the register tiles of a block, the last in a column whole even if rows run out.
  void forEachTile(const BlockBounds &block,
                   llvm::function_ref<void(mlir::Value row, mlir::Value column)> visit);
  Point pointOf(const BlockBounds &block, mlir::Value row, mlir::Value column) const;

  /// Leaves out the computed axes.
  mlir::Value address(size_t operand, const Point &point);
  /// A vector along `loop`, which is broadcast if the operand does not run along it.
  mlir::Value load(size_t operand, const Point &point, int64_t loop);
  void store(size_t operand, const Point &point, int64_t loop, mlir::Value value);
  /// The lanes at `point` that lie inside `loop`, or null if all always do.
  mlir::Value lanesInside(const Point &point, int64_t loop);

  /// Runs a region on vectors along `loop`.
  Values evaluate(mlir::Region &region, mlir::ValueRange arguments, const Point &point,
                  int64_t loop);
  /// Runs the term region on the terms at `point`, along the vector loop.
  Values evaluateTerm(const Point &point);
  /// The reduction's neutral value, and `total` with one more term or partial result in it.
  mlir::Value neutral(mlir::Type type);
  mlir::Value accumulate(mlir::Value total, mlir::ValueRange term);
  /// Runs the body on one row of a register tile. `reduced` has a value for each of its vectors,
  /// unless the group is a map.
  void finishRow(const Point &point, mlir::ValueRange reduced);
  /// Ends a kernel.
  void publishFlags();

private:
  mlir::Value laneNumbers(const Point &point, int64_t loop);
  void raiseFlag(size_t operand, const Point &point, mlir::Value raised);

  mlir::Value tile;
  mlir::Value scratchPointer;
  mlir::Value chainPointer;
  Values pointers;
  /// For each flag, a stack slot with the lanes that have raised it.
  std::map<size_t, mlir::Value> flagSlots;
};

mlir::Value loadComputed(Kernel &kernel, size_t operand, const Point &point, int64_t loop,
                         mlir::Type stored);

// The kinds of kernel. Each emits the work on one block.
void emitMap(Kernel &kernel, const BlockBounds &block);
void emitRelayout(Kernel &kernel, const BlockBounds &block);
/// A contraction, a sum in chains or a maximum, with a register tile of independent results.
void emitTiledReduction(Kernel &kernel, const BlockBounds &block);
/// The same where tiles share the chains. It emits the work of a whole tile.
void emitSharedChains(Kernel &kernel);
void emitScatter(Kernel &kernel, const BlockBounds &block);
/// A sum in lanes, with SIMD lanes across its results.
void emitLaneSums(Kernel &kernel, const BlockBounds &block);
/// A sum in lanes or a maximum, with SIMD lanes across its terms.
void emitRowReduction(Kernel &kernel, const BlockBounds &block);

} // namespace voltaic::cpu
