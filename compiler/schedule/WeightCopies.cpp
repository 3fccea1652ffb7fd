// Stores each constant weight in the order and the layout in which its kernel reads it.
#include "compiler/schedule/Sparse.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// The row-major position of an access, in terms of the loops.
vt::LinearIndex positionOf(const vt::Access &access, size_t loops) {
  MLIRContext *context = access.tensor.getContext();
  return {linearize(context, access.indices, computeStrides(vt::shapeOf(access.tensor))), loops};
}

/// The weight that `group` only rearranges, if there is one.
vt::ConstantOp copiedWeight(vt::GroupOp group) {
  if (group.reduces() || group.getInputs().size() != 1 || group.getNumResults() != 1 ||
      !llvm::hasSingleElement(group.getBody().front()))
    return {};
  vt::ConstantOp weight = weightBehind(group.getInputs().front());
  Value copy = group.getResult(0);
  vt::Indices indices = group.getAccesses().front().indices;
  bool fits = weight && vt::elementOf(weight).isF32() &&
              vt::typeOf(copy).getNumElements() <= vt::typeOf(weight).getNumElements() &&
              llvm::all_of(indices, vt::isLinear) &&
              vt::staysInside(indices, group.getSizes(), vt::shapeOf(weight)) &&
              llvm::none_of(copy.getUsers(), [](Operation *user) {
                return user->hasTrait<OpTrait::IsTerminator>();
              });
  return fits ? weight : vt::ConstantOp();
}

DenseElementsAttr evaluateCopy(vt::GroupOp group, DenseElementsAttr weight) {
  ArrayRef<int64_t> sizes = group.getSizes();
  SmallVector<vt::Access> accesses = group.getAccesses();
  vt::LinearIndex from = positionOf(accesses.front(), sizes.size());
  vt::LinearIndex to = positionOf(accesses.back(), sizes.size());
  auto source = weight.getValues<float>();
  std::vector<float> values(ShapedType::getNumElements(sizes));
  auto walk = [&](auto &self, size_t loop, int64_t read, int64_t written) -> void {
    if (loop == sizes.size()) {
      values[written] = source[read];
      return;
    }
    for (int64_t index : llvm::seq(sizes[loop]))
      self(self, loop + 1, read + index * from.steps[loop], written + index * to.steps[loop]);
  };
  walk(walk, 0, from.start, to.start);
  return DenseElementsAttr::get(vt::typeOf(group.getResult(0)), ArrayRef(values));
}

} // namespace

Value capturedAs(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  auto scan = argument ? dyn_cast<vt::ScanOp>(argument.getOwner()->getParentOp()) : vt::ScanOp();
  bool isCaptured = scan && argument.getArgNumber() >= scan.getCarriedCount() &&
                    !scan.isSequence(argument.getArgNumber());
  return isCaptured ? scan.getOperand(argument.getArgNumber()) : Value();
}

vt::ConstantOp weightBehind(Value tensor) {
  if (Value outside = capturedAs(tensor))
    return weightBehind(outside);
  auto constant = tensor.getDefiningOp<vt::ConstantOp>();
  return constant && constant->hasAttr(vt::kWeightAttr) ? constant : vt::ConstantOp();
}

void foldWeightCopies(func::FuncOp function) {
  SmallVector<vt::GroupOp> groups;
  function.walk([&](vt::GroupOp group) { groups.push_back(group); });
  for (vt::GroupOp group : groups) {
    vt::ConstantOp weight = copiedWeight(group);
    if (!weight)
      continue;
    DenseElementsAttr values = evaluateCopy(group, cast<DenseElementsAttr>(weight.getValue()));
    OpBuilder builder(group);
    auto folded = vt::ConstantOp::create(builder, weight.getLoc(), values.getType(), values);
    folded->setDiscardableAttrs(weight->getDiscardableAttrDictionary());
    group->replaceAllUsesWith(folded);
    group.erase();
    if (weight.use_empty())
      weight.erase();
  }
}

} // namespace voltaic::schedule
