// The iterations of a scan without a carry are independent, so they are just one more loop of each
// group in its body. A region over that loop keeps the temporaries as small as they were.
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Regions.h"

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_LIFTSCANSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// A flag or a count of live rows is one scalar, so it cannot differ between the iterations.
bool canLift(vt::ScanOp scan) {
  auto isObstacle = [&](Operation *op) {
    auto group = dyn_cast<vt::GroupOp>(op);
    if (isa<vt::ScanOp>(op) && op != scan)
      return WalkResult::interrupt();
    if (group && (!canJoinRegion(group) || llvm::any_of(group.getResults(), vt::isFlag) ||
                  (group.getLive() && !capturedAs(group.getLive()))))
      return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return scan.getCarriedCount() == 0 && !scan.walk(isObstacle).wasInterrupted();
}

vt::Loops withFirst(int64_t first, ArrayRef<int64_t> loops) {
  vt::Loops result{first};
  for (int64_t loop : loops)
    result.push_back(loop == vt::kNoLoop ? loop : loop + 1);
  return result;
}

SmallVector<int64_t> prepended(int64_t size, ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> result{size};
  llvm::append_range(result, sizes);
  return result;
}

class ScanLifter {
public:
  explicit ScanLifter(vt::ScanOp scan)
      : scan(scan), length(scan.getLengthAttr().getInt()), builder(scan) {
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      if (scan.isSequence(index))
        varying.insert(argument);
  }

  void run() {
    Block &body = scan.getBody().front();
    liftBlock(body);
    for (auto [argument, operand] : llvm::zip_equal(body.getArguments(), scan.getOperands()))
      argument.replaceAllUsesWith(operand);
    body.eraseArguments(0, body.getNumArguments());

    auto region = vt::RegionOp::create(builder, scan.getLoc(), scan.getResultTypes(),
                                       vt::RegionKind::Parallel, ArrayRef(length),
                                       ArrayRef<int64_t>{1}, /*band=*/nullptr);
    region.getBody().takeBody(scan.getBody());
    Operation *next = body.getTerminator();
    builder.setInsertionPoint(next);
    vt::RegionYieldOp::create(builder, next->getLoc(), next->getOperands(), ValueRange());
    next->erase();
    for (Value result : region.getResults())
      for (Value same = vt::producedAs(result); same != result; same = vt::yieldedAs(same))
        same.setType(result.getType());
    scan->replaceAllUsesWith(region);
    scan.erase();
  }

private:
  void liftBlock(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
      bool isInvariantView = isa<vt::ReshapeOp>(op) && !varying.contains(op.getOperand(0));
      if (isa<vt::ConstantOp>(op) || isInvariantView) {
        op.removeDiscardableAttr(vt::kAlongAttr);
        op.moveBefore(scan);
        continue;
      }
      for (Value result : op.getResults()) {
        varying.insert(result);
        result.setType(stackedType(vt::typeOf(result)));
      }
      if (auto inner = dyn_cast<vt::RegionOp>(op)) {
        inner.setSizes(prepended(length, inner.getSizes()));
        inner.setTile(prepended(1, inner.getTile()));
        liftBlock(inner.getBody().front());
        continue;
      }
      op.setDiscardableAttr(vt::kAlongAttr,
                            builder.getDenseI64ArrayAttr(withFirst(0, vt::alongOf(&op))));
      if (auto group = dyn_cast<vt::GroupOp>(op))
        liftGroup(group);
    }
  }

  RankedTensorType stackedType(RankedTensorType type) {
    if (auto blocks = dyn_cast_if_present<vt::BlocksAttr>(type.getEncoding()))
      return RankedTensorType::get(
          prepended(length, type.getShape()), type.getElementType(),
          builder.getAttr<vt::BlocksAttr>(
              ArrayRef(withFirst(0, blocks.getAxes())).drop_front(), blocks.getNarrow(),
              withFirst(0, blocks.getPanelAxis()).back(), blocks.getWidth()));
    auto panels = dyn_cast_if_present<vt::PanelsAttr>(type.getEncoding());
    if (panels)
      panels = builder.getAttr<vt::PanelsAttr>(panels.getAxis() + 1, panels.getWidth(), 0);
    return RankedTensorType::get(prepended(length, type.getShape()), type.getElementType(), panels);
  }

  ArrayAttr liftAccesses(ValueRange tensors, ArrayAttr accesses) {
    SmallVector<Attribute> lifted;
    for (auto [tensor, access] : llvm::zip_equal(tensors, accesses)) {
      if (auto attribute = dyn_cast<AffineMapAttr>(access)) {
        AffineMap map = attribute.getValue().shiftDims(1);
        lifted.push_back(AffineMapAttr::get(
            varying.contains(tensor) ? map.insertResult(builder.getAffineDimExpr(0), 0) : map));
      } else {
        vt::Loops loops = withFirst(0, cast<DenseI64ArrayAttr>(access));
        lifted.push_back(builder.getDenseI64ArrayAttr(
            ArrayRef(loops).drop_front(varying.contains(tensor) ? 0 : 1)));
      }
    }
    return builder.getArrayAttr(lifted);
  }

  void liftGroup(vt::GroupOp group) {
    group.setSizes(prepended(length, group.getSizes()));
    group.setTermLoopsAttr(liftAccesses(group.getTerms(), group.getTermLoops()));
    group.setInputLoopsAttr(liftAccesses(group.getInputs(), group.getInputLoops()));
    group.setResultLoopsAttr(liftAccesses(group.getResults(), group.getResultLoops()));
    if (group.getVectorLoop() != vt::kNoLoop)
      group.setVectorLoop(group.getVectorLoop() + 1);
    // The iterations give the threads enough to do.
    group.removeSplitKBytesAttr();
    group.walk([](vt::IndexOp index) { index.setLoop(index.getLoop() + 1); });
  }

  vt::ScanOp scan;
  int64_t length;
  OpBuilder builder;
  /// The tensors that differ between the iterations, and so gain an axis.
  DenseSet<Value> varying;
};

struct LiftScansPass : impl::LiftScansPassBase<LiftScansPass> {
  void runOnOperation() override {
    getOperation().walk([](vt::ScanOp scan) {
      if (canLift(scan))
        ScanLifter(scan).run();
    });
  }
};

} // namespace

} // namespace voltaic::schedule
