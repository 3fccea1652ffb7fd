#include "compiler/step/Lookups.h"

#include <mlir/IR/IRMapping.h>

namespace voltaic::step {
namespace {

using IdTensors = llvm::SmallVector<mlir::Value>;

/// Builds a copy of `scan` that also stacks `ids`, which lie in its body, and returns the stacks.
mlir::ValueRange stackIds(vt::GraphBuilder &b, vt::ScanOp scan, const IdTensors &ids) {
  auto types = llvm::to_vector(scan.getResultTypes());
  for (mlir::Value one : ids)
    types.push_back(
        mlir::RankedTensorType::Builder(vt::typeOf(one)).insertDim(scan.getLength(), 0));
  auto copy = b.make<vt::ScanOp>(types, scan.getLength(), scan.getReverse(), scan.getInitial(),
                                 scan.getSequences(), scan.getCaptures());
  mlir::IRMapping inside;
  scan.getBody().cloneInto(&copy.getBody(), inside);
  for (mlir::Value one : ids)
    copy.getYield()->insertOperands(copy.getYield()->getNumOperands(), inside.lookup(one));
  return copy.getResults().take_back(ids.size());
}

/// The ids of the lookups in `table`, or nothing if a gradient also reaches it in another way.
std::optional<IdTensors> findIds(vt::GraphBuilder &b, mlir::Value table,
                                 const llvm::DenseSet<mlir::Value> &reached) {
  IdTensors found;
  for (mlir::OpOperand *use : llvm::to_vector(llvm::make_pointer_range(table.getUses()))) {
    mlir::Operation *user = use->getOwner();
    if (auto scan = llvm::dyn_cast<vt::ScanOp>(user)) {
      mlir::Value inside = scan.getBody().getArgument(use->getOperandNumber());
      if (!reached.contains(inside))
        continue;
      const bool isCapture =
          use->getOperandNumber() >= scan.getCarriedCount() + scan.getSequences().size();
      vt::GraphBuilder inBody(scan.getYield());
      std::optional<IdTensors> ids = isCapture ? findIds(inBody, inside, reached) : std::nullopt;
      if (!ids)
        return std::nullopt;
      llvm::append_range(found, stackIds(b, scan, *ids));
    } else if (llvm::isa<vt::NextOp>(user)) {
      return std::nullopt;
    } else if (reached.contains(user->getResult(0)) &&
               !llvm::isa<vt::StopGradientOp, vt::FloorOp>(user)) {
      auto lookup = llvm::dyn_cast<vt::GatherOp>(user);
      if (!lookup || lookup.getShared() != 0)
        return std::nullopt;
      found.push_back(lookup.getIds());
    }
  }
  return found;
}

} // namespace

mlir::Value markLookedUpRows(vt::GraphBuilder &b, mlir::Value weight,
                             const llvm::DenseSet<mlir::Value> &reached) {
  using enum vt::Elementwise;
  mlir::Value marks;
  for (mlir::Value ids : findIds(b, weight, reached).value_or(IdTensors())) {
    mlir::Value counts =
        b.scatterAdd(b.floatConstant(1, vt::shapeOf(ids)), ids, vt::shapeOf(weight).front());
    mlir::Value isNamed = b.apply(Lt, {b.floatConstant(0), counts});
    marks = marks ? b.apply(Or, {marks, isNamed}) : isNamed;
  }
  return marks;
}

} // namespace voltaic::step
