// Runs a region in scans over its chunks, which carry the sums from one chunk to the next.
#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/Passes.h"
#include "compiler/tiling/SlicedRegion.h"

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
    sums.push_back({sum.result(), open.carried.size(), hasOpen && hasTotal});
    Value zeros = before.floatConstant(0, vt::shapeOf(sum.result()));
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

    for (auto [whole, place, hasTwo] : sums) {
      builder.setOrigin(whole);
      whole.replaceAllUsesWith(hasTwo ? builder.apply(Elementwise::Add, results.slice(place, 2))
                                      : results[place]);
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

  Value join(vt::GraphBuilder &builder, Value stacked, const Barrier &barrier) const {
    vt::Shape shape(vt::shapeOf(stacked).drop_front());
    shape[barrier.axis] *= open.length;
    Value padded = builder.reshape(builder.moveAxis(stacked, 0, barrier.axis), shape);
    return builder.slice(padded, barrier.axis, 0, vt::shapeOf(barrier.use->get())[barrier.axis]);
  }

  struct CarriedSum {
    Value whole;
    size_t place;
    bool hasTwo;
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
  // A sum whose operands are smaller than what it would carry runs once, after the chunks. The
  // optimizer can then still be its epilogue.
  region.settle([&](const Sum &sum) {
    Carry carry(sum, region.count, size);
    int64_t carried = vt::typeOf(sum.result()).getNumElements() * (carry.hasOpen + carry.hasTotal);
    // Stacked operands are often copied once more, into the layout of the whole.
    return 2 * region.elementsBefore(sum) <= carried;
  });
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
