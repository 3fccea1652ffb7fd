#include "compiler/schedule/Segments.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Part.h"
#include "compiler/schedule/Passes.h"

#include <bit>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_SORTSCATTERSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

int64_t entriesOf(vt::ScatterAddOp scatter) { return vt::shapeOf(scatter)[scatter.getShared()]; }

Value intScalar(vt::GraphBuilder &b, int64_t value) {
  return b.intConstant(static_cast<int32_t>(value));
}

Value sumSorted(vt::GraphBuilder &b, vt::ScatterAddOp scatter, const SortedIds &sorted) {
  Value updates = scatter.getUpdates();
  Value sources = sorted.places;
  // Updates that are looked up, as along the edges of a graph, are read where they came from.
  if (auto lookup = updates.getDefiningOp<vt::GatherOp>();
      lookup && lookup.getShared() == 0 && scatter.getShared() == 0 &&
      vt::shapeOf(lookup.getIds()) == vt::shapeOf(scatter.getIds()) &&
      vt::shapeOf(lookup.getTable()).front() <= countIds(scatter)) {
    updates = lookup.getTable();
    sources = b.gather(b.reshape(lookup.getIds(), countIds(scatter)), sorted.places);
  }
  std::optional<vt::Part> part = vt::Part::of(scatter);
  SmallVector<Value> bounds(scatter.getPart());
  Value places = sorted.places;
  if (part) {
    // The sort has dropped the terms outside the part, whose chains count from its first term.
    using enum vt::Elementwise;
    Value begin = std::exchange(bounds[vt::Part::kBegin], intScalar(b, 0));
    Value zero = intScalar(b, 0);
    places = b.apply(Sub, {places, b.apply(Select, {b.apply(Lt, {begin, zero}), zero, begin})});
    bounds[vt::Part::kEnd] = intScalar(b, INT32_MAX);
  }
  auto sum = vt::SegmentSumOp::create(b, scatter.getType(), updates, sorted.ids, sources, places,
                                      /*live=*/Value(), bounds);
  if (part)
    part->attachTo(sum);
  return sum;
}

/// A scatter of single numbers runs as scalar code. With no more ids than this, it is faster to
/// compare each with a vector of entries.
constexpr int64_t kMaxComparedIds = 16;

/// The scatter as the contract defines it: a sum in which a place with another id gives zero.
Value sumMatches(vt::GraphBuilder &b, vt::ScatterAddOp scatter) {
  const int64_t entry = scatter.getSharedAttr().getInt();
  vt::Shape shape(vt::shapeOf(scatter));
  llvm::append_range(shape, vt::shapeOf(scatter.getIds()).drop_front(entry));
  vt::Shape axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
  axes.erase(axes.begin() + entry);
  Value isNamed = b.apply(vt::Elementwise::Eq,
                          {b.broadcast(scatter.getIds(), shape, axes), b.iota(shape, entry)});
  Value terms =
      b.apply(vt::Elementwise::Select,
              {isNamed, b.broadcast(scatter.getUpdates(), shape, axes), b.floatConstant(0, shape)});
  return b.make<vt::ReduceOp>(scatter.getType(), vt::Reduction::SumChains, terms,
                              ArrayRef(axes).drop_front(entry), scatter.getLive());
}

/// It leaves the scatter-adds with so few ids that each tile can scan them all.
LogicalResult sortScatters(Block &block) {
  DenseMap<std::tuple<Value, Value, int64_t, uint64_t>, SortedIds> shared;
  for (vt::ScatterAddOp scatter : block.getOps<vt::ScatterAddOp>()) {
    std::optional<vt::Part> part = vt::Part::of(scatter);
    vt::GraphBuilder builder(scatter);
    const int64_t count = countIds(scatter);
    if (!part && count > 1 && count <= kMaxComparedIds &&
        vt::rankOf(scatter.getUpdates()) == vt::rankOf(scatter.getIds()))
      scatter.replaceAllUsesWith(sumMatches(builder, scatter));
    if (count <= vt::kChainLength || (part && part->isOneChain))
      continue;
    SortedIds own;
    SortedIds &sorted = part ? own
                             : shared[{scatter.getIds(), scatter.getLive(), entriesOf(scatter),
                                       scatter.getShared()}];
    if (!sorted.ids)
      sorted = sortIds(builder, scatter);
    scatter.replaceAllUsesWith(sumSorted(builder, scatter, sorted));
  }
  return success();
}

struct SortScattersPass : impl::SortScattersPassBase<SortScattersPass> {
  void runOnOperation() override { (void)vt::forEachBlock(getOperation().front(), sortScatters); }
};

} // namespace

int64_t countIds(vt::ScatterAddOp scatter) {
  return llvm::product_of(vt::shapeOf(scatter.getIds()).drop_front(scatter.getShared()));
}

Value idsThatCount(vt::GraphBuilder &b, vt::ScatterAddOp scatter) {
  using enum vt::Elementwise;
  const int64_t shared = scatter.getSharedAttr().getInt(), count = countIds(scatter);
  vt::Shape shape(vt::shapeOf(scatter).take_front(shared));
  shape.push_back(count);
  Value ids = b.reshape(scatter.getIds(), shape);
  Value entries = intScalar(b, entriesOf(scatter));
  auto isBetween = [&](Value begin, Value x, Value end) {
    return b.apply(And, {b.apply(Le, {begin, x}), b.apply(Lt, {x, end})});
  };
  Value counts = isBetween(intScalar(b, 0), ids, entries);
  if (Value live = scatter.getLive()) {
    Value rows = intScalar(b, vt::shapeOf(scatter.getIds())[shared]);
    Value inRow = intScalar(b, count / vt::shapeOf(scatter.getIds())[shared]);
    Value clamped = b.apply(Select, {b.apply(Lt, {live, rows}), live, rows});
    Value end = b.apply(Mul, {clamped, inRow});
    counts = b.apply(And, {counts, b.apply(Lt, {b.iota(shape, shared), end})});
  } else if (OperandRange part = scatter.getPart(); !part.empty()) {
    counts = b.apply(And, {counts, isBetween(part[vt::Part::kBegin], b.iota(shape, shared),
                                             part[vt::Part::kEnd])});
  }
  return b.apply(Select, {counts, ids, entries});
}

SortedIds sortIds(vt::GraphBuilder &builder, Value ids, int64_t entries) {
  const uint64_t bits = std::bit_width(static_cast<uint64_t>(entries));
  auto sort = vt::SortOp::create(builder, ids.getType(), ids.getType(), ids, bits);
  return {sort.getKeys(), sort.getPlaces()};
}

SortedIds sortIds(vt::GraphBuilder &builder, ArrayRef<vt::ScatterAddOp> scatters) {
  const int64_t total = llvm::sum_of(llvm::map_range(scatters, countIds));
  Value joined;
  int64_t first = 0;
  for (vt::ScatterAddOp scatter : scatters) {
    Value own = idsThatCount(builder, scatter);
    own = builder.slice(own, vt::rankOf(own) - 1, -first, total);
    joined = joined ? builder.apply(vt::Elementwise::Or, {joined, own}) : own;
    first += countIds(scatter);
  }
  return sortIds(builder, joined, entriesOf(scatters.front()));
}

Value markRunStarts(vt::GraphBuilder &b, Value list) {
  using enum vt::Elementwise;
  const int64_t count = vt::shapeOf(list).front();
  return b.apply(Or, {b.apply(Eq, {b.iota(count, 0), intScalar(b, 0)}),
                      b.apply(Ne, {list, b.slice(list, 0, -1, count)})});
}

} // namespace voltaic::schedule
