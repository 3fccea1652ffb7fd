// The parts that all kinds of CPU kernel share: loops over blocks, loads and stores, and the
// vectorized prologue and epilogue.
#pragma once

#include "compiler/target/cpu/TilePosition.h"
#include "compiler/target/cpu/Tiling.h"

#include <map>

namespace voltaic::cpu {

/// The index of one loop is `base + within + offset`. The parts tell in which panel it falls.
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
  /// These two return the point unchanged if `loop` is `kNoLoop`.
  Point with(int64_t loop, Index index) const;
  Point shifted(int64_t loop, int64_t distance) const;
  /// A point for one factor may leave the summed loops at 0, and give its distance from there.
  Point displaced(mlir::Value elements) const;
  mlir::Value displacement() const { return moved; }

private:
  llvm::SmallVector<Index, 4> indices;
  mlir::Value moved;
};

struct BlockBounds {
  /// The indices of the loops other than rows and columns.
  Point point;
  Range rows;
  Range columns;
};

class Symbols;

class Kernel {
public:
  /// `entry` has the arguments of a `voltaic_kernel_t`; code goes to its end.
  Kernel(vt::GroupOp group, Nest loops, const schedule::Target &target, const Tactic &tactic,
         mlir::Block &entry);

  vt::GroupOp group;
  const schedule::Target &target;
  const Nest nest;
  const Tiling tiling;
  const std::optional<vt::Part> part;
  CodeBuilder b;
  /// The tile of which this call of the kernel computes some pieces, or all.
  mlir::Value tileNumber;
  /// The worker's private memory, which holds accumulators.
  const Pointer scratch;
  /// The memory that all tiles of a split-K launch share, or that holds a carried sum.
  Pointer workspace;
  /// The range of `nest.bandedLoop` that has to run, if there is such a loop.
  Range visible;

  /// Returns a vector of `element`, or `element` itself if `loop` is `kNoLoop`.
  mlir::Type typeAlong(int64_t loop, mlir::Type element) const;
  /// The type of a vector of accumulators along the columns.
  mlir::Type sumType() { return typeAlong(tiling.columns.loop, b.getF32Type()); }
  mlir::Value valueOf(const Index &index);
  /// The index of `loop` in the whole group, of which the nest may be one tile.
  mlir::Value wholeIndexOf(const Point &point, int64_t loop);
  /// The terms that the reduction takes, given the live rows, a band or the bounds of its part.
  Range liveTerms();
  /// For a carried sum: the terms of earlier tiles, the live terms of all tiles, and whether this
  /// tile is the last.
  mlir::Value earlierTerms();
  mlir::Value allLiveTerms();
  mlir::Value isLastTile();
  bool hasStart() const { return part && part->hasStart; }
  /// Loads the value from which a part of a sum starts, as a vector along the columns.
  mlir::Value loadStart(const Point &point) {
    return load(group->getNumOperands() - 1, point, tiling.columns.loop);
  }
  /// Returns `point` with the summed loops at term number `term`.
  Point atTerm(const Point &point, Index term);
  /// Moves to term `within` of run number `run`. A run is one pass of the last summed loop.
  Point atTerm(const Point &point, mlir::Value run, Index within);
  /// The `wholeIndexOf` as an i32, in each lane of a vector along `along`.
  mlir::Value indexOf(const Point &point, int64_t loop, int64_t along);
  /// An i32 vector that counts up from `first`.
  mlir::Value countFrom(mlir::Value first);

  /// Narrows one of the tile's ranges, which goes in steps of `step`, to the pieces of this call.
  Range ownPieces(Range range, Halving kind, int64_t step);
  mlir::Value ownPieceCount();
  using BlockVisitor = llvm::function_ref<void(const BlockBounds &)>;
  /// Visits the blocks of this tile, narrowed to this call's pieces unless `isWhole`. Under
  /// split-K, every tile has all blocks.
  void forEachBlock(BlockVisitor visit, bool isWhole = false);
  using MicrotileVisitor = llvm::function_ref<void(mlir::Value row, mlir::Value column)>;
  /// Visits the corner of each microtile of a block that a band does not hide. The last may reach
  /// past the last row, and those at the band's edges may have hidden rows.
  void forEachMicrotile(const BlockBounds &block, MicrotileVisitor visit);
  /// The same, with the hidden ones.
  void forAllMicrotiles(const BlockBounds &block, MicrotileVisitor visit);
  Point pointOf(const BlockBounds &block, mlir::Value row, mlir::Value column);
  /// Sets the loops of `dimension` to its point number `index`.
  Point pointAlong(Point point, const Dimension &dimension, mlir::Value index);
  /// The point `distance` rows below that one.
  Point pointBelow(const BlockBounds &block, mlir::Value row, mlir::Value column, int64_t distance);
  /// Emits code for a whole microtile at `row`, and again for the shorter one at the edge.
  void withRowCount(mlir::Value row, llvm::function_ref<void(int64_t rows)> emitFor);
  void clearScratch(int64_t accumulators);

  /// The address of an operand's element, without the contribution of its computed axes.
  Pointer address(size_t operand, const Point &point);
  /// For an operand in blocks, the first word of the block of `line` that holds `term`.
  Pointer blockOf(size_t operand, const Point &line, mlir::Value term);
  /// Loads a vector along `loop`, which is a broadcast if the operand does not run along it.
  mlir::Value load(size_t operand, const Point &point, int64_t loop);
  void store(size_t operand, const Point &point, int64_t loop, mlir::Value value);
  /// The lanes at `point` that lie inside `loop`, or null if all always do.
  mlir::Value lanesInside(const Point &point, int64_t loop);

  /// Runs a region on vectors along `loop`.
  Values evaluate(mlir::Region &region, mlir::ValueRange arguments, const Point &point,
                  int64_t loop);
  /// Runs the prologue on the terms at `point`, along the vector loop.
  Values evaluatePrologue(const Point &point);
  /// The identity of the reduction: zero for a sum, and minus infinity for a maximum.
  mlir::Value identity(mlir::Type type);
  /// Combines `total` with one more term, pair of factors, or partial result.
  mlir::Value accumulate(mlir::Value total, mlir::ValueRange term);
  /// Takes a value for a result in blocks. The vectors are numbered row by row.
  using TermVisitor =
      llvm::function_ref<void(size_t operand, int64_t vector, const Point &, mlir::Value)>;
  /// Runs the epilogue on some rows of a microtile. `reduced` has a value for each of their
  /// vectors, or is empty for a map. All loads come before the first store, so a row may be given
  /// twice.
  void emitEpilogue(llvm::ArrayRef<Point> rows, mlir::ValueRange reduced,
                    TermVisitor quantize = nullptr);
  /// Loads the accumulators of one row of a microtile.
  Values loadRow(Pointer sums);
  /// Stores the flags that this tile has raised. Every kernel ends with it.
  void publishFlags();

private:
  /// Runs a region at several points, op by op, so that the processor overlaps their latencies.
  llvm::SmallVector<Values, 4> evaluateTogether(mlir::Region &region,
                                                llvm::ArrayRef<Values> arguments,
                                                llvm::ArrayRef<Point> points, int64_t loop);
  mlir::Value loadCoefficient(mlir::TypedAttr value, mlir::Type type);
  void raiseFlag(size_t operand, const Point &point, mlir::Value raised);

  llvm::SmallVector<Pointer> pointers;
  /// The pieces that this call leaves out at the front of its tile, and at the back.
  mlir::Value piecesBefore;
  mlir::Value piecesAfter;
  /// In a region, the index at which the tile begins in each loop.
  Values origins;
  /// For each flag, a stack slot with the lanes that have raised it.
  std::map<size_t, Pointer> flagSlots;
  /// The stack slot of each coefficient.
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, mlir::Value> coefficients;
};

mlir::Value loadComputed(Kernel &kernel, size_t operand, const Point &point, int64_t loop,
                         mlir::Type stored);

// Each of these emits the work on one block, for one kind of kernel.
void emitMap(Kernel &kernel, const BlockBounds &block);
void emitRelayout(Kernel &kernel, const BlockBounds &block);
void emitQuantizer(Kernel &kernel, const BlockBounds &block);
void emitScatter(Kernel &kernel, const BlockBounds &block);
/// Emits a contraction, a sum in chains or a maximum, with a microtile of independent results.
void emitTiledReduction(Kernel &kernel, const BlockBounds &block);
/// Emits a sum in lanes, with SIMD lanes across its results.
void emitLaneSums(Kernel &kernel, const BlockBounds &block);
/// Emits a sum in lanes or a maximum, with SIMD lanes across its terms.
void emitRowReduction(Kernel &kernel, const BlockBounds &block);

// These emit the work of a whole tile. A sparse weight's blocks become globals of `symbols`.
void emitSplitK(Kernel &kernel);
void emitSparseProduct(Kernel &kernel, Symbols &symbols);

} // namespace voltaic::cpu
