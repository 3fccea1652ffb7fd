#include "compiler/tiling/Cuts.h"

#include "compiler/ir/GraphPass.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

int64_t elementsOf(const Cut &cut) { return vt::typeOf(cut.use->get()).getNumElements(); }

} // namespace

std::optional<Cut> Work::sourceOf(Cut cut, bool detaches) const {
  SmallVector<Cut> path{cut};
  Operation *source = cut.use->get().getDefiningOp();
  while (isView(source)) {
    std::optional<vt::Shape> links = linksOf(source->getResult(0), path.back().axis, count);
    if (!links || links->front() == kWhole)
      return std::nullopt;
    path.push_back({&source->getOpOperand(0), links->front()});
    source = source->getOperand(0).getDefiningOp();
  }
  if (!ops.contains(source) || source->getNumOperands() == 0)
    return std::nullopt;
  auto smallest = std::ranges::min_element(path.rbegin(), path.rend(), {}, elementsOf);
  if (!detaches)
    return *smallest;
  for (const Cut &step : llvm::make_range(path.begin() + 1, smallest.base())) {
    Operation *view = OpBuilder(step.use->getOwner()).clone(*step.use->getOwner());
    cut.use->set(view->getResult(0));
    cut = {&view->getOpOperand(0), step.axis};
  }
  return cut;
}

void Work::cutBefore(const Sum &sum) {
  for (auto [operand, axis] : llvm::zip(sum.op->getOpOperands(), sum.axes))
    cuts.push_back({&operand, axis});
}

int64_t Work::elementsBefore(const Sum &sum) const {
  int64_t elements = 0;
  for (auto [operand, axis] : llvm::zip(sum.op->getOpOperands(), sum.axes))
    if (std::optional<Cut> source = sourceOf({&operand, axis}, /*detaches=*/false))
      elements += elementsOf(*source);
  return elements;
}

void Work::settle(function_ref<bool(const Sum &)> runsOnce) {
  for (const Sum &sum : std::exchange(sums, {})) {
    if (runsOnce(sum))
      cutBefore(sum);
    else
      sums.push_back(sum);
  }
  for (const Cut &cut : std::exchange(cuts, {}))
    if (std::optional<Cut> source = sourceOf(cut, /*detaches=*/true))
      cuts.push_back(*source);
}

int64_t batchRowsOf(func::FuncOp entry) {
  for (BlockArgument argument : entry.getArguments())
    if (vt::hasRole(argument, schema::isBatch) && vt::rankOf(argument) > 0)
      return vt::shapeOf(argument).front();
  return 0;
}

Work findBatchWork(func::FuncOp entry) {
  Block &block = entry.front();
  hoistBatchSums(block);
  vt::eraseDeadOps(block);
  Work work{batchRowsOf(entry)};
  for (Operation &op : block) {
    if (std::optional<Sum> sum = Sum::of(&op); sum && sum->live && sum->leading() % work.count == 0)
      work.sums.push_back(*sum);
    else
      work.ops.insert(&op);
  }
  for (OpOperand &result : block.getTerminator()->getOpOperands())
    if (!entry.getResultAttr(result.getOperandNumber(), vt::kStateAttr) &&
        vt::rankOf(result.get()) > 0 && vt::shapeOf(result.get()).front() == work.count)
      work.cuts.push_back({&result, 0});
  return work;
}

} // namespace voltaic::tiling
