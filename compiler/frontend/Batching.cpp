#include "compiler/frontend/Batching.h"

#include "compiler/ir/Indices.h"
#include "compiler/ir/Origins.h"
#include "compiler/ir/Scan.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

namespace voltaic::frontend {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using Tensors = llvm::SmallVector<mlir::Value>;

/// The new axis, followed by the old ones.
vt::Shape shifted(ArrayRef<int64_t> axes) {
  vt::Shape result{0};
  for (int64_t axis : axes)
    result.push_back(axis + 1);
  return result;
}

class Batcher {
public:
  Batcher(Tape &tape, int64_t count, Cases cases)
      : tape_(tape), count_(count), cases_(std::move(cases)) {}

  Tensors run(ArrayRef<mlir::Value> results) {
    std::vector<Operation *> ops = findVarying(results);
    while (separateGradients(ops))
      ops = findVarying(results);
    mlir::Location outside = tape_.location();
    // The body of a scan is batched in the middle of another op.
    llvm::SmallVector<vt::MappedAxis> around = vt::mappedAxesAt(outside);
    vt::MappedAxis axis = around.empty()
                              ? vt::MappedAxis{llvm::cast<mlir::FileLineColLoc>(outside), count_}
                              : around.front();
    for (Operation *op : ops) {
      tape_.builder().setLoc(vt::mappedFrom(op->getLoc(), axis));
      Tensors batched = apply(op);
      for (auto [result, all] : llvm::zip_equal(op->getResults(), batched))
        cases_[result] = all;
    }
    tape_.builder().setLoc(outside);
    return all(results);
  }

private:
  /// The ops that `results` need and that differ from case to case, in program order.
  std::vector<Operation *> findVarying(ArrayRef<mlir::Value> results) {
    varying_.clear();
    Tensors pending(cases_.keys());
    while (!pending.empty())
      for (Operation *user : pending.pop_back_val().getUsers())
        if (varying_.insert(user).second)
          llvm::append_range(pending, user->getResults());

    llvm::SetVector<Operation *, std::vector<Operation *>> needed;
    for (pending.assign(results); !pending.empty();)
      if (Operation *op = pending.pop_back_val().getDefiningOp();
          varying_.contains(op) && needed.insert(op))
        llvm::append_range(pending, op->getOperands());
    std::vector<Operation *> ops = needed.takeVector();
    llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return ops;
  }

  /// Each case has a gradient of its own for a tensor that all share, so each needs its own copy.
  bool separateGradients(ArrayRef<Operation *> ops) {
    size_t before = cases_.size();
    for (Operation *op : ops)
      if (auto grad = llvm::dyn_cast<vt::GradOp>(op))
        for (mlir::Value input : grad.getInputs())
          if (!cases_.contains(input) && !varying_.contains(input.getDefiningOp()))
            cases_.insert({input, all(input)});
    return cases_.size() > before;
  }

  vt::Shape shapeOfAll(mlir::Value one) const {
    vt::Shape shape{count_};
    llvm::append_range(shape, vt::shapeOf(one));
    checkShape(shape);
    return shape;
  }
  mlir::Type typeOfAll(mlir::Value one) const { return vt::typeOf(one).clone(shapeOfAll(one)); }

  mlir::Value all(mlir::Value one) {
    if (mlir::Value known = cases_.lookup(one))
      return known;
    return tape_.builder().broadcastTo(one, shapeOfAll(one));
  }
  Tensors all(mlir::ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](mlir::Value one) { return all(one); });
  }

  vt::Indices shiftedIndices(mlir::AffineMap map) {
    vt::Indices indices{tape_.builder().getAffineDimExpr(0)};
    llvm::append_range(indices, map.shiftDims(1).getResults());
    return indices;
  }

  // ---- The rules ----

  Tensors apply(Operation *op) {
    if (auto scan = llvm::dyn_cast<vt::ScanOp>(op))
      return applyScan(scan);
    if (!llvm::isa<vt::ElementwiseOp, vt::GradOp>(op))
      return {applyShaped(op, shapeOfAll(op->getResult(0)))};
    mlir::OperationState state(tape_.location(), op->getName());
    state.addOperands(all(op->getOperands()));
    for (mlir::Value result : op->getResults())
      state.addTypes(typeOfAll(result));
    return tape_.builder().OpBuilder::create(state)->getResults();
  }

  mlir::Value applyShaped(Operation *op, const vt::Shape &shape) {
    vt::GraphBuilder &b = tape_.builder();
    auto input = [&] { return all(op->getOperand(0)); };
    return llvm::TypeSwitch<Operation *, mlir::Value>(op)
        .Case(
            [&](vt::BroadcastOp it) { return b.broadcast(input(), shape, shifted(it.getAxes())); })
        .Case([&](vt::TransposeOp it) { return b.transpose(input(), shifted(it.getAxes())); })
        .Case([&](vt::ReshapeOp) { return b.reshape(input(), shape); })
        .Case(
            [&](vt::WindowOp it) { return b.window(input(), shape, shiftedIndices(it.getMap())); })
        .Case(
            [&](vt::SpreadOp it) { return b.spread(input(), shape, shiftedIndices(it.getMap())); })
        .Case([&](vt::GatherOp it) {
          auto shared = static_cast<int64_t>(it.getShared());
          return shared == 0 && !cases_.contains(it.getTable())
                     ? b.gather(it.getTable(), all(it.getIds()))
                     : b.gather(input(), all(it.getIds()), shared + 1);
        })
        .Case([&](vt::ScatterAddOp it) {
          auto shared = static_cast<int64_t>(it.getShared()) + 1;
          return b.scatterAdd(input(), all(it.getIds()), shape[shared], shared);
        })
        .Case([&](vt::ReduceOp it) -> mlir::Value {
          vt::Shape axes = shifted(it.getAxes());
          return vt::ReduceOp::create(b, typeOfAll(it), it.getKind(), input(),
                                      ArrayRef(axes).drop_front(), mlir::Value());
        })
        .Case([&](vt::ContractOp it) { return applyContract(it); })
        .Default([](Operation *) -> mlir::Value {
          throw Error("`vmap` cannot repeat work that was done outside the step");
        });
  }

  /// A factor that all cases share simply lacks the new loop.
  mlir::Value applyContract(vt::ContractOp op) {
    auto factor = [&](mlir::Value one, ArrayRef<int64_t> loops) {
      std::pair result(cases_.lookup(one), shifted(loops));
      if (!result.first) {
        result.first = one;
        result.second.erase(result.second.begin());
      }
      return result;
    };
    auto [lhs, lhsLoops] = factor(op.getLhs(), op.getLhsLoops());
    auto [rhs, rhsLoops] = factor(op.getRhs(), op.getRhsLoops());
    return tape_.builder().contract(lhs, lhsLoops, rhs, rhsLoops, vt::rankOf(op) + 1);
  }

  /// The loop stays one loop, and each turn serves all cases.
  Tensors applyScan(vt::ScanOp scan) {
    vt::OpenScan open = vt::openScan(tape_.builder(), scan);
    Cases inside;
    auto widen = [&](mlir::Value &placeholder) {
      mlir::Value wide = tape_.placeholder(shapeOfAll(placeholder), vt::elementOf(placeholder));
      inside[std::exchange(placeholder, wide)] = wide;
    };
    open.initial = all(open.initial);
    llvm::for_each(open.carried, widen);
    for (auto [sequence, item] : llvm::zip_equal(open.sequences, open.items))
      if (cases_.contains(sequence)) {
        sequence = tape_.builder().moveAxis(all(sequence), 0, 1);
        widen(item);
      }
    for (mlir::Value captured : scan.getCaptures())
      if (cases_.contains(captured))
        inside[captured] = all(captured);

    size_t carried = open.next.size();
    llvm::append_range(open.next, open.outputs);
    open.next = batch(tape_, count_, std::move(inside), open.next);
    open.outputs.assign(open.next.begin() + carried, open.next.end());
    open.next.truncate(carried);
    llvm::for_each(scan.getResults(), [&](mlir::Value result) { shapeOfAll(result); });

    Tensors results = vt::closeScan(tape_.builder(), open).getResults();
    for (mlir::Value &output : llvm::drop_begin(results, carried))
      output = tape_.builder().moveAxis(output, 1, 0);
    return results;
  }

  Tape &tape_;
  int64_t count_;
  Cases cases_;
  llvm::DenseSet<Operation *> varying_;
};

} // namespace

Tensors batch(Tape &tape, int64_t count, Cases cases, ArrayRef<mlir::Value> results) {
  return Batcher(tape, count, std::move(cases)).run(results);
}

} // namespace voltaic::frontend
