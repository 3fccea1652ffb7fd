// The derivatives of windows, and of convolutions, which are contractions of windows.
#include "compiler/autograd/Rules.h"
#include "compiler/ir/Indices.h"

using namespace mlir;

namespace voltaic::vt {
namespace {

/// An operand of the contraction that gives the gradient, which is read through a window.
struct Convolved {
  /// The axis of `loop` is replaced by two axes, of the loops `image` and `tap`, where `image =
  /// start + step * loop + tapStep * tap`. If no value of `loop` fits, the window reads zero.
  struct Exchange {
    int64_t loop, image, tap;
    int64_t start, step, tapStep;
  };

  Value tensor;
  Shape loops;
  SmallVector<Exchange> exchanges = {};

  bool has(int64_t loop) const { return llvm::is_contained(loops, loop); }

  /// Builds the window, and returns it with its loops.
  std::pair<Value, Shape> build(GraphBuilder &b, ArrayRef<int64_t> sizes) const {
    Shape newLoops = loops;
    Shape dilatedShape(shapeOf(tensor));
    Indices dilation(b.getMultiDimIdentityMap(loops.size()).getResults());
    Indices indices = dilation;
    for (const Exchange &exchange : exchanges) {
      auto axis = llvm::find(loops, exchange.loop) - loops.begin();
      dilation[axis] = dilation[axis] * std::abs(exchange.step);
      dilatedShape[axis] = (dilatedShape[axis] - 1) * std::abs(exchange.step) + 1;
      AffineExpr tap = b.getAffineDimExpr(newLoops.size());
      indices[axis] =
          (indices[axis] - tap * exchange.tapStep - exchange.start) * (exchange.step < 0 ? -1 : 1);
      newLoops[axis] = exchange.image;
      newLoops.push_back(exchange.tap);
    }
    auto shape = llvm::map_to_vector(newLoops, [&](int64_t loop) { return sizes[loop]; });
    return {b.window(b.spread(tensor, dilatedShape, dilation), shape, indices), newLoops};
  }
};

} // namespace

Value pullBackWindow(GraphBuilder &b, WindowOp op, Value dy) {
  // Overlapping patches are spread into separate planes, one for each tap, which are then added.
  Indices indices(op.getMap().getResults());
  Shape shape;
  Indices taps;
  for (int64_t tap : findTaps(indices, shapeOf(op))) {
    shape.push_back(shapeOf(op)[tap]);
    taps.push_back(b.getAffineDimExpr(tap));
  }
  indices.insert(indices.begin(), taps.begin(), taps.end());
  llvm::append_range(shape, shapeOf(op.getInput()));
  return b.sum(b.spread(dy, shape, indices), llvm::to_vector(llvm::seq(std::ssize(taps))));
}

Value pullBackConvolution(GraphBuilder &b, ContractOp op, unsigned operand, Value dy) {
  auto window = op->getOperand(operand).getDefiningOp<WindowOp>();
  ArrayRef<AffineExpr> indices = window.getMap().getResults();
  if (op.getLive() || !llvm::all_of(indices, isLinear) ||
      findTaps(indices, shapeOf(window)).empty())
    return {};
  ArrayRef<int64_t> own = operand == 0 ? op.getLhsLoops() : op.getRhsLoops();
  Convolved output{dy, llvm::to_vector(llvm::seq(rankOf(dy)))};
  Convolved filter{op->getOperand(1 - operand),
                   Shape(operand == 0 ? op.getRhsLoops() : op.getLhsLoops())};

  Shape sizes = op.getLoopSizes();
  auto addLoop = [&](int64_t size) {
    sizes.push_back(size);
    return std::ssize(sizes) - 1;
  };
  auto along = [&](int64_t loop) { return b.getAffineDimExpr(loop); };
  Shape resultLoops, taps, seen;
  std::optional<size_t> phasesAt;
  // The place in the image of each element of the result, in terms of the loops.
  Indices placement;
  for (auto [index, imageSize] : llvm::zip_equal(indices, shapeOf(window.getInput()))) {
    LinearIndex linear(index, own.size());
    SmallVector<std::pair<int64_t, int64_t>> moving;
    for (auto [loop, step] : llvm::zip_equal(own, linear.steps))
      if (step != 0)
        seen.push_back(moving.emplace_back(loop, step).first);
    if (moving.size() <= 1) {
      placement.push_back(moving.empty()
                              ? b.getAffineConstantExpr(linear.start)
                              : along(moving[0].first) * moving[0].second + linear.start);
      if (!moving.empty())
        resultLoops.push_back(moving[0].first);
      continue;
    }
    // One loop belongs to the output alone, and the other to the filter alone.
    llvm::sort(moving);
    if (moving.size() > 2 || filter.has(moving[0].first) || output.has(moving[1].first))
      return {};
    // In the derivative of a weight gradient, the "filter" is by far the larger.
    bool swaps = sizes[moving[1].first] > 4 * sizes[moving[0].first];
    auto [loop, step] = moving[swaps];
    auto [tap, tapStep] = moving[!swaps];
    phasesAt = phasesAt.value_or(resultLoops.size());
    // With a stride, only every `step`th tap reaches a pixel. Pixels that share their taps make a
    // phase, and each phase is a convolution without gaps.
    int64_t stride = std::max<int64_t>(step, 1);
    int64_t phaseTaps = llvm::divideCeilSigned(sizes[tap], stride);
    int64_t first = std::max<int64_t>(-linear.start, 0) / stride;
    int64_t end = std::min(sizes[loop] + phaseTaps - 1,
                           llvm::divideCeilSigned(imageSize - linear.start, stride));
    if (step > 1 && tapStep == 1 && !swaps && first < end) {
      int64_t place = addLoop(end - first);
      int64_t phase = addLoop(std::min(step, sizes[tap]));
      taps.push_back(addLoop(phaseTaps));
      output.exchanges.push_back({loop, place, taps.back(), -first, 1, 1});
      filter.exchanges.push_back({tap, phase, taps.back(), 0, 1, -step});
      resultLoops.insert(resultLoops.begin() + (*phasesAt)++, phase);
      resultLoops.push_back(place);
      placement.push_back((along(place) + first) * step + along(phase) + linear.start);
      continue;
    }
    resultLoops.push_back(addLoop(imageSize));
    (swaps ? filter : output)
        .exchanges.push_back({loop, resultLoops.back(), tap, linear.start, step, tapStep});
    taps.push_back(tap);
    placement.push_back(along(resultLoops.back()));
  }
  if (!std::ranges::is_permutation(seen, own))
    return {};

  Shape order = resultLoops;
  llvm::append_range(order, taps);
  for (int64_t loop : llvm::seq(rankOf(dy)))
    if (!llvm::is_contained(own, loop))
      order.push_back(loop);
  auto [lhs, lhsLoops] = output.build(b, sizes);
  auto [rhs, rhsLoops] = filter.build(b, sizes);
  for (int64_t &loop : llvm::concat<int64_t>(lhsLoops, rhsLoops))
    loop = llvm::find(order, loop) - order.begin();
  Indices axisOfLoop(sizes.size(), b.getAffineConstantExpr(0));
  for (auto [axis, loop] : llvm::enumerate(resultLoops))
    axisOfLoop[loop] = b.getAffineDimExpr(axis);
  for (AffineExpr &index : placement)
    index = index.replaceDims(axisOfLoop);
  Value phases = b.contract(lhs, lhsLoops, rhs, rhsLoops, std::ssize(resultLoops));
  if (op.getInt8())
    phases.getDefiningOp<ContractOp>().setInt8(Factor::Rhs);
  return b.spread(phases, shapeOf(window.getInput()), placement);
}

} // namespace voltaic::vt
