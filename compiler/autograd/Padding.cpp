// The proof compares two traces of one entry, op by op. An axis whose length differs between them
// follows the batch. By induction, each tensor of the smaller trace is the leading part of its
// counterpart along those axes, provided that each op commutes with cutting off the rest.
#include "compiler/autograd/Padding.h"

#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;

namespace {

Shape differingAxes(llvm::ArrayRef<int64_t> large, llvm::ArrayRef<int64_t> small) {
  return llvm::filter_to_vector(llvm::seq(std::ssize(large)),
                                [&](int64_t axis) { return large[axis] != small[axis]; });
}

/// Whether the elements of `small` that are kept are the same elements of `large`, and no padding.
bool readsLeadingPart(const IndexMap &large, const IndexMap &small, llvm::ArrayRef<int64_t> sizes) {
  Shape viewed = differingAxes(large.shape, small.shape);
  if (!large.isReshaped() && !small.isReshaped())
    return llvm::all_of(viewed, [&](int64_t axis) {
      auto loop = llvm::dyn_cast<mlir::AffineDimExpr>(small.indices[axis]);
      return loop && sizes[loop.getPosition()] <= small.shape[axis];
    });
  // Before and after the reshape, the padding must cut the row-major order into as many runs.
  Shape own = differingAxes(shapeOf(large.tensor), shapeOf(small.tensor));
  if (own.size() != 1 || viewed.size() != 1)
    return own.empty() && viewed.empty();
  return llvm::product_of(shapeOf(large.tensor).take_front(own.front())) ==
         llvm::product_of(llvm::ArrayRef(large.shape).take_front(viewed.front()));
}

/// Whether what the extra points of `large` write lies beyond the elements that are kept.
bool writesLeadingPart(const IterationSpace &large, const IterationSpace &small) {
  return llvm::all_of(differingAxes(large.sizes, small.sizes), [&](int64_t loop) {
    return loop >= small.parallelLoops ||
           llvm::any_of(llvm::zip_equal(small.result.indices, small.result.shape), [&](auto axis) {
             auto [index, size] = axis;
             return index == mlir::getAffineDimExpr(loop, index.getContext()) &&
                    size <= small.sizes[loop];
           });
  });
}

class TraceComparison {
public:
  TraceComparison(const BatchAnalysis &largeBatch, const BatchAnalysis &smallBatch)
      : largeBatch(largeBatch), smallBatch(smallBatch) {}

  /// The first tensor of the larger trace, going back from these, for which the proof fails.
  Value findFailure(Value large, Value small) {
    for (pending.emplace_back(large, small); !pending.empty();) {
      auto [one, other] = pending.pop_back_val();
      if (auto [known, isNew] = counterparts.try_emplace(one, other);
          isNew ? !holdsFor(one, other) : known->second != other)
        return one;
    }
    return nullptr;
  }

private:
  bool holdsFor(Value large, Value small) {
    if (elementOf(large) != elementOf(small) ||
        !llvm::all_of_zip(shapeOf(large), shapeOf(small), std::greater_equal()))
      return false;
    if (auto argument = llvm::dyn_cast<mlir::BlockArgument>(large)) {
      auto other = llvm::dyn_cast<mlir::BlockArgument>(small);
      return other && other.getArgNumber() == argument.getArgNumber();
    }
    Operation *one = large.getDefiningOp();
    Operation *other = small.getDefiningOp();
    if (!other || one->getName() != other->getName() ||
        one->getNumOperands() != other->getNumOperands() ||
        one->getNumResults() != other->getNumResults() ||
        llvm::cast<mlir::OpResult>(large).getResultNumber() !=
            llvm::cast<mlir::OpResult>(small).getResultNumber())
      return false;
    // The rules below compare the operands' shapes axis by axis.
    auto haveOneRank = [](Value a, Value b) { return rankOf(a) == rankOf(b); };
    if (!llvm::all_of_zip(one->getOperands(), other->getOperands(), haveOneRank))
      return false;
    requireOperands(one, other);
    return commutes(one, other);
  }

  void requireOperands(Operation *large, Operation *small) {
    for (auto [one, other] : llvm::zip_equal(large->getOperands(), small->getOperands()))
      pending.emplace_back(one, other);
  }

  bool commutes(Operation *large, Operation *small) {
    if (auto constant = llvm::dyn_cast<ConstantOp>(large))
      return commutes(constant, llvm::cast<ConstantOp>(small));
    if (auto scan = llvm::dyn_cast<ScanOp>(large))
      return commutes(scan, llvm::cast<ScanOp>(small));
    if (!llvm::isa<IndexedOp>(large))
      return llvm::isa<BatchOp>(large);
    if (large->getPropertiesAsAttribute() != small->getPropertiesAsAttribute())
      return false;
    const IterationSpace one = llvm::cast<IndexedOp>(large).getIterationSpace();
    const IterationSpace other = llvm::cast<IndexedOp>(small).getIterationSpace();
    auto readsAlike = [&](auto &a, auto &b) { return readsLeadingPart(a, b, other.sizes); };
    return llvm::all_of_zip(one.operands, other.operands, readsAlike) &&
           writesLeadingPart(one, other) &&
           stopsInTime(large, one.reducedSizes(), small, other.reducedSizes());
  }

  static bool commutes(ConstantOp large, ConstantOp small) {
    mlir::ElementsAttr one = large.getValue();
    mlir::ElementsAttr other = small.getValue();
    return one == other ||
           (one.isSplat() && other.isSplat() &&
            one.getSplatValue<mlir::Attribute>() == other.getSplatValue<mlir::Attribute>());
  }

  /// Iterations that carry nothing are independent, so the later ones may be cut off.
  bool commutes(ScanOp large, ScanOp small) {
    if (large.getCarriedCount() != small.getCarriedCount() ||
        large.getSequences().size() != small.getSequences().size() ||
        large.getReverse() != small.getReverse() ||
        (large.getLength() != small.getLength() && large.getCarriedCount() > 0))
      return false;
    requireOperands(large.getYield(), small.getYield());
    return true;
  }

  /// A sum over the padding must stop just where the smaller sum ends, and no other sum may stop.
  bool stopsInTime(Operation *large, llvm::ArrayRef<int64_t> largeSizes, Operation *small,
                   llvm::ArrayRef<int64_t> smallSizes) const {
    Shape differing = differingAxes(largeSizes, smallSizes);
    if (auto sum = llvm::dyn_cast<SumOp>(large); sum && sum.getLive())
      return differing == Shape{0};
    std::optional<Rows> rows = largeBatch.unboundedRows(large);
    std::optional<Rows> fewerRows = smallBatch.unboundedRows(small);
    if (!rows || !fewerRows)
      return !rows && !fewerRows && differing.empty();
    return differing == Shape{rows->axis} && fewerRows->axis == rows->axis &&
           largeSizes[rows->axis] / rows->count * fewerRows->count == smallSizes[rows->axis];
  }

  const BatchAnalysis &largeBatch;
  const BatchAnalysis &smallBatch;
  llvm::SmallVector<std::pair<Value, Value>> pending;
  llvm::DenseMap<Value, Value> counterparts;
};

} // namespace

/// Only the training step gives a seed whose rows are marked.
bool isLossGradient(Operation *op) {
  auto grad = llvm::dyn_cast<GradOp>(op);
  return grad && grad.getSeed().getDefiningOp<BatchOp>();
}

PaddingAnalysis::PaddingAnalysis(mlir::func::FuncOp entry)
    : function(entry.clone()), forward(findForwardInteraction(entry)) {
  if (forward)
    return;
  // An op with no derivative is reported when the entry is compiled.
  mlir::ScopedDiagnosticHandler silence(entry.getContext(), [](mlir::Diagnostic &) {});
  mlir::Block &graph = function->front();
  eraseDeadOps(graph);
  llvm::DenseSet<Operation *> ofScript;
  graph.walk([&](GradOp grad) {
    if (!isLossGradient(grad))
      ofScript.insert(grad);
  });
  markGradients(graph);
  if (!ofScript.empty()) {
    // Differentiating a scan copies the gradients in its body, but those are expanded before it.
    if (failed(expandGradients(graph, [&](Operation *op) { return ofScript.contains(op); })))
      return;
    forward = findForwardInteraction(*function);
  }
  if (!forward && succeeded(expandGradients(graph, [](Operation *) { return true; })))
    backward = findBackwardInteraction(*function, batch.emplace(graph));
}

std::optional<Cause> PaddingAnalysis::findDifference(const PaddingAnalysis &fewer,
                                                     llvm::ArrayRef<unsigned> ignored) const {
  if (interaction() || fewer.interaction())
    return interaction() ? interaction() : fewer.interaction();
  if (!batch || !fewer.batch)
    return std::nullopt;
  constexpr llvm::StringLiteral kHow = "computes with the size of the batch";
  mlir::func::FuncOp large = *function;
  mlir::func::FuncOp small = *fewer.function;
  if (large.getAllArgAttrs() != small.getAllArgAttrs() ||
      large.getNumResults() != small.getNumResults())
    return Cause{large.getLoc(), kHow};
  TraceComparison comparison(*batch, *fewer.batch);
  for (auto [index, one, other] : llvm::enumerate(large.front().getTerminator()->getOperands(),
                                                  small.front().getTerminator()->getOperands()))
    if (!llvm::is_contained(ignored, index))
      if (Value failure = comparison.findFailure(one, other))
        return Cause{failure.getLoc(), kHow};
  return std::nullopt;
}

bool PaddingAnalysis::reordersTermsOfRow() const {
  bool reorders = false;
  function.get().walk([&](Operation *op) {
    std::optional<Rows> rows = batch ? batch->unboundedRows(op) : std::nullopt;
    if (rows && !isReduction(op, Reduction::Any) &&
        (rows->axis > 0 || isReduction(op, Reduction::SumLanes)))
      reorders |=
          llvm::cast<IndexedOp>(op).getIterationSpace().reducedSizes()[rows->axis] > rows->count;
  });
  return reorders;
}

} // namespace voltaic::vt
