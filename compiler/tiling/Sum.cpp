#include "compiler/tiling/Sum.h"

using namespace mlir;

namespace voltaic::tiling {

using vt::Elementwise;

std::optional<Sum> Sum::of(Operation *op) {
  auto reduce = dyn_cast<vt::ReduceOp>(op);
  if (!isa<vt::SumOp>(op) || vt::Part::of(op) ||
      (reduce && reduce.getKind() != vt::Reduction::SumChains))
    return std::nullopt;
  const vt::IterationSpace space = cast<vt::IndexedOp>(op).getIterationSpace();
  if (space.reducedSizes().empty())
    return std::nullopt;
  Sum sum{op, {}, llvm::product_of(space.reducedSizes()), cast<vt::SumOp>(op).getLive()};
  for (const vt::IndexMap &operand : ArrayRef(space.operands).drop_back(sum.live ? 1 : 0))
    sum.axes.push_back(space.axisOf(operand, space.parallelLoops, 1, vt::Match::Exact).value());
  return sum;
}

Value Sum::countLiveTerms(vt::GraphBuilder &builder) const {
  IntBuilder n(builder);
  return n(Elementwise::Mul, live ? n.min(live, n(leading())) : n(leading()), terms / leading());
}

Terms::Terms(vt::GraphBuilder &builder, const Sum &sum, Slicer &slicer)
    : builder(builder), sum(sum) {
  for (auto [operand, axis] : llvm::zip(sum.op->getOperands(), sum.axes))
    factors.push_back(slicer.slice(operand, axis));
  IntBuilder n(builder);
  Value before = n(Elementwise::Mul, slicer.first, sum.terms / slicer.count);
  earlier = n(Elementwise::And, before, vt::kChainLength - 1);
  live = n(Elementwise::Sub, sum.countLiveTerms(builder), before);
}

Value Terms::add(Value begin, Value end, Value start, vt::Part part) const {
  SmallVector<Value> operands{begin, IntBuilder(builder).min(end, live)};
  part.hasStart = start != nullptr;
  if (start)
    operands.push_back(start);
  auto copy = cast<vt::SumOp>(builder.clone(*sum.op));
  copy->setOperands(0, factors.size(), factors);
  copy.getLiveMutable().clear();
  copy.getPartMutable().assign(operands);
  part.attachTo(copy);
  return copy->getResult(0);
}

} // namespace voltaic::tiling
