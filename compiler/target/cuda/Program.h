// The GPU's form of a fused module: each group as a loop nest over dense memory.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "schema/manifest_generated.h"

#include <deque>

namespace voltaic::cuda {

/// Every buffer starts on a line of the cache.
inline constexpr int64_t kLineElements = 32;

/// All sizes and distances are in elements.
struct Buffer {
  schema::GpuSpace space;
  int64_t elements;
  bool isFloat;
  uint32_t port = 0;
  /// In its space or, with `isShared`, in the shared memory of the one kernel that uses it.
  int64_t offset = 0;
  bool isShared = false;
  /// The loops that enclose its whole life.
  size_t depth = 0;
};

/// The part of a buffer that a launch may touch.
struct View {
  Buffer *buffer = nullptr;
  int64_t start = 0;
  int64_t elements = 0;
  /// What a turn of each enclosing loop adds to `start`. Missing ones add nothing.
  llvm::SmallVector<int64_t, 2> turnStrides;

  bool operator==(const View &) const = default;
};

/// An axis of a tensor whose index no steps can express, or that may be out of range.
struct ComputedAxis {
  mlir::AffineExpr index;
  int64_t size;
  int64_t stride;
  bool mayLeave;
};

struct Operand {
  View view;
  /// An element lies at `start`, plus each loop's index times its step, plus the computed axes.
  int64_t start = 0;
  llvm::SmallVector<int64_t, 8> steps;
  llvm::SmallVector<ComputedAxis, 0> computed;
  /// A bit for each loop on which the computed axes depend.
  uint64_t computedLoops = 0;
  bool isBool = false;
  /// A result that is only ever raised.
  bool isFlag = false;

  bool computesWith(int64_t loop) const { return (computedLoops >> loop & 1) != 0; }
  bool runsAlong(int64_t loop) const { return steps[loop] != 0 || computesWith(loop); }
};

/// Some loops of a stage, counted as one in row-major order.
struct Axis {
  llvm::SmallVector<int64_t, 4> loops;
  llvm::SmallVector<int64_t, 4> sizes;

  int64_t size() const { return mlir::ShapedType::getNumElements(sizes); }
  /// The step of `operand` from one point to the next, if that is the same for all.
  std::optional<int64_t> uniformStep(const Operand &operand) const;
};

struct Stage {
  enum class Kind {
    Map,
    /// A contraction with enough rows and columns for tiles.
    Product,
    /// Any other contraction, or a sum in chains.
    Chains,
    Lanes,
    Max,
    Scatter,
    /// Adds up in order the chains that a `Product` has stored.
    Totals,
  };

  Kind kind;
  mlir::Location location;
  /// The parallel loops, then the summed ones.
  llvm::SmallVector<int64_t, 8> sizes = {};
  int64_t parallelLoops = 0;
  /// The number that the group's first loop has here.
  int64_t firstLoop = 0;
  std::vector<Operand> terms = {}, inputs = {}, results = {};
  /// The count of live rows; or, of a part of a sum, its first term and the one past its last.
  std::vector<Operand> bounds = {};
  std::optional<vt::Part> part = {};
  std::optional<Operand> start = {};
  /// Without `term`, the one term is as it lies in memory. Without `body`, the one result is the
  /// reduced value or, in a map, zero.
  mlir::Region *term = nullptr, *body = nullptr;
  /// Of a `Scatter`: the loop that the ids name.
  int64_t entryLoop = vt::kNoLoop;
  /// Of a `Product`: its first loop numbers the chains, each of which is a result of its own.
  bool storesChains = false;
  int64_t flops = 0;

  /// The loops in [`begin`, `end`) that are longer than 1 and that `keep` accepts.
  Axis axisOf(int64_t begin, int64_t end, llvm::function_ref<bool(int64_t)> keep = nullptr) const;
  Axis points() const { return axisOf(0, parallelLoops); }
  Axis summed() const { return axisOf(parallelLoops, std::ssize(sizes)); }
  bool isOneChain() const { return kind == Kind::Totals || (part && part->isOneChain); }
  /// The most terms that a point can have.
  int64_t mostTerms() const;
  bool boundsRunAlong(int64_t loop) const;
  void forEachOperand(llvm::function_ref<void(const Operand &, bool writes)> visit) const;
  /// Puts a parallel loop, along which nothing runs yet, before all others.
  void prependLoop(int64_t size);
};

/// One kernel, whose stages run in order in each block; or else a loop around `body`.
struct Task {
  std::vector<Stage> stages;
  /// Of several stages: they fall into this many rows, and no row depends on another.
  int64_t rows = 1;

  int64_t turns = 0;
  std::vector<Task> body = {};

  bool isLoop() const { return turns != 0; }
  /// The stage that does the most work.
  const Stage &main() const;
  void forEachOperand(llvm::function_ref<void(const Operand &, bool writes)> visit) const;
};

/// Points into the module that it was made from.
struct Program {
  Program() = default;
  Program(const Program &) = delete;

  std::deque<Buffer> buffers;
  std::vector<std::vector<Task>> entries;
  std::vector<uint32_t> constants;
  int64_t stateElements = 0;
  /// For each entry.
  std::vector<int64_t> arenaElements;

  Buffer *addTemporary(int64_t elements, bool isFloat, size_t depth);
};

/// Over the whole of a dense tensor that has the loops of `axis` as its axes.
Operand denseOperand(Buffer *buffer, const Axis &axis, size_t loops);

} // namespace voltaic::cuda
