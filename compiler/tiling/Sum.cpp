#include "compiler/tiling/Sum.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace voltaic::tiling {

using vt::Elementwise;

std::optional<Sum> Sum::of(Operation *op) {
  if (vt::Part::of(op))
    return std::nullopt;
  if (auto product = dyn_cast<vt::ContractOp>(op)) {
    int64_t loop = vt::rankOf(product);
    vt::Shape sizes = product.getLoopSizes();
    if (std::ssize(sizes) == loop)
      return std::nullopt;
    auto axisIn = [&](ArrayRef<int64_t> loops) { return llvm::find(loops, loop) - loops.begin(); };
    return Sum{op,
               {axisIn(product.getLhsLoops()), axisIn(product.getRhsLoops())},
               llvm::product_of(ArrayRef(sizes).drop_front(loop)),
               product.getLive()};
  }
  if (auto scatter = dyn_cast<vt::ScatterAddOp>(op)) {
    int64_t shared = scatter.getSharedAttr().getInt();
    ArrayRef<int64_t> places = vt::shapeOf(scatter.getIds()).drop_front(shared);
    if (places.empty())
      return std::nullopt;
    return Sum{op, {shared, shared}, llvm::product_of(places), scatter.getLive()};
  }
  auto reduce = dyn_cast<vt::ReduceOp>(op);
  if (!reduce || reduce.getKind() != vt::Reduction::SumChains)
    return std::nullopt;
  return Sum{op,
             {reduce.getAxes().front()},
             vt::typeOf(reduce.getInput()).getNumElements() / vt::typeOf(reduce).getNumElements(),
             reduce.getLive()};
}

Terms::Terms(vt::GraphBuilder &builder, const Sum &sum, Slicer &slicer)
    : builder(builder), sum(sum) {
  for (auto [operand, axis] : llvm::zip(sum.op->getOperands(), sum.axes))
    factors.push_back(slicer.slice(operand, axis));
  Counter n(builder);
  Value before = n(Elementwise::Mul, slicer.first, sum.terms / slicer.count);
  earlier = n(Elementwise::And, before, vt::kChainLength - 1);
  Value leading = sum.live ? n.least(sum.live, n(sum.leading())) : n(sum.leading());
  live = n(Elementwise::Sub, n(Elementwise::Mul, leading, sum.terms / sum.leading()), before);
}

Value Terms::add(Value begin, Value end, Value start, vt::Part part) const {
  SmallVector<Value> operands{begin, Counter(builder).least(end, live)};
  part.hasStart = start != nullptr;
  if (start)
    operands.push_back(start);
  Operation *copy = builder.clone(*sum.op);
  copy->setOperands(0, factors.size(), factors);
  TypeSwitch<Operation *>(copy).Case<vt::ContractOp, vt::ReduceOp, vt::ScatterAddOp>(
      [&](auto typed) {
        typed.getLiveMutable().clear();
        typed.getPartMutable().assign(operands);
      });
  part.attachTo(copy);
  return copy->getResult(0);
}

} // namespace voltaic::tiling
