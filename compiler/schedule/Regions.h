// What every back end needs to form regions: which ops can be tiled together, along which loops,
// and the rewrite itself. It works on a block that `vt-schedule` has ordered.
#pragma once

#include "compiler/schedule/Ports.h"

namespace voltaic::schedule {

/// Some ops of one block, in program order.
using Ops = llvm::SmallVector<mlir::Operation *>;

/// Whether `op` is a reshape, or a group whose kernel can run a tile of its loops.
bool canJoinRegion(mlir::Operation *op);
/// Whether `op` is a group that multiplies matrices.
bool isContraction(mlir::Operation *op);
/// The groups among `ops`.
llvm::SmallVector<vt::GroupOp> groupsOf(llvm::ArrayRef<mlir::Operation *> ops);
/// The results of `ops` that no other op needs, and that would thus exist a tile at a time.
llvm::SmallVector<mlir::Value> innerTensorsOf(llvm::ArrayRef<mlir::Operation *> ops);

/// A loop that several ops have in common, because the tensors between them run along it.
struct CommonLoop {
  explicit CommonLoop(int64_t size) : size(size) {}

  int64_t size;
  /// Each op's own loop, or for a reshape the axis of its result. Ops without one are left out.
  llvm::DenseMap<mlir::Operation *, int64_t> own;
  /// Whether the ops can run piece by piece along it.
  bool isCuttable = false;
  /// Whether a group sums along it. Only a serial region can cut it then.
  bool isSummed = false;
  /// Only a cut at a multiple of this falls between the blocks of int8 factors.
  int64_t blockGrain = 1;

  int64_t in(mlir::Operation *op) const { return own.lookup_or(op, vt::kNoLoop); }
};

/// Whether all of `ops` that sum along `loop` do so in chains, as a sum that is carried from one
/// launch to the next must.
bool canCarry(llvm::ArrayRef<mlir::Operation *> ops, const CommonLoop &loop);

/// A band, with the tensors whose values must be moderate for it to hide only terms of no effect.
struct Band {
  struct Assumption {
    mlir::Value tensor;
    /// Whether the tensor is a divisor, and must not be tiny either.
    bool isDivisor;
    bool operator==(const Assumption &) const = default;
  };

  int64_t lowest;
  int64_t highest;
  llvm::SmallVector<Assumption, 2> assumptions;
};

/// Proves that the groups `ops` need only a band of the columns for each row, because all that they
/// compute elsewhere is a term of zero, or of minus infinity in a maximum.
std::optional<Band> findBand(llvm::ArrayRef<mlir::Operation *> ops, const CommonLoop &rows,
                             const CommonLoop &columns);
/// Gives `region` the band between two of its loops, and the guards that check its assumptions. The
/// region must not hold other regions yet.
void addBand(vt::RegionOp region, const Band &band, int64_t rows, int64_t columns);

class RegionFormer {
public:
  /// `block` is the body of a function or a scan. The methods take ops of it, or of its regions.
  explicit RegionFormer(mlir::Block &block);

  /// Adds to `ops`, which may be in any order, all that has to run between two of them.
  Ops convexHull(llvm::ArrayRef<mlir::Operation *> ops) const;
  /// Follows `loop` of `seed` through the tensors that `ops` pass each other. It gives nothing if
  /// that reaches two loops of one op.
  std::optional<CommonLoop> follow(llvm::ArrayRef<mlir::Operation *> ops, vt::GroupOp seed,
                                   int64_t loop) const;
  /// The loops of the region that `ops` are in, if any.
  llvm::SmallVector<CommonLoop> enclosingLoops(llvm::ArrayRef<mlir::Operation *> ops) const;
  /// Whether with this tile every carried sum still takes its terms in order, and ends before the
  /// region moves on to other results of it. It also has to hold whole blocks of int8 factors.
  static bool keepsOrder(llvm::ArrayRef<mlir::Operation *> ops, llvm::ArrayRef<CommonLoop> loops,
                         llvm::ArrayRef<int64_t> tile);

  /// Moves `ops`, which are their own convex hull, into a new region. `loops` must begin with
  /// `enclosingLoops`.
  vt::RegionOp wrap(llvm::ArrayRef<mlir::Operation *> ops, vt::RegionKind kind,
                    llvm::ArrayRef<CommonLoop> loops, llvm::ArrayRef<int64_t> tile) const;
  /// Puts the ops of a region that holds no other, and has no band, in its place.
  static void unwrap(vt::RegionOp region);

private:
  struct Edges;

  /// The ops of its block that read what `op` overwrites.
  Ops readersBefore(mlir::Operation *op) const;
  /// The ops of its block that must run before `op`.
  Ops prerequisitesOf(mlir::Operation *op) const;
  /// The ops from the first of `ops` to the last that are among them or must follow one.
  llvm::SetVector<mlir::Operation *> followersOf(llvm::ArrayRef<mlir::Operation *> ops) const;
  void classify(llvm::ArrayRef<mlir::Operation *> ops, const Edges &edges, CommonLoop &loop) const;

  llvm::DenseMap<Slot, mlir::Value> arguments;
};

} // namespace voltaic::schedule
