// The iterations of a scan without a carry are independent, so each kernel of its body should serve
// all of them in one launch. `vt-lift-scans` sees to that unless the body has a flag, live rows of
// its own, a scatter or a loop. The first two are rewritten here as ordinary ops. With the others,
// the scan gives way to ops that have one more axis, as under `vmap`.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Part.h"
#include "compiler/schedule/Segments.h"
#include "compiler/target/cuda/Policy.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// A flag is one scalar, whereas each iteration can have a maximum of its own.
void replaceAnyByMaximum(vt::ReduceOp any) {
  vt::GraphBuilder builder(any);
  Value marks = builder.convert(any.getInput(), builder.getF32Type());
  any.replaceAllUsesWith(builder.apply(
      vt::Elementwise::Lt, {builder.floatConstant(0), builder.max(marks, any.getAxes())}));
}

/// Terms of zero change no sum, so they can stand in for those beyond the live rows.
void replaceLiveByZeros(vt::SumOp sum) {
  vt::GraphBuilder builder(sum);
  const vt::IterationSpace space = cast<vt::IndexedOp>(*sum).getIterationSpace();
  for (auto [operand, map] : llvm::zip(sum->getOpOperands(), space.operands)) {
    Value terms = operand.get();
    if (!vt::elementOf(terms).isF32())
      continue;
    int64_t axis = space.axisOf(map, space.parallelLoops, 1, vt::Match::Exact).value();
    Value row =
        axis == vt::kInvariant ? builder.intConstant(0) : builder.iota(vt::shapeOf(terms), axis);
    Value isLive = builder.apply(vt::Elementwise::Lt, {row, sum.getLive()});
    operand.set(builder.apply(vt::Elementwise::Select, {isLive, terms, builder.floatConstant(0)}));
  }
  sum.getLiveMutable().clear();
}

void removeScalarsOfIterations(vt::ScanOp scan) {
  scan.walk([&](vt::SumOp sum) {
    Value live = sum.getLive();
    while (live && scan->isAncestor(live.getParentBlock()->getParentOp()) &&
           schedule::capturedAs(live))
      live = schedule::capturedAs(live);
    if (live && scan->isAncestor(live.getParentBlock()->getParentOp()))
      replaceLiveByZeros(sum);
    if (auto reduce = dyn_cast<vt::ReduceOp>(*sum);
        reduce && reduce.getKind() == vt::Reduction::Any)
      replaceAnyByMaximum(reduce);
  });
}

/// Repeats the ops of a block for `count` iterations, which lie along a new first axis.
class IterationStacker {
public:
  IterationStacker(vt::GraphBuilder &builder, int64_t count) : builder(builder), count(count) {}

  /// For each tensor that differs between the iterations, the one that holds it for all.
  DenseMap<Value, Value> stacks;

  SmallVector<Value> run(ValueRange results) {
    const DenseSet<Operation *> varying = vt::findDependents(llvm::to_vector(stacks.keys()));
    auto isKnown = [&](Value one) {
      return stacks.contains(one) || !varying.contains(one.getDefiningOp());
    };
    for (Operation *op : vt::findProducers(results, isKnown)) {
      builder.setOrigin(op);
      for (auto [one, all] : llvm::zip_equal(op->getResults(), stack(op)))
        stacks[one] = all;
    }
    return stacksOf(results);
  }

  vt::Shape shapeOfStack(Value one) const {
    vt::Shape shape{count};
    llvm::append_range(shape, vt::shapeOf(one));
    return shape;
  }

  /// Returns a placeholder for the stack of the placeholder `one`.
  Value widen(Value one) {
    return stacks[one] = vt::placeholder(builder, vt::typeOf(one).clone(shapeOfStack(one)));
  }

private:
  Value stackOf(Value one) {
    Value known = stacks.lookup(one);
    return known ? known : builder.broadcastTo(one, shapeOfStack(one));
  }
  SmallVector<Value> stacksOf(ValueRange tensors) {
    return llvm::map_to_vector(tensors, [&](Value one) { return stackOf(one); });
  }

  SmallVector<Value> stack(Operation *op) {
    if (auto scan = dyn_cast<vt::ScanOp>(op))
      return scan.getCarriedCount() > 0 ? stackInside(scan) : stackAround(scan);
    auto sum = dyn_cast<vt::SumOp>(op);
    SmallVector<Value> operands(op->getOperands().drop_back(sum && sum.getLive() ? 1 : 0));
    auto indexed = dyn_cast<vt::IndexedOp>(op);
    for (auto [index, operand] : llvm::enumerate(operands))
      if (stacks.contains(operand) || !indexed || !indexed.mayLackOuterLoop(index))
        operand = stackOf(operand);
    return builder.vectorize(op, count, operands)->getResults();
  }

  /// A recurrence stays one loop, and each of its steps serves all the iterations.
  SmallVector<Value> stackInside(vt::ScanOp scan) {
    vt::OpenScan open = vt::openScan(builder, scan);
    IterationStacker inside(builder, count);
    open.initial = stacksOf(open.initial);
    for (Value &carried : open.carried)
      carried = inside.widen(carried);
    for (auto [sequence, item] : llvm::zip_equal(open.sequences, open.items))
      if (stacks.contains(sequence)) {
        sequence = builder.moveAxis(stackOf(sequence), 0, 1);
        item = inside.widen(item);
      }
    for (Value captured : scan.getCaptures())
      if (stacks.contains(captured))
        inside.stacks[captured] = stackOf(captured);

    const size_t carried = open.next.size();
    llvm::append_range(open.next, open.outputs);
    open.next = inside.run(open.next);
    open.outputs.assign(open.next.begin() + carried, open.next.end());
    open.next.truncate(carried);
    SmallVector<Value> results = vt::closeScan(builder, open).getResults();
    for (Value &output : llvm::drop_begin(results, carried))
      output = builder.moveAxis(output, 1, 0);
    return results;
  }

  /// A scan such as attention's keeps its body as it is, since that decides how it is tiled.
  SmallVector<Value> stackAround(vt::ScanOp scan) {
    vt::OpenScan around;
    around.length = count;
    Operation *copy = scan->clone();
    for (OpOperand &operand : copy->getOpOperands())
      if (Value all = stacks.lookup(operand.get())) {
        around.sequences.push_back(all);
        operand.set(around.items.emplace_back(vt::placeholder(builder, operand.get().getType())));
      }
    around.outputs = builder.insert(copy)->getResults();
    return vt::closeScan(builder, around).getResults();
  }

  vt::GraphBuilder &builder;
  int64_t count;
};

/// Takes the iterations in as few equal blocks of at most `most` as can be. The last block is
/// filled up with iterations on zeros.
void stackIterations(vt::ScanOp scan, int64_t most) {
  vt::GraphBuilder builder(scan);
  const vt::OpenScan open = vt::openScan(builder, scan);
  vt::OpenScan blocks;
  blocks.length = llvm::divideCeilSigned(open.length, most);
  const int64_t count = llvm::divideCeilSigned(open.length, blocks.length);
  IterationStacker stacker(builder, count);
  for (auto [sequence, item] : llvm::zip_equal(open.sequences, open.items)) {
    if (blocks.length == 1) {
      stacker.stacks[item] = sequence;
      continue;
    }
    vt::Shape shape = stacker.shapeOfStack(item);
    shape.insert(shape.begin(), blocks.length);
    blocks.sequences.push_back(
        builder.reshape(builder.slice(sequence, 0, 0, blocks.length * count), shape));
    blocks.items.push_back(stacker.widen(item));
  }
  SmallVector<Value> results = blocks.outputs = stacker.run(open.outputs);
  builder.setOrigin(scan);
  if (blocks.length > 1)
    for (auto [result, all] :
         llvm::zip_equal(results, vt::closeScan(builder, blocks).getResults())) {
      vt::Shape shape(vt::shapeOf(result));
      shape.front() *= blocks.length;
      result = builder.slice(builder.reshape(all, shape), 0, 0, open.length);
    }
  scan.replaceAllUsesWith(results);
}

void vectorizeScan(vt::ScanOp scan, const GpuTarget &gpu) {
  bool canBeLifted = true;
  bool hasParts = false;
  int64_t largest = 1;
  scan.getBody().walk([&](Operation *op) {
    auto inner = dyn_cast<vt::ScanOp>(op);
    canBeLifted &= !isa<vt::ScatterAddOp, vt::SortOp, vt::SegmentSumOp>(op) &&
                   !(inner && inner.getCarriedCount() > 0);
    hasParts |= vt::Part::of(op).has_value();
    // These are computed where they are read.
    if (!isa<vt::BroadcastOp, vt::WindowOp, vt::IotaOp, vt::ConstantOp>(op))
      for (Value result : op->getResults())
        largest = std::max(largest, schedule::tensorBytesOf(result));
  });
  const int64_t most = gpu.maxTemporaryBytes / largest;
  // An iteration that is too large to run beside another fills the GPU by itself. The parts of a
  // sum belong to chunks, whose purpose is that they do not run together.
  if (hasParts || (!canBeLifted && most < 2))
    return;
  removeScalarsOfIterations(scan);
  if (!canBeLifted)
    stackIterations(scan, most);
}

} // namespace

void vectorizeScans(func::FuncOp function, const GpuTarget &gpu) {
  // The gradient of a large table had better leave its scan than gain an axis.
  if (vt::keyOf(function).kind == schema::EntryKind::Train)
    schedule::hoistScatters(function.front());
  (void)vt::forEachBlock(function.front(), [&](Block &block) {
    for (vt::ScanOp scan : llvm::to_vector(block.getOps<vt::ScanOp>()))
      if (scan.getCarriedCount() == 0)
        vectorizeScan(scan, gpu);
    vt::eraseDeadOps(block);
    return success();
  });
}

} // namespace voltaic::cuda
