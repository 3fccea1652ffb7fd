// The gradient of a strided convolution's input is one contraction for all its phases, which are
// then spread into the image. So every phase has as many taps and places as the largest: a kernel
// of 3 by 3 with stride 2 multiplies 16 taps for 9, over a border that is thrown away. This cuts
// the contraction into pieces that have only what they need, and keeps the chains of their sums.
#include "compiler/ir/Indices.h"
#include "compiler/transforms/Rewrites.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::vt {
namespace {

/// With fewer channels in the sum, the kernel waits for memory and not for its arithmetic.
constexpr int64_t kMinSummedChannels = 16;
/// The further kernels must save this share of the products.
constexpr double kMinSaving = 0.2;
constexpr size_t kMaxPieces = 9;

/// A range of each loop of the contraction.
struct Piece {
  Shape starts;
  Shape sizes;
};

/// An axis of the image, whose index is `start + stride * place + phase`. The filter is read at
/// `stride * tap + phase`. The first three members are loops of the contraction.
struct PhasedAxis {
  int64_t phase, place, tap;
  int64_t start, stride, pixels, kernel;

  /// Cuts `whole` where neighbouring phases need different places or taps.
  void cut(const Piece &whole, SmallVectorImpl<Piece> &pieces) const {
    std::optional<std::array<int64_t, 3>> previous;
    for (int64_t number : llvm::seq(whole.sizes[phase])) {
      auto upTo = [&](int64_t distance, int64_t loop) {
        return std::clamp<int64_t>(llvm::divideCeilSigned(distance - number, stride), 0,
                                   whole.sizes[loop]);
      };
      std::array needs{upTo(-start, place), upTo(pixels - start, place), upTo(kernel, tap)};
      auto [first, end, taps] = needs;
      bool continues = std::exchange(previous, needs) == needs;
      if (first == end || taps == 0)
        continue;
      if (!continues) {
        Piece &piece = pieces.emplace_back(whole);
        piece.starts[phase] = number;
        piece.sizes[phase] = 0;
        piece.starts[place] = first;
        piece.sizes[place] = end - first;
        piece.sizes[tap] = taps;
      }
      ++pieces.back().sizes[phase];
    }
  }
};

/// The two loops of an index of the form `start + stride * coarse + fine`, as {coarse, fine}.
std::optional<std::pair<int64_t, int64_t>> matchCoarseAndFine(const LinearIndex &index) {
  const auto *coarse = llvm::find_if(index.steps, [](int64_t step) { return step > 1; });
  const auto *fine = llvm::find(index.steps, 1);
  if (coarse == index.steps.end() || fine == index.steps.end() ||
      llvm::count(index.steps, 0) + 2 != std::ssize(index.steps))
    return std::nullopt;
  return std::pair(coarse - index.steps.begin(), fine - index.steps.begin());
}

SmallVector<PhasedAxis, 2> findPhasedAxes(SpreadOp spread, ContractOp contract, WindowOp filter) {
  SmallVector<PhasedAxis, 2> axes;
  ArrayRef<int64_t> loops = contract.getRhsLoops();
  for (auto [index, pixels] : llvm::zip_equal(spread.getMap().getResults(), shapeOf(spread))) {
    LinearIndex pixel(index, rankOf(contract));
    auto inImage = matchCoarseAndFine(pixel);
    if (!inImage)
      continue;
    auto [place, phase] = *inImage;
    for (auto [read, kernel] :
         llvm::zip_equal(filter.getMap().getResults(), shapeOf(filter.getInput()))) {
      LinearIndex weight(read, loops.size());
      auto inKernel = matchCoarseAndFine(weight);
      if (inKernel && loops[inKernel->second] == phase &&
          loops[inKernel->first] >= rankOf(contract) && weight.start == 0 &&
          weight.steps[inKernel->first] == pixel.steps[place]) {
        axes.push_back({phase, place, loops[inKernel->first], pixel.start, pixel.steps[place],
                        pixels, kernel});
        break;
      }
    }
  }
  return axes;
}

/// Whether the terms within `kept` fall into the same chains as they do among all of `summed`.
bool keepsChains(ArrayRef<int64_t> kept, ArrayRef<int64_t> summed) {
  Shape keptStrides = computeStrides(kept);
  Shape strides = computeStrides(summed);
  int64_t previous = -1;
  for (int64_t term : llvm::seq(llvm::product_of(kept))) {
    int64_t chain = linearize(delinearize(term, keptStrides), strides) / kChainLength;
    if ((std::exchange(previous, chain) != chain) != (term % kChainLength == 0))
      return false;
  }
  return true;
}

/// The part of a factor that `piece` reads. Pieces that leave the factor's input share one padding.
Value factorOf(GraphBuilder &b, WindowOp factor, ArrayRef<int64_t> loops, const Piece &piece,
               bool sharesPadding) {
  Shape shape;
  Indices shifted;
  for (auto [axis, loop] : llvm::enumerate(loops)) {
    shape.push_back(piece.sizes[loop]);
    shifted.push_back(b.getAffineDimExpr(axis) + piece.starts[loop]);
  }
  Value input = factor.getInput();
  Indices indices = compose(factor.getMap().getResults(), shifted, shape);
  if (sharesPadding && !staysInside(indices, shape, shapeOf(input))) {
    Shape padded;
    Indices inInput;
    for (auto [axis, index] : llvm::enumerate(factor.getMap().getResults())) {
      auto [lowest, highest] = rangeOf(index, shapeOf(factor));
      padded.push_back(highest - lowest + 1);
      inInput.push_back(b.getAffineDimExpr(axis) + lowest);
      indices[axis] = indices[axis] - lowest;
    }
    input = b.window(input, padded, inInput);
  }
  return b.window(input, shape, indices);
}

} // namespace

Value splitPhases(SpreadOp op, ArrayRef<AffineExpr> inverse) {
  auto contract = op.getInput().getDefiningOp<ContractOp>();
  // In an int8 product, even a term of zero decides which others are rotated together.
  if (!contract || !contract->hasOneUse() || contract.getLive() || !contract.getPart().empty() ||
      contract.getInt8())
    return {};
  auto image = contract.getLhs().getDefiningOp<WindowOp>();
  auto filter = contract.getRhs().getDefiningOp<WindowOp>();
  if (!image || !filter || !llvm::all_of(filter.getMap().getResults(), isLinear))
    return {};

  Shape sizes = contract.getLoopSizes();
  int64_t rank = rankOf(contract);
  ArrayRef<int64_t> summed = ArrayRef(sizes).drop_front(rank);
  SmallVector<PhasedAxis, 2> axes = findPhasedAxes(op, contract, filter);
  SmallVector<Piece, 4> pieces{Piece{Shape(sizes.size(), 0), sizes}};
  int64_t channels = llvm::product_of(summed);
  for (const PhasedAxis &axis : axes) {
    channels /= sizes[axis.tap];
    for (const Piece &whole : std::exchange(pieces, {}))
      axis.cut(whole, pieces);
  }
  if (channels < kMinSummedChannels || pieces.empty() || pieces.size() > kMaxPieces)
    return {};
  double products = 0;
  for (Piece &piece : pieces) {
    for (const PhasedAxis &axis : llvm::reverse(axes))
      if (!keepsChains(ArrayRef(piece.sizes).drop_front(rank), summed))
        piece.sizes[axis.tap] = sizes[axis.tap];
    products += llvm::product_of(piece.sizes, 1.0);
  }
  if (products > (1 - kMinSaving) * llvm::product_of(sizes, 1.0))
    return {};

  // A pixel lies in one piece, and the others add +0 to a sum, which is never -0.
  GraphBuilder b(op);
  Value total;
  for (const Piece &piece : pieces) {
    Value lhs = factorOf(b, image, contract.getLhsLoops(), piece, /*sharesPadding=*/true);
    Value rhs = factorOf(b, filter, contract.getRhsLoops(), piece, /*sharesPadding=*/false);
    Value phases = b.contract(lhs, contract.getLhsLoops(), rhs, contract.getRhsLoops(), rank);
    Indices at;
    for (auto [index, start] : llvm::zip(inverse, piece.starts))
      at.push_back(index - start);
    Value pixels = b.window(phases, shapeOf(op), at);
    total = total ? b.apply(Elementwise::Add, {total, pixels}) : pixels;
  }
  return total;
}

bool skipUnreachedPixels(SpreadOp op) {
  auto onlyUserOf = [](Operation *user) {
    return user && user->hasOneUse() ? *user->user_begin() : nullptr;
  };
  auto window = dyn_cast_if_present<WindowOp>(onlyUserOf(op));
  auto contract = dyn_cast_if_present<ContractOp>(onlyUserOf(window));
  if (!contract || contract.getLhs() != window.getResult() || contract.getLive() ||
      !contract.getPart().empty() || contract.getInt8() || rankOf(op) != rankOf(op.getInput()) ||
      !llvm::all_of(window.getMap().getResults(), isLinear))
    return false;

  GraphBuilder b(contract);
  Indices gaps(op.getMap().getResults());
  Indices reads(window.getMap().getResults());
  Indices placement(b.getMultiDimIdentityMap(rankOf(contract)).getResults());
  Shape gapped(shapeOf(op));
  Shape patches(shapeOf(window));
  for (int64_t axis : llvm::seq(rankOf(op))) {
    int64_t stride = LinearIndex(gaps[axis], gaps.size()).steps[axis];
    LinearIndex read(reads[axis], patches.size());
    int64_t pixel = llvm::find(read.steps, 1) - read.steps.begin();
    if (stride < 2 || gaps[axis] != b.getAffineDimExpr(axis) * stride ||
        pixel == std::ssize(patches))
      continue;
    int64_t loop = contract.getLhsLoops()[pixel];
    int64_t common = stride;
    for (int64_t other : llvm::seq(std::ssize(patches)))
      common = other == pixel ? common : std::gcd(common, read.steps[other]);
    int64_t first = llvm::mod(-read.start, common);
    auto movesWithPixel = [&](AffineExpr index) { return index.isFunctionOfDim(pixel); };
    if (common == 1 || first >= patches[pixel] || llvm::count_if(reads, movesWithPixel) > 1 ||
        llvm::is_contained(contract.getRhsLoops(), loop))
      continue;

    reads[axis] = b.getAffineConstantExpr((read.start + first) / common);
    for (auto [other, step] : llvm::enumerate(read.steps))
      reads[axis] = reads[axis] + b.getAffineDimExpr(other) * (step == 1 ? 1 : step / common);
    gaps[axis] = b.getAffineDimExpr(axis) * (stride / common);
    gapped[axis] = llvm::divideCeilSigned(gapped[axis], common);
    patches[pixel] = llvm::divideCeilSigned(patches[pixel] - first, common);
    placement[loop] = placement[loop] * common + first;
  }
  if (ArrayRef(patches) == shapeOf(window))
    return false;
  Value reached = b.contract(b.window(b.spread(op.getInput(), gapped, gaps), patches, reads),
                             contract.getLhsLoops(), contract.getRhs(), contract.getRhsLoops(),
                             rankOf(contract));
  contract.replaceAllUsesWith(b.spread(reached, shapeOf(contract), placement));
  return true;
}

} // namespace voltaic::vt
