#include "compiler/tiling/SlicedRegion.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

int64_t elementsOf(const Barrier &barrier) {
  return vt::typeOf(barrier.use->get()).getNumElements();
}

} // namespace

std::optional<Barrier> SlicedRegion::sourceOf(Barrier barrier, bool detaches) const {
  SmallVector<Barrier> path{barrier};
  Operation *source = barrier.use->get().getDefiningOp();
  while (isView(source)) {
    std::optional<vt::Shape> axes = operandAxesOf(source->getResult(0), path.back().axis, count);
    if (!axes || axes->front() == kInvariant)
      return std::nullopt;
    path.push_back({&source->getOpOperand(0), axes->front()});
    source = source->getOperand(0).getDefiningOp();
  }
  if (!ops.contains(source) || source->getNumOperands() == 0)
    return std::nullopt;
  auto smallest = std::ranges::min_element(path.rbegin(), path.rend(), {}, elementsOf);
  if (!detaches)
    return *smallest;
  for (const Barrier &step : llvm::make_range(path.begin() + 1, smallest.base())) {
    Operation *view = OpBuilder(step.use->getOwner()).clone(*step.use->getOwner());
    barrier.use->set(view->getResult(0));
    barrier = {&view->getOpOperand(0), step.axis};
  }
  return barrier;
}

int64_t SlicedRegion::elementsBefore(const Sum &sum) const {
  int64_t elements = 0;
  for (auto [operand, axis] : llvm::zip(sum.op->getOpOperands(), sum.axes))
    if (std::optional<Barrier> source = sourceOf({&operand, axis}, /*detaches=*/false))
      elements += elementsOf(*source);
  return elements;
}

void SlicedRegion::settle(function_ref<bool(const Sum &)> runsOnce) {
  for (const Sum &sum : std::exchange(sums, {})) {
    if (runsOnce(sum))
      for (auto [operand, axis] : llvm::zip(sum.op->getOpOperands(), sum.axes))
        barriers.push_back({&operand, axis});
    else
      sums.push_back(sum);
  }
  for (const Barrier &barrier : std::exchange(barriers, {}))
    if (std::optional<Barrier> source = sourceOf(barrier, /*detaches=*/true))
      barriers.push_back(*source);
}

} // namespace voltaic::tiling
