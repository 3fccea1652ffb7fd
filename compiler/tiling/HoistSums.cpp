// A scan that sums over the batch in each iteration becomes three steps with the same bits: a scan
// that stacks the sums' operands, one sum for all iterations, and a scan that uses the results.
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

bool isBatchSum(Operation &op) {
  std::optional<Sum> sum = Sum::of(&op);
  return sum && sum->live;
}

void hoistFrom(vt::ScanOp scan) {
  vt::GraphBuilder builder(scan);
  Operation *start = vt::placeholder(builder, builder.getI1Type()).getDefiningOp();
  const vt::OpenScan open = vt::openScan(builder, scan);
  vt::OpenScan rows = open;
  std::vector<Sum> sums;
  for (Operation &op : llvm::make_range(start->getIterator(), scan->getIterator()))
    if (std::optional<Sum> sum = Sum::of(&op); sum && sum->live) {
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

} // namespace

void hoistBatchSums(Block &block) {
  for (vt::ScanOp scan : llvm::to_vector(block.getOps<vt::ScanOp>())) {
    Block &body = scan.getBody().front();
    hoistBatchSums(body);
    vt::eraseDeadOps(body);
    if (llvm::any_of(body, isBatchSum))
      hoistFrom(scan);
  }
}

} // namespace voltaic::tiling
