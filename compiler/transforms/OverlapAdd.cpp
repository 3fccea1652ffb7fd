// Overlap-add, which is the gradient of pooling and the second half of a transposed convolution.
//
// The graph spreads patches into one plane for each tap, and sums the planes. With a stride, only
// every few taps can reach a pixel, and the other planes hold +0 there. A chain is never -0, so it
// keeps its bits without them. Each pixel therefore reads just the taps that reach it.
#include "compiler/ir/Indices.h"
#include "compiler/transforms/Rewrites.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::vt {
namespace {

/// Up to this many terms become elementwise ops, which fuse with whatever reads the image.
constexpr int64_t kMaxUnrolledTaps = 16;

/// The sums of one chain each that follow `spread`, and that alone use it and each other.
SmallVector<ReduceOp, 2> sumsAfter(SpreadOp spread) {
  SmallVector<ReduceOp, 2> sums;
  for (Value x = spread; x.hasOneUse(); x = sums.back()) {
    auto sum = dyn_cast<ReduceOp>(*x.user_begin());
    if (!sum || sum.getKind() != Reduction::SumChains || sum.getLive() || !sum.getPart().empty() ||
        typeOf(x).getNumElements() > kChainLength * typeOf(sum).getNumElements())
      break;
    sums.push_back(sum);
  }
  return sums;
}

/// An axis of the image, whose index is `start + stride * place + dilation * tap`.
struct Overlap {
  /// Two axes of the spread's result.
  int64_t plane, image;
  /// Two axes of the patches.
  int64_t place, tap;
  int64_t start, stride, dilation;

  /// The distance between the taps that reach one pixel.
  int64_t period() const { return stride / std::gcd(stride, dilation); }

  /// The place and the tap of term number `term` of `pixel`. One is out of range if it has none.
  std::pair<AffineExpr, AffineExpr> sourceOf(AffineExpr pixel, AffineExpr term,
                                             int64_t taps) const {
    AffineExpr distance = pixel - start;
    if (dilation == 1)
      return {distance.floorDiv(stride) - term, distance % stride + term * stride};
    int64_t common = std::gcd(stride, dilation);
    int64_t inverse = 0;
    while ((inverse * (dilation / common) - 1) % period() != 0)
      ++inverse;
    AffineExpr first = distance.floorDiv(common) * inverse % period();
    return {(distance - first * dilation).floorDiv(stride) - term * (dilation / common),
            first + term * period() + distance % common * taps};
  }
};

std::optional<Overlap> matchOverlap(SpreadOp op, int64_t plane) {
  ArrayRef<AffineExpr> indices = op.getMap().getResults();
  auto along = dyn_cast<AffineDimExpr>(indices[plane]);
  auto axesMovedBy = [&](int64_t loop) {
    return llvm::filter_to_vector(llvm::seq(std::ssize(indices)), [&](int64_t axis) {
      return axis != plane && indices[axis].isFunctionOfDim(loop);
    });
  };
  if (!along)
    return std::nullopt;
  int64_t tap = along.getPosition();
  Shape images = axesMovedBy(tap);
  if (images.size() != 1 || shapeOf(op)[plane] != shapeOf(op.getInput())[tap])
    return std::nullopt;
  LinearIndex index(indices[images[0]], rankOf(op.getInput()));
  Shape places = llvm::filter_to_vector(llvm::seq(rankOf(op.getInput())), [&](int64_t loop) {
    return loop != tap && index.steps[loop] != 0;
  });
  if (places.size() != 1 || axesMovedBy(places[0]) != images || index.steps[places[0]] < 0 ||
      index.steps[tap] <= 0)
    return std::nullopt;
  return Overlap{plane,           images[0], places[0], tap, index.start, index.steps[places[0]],
                 index.steps[tap]};
}

Value unrollSum(GraphBuilder &b, Value x, ArrayRef<int64_t> axes, ArrayRef<int64_t> shape) {
  Shape sizes = llvm::map_to_vector(axes, [&](int64_t axis) { return shapeOf(x)[axis]; });
  Value chain = b.floatConstant(0, shape);
  for (int64_t term : llvm::seq(llvm::product_of(sizes))) {
    Indices at(b.getMultiDimIdentityMap(shape.size()).getResults());
    for (auto [axis, index] : llvm::zip_equal(axes, delinearize(term, computeStrides(sizes))))
      at.insert(at.begin() + axis, b.getAffineConstantExpr(index));
    chain = b.apply(Elementwise::Add, {chain, sinkWindow(b, x, shape, at, /*maxProducts=*/0)});
  }
  return chain;
}

} // namespace

bool gatherOverlaps(SpreadOp op) {
  // The sums count for as long as each of their axes is a plane.
  SmallVector<ReduceOp, 2> sums;
  SmallVector<Overlap, 2> overlaps;
  Shape remaining = llvm::to_vector(llvm::seq(rankOf(op)));
  for (ReduceOp sum : sumsAfter(op)) {
    auto found = llvm::map_to_vector(
        sum.getAxes(), [&](int64_t axis) { return matchOverlap(op, remaining[axis]); });
    if (!llvm::all_of(found, [](const auto &overlap) { return overlap.has_value(); }))
      break;
    for (const std::optional<Overlap> &overlap : found) {
      overlaps.push_back(*overlap);
      llvm::erase(remaining, overlap->plane);
    }
    sums.push_back(sum);
  }
  if (sums.empty())
    return false;

  // The other axes are inverted as if the image were the places.
  GraphBuilder b(op);
  ArrayRef<int64_t> patches = shapeOf(op.getInput());
  Indices apart(op.getMap().getResults());
  Shape shape(shapeOf(op));
  for (const Overlap &overlap : overlaps) {
    apart[overlap.image] = b.getAffineDimExpr(overlap.place);
    shape[overlap.image] = patches[overlap.place];
  }
  auto [at, remainders] = Inverse(apart, patches, shape, op.getContext());
  if (!remainders.empty())
    return false;
  int64_t terms = 1;
  for (const Overlap &overlap : overlaps) {
    shape[overlap.image] = shapeOf(op)[overlap.image];
    shape[overlap.plane] = llvm::divideCeilSigned(patches[overlap.tap], overlap.period());
    terms *= shape[overlap.plane];
    std::tie(at[overlap.place], at[overlap.tap]) = overlap.sourceOf(
        b.getAffineDimExpr(overlap.image), b.getAffineDimExpr(overlap.plane), patches[overlap.tap]);
  }

  at = compose(at, b.getMultiDimIdentityMap(shape.size()).getResults(), shape);
  Value x = sinkWindow(b, op.getInput(), shape, at, kMaxUnrolledProducts / terms);
  for (ReduceOp sum : sums) {
    for (int64_t axis : llvm::reverse(sum.getAxes()))
      shape.erase(shape.begin() + axis);
    x = terms <= kMaxUnrolledTaps ? unrollSum(b, x, sum.getAxes(), shape)
                                  : b.make<ReduceOp>(typeOf(x).clone(shape), Reduction::SumChains,
                                                     x, sum.getAxes(), Value());
  }
  sums.back().replaceAllUsesWith(x);
  return true;
}

} // namespace voltaic::vt
