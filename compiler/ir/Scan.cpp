#include "compiler/ir/Scan.h"

#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

/// The ops that depend on a placeholder. A `vt.grad` among them also needs all that lies between
/// its inputs and its output, even what does not change.
DenseSet<Operation *> findChanging(ArrayRef<Value> placeholders) {
  DenseSet<Operation *> changing = findDependents(placeholders);
  for (Operation *user : llvm::filter_to_vector(changing, llvm::IsaPred<GradOp>)) {
    auto grad = cast<GradOp>(user);
    DenseSet<Value> reached(llvm::from_range, grad.getInputs());
    for (Operation *op : findProducers(grad.getOutput(), [](Value) { return false; }))
      if (llvm::any_of(op->getOperands(), [&](Value one) { return reached.contains(one); })) {
        reached.insert_range(op->getResults());
        changing.insert(op);
      }
  }
  return changing;
}

/// The indices of the results that are used, or that a used one needs in a later iteration.
llvm::BitVector findNeededResults(ScanOp scan) {
  llvm::BitVector needed(scan.getNumResults());
  DenseSet<Value> seen;
  SmallVector<Value> pending;
  auto need = [&](unsigned index) {
    needed.set(index);
    pending.push_back(scan.getYield()->getOperand(index));
  };
  for (OpResult result : scan.getResults())
    if (!result.use_empty())
      need(result.getResultNumber());
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!seen.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp())
      llvm::append_range(pending, op->getOperands());
    else if (unsigned index = cast<BlockArgument>(value).getArgNumber();
             index < scan.getCarriedCount())
      need(index);
  }
  return needed;
}

} // namespace

SmallVector<Operation *> findProducers(ValueRange values, function_ref<bool(Value)> stops) {
  llvm::SetVector<Operation *> ops;
  for (SmallVector<Value> pending(values); !pending.empty();) {
    Value value = pending.pop_back_val();
    if (Operation *op = value.getDefiningOp(); op && !stops(value) && ops.insert(op))
      llvm::append_range(pending, op->getOperands());
  }
  auto sorted = llvm::to_vector(ops);
  llvm::sort(sorted, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return sorted;
}

DenseSet<Operation *> findDependents(ValueRange values) {
  DenseSet<Operation *> dependents;
  for (SmallVector<Value> pending(values); !pending.empty();)
    for (Operation *user : pending.pop_back_val().getUsers())
      if (dependents.insert(user).second)
        llvm::append_range(pending, user->getResults());
  return dependents;
}

ScanOp closeScan(GraphBuilder &builder, const OpenScan &open) {
  auto placeholders = llvm::to_vector(llvm::concat<const Value>(open.carried, open.items));
  auto yielded = llvm::to_vector(llvm::concat<const Value>(open.next, open.outputs));
  DenseSet<Operation *> changing = findChanging(placeholders);
  // Constants, iotas and broadcasts take no memory, so they are repeated inside, where they fuse.
  SmallVector<Operation *> ops = findProducers(yielded, [&](Value value) {
    Operation *op = value.getDefiningOp();
    return llvm::is_contained(placeholders, value) ||
           !(changing.contains(op) || isa<ConstantOp, IotaOp, BroadcastOp>(op));
  });

  auto types = llvm::to_vector(ValueRange(open.initial).getTypes());
  for (Value output : open.outputs)
    types.push_back(RankedTensorType::Builder(typeOf(output)).insertDim(open.length, 0));
  auto scan = builder.make<ScanOp>(types, open.length, open.reverse, open.initial, open.sequences,
                                   ValueRange());
  Block &body = scan.getBody().emplaceBlock();
  IRMapping inside;
  for (Value value : placeholders)
    inside.map(value, body.addArgument(value.getType(), value.getLoc()));
  auto reach = [&](Value value) {
    if (!inside.contains(value))
      inside.map(value, capture(scan, value));
    return inside.lookup(value);
  };
  auto bodyBuilder = OpBuilder::atBlockEnd(&body, builder.getListener());
  for (Operation *op : ops) {
    llvm::for_each(op->getOperands(), reach);
    bodyBuilder.clone(*op, inside);
  }
  NextOp::create(bodyBuilder, scan.getLoc(), llvm::map_to_vector(yielded, reach));
  return scan;
}

OpenScan openScan(GraphBuilder &builder, ScanOp scan) {
  OpenScan open;
  open.length = static_cast<int64_t>(scan.getLength());
  open.reverse = scan.getReverse();
  open.initial = scan.getInitial();
  open.sequences = scan.getSequences();
  IRMapping outside;
  for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments())) {
    Value value = scan.getOperand(index);
    if (index < scan.getCarriedCount())
      value = open.carried.emplace_back(placeholder(builder, argument.getType()));
    else if (scan.isSequence(index))
      value = open.items.emplace_back(placeholder(builder, argument.getType()));
    outside.map(argument, value);
  }
  for (Operation &op : scan.getBody().front().without_terminator())
    builder.clone(op, outside);
  for (auto [index, value] : llvm::enumerate(scan.getYield()->getOperands()))
    (index < scan.getCarriedCount() ? open.next : open.outputs).push_back(outside.lookup(value));
  return open;
}

Value placeholder(GraphBuilder &builder, Type type) {
  return UnrealizedConversionCastOp::create(builder, type, ValueRange()).getResult(0);
}

Value capture(ScanOp scan, Value outside) {
  for (OpOperand &captured : scan.getCapturesMutable())
    if (captured.get() == outside)
      return scan.getBody().getArgument(captured.getOperandNumber());
  scan.getCapturesMutable().append(outside);
  return scan.getBody().addArgument(outside.getType(), outside.getLoc());
}

void pruneScan(ScanOp scan) {
  llvm::BitVector unneeded = findNeededResults(scan).flip();
  Block &body = scan.getBody().front();
  scan.getYield()->eraseOperands(unneeded);
  eraseDeadOps(body);

  llvm::BitVector unread(scan.getNumOperands());
  SmallVector<Value> initial, sequences, captures;
  for (auto [index, operand] : llvm::enumerate(scan.getOperands())) {
    bool isCarried = index < scan.getCarriedCount();
    unread[index] = isCarried ? unneeded[index] : body.getArgument(index).use_empty();
    if (!unread[index])
      (isCarried ? initial : scan.isSequence(index) ? sequences : captures).push_back(operand);
  }
  if (unneeded.none() && unread.none())
    return;
  body.eraseArguments(unread);
  SmallVector<Value> kept;
  for (unsigned index : unneeded.flip().set_bits())
    kept.push_back(scan.getResult(index));

  auto pruned = GraphBuilder(scan).make<ScanOp>(ValueRange(kept).getTypes(), scan.getLength(),
                                                scan.getReverse(), initial, sequences, captures);
  pruned.getBody().takeBody(scan.getBody());
  for (auto [old, result] : llvm::zip_equal(kept, pruned.getResults()))
    old.replaceAllUsesWith(result);
  scan.erase();
}

} // namespace voltaic::vt
