// Finds the region of the batch, which is every op but the sums over the rows.
#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/SlicedRegion.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

/// The values that depend on `sources`, in this iteration or a later one.
DenseSet<Value> dependentsOf(SmallVector<Value> sources, const vt::OpenScan &open) {
  DenseSet<Value> found;
  while (!sources.empty()) {
    Value value = sources.pop_back_val();
    if (!found.insert(value).second)
      continue;
    for (Operation *user : value.getUsers())
      llvm::append_range(sources, user->getResults());
    for (auto [carried, next] : llvm::zip_equal(open.carried, open.next))
      if (next == value)
        sources.push_back(carried);
  }
  return found;
}

/// Only a sum over the batch is bounded by `live`.
std::optional<Sum> asBatchSum(Operation &op) {
  std::optional<Sum> sum = Sum::of(&op);
  return sum && sum->live ? sum : std::nullopt;
}

/// A scan that sums over the batch in each iteration becomes three steps with the same bits: a scan
/// that stacks the sums' operands, one sum for all iterations, and a scan that uses the results.
void hoistFrom(vt::ScanOp scan) {
  vt::GraphBuilder builder(scan);
  Operation *start = vt::placeholder(builder, builder.getI1Type()).getDefiningOp();
  const vt::OpenScan open = vt::openScan(builder, scan);
  vt::OpenScan rows = open;
  std::vector<Sum> sums;
  for (Operation &op : llvm::make_range(start->getIterator(), scan->getIterator()))
    if (std::optional<Sum> sum = asBatchSum(op)) {
      sums.push_back(*sum);
      llvm::append_range(rows.outputs, op.getOperands().take_front(sum->axes.size()));
    }
  DenseSet<Value> summed =
      dependentsOf(llvm::map_to_vector(sums, [](const Sum &sum) { return sum.result(); }), open);
  ValueRange first = vt::closeScan(builder, rows).getResults();

  vt::OpenScan rest = open;
  ValueRange stacks = first.drop_front(scan.getNumResults());
  for (const Sum &sum : sums) {
    builder.setOrigin(sum.op);
    rest.sequences.push_back(
        builder.vectorize(sum.op, open.length, stacks.take_front(sum.axes.size()))->getResult(0));
    rest.items.push_back(sum.result());
    stacks = stacks.drop_front(sum.axes.size());
  }
  builder.setOrigin(scan);
  ValueRange second = vt::closeScan(builder, rest).getResults();
  for (auto [index, yielded] : llvm::enumerate(llvm::concat<const Value>(open.next, open.outputs)))
    scan.getResult(index).replaceAllUsesWith((summed.contains(yielded) ? second : first)[index]);
}

/// Takes each sum over the batch out of the scans in `block`, so that they treat rows one by one.
void hoistBatchSums(Block &block) {
  for (vt::ScanOp scan : llvm::to_vector(block.getOps<vt::ScanOp>())) {
    Block &body = scan.getBody().front();
    hoistBatchSums(body);
    vt::eraseDeadOps(body);
    if (llvm::any_of(body, [](Operation &op) { return asBatchSum(op).has_value(); }))
      hoistFrom(scan);
  }
}

} // namespace

int64_t batchRowsOf(func::FuncOp entry) {
  for (BlockArgument argument : entry.getArguments())
    if (vt::hasRole(argument, schema::isBatch) && vt::rankOf(argument) > 0)
      return vt::shapeOf(argument).front();
  return 0;
}

SlicedRegion findBatchRegion(func::FuncOp entry) {
  Block &block = entry.front();
  hoistBatchSums(block);
  vt::eraseDeadOps(block);
  SlicedRegion region{batchRowsOf(entry)};
  for (Operation &op : block) {
    if (std::optional<Sum> sum = asBatchSum(op); sum && sum->leading() % region.count == 0)
      region.sums.push_back(*sum);
    else
      region.ops.insert(&op);
  }
  for (OpOperand &result : block.getTerminator()->getOpOperands())
    if (!entry.getResultAttr(result.getOperandNumber(), vt::kStateAttr) &&
        vt::rankOf(result.get()) > 0 && vt::shapeOf(result.get()).front() == region.count)
      region.barriers.push_back({&result, 0});
  return region;
}

} // namespace voltaic::tiling
