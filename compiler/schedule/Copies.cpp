#include "compiler/schedule/Copies.h"

#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// The weight that `group` only rearranges, if there is one.
vt::ConstantOp copiedWeight(vt::GroupOp group) {
  if (!group.isCopy())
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
  SmallVector<vt::Access> accesses = group.getAccesses();
  const vt::Access &read = accesses.front(), &write = accesses.back();
  vt::LinearIndex from(
      linearize(group.getContext(), read.indices, computeStrides(vt::shapeOf(read.tensor))),
      group.getSizes().size());
  auto strides = llvm::map_to_vector(
      write.loops, [&](int64_t loop) { return loop == vt::kNoLoop ? 0 : from.steps[loop]; });
  auto source = weight.getValues<float>();
  std::vector<float> values;
  forEachOffset(vt::shapeOf(write.tensor), strides, from.start,
                [&](int64_t offset) { values.push_back(source[offset]); });
  return DenseElementsAttr::get(vt::typeOf(group.getResult(0)), ArrayRef(values));
}

} // namespace

Value buildCopy(OpBuilder &builder, Value source, RankedTensorType type) {
  vt::Loops loops;
  SmallVector<int64_t> sizes;
  for (int64_t size : type.getShape()) {
    loops.push_back(size == 1 ? vt::kNoLoop : std::ssize(sizes));
    if (size != 1)
      sizes.push_back(size);
  }
  int64_t innermost = storageOf(type).innermostAxis;
  bool transposes = innermost != storageOf(vt::typeOf(source)).innermostAxis;
  ArrayAttr loopsAttr = vt::getLoopsAttr(builder, {loops});
  Location location = source.getLoc();
  auto copy = vt::GroupOp::create(
      builder, location, TypeRange(type), transposes ? vt::GroupKind::Relayout : vt::GroupKind::Map,
      sizes, ArrayRef<int64_t>(), ValueRange(), builder.getArrayAttr({}), source, loopsAttr,
      Value(), loopsAttr, innermost < 0 ? vt::kNoLoop : loops[innermost], /*split_k_bytes=*/0,
      /*sparse=*/nullptr, /*dense_because=*/nullptr);

  OpBuilder::InsertionGuard guard(builder);
  Block *epilogue =
      builder.createBlock(&copy.getEpilogue(), {}, {type.getElementType()}, {location});
  vt::YieldOp::create(builder, location, epilogue->getArguments());
  return copy.getResult(0);
}

vt::ConstantOp weightBehind(Value tensor) {
  if (Value outside = capturedAs(tensor))
    return weightBehind(outside);
  auto constant = tensor.getDefiningOp<vt::ConstantOp>();
  return constant && constant->hasAttr(vt::kWeightAttr) ? constant : vt::ConstantOp();
}

void foldWeightCopies(func::FuncOp function) {
  function.walk([](vt::GroupOp group) {
    vt::ConstantOp weight = copiedWeight(group);
    if (!weight)
      return;
    DenseElementsAttr values = evaluateCopy(group, cast<DenseElementsAttr>(weight.getValue()));
    OpBuilder builder(group);
    auto folded = vt::ConstantOp::create(builder, weight.getLoc(), values.getType(), values);
    folded->setDiscardableAttrs(weight->getDiscardableAttrDictionary());
    group->replaceAllUsesWith(folded);
    group.erase();
    if (weight.use_empty())
      weight.erase();
  });
}

} // namespace voltaic::schedule
