#include "compiler/frontend/Batching.h"

#include "compiler/ir/Scan.h"

#include <llvm/ADT/ScopeExit.h>

namespace voltaic::frontend {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using Tensors = llvm::SmallVector<mlir::Value>;

class Batcher {
public:
  Batcher(Tape &tape, mlir::Location call, vt::MappedAxisAttr axis, Cases cases)
      : tape_(tape), call_(call), axis_(axis), cases_(std::move(cases)) {}

  /// `scan` is the op whose body is being batched, if there is one.
  Tensors run(ArrayRef<mlir::Value> results, Operation *scan = nullptr) {
    llvm::SmallVector<Operation *> ops = findVarying(results);
    while (separateGradients(ops))
      ops = findVarying(results);
    for (Operation *op : ops) {
      setOrigin(op);
      Tensors batched = apply(op);
      for (auto [result, all] : llvm::zip_equal(op->getResults(), batched))
        cases_[result] = all;
    }
    setOrigin(scan);
    return all(results);
  }

private:
  /// New ops do for all cases what `op` does for one. Without an op, they belong to the call.
  void setOrigin(Operation *op) {
    if (!op)
      return tape_.builder().setOrigin(call_);
    llvm::SmallVector<vt::MappedAxisAttr> axes = vt::mappedAxesOf(op);
    // Of directly nested calls with equally many cases, only the outer one is offered to tiling.
    if (!axes.empty() && axes.front().getCount() == axis_.getCount())
      axes.erase(axes.begin());
    axes.insert(axes.begin(), axis_);
    tape_.builder().setOrigin(mlir::CallSiteLoc::get(op->getLoc(), call_), axes);
  }

  /// The ops that `results` need and that differ from case to case, in program order.
  llvm::SmallVector<Operation *> findVarying(ArrayRef<mlir::Value> results) {
    varying_ = vt::findDependents(Tensors(cases_.keys()));
    return vt::findProducers(
        results, [&](mlir::Value one) { return !varying_.contains(one.getDefiningOp()); });
  }

  /// Each case has its own gradient for a tensor that all cases share, so each needs its own copy
  /// of the tensor. Returns whether it added any.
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
    vt::Shape shape{axis_.getCount()};
    llvm::append_range(shape, vt::shapeOf(one));
    checkShape(shape);
    return shape;
  }

  mlir::Value all(mlir::Value one) {
    if (mlir::Value known = cases_.lookup(one))
      return known;
    return tape_.builder().broadcastTo(one, shapeOfAll(one));
  }
  Tensors all(mlir::ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](mlir::Value one) { return all(one); });
  }

  Tensors apply(Operation *op) {
    for (mlir::Value result : op->getResults())
      shapeOfAll(result);
    if (auto scan = llvm::dyn_cast<vt::ScanOp>(op))
      return applyScan(scan);
    auto indexed = llvm::dyn_cast<vt::IndexedOp>(op);
    if (!indexed && !llvm::isa<vt::GradOp>(op))
      throw Error("`vmap` cannot repeat work that was done outside the step");
    auto sum = llvm::dyn_cast<vt::SumOp>(op);
    Tensors operands(op->getOperands().drop_back(sum && sum.getLive() ? 1 : 0));
    for (auto [index, operand] : llvm::enumerate(operands))
      if (cases_.contains(operand) || !indexed || !indexed.mayLackOuterLoop(index))
        operand = all(operand);
    return tape_.builder().vectorize(op, axis_.getCount(), operands)->getResults();
  }

  /// The loop stays one loop, and each iteration serves all cases.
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
    open.next = Batcher(tape_, call_, axis_, std::move(inside)).run(open.next, scan);
    open.outputs.assign(open.next.begin() + carried, open.next.end());
    open.next.truncate(carried);

    Tensors results = vt::closeScan(tape_.builder(), open).getResults();
    for (mlir::Value &output : llvm::drop_begin(results, carried))
      output = tape_.builder().moveAxis(output, 1, 0);
    return results;
  }

  Tape &tape_;
  mlir::Location call_;
  vt::MappedAxisAttr axis_;
  Cases cases_;
  llvm::DenseSet<Operation *> varying_;
};

} // namespace

Tensors batch(Tape &tape, int64_t count, Cases cases, ArrayRef<mlir::Value> results) {
  auto call = llvm::cast<mlir::FileLineColLoc>(tape.location());
  auto axis = vt::MappedAxisAttr::get(call.getContext(), count, call.getFilename(), call.getLine(),
                                      call.getColumn());
  // Recording may go on after an error, and must not inherit the axis.
  llvm::scope_exit restore([&builder = tape.builder(), call] { builder.setOrigin(call); });
  return Batcher(tape, call, axis, std::move(cases)).run(results);
}

} // namespace voltaic::frontend
