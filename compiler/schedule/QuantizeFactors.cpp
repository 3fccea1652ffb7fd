// A tensor is quantized for all its products at once, before the first of them. So one kernel reads
// it, and what the backward pass needs of an activation waits in eight bits.
#include "compiler/analysis/BatchAnalysis.h"
#include "compiler/ir/GraphBuilder.h"
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Part.h"
#include "compiler/ir/Scan.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Analysis/TopologicalSortUtils.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_QUANTIZEFACTORSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// One way in which a tensor is quantized, and the operands that read it.
struct Form {
  vt::BlocksAttr blocks;
  /// The bound from which terms are left out, or null. It counts along the first axis of the terms
  /// or, for a part, along all of them.
  Value end;
  bool isOfPart;
  SmallVector<OpOperand *, 2> uses = {};
};

Form formOf(vt::ContractOp product, vt::Factor factor) {
  ArrayRef<int64_t> loops =
      factor == vt::Factor::Lhs ? product.getLhsLoops() : product.getRhsLoops();
  vt::Shape axes;
  for (int64_t loop : llvm::seq(vt::rankOf(product), std::ssize(product.getLoopSizes())))
    axes.push_back(llvm::find(loops, loop) - loops.begin());
  const bool isOfPart = !product.getPart().empty();
  return {vt::BlocksAttr::get(product.getContext(), axes, factor == product.getInt8(), -1, 0),
          isOfPart ? product.getPart()[vt::Part::kEnd] : Value(product.getLive()), isOfPart};
}

/// Padding rows must not reach a block's peak, nor be rotated into its live terms.
Value withoutDeadTerms(vt::GraphBuilder &builder, Value tensor, const Form &form) {
  using enum vt::Elementwise;
  if (!form.end)
    return tensor;
  ArrayRef<int64_t> shape = vt::shapeOf(tensor);
  ArrayRef<int64_t> axes = form.blocks.getAxes();
  Value term = builder.iota(shape, axes.front());
  if (form.isOfPart)
    for (int64_t axis : axes.drop_front()) {
      Value size = builder.intConstant(static_cast<int32_t>(shape[axis]));
      term = builder.apply(Add, {builder.apply(Mul, {term, size}), builder.iota(shape, axis)});
    }
  return builder.apply(Select,
                       {builder.apply(Lt, {term, form.end}), tensor, builder.floatConstant(0)});
}

/// A part's bound is computed just before its product. If it stayed there, the quantizer would be
/// parted from the others of its tensor, and the product would follow it to the end of the block.
void hoistBefore(Operation *place, Value bound) {
  auto isEarlier = [&](Value value) {
    return value.getParentBlock() != place->getBlock() ||
           value.getDefiningOp()->isBeforeInBlock(place);
  };
  const SmallVector<Operation *> later = vt::findProducers(bound, isEarlier);
  if (!llvm::is_contained(later, place))
    for (Operation *op : later)
      op->moveBefore(place);
}

void quantize(Value tensor, ArrayRef<Form> forms) {
  Operation *firstUser = forms.front().uses.front()->getOwner();
  vt::GraphBuilder builder(firstUser);
  Operation *place = tensor.getParentBlock()->findAncestorOpInBlock(*firstUser);
  builder.setInsertionPoint(place);
  for (const Form &form : forms)
    if (form.end)
      hoistBefore(place, form.end);
  // Fusion joins quantizers that follow each other, so the masks come first.
  SmallVector<Value> inputs;
  for (const Form &form : forms)
    inputs.push_back(withoutDeadTerms(builder, tensor, form));
  for (auto [form, input] : llvm::zip_equal(forms, inputs)) {
    Value stored = builder.make<vt::QuantizeOp>(
        RankedTensorType::get(vt::shapeOf(input), vt::elementOf(input), form.blocks), input);
    for (OpOperand *use : form.uses)
      use->set(vt::captureIn(use->getOwner()->getBlock(), stored));
  }
}

struct QuantizeFactorsPass : impl::QuantizeFactorsPassBase<QuantizeFactorsPass> {
  void runOnOperation() override {
    llvm::MapVector<Value, SmallVector<Form, 2>> forms;
    getOperation().walk([&](vt::ContractOp product) {
      if (!product.getInt8())
        return;
      for (vt::Factor factor : {vt::Factor::Lhs, vt::Factor::Rhs}) {
        OpOperand &use = product->getOpOperand(static_cast<unsigned>(factor));
        Form wanted = formOf(product, factor);
        // A weight that scans capture is quantized once, before them all.
        Value tensor = use.get();
        while (!wanted.end && capturedAs(tensor))
          tensor = capturedAs(tensor);
        SmallVector<Form, 2> &known = forms[tensor];
        auto *same = llvm::find_if(known, [&](const Form &form) {
          return form.blocks == wanted.blocks && form.end == wanted.end &&
                 form.isOfPart == wanted.isOfPart;
        });
        (same == known.end() ? known.emplace_back(wanted) : *same).uses.push_back(&use);
      }
    });
    llvm::SetVector<Block *> changed;
    for (auto &[tensor, its] : forms) {
      quantize(tensor, its);
      changed.insert(tensor.getParentBlock());
    }
    // A bound may depend on the first product.
    for (Block *block : changed)
      sortTopologically(block);
  }
};

} // namespace

} // namespace voltaic::schedule
