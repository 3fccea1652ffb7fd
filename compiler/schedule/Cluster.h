// What the CPU's ways of forming regions share. FormRegions.cpp lists them.
#pragma once

#include "compiler/schedule/Regions.h"
#include "compiler/schedule/Target.h"

namespace voltaic::schedule {

/// With fewer tiles than this, threads are better spent inside each group.
inline constexpr int64_t kMinParallelTiles = 16;
/// This many tiles let a desktop's twenty threads balance their load.
inline constexpr int64_t kWantedTiles = 64;
/// With fewer rows, a product would wait for its other factor to arrive from the shared cache.
inline constexpr int64_t kMinProductRows = 32;

/// The bytes of the tensors that only `ops` need.
int64_t innerBytesOf(llvm::ArrayRef<mlir::Operation *> ops);
/// Whether vectors or panels run along the loop, so that a tile must begin at a whole panel.
bool needsWholePanels(vt::GroupOp group, int64_t loop);
/// The groups of its block that tensors of at least `minBytes` connect with `tensor`, as long as
/// they follow its `axis`, and all that has to run between them.
Ops groupsAround(const RegionFormer &former, mlir::Value tensor, int64_t axis, int64_t minBytes);

/// Some ops, and the loops that they have in common.
class Cluster {
public:
  /// The loops are those of the enclosing region, and then the others of `seed` that can be cut.
  Cluster(const RegionFormer &former, Ops members, vt::GroupOp seed, const Target &target);

  void add(CommonLoop loop);
  /// The points of the loops that can be cut.
  int64_t rows(vt::RegionKind kind) const;
  /// A tile of about `wanted` consecutive rows.
  vt::Shape tileOf(int64_t wanted, vt::RegionKind kind) const;
  /// A size near `wanted` into which the loop can be cut. One that leaves no remainder is best,
  /// since a shorter last tile needs kernels of its own.
  int64_t pieceOf(size_t loop, int64_t wanted) const;
  int64_t tileCount(llvm::ArrayRef<int64_t> tile) const { return vt::countTiles(extent, tile); }
  bool hasSums() const;

  Ops ops;
  llvm::SmallVector<CommonLoop> loops;
  /// What is left of each loop in a tile of the enclosing region.
  vt::Shape extent;
  /// The loops of the seed that cannot be cut, though a band might narrow one.
  llvm::SmallVector<CommonLoop> uncut;

private:
  bool canCut(size_t loop, vt::RegionKind kind) const;
  bool isBanded(const CommonLoop &loop) const;
  int64_t grainOf(const CommonLoop &loop) const;

  const Target &target;
};

/// Decides how the iterations of each scan of `block` that has no carry are tiled.
void tileIterations(mlir::Block &block, const RegionFormer &former, const Target &target);
/// Makes one kernel of the groups of `scope` that pass over the same rows.
void fuseRows(mlir::Block &scope, const RegionFormer &former, const Target &target);

} // namespace voltaic::schedule
