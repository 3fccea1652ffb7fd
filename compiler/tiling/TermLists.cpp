#include "compiler/tiling/TermLists.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

ArrayRef<int64_t> loopsOfFactor(vt::ContractOp product, size_t factor) {
  return factor == 0 ? product.getLhsLoops() : product.getRhsLoops();
}

/// The product of lists, with `outer` more axes before those of the lists and of the result.
vt::ContractOp contractLists(vt::GraphBuilder &builder, const Sum &sum, const TermLists &lists,
                             int64_t outer) {
  auto whole = cast<vt::ContractOp>(sum.op);
  const int64_t rank = vt::rankOf(whole);
  auto loopsOf = [&](size_t factor) {
    vt::Shape loops = llvm::to_vector(llvm::seq(outer));
    loops.push_back(outer + rank);
    for (int64_t loop : loopsOfFactor(whole, factor))
      if (loop < rank)
        loops.push_back(outer + loop);
    return loops;
  };
  auto product = builder.contract(lists[0], loopsOf(0), lists[1], loopsOf(1), outer + rank)
                     .getDefiningOp<vt::ContractOp>();
  product.setInt8(whole.getInt8());
  return product;
}

} // namespace

TermLists listTerms(vt::GraphBuilder &builder, const Sum &sum, ValueRange factors) {
  auto product = cast<vt::ContractOp>(sum.op);
  TermLists lists;
  for (auto [index, factor, list] : llvm::enumerate(factors, lists)) {
    ArrayRef<int64_t> loops = loopsOfFactor(product, index);
    vt::Shape order;
    vt::Shape shape{1};
    for (int64_t loop : llvm::seq(vt::rankOf(product), std::ssize(product.getLoopSizes()))) {
      order.push_back(llvm::find(loops, loop) - loops.begin());
      shape.front() *= vt::shapeOf(factor)[order.back()];
    }
    for (int64_t axis : llvm::seq(std::ssize(loops)))
      if (loops[axis] < vt::rankOf(product)) {
        order.push_back(axis);
        shape.push_back(vt::shapeOf(factor)[axis]);
      }
    list = builder.reshape(builder.transpose(factor, order), shape);
  }
  return lists;
}

Value multiplyLists(vt::GraphBuilder &builder, const Sum &sum, const TermLists &lists, Value end,
                    Value start, vt::Part part) {
  SmallVector<Value> operands{builder.intConstant(0), end};
  part.hasStart = start != nullptr;
  if (start)
    operands.push_back(start);
  vt::ContractOp product = contractLists(builder, sum, lists, 0);
  product.getPartMutable().assign(operands);
  part.attachTo(product);
  return product;
}

Value multiplyChains(vt::GraphBuilder &builder, const Sum &sum, const TermLists &lists,
                     Value places) {
  return contractLists(builder, sum,
                       {builder.gather(lists[0], places), builder.gather(lists[1], places)}, 1);
}

} // namespace voltaic::tiling
