#include "compiler/schedule/Regions.h"

#include "compiler/ir/Tables.h"
#include "compiler/schedule/BlockLayouts.h"
#include "compiler/schedule/OneDnn.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::kNoLoop;

/// The axis of shape `to` that holds what `axis` of shape `from` does in the same memory, or -1.
int64_t axisAfterReshape(ArrayRef<int64_t> from, int64_t axis, ArrayRef<int64_t> to) {
  SmallVector<int64_t> strides = computeStrides(to);
  for (int64_t other : llvm::seq(std::ssize(to)))
    if (axis >= 0 && to[other] == from[axis] && strides[other] == computeStrides(from)[axis])
      return other;
  return -1;
}

/// One use or definition of a tensor, with the op's loop along each of its axes.
struct Touch {
  Operation *op;
  Value tensor;
  vt::Loops loops;

  int64_t axisAlong(int64_t loop) const { return vt::Access{tensor, {}, loops}.axisAlong(loop); }
};

SmallVector<Touch> touchesOf(Operation *op) {
  SmallVector<Touch> touches;
  if (auto group = dyn_cast<vt::GroupOp>(op)) {
    for (const vt::Access &access : group.getAccesses())
      touches.push_back({op, access.tensor, access.loops});
    if (group.getLive())
      touches.push_back({op, group.getLive(), {}});
    return touches;
  }
  auto reshape = cast<vt::ReshapeOp>(op);
  ArrayRef<int64_t> before = vt::shapeOf(reshape.getInput());
  touches.push_back({op, reshape.getInput(), {}});
  for (int64_t axis : llvm::seq(std::ssize(before)))
    touches.back().loops.push_back(axisAfterReshape(before, axis, vt::shapeOf(reshape)));
  touches.push_back({op, reshape, llvm::to_vector<4>(llvm::seq(vt::rankOf(reshape)))});
  return touches;
}

/// The loops along the terms of each tensor in blocks that the group reads or writes.
SmallVector<vt::Loops, 2> blockTermsOf(vt::GroupOp group) {
  if (group.getKind() == vt::GroupKind::Quantize)
    return directionsOf(group);
  if (!group.multipliesInt8())
    return {};
  const vt::Access factor = group.getAccesses().front();
  return {termLoopsOf(factor.tensor, factor.loops)};
}

/// The indices of `loop` that make whole blocks, or its size if it cannot be cut between them.
int64_t blockGrainOf(vt::GroupOp group, int64_t loop) {
  for (const vt::Loops &terms : blockTermsOf(group)) {
    const SmallVector<int64_t> sizes = group.getLoopSizes();
    int64_t later = 1;
    for (int64_t own : llvm::reverse(terms)) {
      const int64_t grain = vt::kChainLength / std::gcd(later, vt::kChainLength);
      if (own == loop)
        return own == terms.front() || sizes[own] % grain == 0 ? grain : sizes[own];
      later *= sizes[own];
    }
  }
  return 1;
}

/// Whether the terms in a tile of these sizes are consecutive, and begin with a block.
bool holdsWholeBlocks(vt::GroupOp group, ArrayRef<int64_t> tileSizes) {
  const SmallVector<int64_t> sizes = group.getLoopSizes();
  for (const vt::Loops &terms : blockTermsOf(group)) {
    int64_t earlier = 1;
    for (int64_t loop : terms) {
      if (tileSizes[loop] < sizes[loop] &&
          (earlier > 1 || tileSizes[loop] % blockGrainOf(group, loop) != 0))
        return false;
      earlier *= tileSizes[loop];
    }
  }
  return true;
}

} // namespace

/// For each tensor that some ops pass each other, its definition and then its uses among them.
struct RegionFormer::Edges : llvm::MapVector<Value, SmallVector<Touch, 3>> {
  explicit Edges(ArrayRef<Operation *> ops) {
    for (Operation *op : ops)
      for (Touch &touch : touchesOf(op))
        if (touch.tensor.getDefiningOp() == op || contains(touch.tensor))
          (*this)[touch.tensor].push_back(std::move(touch));
    remove_if([](const auto &edge) { return edge.second.size() == 1; });
  }
};

bool canJoinRegion(Operation *op) {
  auto group = dyn_cast_if_present<vt::GroupOp>(op);
  if (!group)
    return isa_and_present<vt::ReshapeOp>(op);
  return group.getKind() != vt::GroupKind::Scatter && !group.getSparse() && !callsLibrary(group) &&
         !vt::Part::of(group) && !vt::addressesLists(group.getKind()) && !vt::isSweep(group);
}

bool isContraction(Operation *op) {
  auto group = dyn_cast<vt::GroupOp>(op);
  return group && group.getKind() == vt::GroupKind::Contract;
}

SmallVector<vt::GroupOp> groupsOf(ArrayRef<Operation *> ops) {
  return llvm::map_to_vector(llvm::make_filter_range(ops, llvm::IsaPred<vt::GroupOp>),
                             llvm::CastTo<vt::GroupOp>);
}

SmallVector<Value> innerTensorsOf(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> members(llvm::from_range, ops);
  DenseSet<Value> needed;
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) { return !members.contains(user); }))
        needed.insert(aliasRootOf(result));
  SmallVector<Value> inner;
  for (vt::GroupOp group : groupsOf(ops))
    for (Value result : group.getResults())
      if (!needed.contains(result) && !group.isFlag(result))
        inner.push_back(result);
  return inner;
}

bool canCarry(ArrayRef<Operation *> ops, const CommonLoop &loop) {
  return llvm::all_of(groupsOf(ops), [&](vt::GroupOp group) {
    return loop.in(group) < std::ssize(group.getSizes()) || group.sumsInChains();
  });
}

RegionFormer::RegionFormer(Block &block) {
  for (BlockArgument argument : block.getArguments())
    if (Slot slot = slotOf(argument))
      arguments[slot] = argument;
}

Ops RegionFormer::readersBefore(Operation *op) const {
  SmallVector<Value> old;
  for (Value result : op->getResults())
    if (Value argument = arguments.lookup(slotTakenBy(result)))
      old.push_back(argument);
  Ops readers;
  while (!old.empty())
    for (Operation *user : old.pop_back_val().getUsers()) {
      if (isa<vt::ReshapeOp>(user))
        old.push_back(user->getResult(0));
      if (Operation *reader = op->getBlock()->findAncestorOpInBlock(*user); reader && reader != op)
        readers.push_back(reader);
    }
  return readers;
}

Ops RegionFormer::prerequisitesOf(Operation *op) const {
  Ops earlier = readersBefore(op);
  for (Value tensor : vt::tensorsReadBy(op))
    if (Operation *producer = tensor.getDefiningOp())
      earlier.push_back(producer);
  return earlier;
}

llvm::SetVector<Operation *> RegionFormer::followersOf(ArrayRef<Operation *> ops) const {
  DenseSet<Operation *> members(llvm::from_range, ops);
  auto [first, last] =
      std::ranges::minmax(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  llvm::SetVector<Operation *> followers;
  auto isFollower = [&](Operation *op) { return followers.contains(op); };
  for (Operation &op : llvm::make_range(first->getIterator(), std::next(last->getIterator())))
    if (members.contains(&op) || llvm::any_of(prerequisitesOf(&op), isFollower))
      followers.insert(&op);
  return followers;
}

Ops RegionFormer::convexHull(ArrayRef<Operation *> ops) const {
  DenseSet<Operation *> needed(llvm::from_range, ops);
  Ops hull(followersOf(ops).takeVector());
  for (Operation *op : llvm::reverse(hull))
    if (needed.contains(op))
      needed.insert_range(prerequisitesOf(op));
  llvm::erase_if(hull, [&](Operation *op) { return !needed.contains(op); });
  return hull;
}

std::optional<CommonLoop> RegionFormer::follow(ArrayRef<Operation *> ops, vt::GroupOp seed,
                                               int64_t loop) const {
  const Edges edges(ops);
  CommonLoop common(seed.getLoopSizes()[loop]);
  common.own[seed] = loop;
  for (Ops pending{seed}; !pending.empty();) {
    Operation *op = pending.pop_back_val();
    for (const Touch &touch : touchesOf(op)) {
      int64_t axis = touch.axisAlong(common.in(op));
      const auto *edge = edges.find(touch.tensor);
      if (axis < 0 || edge == edges.end())
        continue;
      for (const Touch &other : edge->second) {
        if (other.loops[axis] == kNoLoop)
          continue;
        auto [known, isNew] = common.own.try_emplace(other.op, other.loops[axis]);
        if (known->second != other.loops[axis])
          return std::nullopt;
        if (isNew)
          pending.push_back(other.op);
      }
    }
  }
  classify(ops, edges, common);
  return common;
}

void RegionFormer::classify(ArrayRef<Operation *> ops, const Edges &edges, CommonLoop &loop) const {
  loop.isCuttable = loop.own.size() == ops.size();
  for (const auto &[tensor, touches] : edges) {
    int64_t axis = touches.front().axisAlong(loop.in(touches.front().op));
    for (const Touch &touch : touches)
      loop.isCuttable &= axis >= 0 && touch.axisAlong(loop.in(touch.op)) == axis;
  }
  for (vt::GroupOp group : groupsOf(ops)) {
    bool sums = loop.in(group) >= std::ssize(group.getSizes());
    loop.isSummed |= sums;
    loop.blockGrain = std::lcm(loop.blockGrain, blockGrainOf(group, loop.in(group)));
    // A later tile must not read what an earlier one has updated in place.
    for (Operation *reader : readersBefore(group))
      loop.isCuttable &= sums || !loop.own.contains(reader);
  }
}

SmallVector<CommonLoop> RegionFormer::enclosingLoops(ArrayRef<Operation *> ops) const {
  SmallVector<CommonLoop> loops;
  vt::RegionOp region = vt::regionOf(ops.front());
  if (!region)
    return loops;
  const Edges edges(ops);
  for (auto [index, size] : llvm::enumerate(region.getSizes())) {
    CommonLoop &loop = loops.emplace_back(size);
    for (Operation *op : ops)
      if (int64_t own = vt::alongOf(op)[index]; own != kNoLoop)
        loop.own[op] = own;
    classify(ops, edges, loop);
  }
  return loops;
}

bool RegionFormer::keepsOrder(ArrayRef<Operation *> ops, ArrayRef<CommonLoop> loops,
                              ArrayRef<int64_t> tile) {
  return llvm::all_of(groupsOf(ops), [&](vt::GroupOp group) {
    SmallVector<int64_t> sizes = group.getLoopSizes();
    SmallVector<int64_t> tileSizes = sizes;
    for (auto [loop, size] : llvm::zip_equal(loops, tile))
      if (loop.in(group) != kNoLoop)
        tileSizes[loop.in(group)] = size;
    if (!holdsWholeBlocks(group, tileSizes))
      return false;
    const int64_t firstSummed = std::ssize(group.getSizes());
    int64_t last = kNoLoop;
    for (auto [loop, size] : llvm::zip_equal(loops, tile)) {
      int64_t own = loop.in(group);
      if (size == loop.size || (own < firstSummed && last == kNoLoop))
        continue;
      // A tile's terms are consecutive only if it has one index of each earlier summed loop.
      if (own < last ||
          ShapedType::getNumElements(ArrayRef(sizes).slice(firstSummed, own - firstSummed)) > 1)
        return false;
      sizes[last = own] = size;
    }
    return true;
  });
}

vt::RegionOp RegionFormer::wrap(ArrayRef<Operation *> ops, vt::RegionKind kind,
                                ArrayRef<CommonLoop> loops, ArrayRef<int64_t> tile) const {
  DenseSet<Operation *> members(llvm::from_range, ops);
  Operation *next = ops.back()->getNextNode();
  for (Operation *follower : followersOf(ops))
    if (!members.contains(follower))
      follower->moveBefore(next);
  OpBuilder builder(ops.back());
  auto isOutside = [&](OpOperand &use) { return !members.contains(use.getOwner()); };
  // A reshape has no memory to yield, so its input leaves the region instead.
  for (Operation *op : llvm::reverse(ops))
    if (isa<vt::ReshapeOp>(op) && llvm::any_of(op->getUses(), isOutside)) {
      builder.setInsertionPointAfter(ops.back());
      op->replaceUsesWithIf(builder.clone(*op), isOutside);
    }

  SmallVector<Value> yielded;
  for (Operation *op : ops)
    for (Value result : op->getResults())
      // A scan writes each item at its place in the whole result, even if nothing reads that.
      if (isa<vt::ScanOp>(op) || llvm::any_of(result.getUses(), isOutside))
        yielded.push_back(result);
  Location location = std::ranges::max(ops, {}, [](Operation *op) {
                        auto group = dyn_cast<vt::GroupOp>(op);
                        return group ? group.getFlops() : -1;
                      })->getLoc();
  builder.setInsertionPointAfter(ops.back());
  auto sizes = llvm::map_to_vector(loops, [](const CommonLoop &loop) { return loop.size; });
  auto region = vt::RegionOp::create(builder, location, ValueRange(yielded).getTypes(), kind, sizes,
                                     tile, /*band=*/nullptr);
  for (auto [inside, outside] : llvm::zip_equal(yielded, region.getResults()))
    inside.replaceUsesWithIf(outside, isOutside);

  Block *body = builder.createBlock(&region.getBody());
  for (Operation *op : ops) {
    op->moveBefore(body, body->end());
    op->setDiscardableAttr(vt::kAlongAttr,
                           builder.getDenseI64ArrayAttr(llvm::map_to_vector(
                               loops, [&](const CommonLoop &loop) { return loop.in(op); })));
  }
  // One thread runs a whole tile of a parallel region.
  if (region.isParallel())
    region.walk([](vt::GroupOp group) { group.removeSplitKBytesAttr(); });
  vt::RegionYieldOp::create(builder, location, yielded, ValueRange());
  return region;
}

void RegionFormer::unwrap(vt::RegionOp region) {
  region->replaceAllUsesWith(region.getYielded());
  vt::RegionOp outer = vt::regionOf(region);
  for (Operation &op : llvm::make_early_inc_range(region.getBody().front().without_terminator())) {
    if (outer)
      op.setDiscardableAttr(vt::kAlongAttr,
                            DenseI64ArrayAttr::get(op.getContext(), vt::alongOf(&op).take_front(
                                                                        outer.getSizes().size())));
    else
      op.removeDiscardableAttr(vt::kAlongAttr);
    op.moveBefore(region);
  }
  region.erase();
}

} // namespace voltaic::schedule
