// For each graph op: the constraints that its types cannot express, and its index maps.
#include "compiler/ir/Ops.h"

#include "compiler/ir/Part.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

LogicalResult verifyAscendingAxes(Operation *op, ArrayRef<int64_t> axes, int64_t rank) {
  int64_t previous = -1;
  for (int64_t axis : axes) {
    if (axis < 0 || axis >= rank)
      return op->emitOpError() << "axis " << axis << " is out of range for rank " << rank;
    if (axis <= previous)
      return op->emitOpError("axes must ascend");
    previous = axis;
  }
  return success();
}

LogicalResult verifyResultShape(Operation *op, ArrayRef<int64_t> expected) {
  if (shapeOf(op->getResult(0)) != expected)
    return op->emitOpError() << "result must have shape [" << expected << "]";
  return success();
}

LogicalResult verifyTypeChanges(Operation *cast) {
  if (elementOf(cast->getOperand(0)) == elementOf(cast->getResult(0)))
    return cast->emitOpError("must change the element type");
  return success();
}

LogicalResult verifyOperandLoops(ContractOp op, Value operand, ArrayRef<int64_t> loops) {
  if (std::ssize(loops) != rankOf(operand))
    return op.emitOpError("needs one loop for each axis of an operand");
  for (int64_t loop : loops) {
    if (loop < 0 || loop >= rankOf(op.getLhs()) + rankOf(op.getRhs()))
      return op.emitOpError() << "loop " << loop << " is out of range";
    if (llvm::count(loops, loop) > 1)
      return op.emitOpError() << "loop " << loop << " occurs twice in one operand";
  }
  return success();
}

LogicalResult verifyMap(Operation *op, AffineMap map, Value from, Value to) {
  if (map.getNumDims() != rankOf(from) || map.getNumResults() != rankOf(to) ||
      map.getNumSymbols() != 0)
    return op->emitOpError() << "needs a map from " << rankOf(from) << " axes to " << rankOf(to);
  return success();
}

LogicalResult verifyLookup(Operation *op, Value table, Value ids, Value found, int64_t shared) {
  if (shared < 0 || shared >= rankOf(table) || shared > rankOf(ids) ||
      shapeOf(table).take_front(shared) != shapeOf(ids).take_front(shared))
    return op->emitOpError() << "needs a table and ids that share " << shared << " axes";
  SmallVector<int64_t> shape(shapeOf(ids));
  llvm::append_range(shape, shapeOf(table).drop_front(shared + 1));
  if (shapeOf(found) != ArrayRef(shape))
    return op->emitOpError() << "needs the shape [" << shape << "] for what the ids name";
  return success();
}

/// Whether `sequence` is a stack of `length` items. Their layouts may differ.
bool stacks(Value sequence, Value item, int64_t length) {
  return rankOf(sequence) > 0 && shapeOf(sequence).front() == length &&
         shapeOf(sequence).drop_front() == shapeOf(item) && elementOf(sequence) == elementOf(item);
}

bool areAlike(Value a, Value b) { return shapeOf(a) == shapeOf(b) && elementOf(a) == elementOf(b); }

template <typename Sum>
LogicalResult verifyPart(Sum sum) {
  std::optional<Part> part = Part::of(sum);
  OperandRange operands = sum.getPart();
  if (operands.size() != (part ? part->operandCount() : 0) || (part && sum.getLive()))
    return sum.emitOpError("needs the `part` operands that `vt.part` names, and then no `live`");
  auto isCount = [](Value one) { return rankOf(one) == 0 && !elementOf(one).isF32(); };
  if (!llvm::all_of(operands.take_front(Part::kStart), isCount) ||
      (part && part->hasStart && !areAlike(operands.back(), sum)))
    return sum.emitOpError("needs a `part` of two i32 scalars, and a start like its result");
  return success();
}

/// `axes` once a new axis has been put before all others, preceded by that axis if `withNew`.
Shape shiftAxes(ArrayRef<int64_t> axes, bool withNew = true) {
  Shape shifted(withNew ? 1 : 0, 0);
  for (int64_t axis : axes)
    shifted.push_back(axis + 1);
  return shifted;
}

AffineMap shiftMap(AffineMap map) {
  return map.shiftDims(1).insertResult(getAffineDimExpr(0, map.getContext()), 0);
}

} // namespace

SmallVector<MappedAxisAttr> mappedAxesOf(Operation *op) {
  auto axes = cast_if_present<ArrayAttr>(op->getDiscardableAttr(kVmapAttr));
  return axes ? llvm::to_vector(axes.getAsRange<MappedAxisAttr>()) : SmallVector<MappedAxisAttr>();
}

IterationSpace ConstantOp::getIterationSpace() {
  IterationSpace space(*this);
  if (!getValue().isSplat())
    llvm::append_range(space.positionalLoops, llvm::seq(space.parallelLoops));
  return space;
}

LogicalResult IotaOp::verify() {
  return verifyAscendingAxes(*this, getAxisAttr().getInt(), rankOf(getResult()));
}

IterationSpace IotaOp::getIterationSpace() {
  IterationSpace space(*this);
  space.positionalLoops = {getAxisAttr().getInt()};
  return space;
}

void IotaOp::addOuterLoop() { setAxis(getAxis() + 1); }

LogicalResult ConvertOp::verify() { return verifyTypeChanges(*this); }

LogicalResult BitcastOp::verify() { return verifyTypeChanges(*this); }

LogicalResult BroadcastOp::verify() {
  if (std::ssize(getAxes()) != rankOf(getInput()))
    return emitOpError("needs one result axis for each input axis");
  if (failed(verifyAscendingAxes(*this, getAxes(), rankOf(getResult()))))
    return failure();
  for (auto [size, axis] : llvm::zip_equal(shapeOf(getInput()), getAxes()))
    if (size != 1 && size != shapeOf(getResult())[axis])
      return emitOpError() << "cannot stretch size " << size << " to "
                           << shapeOf(getResult())[axis];
  return success();
}

IterationSpace BroadcastOp::getIterationSpace() {
  IterationSpace space(*this);
  IndexMap &input = space.operands.front();
  for (auto [index, size, loop] : llvm::zip_equal(input.indices, input.shape, getAxes()))
    index = size == space.sizes[loop] ? getAffineDimExpr(loop, getContext())
                                      : getAffineConstantExpr(0, getContext());
  return space;
}

void BroadcastOp::addOuterLoop() { setAxes(shiftAxes(getAxes())); }

LogicalResult TransposeOp::verify() {
  if (!std::ranges::is_permutation(getAxes(), llvm::to_vector(llvm::seq(rankOf(getInput())))))
    return emitOpError("axes must be a permutation of the input's");
  return verifyResultShape(*this, applyPermutation(shapeOf(getInput()), getAxes()));
}

IterationSpace TransposeOp::getIterationSpace() {
  IterationSpace space(*this);
  space.setLoops(0, invertPermutationVector(getAxes()));
  return space;
}

void TransposeOp::addOuterLoop() { setAxes(shiftAxes(getAxes())); }

LogicalResult ReshapeOp::verify() {
  if (typeOf(getInput()).getNumElements() != typeOf(getResult()).getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

IterationSpace ReshapeOp::getIterationSpace() {
  IterationSpace space(*this);
  space.operands.front() = {getInput(), space.result.shape, space.result.indices};
  return space;
}

LogicalResult WindowOp::verify() { return verifyMap(*this, getMap(), getResult(), getInput()); }

IterationSpace WindowOp::getIterationSpace() {
  IterationSpace space(*this);
  space.operands.front().indices.assign(getMap().getResults());
  return space;
}

void WindowOp::addOuterLoop() { setMap(shiftMap(getMap())); }

LogicalResult SpreadOp::verify() {
  if (failed(verifyMap(*this, getMap(), getInput(), getResult())))
    return failure();
  if (!llvm::all_of(getMap().getResults(), isLinear) ||
      !findTaps(getMap().getResults(), shapeOf(getInput())).empty())
    return emitOpError("needs a linear map that sends no two elements to one place");
  return success();
}

/// The loops run over the input, since the map leads from there to the result.
IterationSpace SpreadOp::getIterationSpace() {
  IterationSpace space(*this);
  space.sizes.assign(shapeOf(getInput()));
  space.parallelLoops = rankOf(getInput());
  space.result.indices.assign(getMap().getResults());
  return space;
}

void SpreadOp::addOuterLoop() { setMap(shiftMap(getMap())); }

LogicalResult GatherOp::verify() {
  return verifyLookup(*this, getTable(), getIds(), getResult(), getSharedAttr().getInt());
}

IterationSpace GatherOp::getIterationSpace() {
  IterationSpace space(*this);
  Indices &table = space.operands.front().indices;
  table.truncate(getShared());
  table.push_back(getAffineSymbolExpr(0, getContext()));
  llvm::append_range(table, llvm::drop_begin(space.result.indices, rankOf(getIds())));
  return space;
}

void GatherOp::addOuterLoop() {
  setShared(rankOf(getIds()) + rankOf(getTable()) - 1 - rankOf(getResult()));
}

bool GatherOp::mayLackOuterLoop(unsigned operand) { return operand == 0 && getShared() == 0; }

LogicalResult ScatterAddOp::verify() {
  if (getLive() && getSharedAttr().getInt() == rankOf(getIds()))
    return emitOpError("`live` needs an axis of places");
  if (failed(verifyPart(*this)))
    return failure();
  return verifyLookup(*this, getResult(), getIds(), getUpdates(), getSharedAttr().getInt());
}

/// Each entry sums over all places, and compares the id of each with its own index.
IterationSpace ScatterAddOp::getIterationSpace() {
  int64_t shared = getSharedAttr().getInt();
  IterationSpace space(*this, shapeOf(getIds()).drop_front(shared));
  space.positionalLoops = {shared};
  Shape loops = llvm::to_vector(llvm::seq(shared));
  llvm::append_range(loops, llvm::seq(space.parallelLoops, std::ssize(space.sizes)));
  space.setLoops(1, loops);
  llvm::append_range(loops, llvm::seq(shared + 1, space.parallelLoops));
  space.setLoops(0, loops);
  return space;
}

void ScatterAddOp::addOuterLoop() { setShared(getShared() + 1); }

LogicalResult ScanOp::verifyRegions() {
  auto length = static_cast<int64_t>(getLength());
  if (length < 1)
    return emitOpError("needs at least one iteration");
  if (getBody().getNumArguments() != getNumOperands() ||
      getYield()->getNumOperands() != getNumResults() || getNumResults() < getCarriedCount())
    return emitOpError("needs an argument for each operand, and a yielded value for each result");
  for (auto [index, operand, argument] : llvm::enumerate(getOperands(), getBody().getArguments()))
    if (isSequence(index) ? !stacks(operand, argument, length) : !areAlike(operand, argument))
      return emitOpError() << "operand " << index << " does not fit the body's argument";
  for (auto [index, result, yielded] : llvm::enumerate(getResults(), getYield()->getOperands()))
    if (index < getCarriedCount()
            ? !areAlike(result, yielded) || !areAlike(result, getOperand(index))
            : !stacks(result, yielded, length))
      return emitOpError() << "result " << index << " does not fit what the body yields";
  return success();
}

LogicalResult ReduceOp::verify() {
  ArrayRef<int64_t> axes = getAxes();
  if (axes.empty())
    return emitOpError("needs at least one axis");
  if (failed(verifyAscendingAxes(*this, axes, rankOf(getInput()))))
    return failure();

  if (getKind() == Reduction::Any) {
    if (!elementOf(getInput()).isInteger(1))
      return emitOpError("`any` needs bool elements");
    if (std::ssize(axes) != rankOf(getInput()))
      return emitOpError("`any` must cover all axes");
  } else if (!elementOf(getInput()).isF32()) {
    return emitOpError("sums and `max` need f32 elements");
  }
  if (getKind() == Reduction::SumLanes && axes.size() != 1)
    return emitOpError("`sum_lanes` takes one axis");
  if ((getLive() || !getPart().empty()) && getKind() != Reduction::SumChains)
    return emitOpError("only `sum_chains` takes `live` or `part`");
  if (failed(verifyPart(*this)))
    return failure();

  SmallVector<int64_t> shape;
  for (auto [axis, size] : llvm::enumerate(shapeOf(getInput())))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      shape.push_back(size);
  return verifyResultShape(*this, shape);
}

IterationSpace ReduceOp::getIterationSpace() {
  IterationSpace space(*this, llvm::map_to_vector(getAxes(), [&](int64_t axis) {
    return shapeOf(getInput())[axis];
  }));
  Shape reducedLoops = llvm::to_vector(llvm::seq(space.parallelLoops, rankOf(getInput())));
  space.setLoops(0, computePermutationVector(rankOf(getInput()), reducedLoops, getAxes()));
  return space;
}

void ReduceOp::addOuterLoop() { setAxes(shiftAxes(getAxes(), /*withNew=*/false)); }

SmallVector<int64_t> ContractOp::getLoopSizes() {
  SmallVector<int64_t> sizes(shapeOf(getResult()));
  for (auto [operand, loops] : {std::pair(getLhs(), getLhsLoops()), {getRhs(), getRhsLoops()}})
    for (auto [loop, size] : llvm::zip_equal(loops, shapeOf(operand))) {
      sizes.resize(std::max<size_t>(sizes.size(), loop + 1));
      if (loop >= rankOf(getResult()))
        sizes[loop] = size;
    }
  return sizes;
}

LogicalResult ContractOp::verify() {
  if (failed(verifyOperandLoops(*this, getLhs(), getLhsLoops())) ||
      failed(verifyOperandLoops(*this, getRhs(), getRhsLoops())))
    return failure();

  SmallVector<int64_t> sizes = getLoopSizes();
  int64_t rank = rankOf(getResult());
  for (int64_t loop : llvm::seq<int64_t>(sizes.size())) {
    int64_t uses = llvm::count(getLhsLoops(), loop) + llvm::count(getRhsLoops(), loop);
    if (loop < rank && uses == 0)
      return emitOpError() << "result loop " << loop << " occurs in neither operand";
    if (loop >= rank && uses != 2)
      return emitOpError() << "summed loop " << loop << " must occur in both operands";
  }
  for (auto [operand, loops] : {std::pair(getLhs(), getLhsLoops()), {getRhs(), getRhsLoops()}})
    for (auto [loop, size] : llvm::zip_equal(loops, shapeOf(operand)))
      if (size != sizes[loop])
        return emitOpError() << "loop " << loop << " has sizes " << size << " and " << sizes[loop];
  if (getLive() && std::ssize(sizes) == rank)
    return emitOpError("`live` needs a summed loop");
  if (getInt8() && std::ssize(sizes) == rank)
    return emitOpError("`int8` needs a summed loop");
  if (std::optional<Part> part = Part::of(*this);
      getInt8() && part &&
      (part->grain % kChainLength != 0 || (part->isOneChain && part->hasStart)))
    return emitOpError("cannot cut a block of an int8 product into parts");
  return verifyPart(*this);
}

IterationSpace ContractOp::getIterationSpace() {
  IterationSpace space(*this, ArrayRef<int64_t>(getLoopSizes()).drop_front(rankOf(getResult())));
  space.setLoops(0, getLhsLoops());
  space.setLoops(1, getRhsLoops());
  return space;
}

void ContractOp::addOuterLoop() {
  setLhsLoops(shiftAxes(getLhsLoops(), rankOf(getLhs()) > std::ssize(getLhsLoops())));
  setRhsLoops(shiftAxes(getRhsLoops(), rankOf(getRhs()) > std::ssize(getRhsLoops())));
}

bool ContractOp::mayLackOuterLoop(unsigned /*operand*/) { return true; }

LogicalResult QuantizeOp::verify() {
  BlocksAttr blocks = blocksOf(getResult());
  if (!blocks)
    return emitOpError("needs a result in blocks");
  Shape axes(blocks.getAxes());
  llvm::sort(axes);
  return verifyAscendingAxes(*this, axes, rankOf(getResult()));
}

LogicalResult BatchOp::verify() {
  if (rankOf(getInput()) == 0)
    return emitOpError("needs an axis for the batch");
  return success();
}

} // namespace voltaic::vt
