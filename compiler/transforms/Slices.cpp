// The gradients of slicing and of concatenation. Autograd gives each of n slices a gradient as
// large as the whole tensor, and each of n parts a chain of masks. Here both become about as much
// work and code as the slices themselves.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Indices.h"
#include "compiler/math/Scalar.h"
#include "compiler/transforms/Passes.h"

using namespace mlir;

namespace voltaic::vt {

#define GEN_PASS_DEF_SIMPLIFYSLICESPASS
#include "compiler/transforms/Passes.h.inc"

namespace {

// ---- Slices of a concatenation ----

/// Where a window or a spread reads its input, if that is a linear function of the result's axes.
std::optional<Indices> linearIndicesOf(Operation *view) {
  Indices indices;
  if (auto window = dyn_cast_if_present<WindowOp>(view)) {
    indices = Indices(window.getMap().getResults());
  } else if (auto spread = dyn_cast_if_present<SpreadOp>(view)) {
    Inverse inverse(spread.getMap().getResults(), shapeOf(spread.getInput()), shapeOf(spread),
                    view->getContext());
    if (!inverse.remainders.empty())
      return std::nullopt;
    indices = inverse.loops;
  } else {
    return std::nullopt;
  }
  return llvm::all_of(indices, isLinear) ? std::optional(indices) : std::nullopt;
}

/// The operand that `select` takes at all of `indices`, if its mask is `iota < constant`, or null.
Value onlyChoiceOf(SelectOp select, ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes) {
  auto less = select.getMask().getDefiningOp<LtOp>();
  auto iota = less ? less.getLhs().getDefiningOp<IotaOp>() : nullptr;
  std::optional<reference::Scalar> bound =
      iota ? reference::matchSplat(less.getRhs()) : std::nullopt;
  if (!bound)
    return {};
  auto [lowest, highest] = rangeOf(indices[iota.getAxis()], sizes);
  if (highest < bound->asInt())
    return select.getChosen();
  return lowest >= bound->asInt() ? select.getOther() : Value();
}

/// A spread that only crops its input reads straight from the part that the masks choose there.
void readThroughMasks(SpreadOp op) {
  ArrayRef<int64_t> sizes = shapeOf(op);
  Indices indices(AffineMap::getMultiDimIdentityMap(sizes.size(), op.getContext()).getResults());
  Value source;
  Indices place;
  for (Value tensor = op; tensor;) {
    Operation *producer = tensor.getDefiningOp();
    if (auto select = dyn_cast_if_present<SelectOp>(producer)) {
      tensor = onlyChoiceOf(select, indices, sizes);
      if (tensor)
        std::tie(source, place) = std::pair(tensor, indices);
      continue;
    }
    std::optional<Indices> inner = linearIndicesOf(producer);
    if (!inner)
      break;
    tensor = producer->getOperand(0);
    indices = compose(*inner, indices, sizes);
    if (!staysInside(indices, sizes, shapeOf(tensor)))
      break;
  }
  if (source)
    op.replaceAllUsesWith(GraphBuilder(op).window(source, sizes, place));
}

// ---- Sums of slices ----

/// A kernel may test this many slices at each point. `concat` joins as many parts at once.
constexpr size_t kMaxSlicesInSum = 8;

/// An interval along each axis.
using Box = SmallVector<Interval, 4>;

Shape sizesOf(const Box &box) {
  return llvm::map_to_vector(box, [](Interval one) { return one.highest - one.lowest + 1; });
}

Box wholeBoxOf(Value tensor) {
  return llvm::map_to_vector<4>(shapeOf(tensor),
                                [](int64_t size) { return Interval{0, size - 1}; });
}

/// A term of a sum, which is +0 outside `box`.
struct Summand {
  explicit Summand(Value tensor) : tensor(tensor), box(wholeBoxOf(tensor)) {
    auto spread = tensor.getDefiningOp<SpreadOp>();
    if (!spread)
      return;
    for (auto [interval, index] : llvm::zip_equal(box, spread.getMap().getResults())) {
      auto [lowest, highest] = rangeOf(index, shapeOf(spread.getInput()));
      interval = {std::clamp<int64_t>(lowest, 0, interval.highest),
                  std::clamp<int64_t>(highest, 0, interval.highest)};
    }
  }

  /// The elements that lie in `part`.
  Value cropTo(GraphBuilder &builder, const Box &part) const {
    auto spread = tensor.getDefiningOp<SpreadOp>();
    Indices indices(
        (spread ? spread.getMap() : builder.getMultiDimIdentityMap(part.size())).getResults());
    for (auto [index, interval] : llvm::zip_equal(indices, part))
      index = spread ? index - interval.lowest : index + interval.lowest;
    return spread ? builder.spread(spread.getInput(), sizesOf(part), indices)
                  : builder.window(tensor, sizesOf(part), indices);
  }

  Value tensor;
  Box box;
};

/// The terms of a sum in their order, and the part of it that is wanted.
struct PartialSum {
  Box box;
  SmallVector<const Summand *> terms;

  /// The part that lies in `range` along `axis`, without the terms that are zero there.
  PartialSum within(size_t axis, Interval range) const {
    PartialSum part{box, {}};
    Interval reached{range.highest, range.lowest};
    for (const Summand *term : terms)
      if (auto [lowest, highest] = term->box[axis];
          lowest <= range.highest && highest >= range.lowest) {
        part.terms.push_back(term);
        reached = {std::min(reached.lowest, lowest), std::max(reached.highest, highest)};
      }
    part.box[axis] = {std::max(range.lowest, reached.lowest),
                      std::min(range.highest, reached.highest)};
    return part;
  }

  /// Cuts the box in two, if there is a place where few terms lie on both sides.
  std::optional<std::array<PartialSum, 2>> halve() const {
    if (terms.size() <= kMaxSlicesInSum)
      return std::nullopt;
    for (auto [axis, whole] : llvm::enumerate(box)) {
      Shape starts;
      for (const Summand *term : terms)
        starts.push_back(term->box[axis].lowest);
      llvm::sort(starts);
      const int64_t cut = starts[starts.size() / 2];
      if (cut <= whole.lowest)
        continue;
      std::array halves{within(axis, {whole.lowest, cut - 1}), within(axis, {cut, whole.highest})};
      const size_t lower = halves[0].terms.size();
      const size_t shared = lower + halves[1].terms.size() - terms.size();
      if (4 * lower >= terms.size() && 2 * shared <= lower)
        return halves;
    }
    return std::nullopt;
  }

  /// Each element gets its terms in their order, so only the additions of +0 move. They turn -0
  /// into +0 and change nothing else, so it matters only whether there is one. Each half leaves
  /// out a term, and the other half brings a +0 in its place.
  Value build(GraphBuilder &builder) const {
    SmallVector<Value> parts;
    if (auto halves = halve()) {
      for (const PartialSum &half : *halves) {
        Indices indices(builder.getMultiDimIdentityMap(box.size()).getResults());
        for (auto [index, inner, outer] : llvm::zip_equal(indices, half.box, box))
          index = index + (inner.lowest - outer.lowest);
        parts.push_back(builder.spread(half.build(builder), sizesOf(box), indices));
      }
    } else {
      for (const Summand *term : terms)
        parts.push_back(term->cropTo(builder, box));
    }
    Value total = parts.front();
    for (Value part : llvm::drop_begin(parts))
      total = builder.apply(Elementwise::Add, {total, part});
    return total;
  }
};

/// Whether `add` is a running total that only the next addition takes.
bool isRunningTotal(AddOp add) {
  return add->hasOneUse() && isa<AddOp>(*add->user_begin()) &&
         add->use_begin()->getOperandNumber() == 0;
}

/// Turns a chain of additions of many spreads into a tree, in which each covers only its part.
void addSlicesInHalves(AddOp last) {
  SmallVector<Value> tensors{last.getRhs(), last.getLhs()};
  for (AddOp add; (add = tensors.back().getDefiningOp<AddOp>()) && isRunningTotal(add);) {
    tensors.back() = add.getRhs();
    tensors.push_back(add.getLhs());
  }
  if (tensors.size() <= kMaxSlicesInSum)
    return;
  const std::vector<Summand> terms(tensors.rbegin(), tensors.rend());
  PartialSum sum{wholeBoxOf(last), {}};
  for (const Summand &term : terms)
    sum.terms.push_back(&term);
  if (GraphBuilder builder(last); sum.halve())
    last.replaceAllUsesWith(sum.build(builder));
}

struct SimplifySlicesPass : impl::SimplifySlicesPassBase<SimplifySlicesPass> {
  LogicalResult runOnGraph(Block &graph) override {
    LogicalResult result = forEachBlock(graph, [](Block &block) {
      if (failed(requireDifferentiated(block)))
        return failure();
      for (Operation &op : block) {
        if (auto spread = dyn_cast<SpreadOp>(op))
          readThroughMasks(spread);
        else if (auto add = dyn_cast<AddOp>(op); add && !isRunningTotal(add))
          addSlicesInHalves(add);
      }
      return success();
    });
    eraseDeadOps(graph);
    return result;
  }
};

} // namespace

} // namespace voltaic::vt
