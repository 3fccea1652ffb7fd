// Runs a region in scans over its chunks, which carry the sums from one chunk to the next.
#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/Passes.h"
#include "compiler/tiling/SlicedRegion.h"
#include "compiler/tiling/TermLists.h"

#include <mlir/Analysis/TopologicalSortUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::tiling {

#define GEN_PASS_DEF_CHUNKPASS
#include "compiler/tiling/Passes.h.inc"

namespace {

using vt::Elementwise;
using vt::kChainLength;

/// What a sum carries from chunk to chunk: the total of its finished chains, and its open chain.
struct Carry {
  Carry(const Sum &sum, int64_t count, int64_t size)
      : terms(sum.terms / count * size), hasOpen(terms % kChainLength != 0),
        hasTotal(!hasOpen || sum.terms > kChainLength) {}

  /// The number of terms in one chunk.
  int64_t terms;
  bool hasOpen;
  bool hasTotal;
};

/// A sum whose operands are smaller than what it would carry runs once, after the chunks. The
/// optimizer can then still be its epilogue.
bool runsAfterChunks(const Sum &sum, const SlicedRegion &region, int64_t size) {
  const Carry carry(sum, region.count, size);
  const int64_t results = vt::typeOf(sum.result()).getNumElements();
  // Stacked operands are often copied once more, into the layout of the whole.
  const int64_t stacked = 2 * region.elementsBefore(sum);
  if (!sum.isInt8() || !carry.hasOpen)
    return stacked <= results * (carry.hasOpen + carry.hasTotal);
  // An open block is carried as its terms, of which the loop holds an old and a new copy.
  return !carry.hasTotal || stacked <= results + stacked / sum.terms * kChainLength;
}

/// Inserts before `next`, with the op that holds it as the origin.
vt::GraphBuilder builderAt(Operation *next) {
  vt::GraphBuilder builder(next->getParentOp());
  builder.setInsertionPoint(next);
  return builder;
}

/// One scan over the chunks.
class Loop {
public:
  Loop(Block &block, const SlicedRegion &region, int64_t size)
      : block(block), before(builderAt(&block.front())),
        slicer(region.count, size, carry(before.intConstant(0)), region.ops) {
    open.length = llvm::divideCeilSigned(region.count, size);
    // Carrying the chunk's offset also keeps a back end from running the chunks in parallel.
    vt::GraphBuilder last = builderAt(block.getTerminator());
    yielded.push_back(IntBuilder(last)(Elementwise::Add, slicer.first, size));
  }

  void addSum(const Sum &sum) {
    vt::GraphBuilder builder(sum.op);
    IntBuilder n(builder);
    Terms terms(builder, sum, slicer);
    auto [count, hasOpen, hasTotal] = Carry(sum, slicer.count, slicer.size);
    sums.push_back({sum, open.carried.size(), hasOpen && hasTotal});
    Value zeros = before.floatConstant(0, vt::shapeOf(sum.result()));
    if (sum.isInt8() && hasOpen)
      return addOpenBlock(builder, sum, terms, count, zeros);
    if (count == kChainLength) {
      Value chain = terms.add(n(0), n(count), {}, {count, kChainLength, true, {}});
      yielded.push_back(builder.apply(Elementwise::Add, {carry(zeros), chain}));
      return;
    }
    if (!hasOpen || !hasTotal) {
      yielded.push_back(
          terms.add(n(0), n(count), carry(zeros), {count, kChainLength, hasOpen, {}}));
      return;
    }

    // The head ends the open chain, whole chains may follow, and the tail opens the next.
    int64_t grain = std::gcd(count, kChainLength);
    bool hasMiddle = count - grain >= kChainLength;
    bool hasTail = kChainLength % count != 0;
    int64_t atEachEnd = std::min(hasTail ? count / 2 : count, kChainLength / 2);
    Value total = carry(zeros);
    Value room = n(Elementwise::Sub, n(kChainLength), terms.earlier);
    Value headEnd = n.min(room, n(count));
    Value tailBegin = n(Elementwise::Add, headEnd,
                        n(Elementwise::And, n(Elementwise::Sub, n(count), headEnd), -kChainLength));
    Value head =
        terms.add(n(0), headEnd, carry(zeros),
                  {hasMiddle ? atEachEnd : count - (hasTail ? atEachEnd : 0), grain, true, {}});
    Value closes = n(Elementwise::Le, room, count);
    total = builder.apply(Elementwise::Add,
                          {total, builder.apply(Elementwise::Select, {closes, head, zeros})});
    Value chain = builder.apply(Elementwise::Select, {closes, zeros, head});
    if (hasMiddle)
      total = terms.add(headEnd, tailBegin, total, {count - 2 * atEachEnd, grain, false, {}});
    if (hasTail)
      chain = terms.add(tailBegin, n(count), chain, {atEachEnd, grain, true, {}});
    yielded.append({total, chain});
  }

  void addBarrier(const Barrier &barrier) {
    Value chunk = slicer.slice(barrier.use->get(), barrier.axis);
    size_t place = llvm::find(open.outputs, chunk) - open.outputs.begin();
    if (place == open.outputs.size())
      open.outputs.push_back(chunk);
    barriers.emplace_back(barrier, place);
  }

  void finish() {
    vt::GraphBuilder builder = builderAt(block.getTerminator());
    // Holding the outputs as operands keeps them current when the slicer replaces its placeholders.
    auto outputs = UnrealizedConversionCastOp::create(builder, TypeRange(), open.outputs);
    slicer.finish();
    open.next = yielded;
    open.outputs = outputs.getOperands();
    outputs.erase();
    ValueRange results = vt::closeScan(builder, open).getResults();

    for (const auto &[sum, place, isOpen] : sums) {
      builder.setOrigin(sum.op);
      Value total = results[place];
      if (Value last = isOpen ? lastChain(builder, sum, results.drop_front(place + 1)) : Value())
        total = builder.apply(Elementwise::Add, {total, last});
      sum.result().replaceAllUsesWith(total);
    }
    DenseMap<size_t, Value> joined;
    for (auto [barrier, place] : barriers) {
      builder.setOrigin(barrier.use->get());
      Value &whole = joined[place];
      if (!whole)
        whole = join(builder, results[open.carried.size() + place], barrier);
      barrier.use->set(whole);
    }
    sortTopologically(&block);
  }

private:
  Value carry(Value initial) {
    open.initial.push_back(initial);
    return open.carried.emplace_back(vt::placeholder(before, initial.getType()));
  }

  /// An int8 product carries the terms of its open block. Each chunk appends its `count` terms to
  /// them, multiplies the blocks that are then whole, and hands on the rest.
  void addOpenBlock(vt::GraphBuilder &builder, const Sum &sum, const Terms &terms, int64_t count,
                    Value zeros) {
    IntBuilder n(builder);
    const int64_t most =
        (kChainLength - std::gcd(count, kChainLength) + count) / kChainLength * kChainLength;
    Value whole = n(Elementwise::And, n(Elementwise::Add, terms.earlier, count), -kChainLength);
    Value total = carry(zeros);
    TermLists ready;
    SmallVector<Value, 2> rests;
    for (auto [own, blocks] : llvm::zip_equal(listTerms(builder, sum, terms.factors), ready)) {
      vt::Shape shape(vt::shapeOf(own));
      shape.front() = kChainLength;
      Value held = carry(before.floatConstant(0, shape));
      // A place among the held terms is the same in them and in the result, as `first` is then 0.
      auto take = [&](Value first, int64_t length) {
        shape.front() = length;
        Value places =
            n(Elementwise::Add, builder.iota(length, 0), n(Elementwise::Sub, first, terms.earlier));
        Value isHeld = builder.broadcast(n(Elementwise::Lt, places, 0), shape, 0);
        return builder.apply(Elementwise::Select, {isHeld, builder.slice(held, 0, 0, length),
                                                   builder.gather(own, places)});
      };
      blocks = take(n(0), most);
      rests.push_back(take(whole, kChainLength));
    }
    Value end = n.min(whole, n(Elementwise::Add, terms.live, terms.earlier));
    yielded.push_back(
        multiplyLists(builder, sum, ready, end, total, {count, kChainLength, false, {}}));
    llvm::append_range(yielded, rests);
  }

  /// The chain that is still open after the last chunk, or null. `carried` follow the sum's total.
  Value lastChain(vt::GraphBuilder &builder, const Sum &sum, ValueRange carried) const {
    if (!sum.isInt8())
      return carried.front();
    const int64_t chunked = open.length * Carry(sum, slicer.count, slicer.size).terms;
    const int64_t done = chunked / kChainLength * kChainLength;
    if (done >= sum.terms)
      return {};
    Value end = IntBuilder(builder)(Elementwise::Sub, sum.countLiveTerms(builder), done);
    return multiplyLists(builder, sum, {carried[0], carried[1]}, end, {},
                         {sum.terms - done, kChainLength, true, {}});
  }

  Value join(vt::GraphBuilder &builder, Value stacked, const Barrier &barrier) const {
    vt::Shape shape(vt::shapeOf(stacked).drop_front());
    shape[barrier.axis] *= open.length;
    Value padded = builder.reshape(builder.moveAxis(stacked, 0, barrier.axis), shape);
    return builder.slice(padded, barrier.axis, 0, vt::shapeOf(barrier.use->get())[barrier.axis]);
  }

  struct CarriedSum {
    Sum sum;
    size_t place;
    /// Whether an open chain is carried beside the total.
    bool isOpen;
  };

  Block &block;
  vt::GraphBuilder before;
  vt::OpenScan open;
  Slicer slicer;
  SmallVector<Value> yielded;
  std::vector<CarriedSum> sums;
  std::vector<std::pair<Barrier, size_t>> barriers;
};

/// For each tensor, how many scans have to end before it can be computed.
DenseMap<Value, int> countPhases(Block &block, const SlicedRegion &region) {
  DenseSet<OpOperand *> ends;
  for (const Barrier &barrier : region.barriers)
    ends.insert(barrier.use);
  for (const Sum &sum : region.sums)
    ends.insert_range(llvm::make_pointer_range(sum.op->getOpOperands()));
  DenseMap<Value, int> phases;
  for (Operation &op : block) {
    int phase = 0;
    for (OpOperand &operand : op.getOpOperands())
      phase = std::max(phase, phases.lookup(operand.get()) + (ends.contains(&operand) ? 1 : 0));
    for (Value result : op.getResults())
      phases[result] = phase;
  }
  return phases;
}

void runInChunks(Block &block, SlicedRegion region, int64_t size) {
  region.settle([&](const Sum &sum) { return runsAfterChunks(sum, region, size); });
  DenseMap<Value, int> phases = countPhases(block, region);
  std::map<int, std::pair<std::vector<Sum>, std::vector<Barrier>>> ends;
  for (const Sum &sum : region.sums)
    ends[phases.at(sum.result()) - 1].first.push_back(sum);
  for (const Barrier &barrier : region.barriers)
    ends[phases.at(barrier.use->get())].second.push_back(barrier);
  for (const auto &[sums, barriers] : llvm::make_second_range(ends)) {
    Loop loop(block, region, size);
    for (const Sum &sum : sums)
      loop.addSum(sum);
    for (const Barrier &barrier : barriers)
      loop.addBarrier(barrier);
    loop.finish();
  }
  vt::eraseDeadOps(block);
}

struct Chunking : impl::ChunkPassBase<Chunking> {
  using Base::Base;

  LogicalResult runOnGraph(Block &graph) override {
    auto entry = cast<func::FuncOp>(graph.getParentOp());
    if (rows > 0 && rows < batchRowsOf(entry) && !entry->hasAttr(vt::kInteractionAttr))
      chunkBatch(entry, rows);
    for (vt::MappedAxisAttr axis : findMappedAxes(entry))
      if (cases > 0 && cases < axis.getCount())
        chunkMapped(entry, axis, cases);
    return success();
  }
};

} // namespace

void chunkBatch(func::FuncOp entry, int64_t rows) {
  runInChunks(entry.front(), findBatchRegion(entry), rows);
}

void chunkMapped(func::FuncOp entry, vt::MappedAxisAttr axis, int64_t slices) {
  (void)vt::forEachBlock(entry.front(), [&](Block &block) {
    runInChunks(block, findMappedRegion(block, axis), slices);
    return success();
  });
}

} // namespace voltaic::tiling
