// Repeats a block's ops for a run of cases alone.
#pragma once

#include "compiler/ir/Scan.h"
#include "compiler/tiling/Links.h"

#include <llvm/ADT/MapVector.h>

namespace voltaic::tiling {

using OpSet = llvm::DenseSet<mlir::Operation *>;

/// Each new op stands beside its original, which stays. Cases past the last hold anything.
class Slicer {
public:
  /// The run has `size` of the `count` cases, from the i32 scalar `first` on. Pieces of the results
  /// of `repeated` are computed from pieces; those of other tensors are read out of the whole.
  Slicer(int64_t count, int64_t size, mlir::Value first, const OpSet &repeated)
      : count(count), size(size), first(first), repeated(repeated) {}

  /// May be a stand-in, so it must become some op's operand before `finish`.
  mlir::Value slice(mlir::Value tensor, int64_t axis);
  /// Builds the scans that the pieces need.
  void finish();

  const int64_t count;
  const int64_t size;
  const mlir::Value first;

private:
  /// A tensor, and the axis that holds its cases.
  using Piece = std::pair<mlir::Value, int64_t>;

  /// A scan whose body lies open before it, and the axes along which its parts are needed.
  struct Loop {
    vt::OpenScan open;
    llvm::SmallVector<std::pair<size_t, int64_t>> carried, items, results;
  };

  /// Returns a piece that has to be there first, if there is one.
  std::optional<Piece> build(const Piece &piece);
  bool repeats(mlir::Operation *op) const;
  mlir::RankedTensorType typeOf(const Piece &piece) const;
  mlir::Value indicesOf(vt::GraphBuilder &builder, const Piece &piece) const;
  mlir::Value readOut(vt::GraphBuilder &builder, const Piece &piece) const;
  void repeat(vt::GraphBuilder &builder, const Piece &piece, llvm::ArrayRef<int64_t> links);
  void needResult(vt::ScanOp scan, size_t result, int64_t axis);
  void needArgument(const Piece &piece, vt::ScanOp scan);
  void close(vt::ScanOp scan, const Loop &loop);

  const OpSet &repeated;
  llvm::DenseMap<Piece, mlir::Value> pieces;
  std::vector<Piece> pending;
  llvm::MapVector<mlir::Operation *, Loop> loops;
  OpSet opened;
  /// For each stand-in for an argument of an open body, its scan.
  llvm::DenseMap<mlir::Value, vt::ScanOp> arguments;
};

} // namespace voltaic::tiling
