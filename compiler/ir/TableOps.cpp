// The constraints and index maps of the ops that planning makes of scatter-adds.
#include "compiler/ir/Ops.h"
#include "compiler/ir/Part.h"

using namespace mlir;

namespace voltaic::vt {

LogicalResult SortOp::verify() {
  if (rankOf(getInput()) == 0 || getBits() < 1 || getBits() > 31)
    return emitOpError("needs an axis, and from 1 to 31 bits");
  return success();
}

LogicalResult SegmentSumOp::verify() {
  int64_t shared = rankOf(getSegments()) - 1;
  if (shared < 0 || shared >= rankOf(getResult()) || rankOf(getUpdates()) < rankOf(getResult()))
    return emitOpError("needs an axis of terms, of entries and of places");
  ArrayRef<int64_t> result = shapeOf(getResult());
  ArrayRef<int64_t> updates = shapeOf(getUpdates());
  ArrayRef<int64_t> rest = result.drop_front(shared + 1);
  if (shapeOf(getSegments()).drop_back() != result.take_front(shared) ||
      updates.take_front(shared) != result.take_front(shared) ||
      updates.take_back(rest.size()) != rest)
    return emitOpError("needs operands and a result that agree in their other axes");
  if (elementOf(getSegments()).isInteger(1) && result[shared] != shapeOf(getSegments()).back())
    return emitOpError("needs an entry for each term if `segments` is bool");
  std::optional<vt::Part> part = vt::Part::of(*this);
  if (getPart().size() != (part ? part->operandCount() : 0) || (part && part->isOneChain))
    return emitOpError("needs the `part` operands that `vt.part` names, and whole chains");
  return success();
}

/// The loops are those of a scatter-add. The lists are read at positions that come from data.
IterationSpace SegmentSumOp::getIterationSpace() {
  int64_t shared = rankOf(getSegments()) - 1;
  int64_t rest = rankOf(getResult()) - shared - 1;
  IterationSpace space(*this, shapeOf(getUpdates()).drop_front(shared).drop_back(rest));
  space.positionalLoops = {shared};
  Shape loops = llvm::to_vector(llvm::seq(shared));
  llvm::append_range(loops, llvm::seq(space.parallelLoops, std::ssize(space.sizes)));
  llvm::append_range(loops, llvm::seq(shared + 1, space.parallelLoops));
  space.setLoops(0, loops);
  for (IndexMap &list : MutableArrayRef(space.operands).slice(1, kTermOperands - 1))
    list.indices.back() = getAffineSymbolExpr(0, getContext());
  return space;
}

LogicalResult PutOp::verify() {
  if (rankOf(getIds()) != 1 || rankOf(getTable()) == 0 || rankOf(getRows()) == 0 ||
      shapeOf(getRows()).front() != shapeOf(getIds()).front() ||
      shapeOf(getRows()).drop_front() != shapeOf(getTable()).drop_front())
    return emitOpError("needs a list of ids, and one row of the table for each");
  return success();
}

} // namespace voltaic::vt
