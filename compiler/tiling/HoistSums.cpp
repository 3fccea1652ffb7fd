// A scan that sums over the batch in each turn becomes three steps with the same bits: a scan that
// stacks the sums' operands, one sum for all turns side by side, and a scan that uses the results.
#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/Cuts.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace voltaic::tiling {
namespace {

vt::Shape shifted(ArrayRef<int64_t> axes) {
  return llvm::map_to_vector(axes, [](int64_t axis) { return axis + 1; });
}

Value sumInEachTurn(vt::GraphBuilder &builder, const Sum &sum, ValueRange stacks) {
  vt::Shape shape{vt::shapeOf(stacks.front()).front()};
  llvm::append_range(shape, vt::shapeOf(sum.result()));
  Type type = vt::typeOf(sum.result()).clone(shape);
  auto withTurn = [](ArrayRef<int64_t> loops) {
    vt::Shape all = shifted(loops);
    all.insert(all.begin(), 0);
    return all;
  };
  builder.setLoc(sum.op->getLoc());
  return TypeSwitch<Operation *, Value>(sum.op)
      .Case([&](vt::ContractOp op) {
        return vt::ContractOp::create(builder, type, stacks[0], withTurn(op.getLhsLoops()),
                                      stacks[1], withTurn(op.getRhsLoops()), sum.live);
      })
      .Case([&](vt::ScatterAddOp op) {
        return vt::ScatterAddOp::create(builder, type, stacks[0], stacks[1], op.getShared() + 1,
                                        sum.live);
      })
      .Case([&](vt::ReduceOp op) {
        return vt::ReduceOp::create(builder, type, op.getKind(), stacks[0], shifted(op.getAxes()),
                                    sum.live);
      });
}

/// All that follows from `sources`.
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
  vt::GraphBuilder builder(scan.getLoc(), scan);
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
    rest.sequences.push_back(sumInEachTurn(builder, sum, stacks));
    rest.items.push_back(sum.result());
    stacks = stacks.drop_front(sum.axes.size());
  }
  builder.setLoc(scan.getLoc());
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
