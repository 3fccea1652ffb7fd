// Copies a block's ops so that they compute one chunk of an axis. A chunk is a run of the axis's
// slices, which IterationSpace.h defines.
#pragma once

#include "compiler/ir/Scan.h"

#include <llvm/ADT/MapVector.h>

namespace voltaic::tiling {

using vt::kInvariant;
using OpSet = llvm::DenseSet<mlir::Operation *>;

/// For each operand, the axis that holds the same slices as `axis` of `result`, or `kInvariant`.
/// Nothing if the `Slicer` cannot compute a chunk of the result from chunks of the operands.
std::optional<vt::Shape> operandAxesOf(mlir::OpResult result, int64_t axis, int64_t count);

inline bool isView(mlir::Operation *op) {
  return llvm::isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp, vt::WindowOp>(op);
}

/// Each new op stands beside its original, which stays. In a last chunk, the slices past the axis's
/// end hold arbitrary values.
class Slicer {
public:
  /// The chunk has `size` of the `count` slices, from the i32 scalar `first` on. For the results of
  /// `repeated` it is computed from chunks, and for other tensors it is read out of the whole.
  Slicer(int64_t count, int64_t size, mlir::Value first, const OpSet &repeated)
      : count(count), size(size), first(first), repeated(repeated) {}

  /// Returns the chunk of `tensor`. That may be a placeholder, which `finish` replaces only where
  /// it is some op's operand.
  mlir::Value slice(mlir::Value tensor, int64_t axis);
  /// Builds the scans that the chunks need.
  void finish();

  const int64_t count;
  const int64_t size;
  const mlir::Value first;

private:
  /// A tensor, and the axis that holds its slices.
  using Chunk = std::pair<mlir::Value, int64_t>;

  /// A scan that has been opened, and the number and axis of each of its values that is needed in
  /// chunks.
  struct Loop {
    vt::OpenScan open;
    llvm::SmallVector<std::pair<size_t, int64_t>> carried, items, results;
  };

  /// Builds `chunk`, or else returns another that has to be built first.
  std::optional<Chunk> build(const Chunk &chunk);
  bool repeats(mlir::Operation *op) const;
  mlir::RankedTensorType typeOf(const Chunk &chunk) const;
  mlir::Value indicesOf(vt::GraphBuilder &builder, const Chunk &chunk) const;
  mlir::Value readOut(vt::GraphBuilder &builder, const Chunk &chunk) const;
  void repeat(vt::GraphBuilder &builder, const Chunk &chunk, llvm::ArrayRef<int64_t> operandAxes);
  void needResult(vt::ScanOp scan, size_t result, int64_t axis);
  void needArgument(const Chunk &chunk, vt::ScanOp scan);
  void close(vt::ScanOp scan, const Loop &loop);

  const OpSet &repeated;
  llvm::DenseMap<Chunk, mlir::Value> chunks;
  std::vector<Chunk> pending;
  llvm::MapVector<mlir::Operation *, Loop> loops;
  OpSet opened;
  /// Maps the placeholder for an argument of an opened scan to that scan.
  llvm::DenseMap<mlir::Value, vt::ScanOp> arguments;
};

} // namespace voltaic::tiling
