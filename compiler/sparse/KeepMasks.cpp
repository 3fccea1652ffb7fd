// Makes a program train only what is left of its pruned weights.
#include "compiler/ir/GraphBuilder.h"
#include "compiler/schedule/Ports.h"
#include "compiler/sparse/Embed.h"
#include "runtime/abi/Masks.h"

using namespace mlir;

namespace voltaic::sparse {
namespace {

void startAllTrue(func::FuncOp initialize, vt::StateOp mask) {
  Operation *end = initialize.front().getTerminator();
  vt::GraphBuilder b(mask.getLoc(), end);
  Value all = b.boolConstant(true, cast<ShapedType>(mask.getType()).getShape());
  end->insertOperands(end->getNumOperands(), all);
  (void)initialize.insertResult(initialize.getNumResults(), all.getType(),
                                vt::stateAttributes(mask.getNameAttr()));
}

void zeroWherePruned(Value tensor, Value mask) {
  vt::GraphBuilder b(tensor.getLoc(), tensor.getContext());
  b.setInsertionPointAfterValue(tensor);
  Value masked = b.apply(vt::Elementwise::Select, {mask, tensor, b.floatConstant(0)});
  tensor.replaceAllUsesExcept(masked, masked.getDefiningOp());
}

void maskStep(func::FuncOp step, vt::StateOp weight, vt::StateOp state) {
  auto isTheWeight = [&](auto &&port) { return schedule::stateOf(port) == weight.getNameAttr(); };
  auto *returned = llvm::find_if(schedule::returnedBy(step), isTheWeight);
  if (returned == schedule::returnedBy(step).end())
    return;
  Value stored = *llvm::find_if(step.getArguments(), isTheWeight);
  (void)step.insertArgument(step.getNumArguments(), state.getType(),
                            vt::stateAttributes(state.getNameAttr()), state.getLoc());
  Value mask = step.getArguments().back();
  for (vt::GradOp grad : step.getOps<vt::GradOp>())
    for (auto [input, gradient] : llvm::zip_equal(grad.getInputs(), grad.getGradients()))
      if (input == stored)
        zeroWherePruned(gradient, mask);
  // The mask goes before the select of `on_nonfinite skip`, so that the check for NaN sees it too.
  Value next = returned->get();
  if (auto skip = next.getDefiningOp<vt::SelectOp>(); skip && skip.getChosen() == stored)
    next = skip.getOther();
  zeroWherePruned(next, mask);
}

} // namespace

void keepMasks(ModuleOp graph, const std::set<std::string> &weights) {
  for (vt::StateOp weight : llvm::to_vector(graph.getOps<vt::StateOp>())) {
    if (!weights.contains(weight.getName().str()))
      continue;
    OpBuilder b(weight);
    b.setInsertionPointAfter(weight);
    auto mask = vt::StateOp::create(b, weight.getLoc(), vt::StateKind::ModelState,
                                    StringRef(schema::maskName(weight.getName())),
                                    cast<RankedTensorType>(weight.getType()).clone(b.getI1Type()));
    for (func::FuncOp function : graph.getOps<func::FuncOp>()) {
      if (vt::keyOf(function).kind == schema::EntryKind::InitWeights)
        startAllTrue(function, mask);
      else
        maskStep(function, weight, mask);
    }
  }
}

} // namespace voltaic::sparse
