// One forward sweep rewrites each op until no rule applies, and then merges it with any duplicate.
#include "compiler/ir/GraphPass.h"
#include "compiler/math/Scalar.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewrites.h"

#include <cmath>

namespace voltaic::vt {

#define GEN_PASS_DEF_FOLDPASS
#define GEN_PASS_DEF_ALGEBRAPASS
#define GEN_PASS_DEF_CSEPASS
#define GEN_PASS_DEF_DCEPASS
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "compiler/transforms/Passes.h.inc"

using mlir::Operation;
using mlir::OperationEquivalence;
using mlir::Value;

namespace {

struct SameComputation : llvm::DenseMapInfo<Operation *> {
  static constexpr auto kIgnored =
      OperationEquivalence::IgnoreLocations | OperationEquivalence::IgnoreDiscardableAttrs;

  /// The `vmap` that an op stems from makes no difference to its result, but other attributes may.
  static mlir::NamedAttrList marksOf(Operation *op) {
    mlir::NamedAttrList marks(op->getDiscardableAttrDictionary());
    marks.erase(kVmapAttr);
    return marks;
  }
  static unsigned getHashValue(Operation *op) {
    return OperationEquivalence::computeHash(op, OperationEquivalence::directHashValue,
                                             OperationEquivalence::ignoreHashValue, kIgnored);
  }
  static bool isEqual(Operation *a, Operation *b) {
    auto isReal = [](Operation *op) { return op != getEmptyKey() && op != getTombstoneKey(); };
    return a == b ||
           (isReal(a) && isReal(b) && OperationEquivalence::isEquivalentTo(a, b, kIgnored) &&
            marksOf(a) == marksOf(b));
  }
};

struct Rules {
  bool folding = false;
  bool algebra = false;
  bool cse = false;
};

class Sweep {
public:
  Sweep(mlir::Block &graph, Rules rules) : graph(graph), rules(rules), builder(&graph.front()) {}

  mlir::LogicalResult run() {
    if (failed(requireDifferentiated(graph)))
      return mlir::failure();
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
    return mlir::success();
  }

private:
  Value rewrite(Operation *op) {
    if (!llvm::isa<VtDialect>(op->getDialect()) || llvm::isa<ScanOp>(op))
      return {};
    builder.setInsertionPoint(op);
    builder.setOrigin(op);
    if (Value constant = rules.folding ? foldConstants(builder, op) : Value())
      return constant;
    if (Value better = rules.algebra ? applyAlgebra(op) : Value())
      return better;
    if (Operation *first = rules.cse ? *computations.insert(op).first : op; first != op)
      return first->getResult(0);
    if (auto max = llvm::dyn_cast<MaxOp>(op))
      noteClamp(max);
    return {};
  }

  Value applyAlgebra(Operation *op) {
    auto each = llvm::dyn_cast<ElementwiseOp>(op);
    if (!each)
      return mergeViews(builder, op);
    if (Value better = applyIdentities(builder, each))
      return better;
    if (Value better = sinkBroadcasts(builder, each))
      return better;
    return testClampedValue(each);
  }

  void noteClamp(MaxOp op) {
    std::optional<reference::Scalar> floor = reference::matchSplat(op.getRhs());
    if (floor && !std::isnan(floor->asDouble()))
      clamps[op.getLhs()] = op;
  }

  /// `c < x`, `x <= c` and `x != x` keep their value if `max(x, c)` replaces x. With that change,
  /// the backward pass of a relu needs only its output, and not its input too.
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

  mlir::Block &graph;
  Rules rules;
  GraphBuilder builder;
  llvm::DenseSet<Operation *, SameComputation> computations;
  llvm::DenseMap<Value, MaxOp> clamps;
};

mlir::LogicalResult sweep(mlir::Block &graph, Rules rules) {
  return forEachBlock(graph, [&](mlir::Block &block) { return Sweep(block, rules).run(); });
}

struct FoldPass : impl::FoldPassBase<FoldPass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override {
    return sweep(graph, {.folding = true});
  }
};

struct AlgebraPass : impl::AlgebraPassBase<AlgebraPass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override {
    return sweep(graph, {.algebra = true});
  }
};

struct CsePass : impl::CsePassBase<CsePass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override {
    return sweep(graph, {.cse = true});
  }
};

struct DcePass : impl::DcePassBase<DcePass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override {
    eraseDeadOps(graph);
    return mlir::success();
  }
};

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override { return simplify(graph); }
};

} // namespace

mlir::LogicalResult simplify(mlir::Block &graph) {
  eraseDeadOps(graph);
  if (failed(sweep(graph, {.folding = true, .algebra = true, .cse = true})))
    return mlir::failure();
  eraseDeadOps(graph);
  return mlir::success();
}

} // namespace voltaic::vt
