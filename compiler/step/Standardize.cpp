#include "compiler/step/Standardize.h"

#include "compiler/analysis/BatchAnalysis.h"

namespace voltaic::step {
namespace {

using vt::Elementwise;

/// A tensor, and the loop of the product that each of its axes follows.
struct Indexed {
  mlir::Value tensor;
  vt::Shape loops;

  /// Puts the axes in the order that their loops have in `order`.
  Indexed sorted(vt::GraphBuilder &b, llvm::ArrayRef<int64_t> order) const {
    vt::Shape axes;
    vt::Shape moved;
    for (int64_t loop : order)
      if (const auto *found = llvm::find(loops, loop); found != loops.end()) {
        axes.push_back(found - loops.begin());
        moved.push_back(loop);
      }
    return {b.transpose(tensor, axes), moved};
  }

  /// Repeats the tensor along the loops that only `like` has.
  mlir::Value spreadOver(vt::GraphBuilder &b, const Indexed &like) const {
    const Indexed own = sorted(b, like.loops);
    auto axes = llvm::map_to_vector(own.loops, [&](int64_t loop) -> int64_t {
      return llvm::find(like.loops, loop) - like.loops.begin();
    });
    return b.broadcast(own.tensor, vt::shapeOf(like.tensor), axes);
  }
};

/// The value outside the scans that capture `value`. A `grad` in a scan follows only the ops in it.
mlir::Value outsideScans(mlir::Value value) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  auto scan = llvm::dyn_cast<vt::ScanOp>(value.getParentBlock()->getParentOp());
  if (!argument || !scan || llvm::any_of(value.getUsers(), llvm::IsaPred<vt::GradOp>) ||
      argument.getArgNumber() < scan.getCarriedCount() + scan.getSequences().size())
    return value;
  return outsideScans(scan.getOperand(argument.getArgNumber()));
}

struct Standardized {
  Indexed weight, mean, spread;
};

/// The first `outputAxes` axes of `weight` are those of the layer's outputs.
Standardized standardize(vt::GraphBuilder &b, const Indexed &weight, int64_t outputAxes) {
  constexpr float kLeastSpread = 0x1p-10F;
  const auto outputs = llvm::to_vector(llvm::seq(outputAxes));
  auto count =
      static_cast<float>(llvm::product_of(vt::shapeOf(weight.tensor).take_front(outputAxes)));
  mlir::Value fixed = b.apply(Elementwise::StopGradient, weight.tensor);
  mlir::Value mean = b.apply(Elementwise::Div, {b.sum(fixed, outputs), b.floatConstant(count)});
  mlir::Value distances =
      b.sum(b.apply(Elementwise::Abs, b.apply(Elementwise::Sub, {fixed, mean})), outputs);
  mlir::Value greatest = b.max(distances, llvm::to_vector(llvm::seq(vt::rankOf(distances))));
  mlir::Value one = b.floatConstant(1);
  mlir::Value spread = b.apply(Elementwise::Max, {b.apply(Elementwise::Div, {distances, greatest}),
                                                  b.floatConstant(kLeastSpread)});
  spread = b.apply(Elementwise::Select,
                   {b.apply(Elementwise::Eq, {greatest, b.floatConstant(0)}), one, spread});
  mlir::Value centered = b.apply(Elementwise::Sub, {weight.tensor, mean});
  mlir::Value scaled =
      b.apply(Elementwise::Mul, {centered, b.apply(Elementwise::Div, {one, spread})});
  const vt::Shape inputs(llvm::drop_begin(weight.loops, outputAxes));
  return {{scaled, weight.loops}, {mean, inputs}, {spread, inputs}};
}

} // namespace

void standardizeWeight(vt::ContractOp product) {
  Indexed input{product.getLhs(), vt::Shape(product.getLhsLoops())};
  Indexed weight{product.getRhs(), vt::Shape(product.getRhsLoops())};
  if (product.getInt8() == vt::Factor::Lhs)
    std::swap(input, weight);

  // Outside its scans, the weight is rewritten once, and its gradient stays one product.
  weight.tensor = outsideScans(weight.tensor);
  vt::GraphBuilder early(product.getLoc(),
                         weight.tensor.getParentBlock()->findAncestorOpInBlock(*product));
  vt::Shape order = weight.loops;
  const auto *outputsEnd = std::stable_partition(order.begin(), order.end(), [&](int64_t loop) {
    return !llvm::is_contained(input.loops, loop);
  });
  auto [scaled, mean, spread] =
      standardize(early, weight.sorted(early, order), outputsEnd - order.begin());
  for (Indexed *each : {&scaled, &mean, &spread})
    each->tensor = vt::captureIn(product->getBlock(), each->tensor);

  vt::GraphBuilder b(product);
  const int64_t rank = vt::rankOf(product);
  vt::Shape summed;
  Indexed offset;
  for (auto [axis, loop] : llvm::enumerate(input.loops))
    loop < rank ? offset.loops.push_back(loop) : summed.push_back(static_cast<int64_t>(axis));
  offset.tensor =
      b.sum(b.apply(Elementwise::Mul, {input.tensor, mean.spreadOver(b, input)}), summed);
  mlir::Value varying =
      b.contract(b.apply(Elementwise::Mul, {input.tensor, spread.spreadOver(b, input)}),
                 input.loops, scaled.tensor, scaled.loops, rank);
  varying.getDefiningOp<vt::ContractOp>().setInt8(vt::Factor::Rhs);
  mlir::Value offsets = offset.spreadOver(b, {varying, llvm::to_vector(llvm::seq(rank))});
  product.replaceAllUsesWith(b.apply(Elementwise::Add, {varying, offsets}));
  product.erase();
}

} // namespace voltaic::step
