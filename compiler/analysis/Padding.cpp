// The proof compares two traces of one entry, op by op. An axis whose length differs between them
// follows the batch. By induction, each tensor of the smaller trace is the leading part of its
// counterpart along those axes, provided that each op commutes with cutting off the rest.
#include "compiler/analysis/Padding.h"

#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/TypeSwitch.h>

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;

namespace {

/// The lengths of the axes or loops that an op sums over, and the number of each as `Rows` has it.
struct SummedAxes {
  Shape numbers;
  Shape sizes;
};

SummedAxes summedAxesOf(Operation *op) {
  SummedAxes summed;
  Shape sizes(shapeOf(op->getOperand(0)));
  if (auto reduce = llvm::dyn_cast<ReduceOp>(op)) {
    summed.numbers.assign(reduce.getAxes());
  } else if (auto contract = llvm::dyn_cast<ContractOp>(op)) {
    sizes = contract.getLoopSizes();
    llvm::append_range(summed.numbers, llvm::seq(rankOf(contract), std::ssize(sizes)));
  } else {
    auto scatter = llvm::cast<ScatterAddOp>(op);
    llvm::append_range(summed.numbers,
                       llvm::seq(scatter.getSharedAttr().getInt(), rankOf(scatter.getIds())));
  }
  for (int64_t number : summed.numbers)
    summed.sizes.push_back(sizes[number]);
  return summed;
}

Shape differingAxes(llvm::ArrayRef<int64_t> large, llvm::ArrayRef<int64_t> small) {
  return llvm::filter_to_vector(llvm::seq(std::ssize(large)),
                                [&](int64_t axis) { return large[axis] != small[axis]; });
}

Shape batchAxesOf(Value large, Value small) {
  return differingAxes(shapeOf(large), shapeOf(small));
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
    if (large->getAttrDictionary() != small->getAttrDictionary())
      return false;
    return llvm::TypeSwitch<Operation *, bool>(large)
        .Case<ElementwiseOp, IotaOp, BroadcastOp, TransposeOp, BatchOp>([](auto) { return true; })
        .Case<ReshapeOp, WindowOp, SpreadOp, GatherOp>(
            [&](auto op) { return commutes(op, llvm::cast<decltype(op)>(small)); })
        .Case<ReduceOp, ContractOp, ScatterAddOp>(
            [&](auto op) { return stopsInTime(op, small, op.getLive() != nullptr); })
        .Default(false);
  }

  static bool commutes(ConstantOp large, ConstantOp small) {
    mlir::ElementsAttr one = large.getValue();
    mlir::ElementsAttr other = small.getValue();
    return one == other ||
           (one.isSplat() && other.isSplat() &&
            one.getSplatValue<mlir::Attribute>() == other.getSplatValue<mlir::Attribute>());
  }

  /// Turns that carry nothing are independent, so the later ones may be cut off.
  bool commutes(ScanOp large, ScanOp small) {
    if (large.getCarriedCount() != small.getCarriedCount() ||
        large.getSequences().size() != small.getSequences().size() ||
        large.getReverse() != small.getReverse() ||
        (large.getLength() != small.getLength() && large.getCarriedCount() > 0))
      return false;
    requireOperands(large.getYield(), small.getYield());
    return true;
  }

  /// Both sides must cut the row-major order into the same number of runs.
  static bool commutes(ReshapeOp large, ReshapeOp small) {
    Shape from = batchAxesOf(large.getInput(), small.getInput());
    Shape to = batchAxesOf(large, small);
    if (from.size() != 1 || to.size() != 1)
      return from.empty() && to.empty();
    return llvm::product_of(shapeOf(large.getInput()).take_front(from.front())) ==
           llvm::product_of(shapeOf(large).take_front(to.front()));
  }

  /// No element that is kept may be read from the padding.
  static bool commutes(WindowOp large, WindowOp small) {
    return llvm::all_of(batchAxesOf(large.getInput(), small.getInput()), [&](int64_t axis) {
      auto index = llvm::dyn_cast<mlir::AffineDimExpr>(small.getMap().getResult(axis));
      return index && shapeOf(small)[index.getPosition()] <= shapeOf(small.getInput())[axis];
    });
  }

  /// The padding must land beyond the elements that are kept.
  static bool commutes(SpreadOp large, SpreadOp small) {
    return llvm::all_of(batchAxesOf(large.getInput(), small.getInput()), [&](int64_t axis) {
      std::optional<unsigned> place =
          small.getMap().getResultPosition(mlir::getAffineDimExpr(axis, small.getContext()));
      return place && shapeOf(small)[*place] <= shapeOf(small.getInput())[axis];
    });
  }

  static bool commutes(GatherOp large, GatherOp small) {
    return !llvm::is_contained(batchAxesOf(large.getTable(), small.getTable()),
                               large.getSharedAttr().getInt());
  }

  /// A sum over the padding must stop just where the smaller sum ends, and no other sum may stop.
  bool stopsInTime(Operation *large, Operation *small, bool hasLive) const {
    SummedAxes summed = summedAxesOf(large);
    Shape smallSizes = summedAxesOf(small).sizes;
    Shape differing = differingAxes(summed.sizes, smallSizes);
    if (hasLive)
      return differing == Shape{0};
    std::optional<Rows> rows = largeBatch.unboundedRows(large);
    std::optional<Rows> fewerRows = smallBatch.unboundedRows(small);
    if (!rows || !fewerRows)
      return !rows && !fewerRows && differing.empty();
    if (differing.size() != 1)
      return false;
    int64_t place = differing.front();
    return rows->axis == summed.numbers[place] && fewerRows->axis == rows->axis &&
           summed.sizes[place] / rows->count * fewerRows->count == smallSizes[place];
  }

  const BatchAnalysis &largeBatch;
  const BatchAnalysis &smallBatch;
  llvm::SmallVector<std::pair<Value, Value>> pending;
  llvm::DenseMap<Value, Value> counterparts;
};

} // namespace

/// Only the trainer gives a seed whose rows are marked.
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
    if (!rows || isAny(op))
      return;
    SummedAxes summed = summedAxesOf(op);
    size_t place = llvm::find(summed.numbers, rows->axis) - summed.numbers.begin();
    auto reduce = llvm::dyn_cast<ReduceOp>(op);
    bool isInLanes = reduce && reduce.getKind() == Reduction::SumLanes;
    reorders |= summed.sizes[place] > rows->count && (place > 0 || isInLanes);
  });
  return reorders;
}

} // namespace voltaic::vt
