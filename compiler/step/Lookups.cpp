#include "compiler/step/Lookups.h"

#include "compiler/ir/ScanOutputs.h"

namespace voltaic::step {
namespace {

using IdTensors = llvm::SmallVector<mlir::Value>;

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
      llvm::append_range(found,
                         vt::copyWithOutputs(b, scan, *ids).getResults().take_back(ids->size()));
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

/// The count is the gradient of a lookup. A marker on its seed makes it pass for one of the loss,
/// whose sum over the batch is no interaction. That is on a new axis, since the ids may have the
/// batch on any of theirs.
mlir::Value countLookups(vt::GraphBuilder &b, mlir::Value ids, int64_t rows) {
  vt::Shape shape{1};
  llvm::append_range(shape, vt::shapeOf(ids));
  mlir::Value table = b.floatConstant(0, rows);
  mlir::Value found = b.broadcastTo(b.gather(table, ids), shape);
  mlir::Value ones = b.floatConstant(1, shape);
  mlir::Value seed = vt::BatchOp::create(b, ones.getType(), ones, b.intConstant(1));
  return vt::GradOp::create(b, table.getType(), found, seed, table).getResult(0);
}

} // namespace

mlir::Value markLookedUpRows(vt::GraphBuilder &b, mlir::Value weight,
                             const llvm::DenseSet<mlir::Value> &reached) {
  using enum vt::Elementwise;
  mlir::Value marks;
  for (mlir::Value ids : findIds(b, weight, reached).value_or(IdTensors())) {
    mlir::Value isNamed =
        b.apply(Lt, {b.floatConstant(0), countLookups(b, ids, vt::shapeOf(weight).front())});
    marks = marks ? b.apply(Or, {marks, isNamed}) : isNamed;
  }
  return marks;
}

} // namespace voltaic::step
