// One forward sweep that rewrites each op until no rule applies, and then merges it with its twin.
#include "compiler/ir/GraphPass.h"
#include "compiler/reference/Scalar.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewrites.h"

#include <cmath>

namespace voltaic::vt {

using mlir::Operation;
using mlir::OperationEquivalence;
using mlir::Value;

namespace {

struct SameComputation : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return OperationEquivalence::computeHash(op, OperationEquivalence::directHashValue,
                                             OperationEquivalence::ignoreHashValue,
                                             OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(Operation *a, Operation *b) {
    auto isReal = [](Operation *op) { return op != getEmptyKey() && op != getTombstoneKey(); };
    return a == b ||
           (isReal(a) && isReal(b) &&
            OperationEquivalence::isEquivalentTo(a, b, OperationEquivalence::IgnoreLocations));
  }
};

class Sweep {
public:
  explicit Sweep(mlir::MLIRContext *context) : builder(mlir::UnknownLoc::get(context), context) {}

  void run(mlir::Block &graph) {
    for (Operation *op = &graph.front(); op != graph.getTerminator();) {
      Operation *settled = op->getPrevNode();
      if (Value better = rewrite(op)) {
        op->getResult(0).replaceAllUsesWith(better);
        op->erase();
      } else {
        settled = op;
      }
      op = settled ? settled->getNextNode() : &graph.front();
    }
  }

private:
  Value rewrite(Operation *op) {
    if (!llvm::isa<VtDialect>(op->getDialect()))
      return {};
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    if (Value constant = foldConstants(builder, op))
      return constant;
    auto each = llvm::dyn_cast<ElementwiseOp>(op);
    if (Value better = each ? rewriteElementwise(each) : mergeViews(builder, op))
      return better;

    if (auto [twin, isFirst] = computations.insert(op); !isFirst)
      return (*twin)->getResult(0);
    if (auto max = llvm::dyn_cast<MaxOp>(op))
      noteClamp(max);
    return {};
  }

  Value rewriteElementwise(ElementwiseOp op) {
    if (Value better = applyIdentities(builder, op))
      return better;
    if (Value better = sinkBroadcasts(builder, op))
      return better;
    return testClampedValue(op);
  }

  void noteClamp(MaxOp op) {
    std::optional<reference::Scalar> floor = reference::matchSplat(op.getRhs());
    if (floor && !std::isnan(floor->asDouble()))
      clamps[op.getLhs()] = op;
  }

  /// `c < x`, `x <= c` and `x != x` hold for x just where they hold for `max(x, c)`. Asking the
  /// latter spares a relu's backward pass from keeping the input as well as the output.
  Value testClampedValue(ElementwiseOp op) {
    Elementwise kind = op.getKind();
    if (kind != Elementwise::Lt && kind != Elementwise::Le && kind != Elementwise::Ne)
      return {};
    unsigned tested = kind == Elementwise::Lt ? 1 : 0;
    MaxOp clamp = clamps.lookup(op->getOperand(tested));
    if (!clamp)
      return {};
    Value other = op->getOperand(1 - tested);
    if (kind == Elementwise::Ne)
      return other == clamp.getLhs() ? builder.apply(kind, {clamp, clamp}) : Value();
    if (other != clamp.getRhs())
      return {};
    return tested == 0 ? builder.apply(kind, {clamp, other}) : builder.apply(kind, {other, clamp});
  }

  GraphBuilder builder;
  llvm::DenseSet<Operation *, SameComputation> computations;
  llvm::DenseMap<Value, MaxOp> clamps;
};

struct Simplify : GraphPass<Simplify> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Simplify)
  static constexpr llvm::StringLiteral kName = "vt-simplify";
  static constexpr llvm::StringLiteral kSummary =
      "Folds constants, applies exact identities, and removes repeated and dead ops";

  static mlir::LogicalResult runOnGraph(mlir::Block &graph) {
    eraseDeadOps(graph);
    if (failed(requireDifferentiated(graph)))
      return mlir::failure();
    Sweep(graph.front().getContext()).run(graph);
    eraseDeadOps(graph);
    return mlir::success();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createSimplifyPass() { return std::make_unique<Simplify>(); }

} // namespace voltaic::vt
