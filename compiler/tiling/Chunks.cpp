#include "compiler/tiling/Chunks.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/Cuts.h"

#include <mlir/Analysis/TopologicalSortUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using vt::Elementwise;
using vt::kChainLength;

/// What a sum carries from chunk to chunk: the total of its finished chains, and its open chain.
struct Carry {
  Carry(const Sum &sum, int64_t count, int64_t size)
      : terms(sum.terms / count * size), hasOpen(terms % kChainLength != 0),
        hasTotal(!hasOpen || sum.terms > kChainLength) {}

  /// In one chunk.
  int64_t terms;
  bool hasOpen;
  bool hasTotal;
};

/// One scan over the chunks.
class Loop {
public:
  Loop(Block &block, const Work &work, int64_t size)
      : block(block), before(block.getParentOp()->getLoc(), &block, block.begin()),
        slicer(work.count, size, carry(before.intConstant(0)), work.ops) {
    open.length = llvm::divideCeilSigned(work.count, size);
    // As a carried value, this also keeps the chunks from running side by side.
    vt::GraphBuilder last(before.getLoc(), block.getTerminator());
    yielded.push_back(Counter(last)(Elementwise::Add, slicer.first, size));
  }

  void addSum(const Sum &sum) {
    vt::GraphBuilder builder(sum.op->getLoc(), sum.op);
    Counter n(builder);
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
    Value headEnd = n.least(room, n(count));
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

  void addCut(const Cut &cut) {
    Value piece = slicer.slice(cut.use->get(), cut.axis);
    size_t place = llvm::find(open.outputs, piece) - open.outputs.begin();
    if (place == open.outputs.size())
      open.outputs.push_back(piece);
    cuts.emplace_back(cut, place);
  }

  void finish() {
    vt::GraphBuilder builder(before.getLoc(), block.getTerminator());
    // As operands, the outputs follow the slicer's stand-ins when those are replaced.
    auto outputs = UnrealizedConversionCastOp::create(builder, TypeRange(), open.outputs);
    slicer.finish();
    open.next = yielded;
    open.outputs = outputs.getOperands();
    outputs.erase();
    ValueRange results = vt::closeScan(builder, open).getResults();

    for (auto [whole, place, hasTwo] : sums) {
      builder.setLoc(whole.getLoc());
      whole.replaceAllUsesWith(hasTwo ? builder.apply(Elementwise::Add, results.slice(place, 2))
                                      : results[place]);
    }
    DenseMap<size_t, Value> joined;
    for (auto [cut, place] : cuts) {
      builder.setLoc(cut.use->get().getLoc());
      Value &whole = joined[place];
      if (!whole)
        whole = join(builder, results[open.carried.size() + place], cut);
      cut.use->set(whole);
    }
    sortTopologically(&block);
  }

private:
  Value carry(Value initial) {
    open.initial.push_back(initial);
    return open.carried.emplace_back(vt::placeholder(before, initial.getType()));
  }

  Value join(vt::GraphBuilder &builder, Value stacked, const Cut &cut) const {
    vt::Shape shape(vt::shapeOf(stacked).drop_front());
    shape[cut.axis] *= open.length;
    Value padded = builder.reshape(builder.moveAxis(stacked, 0, cut.axis), shape);
    return builder.slice(padded, cut.axis, 0, vt::shapeOf(cut.use->get())[cut.axis]);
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
  std::vector<std::pair<Cut, size_t>> cuts;
};

/// A sum whose operands are smaller than what it would carry runs once, after the chunks. Its
/// optimizer then stays in its kernel, too.
void chooseCarriedSums(Work &work, int64_t size) {
  work.settle([&](const Sum &sum) {
    Carry carry(sum, work.count, size);
    int64_t carried = vt::typeOf(sum.result()).getNumElements() * (carry.hasOpen + carry.hasTotal);
    // Stacked operands are often copied once more, into the layout of the whole.
    return 2 * work.elementsBefore(sum) <= carried;
  });
}

/// For each tensor, how many scans have to end before it can be computed.
DenseMap<Value, int> countWaves(Block &block, const Work &work) {
  DenseSet<OpOperand *> ends;
  for (const Cut &cut : work.cuts)
    ends.insert(cut.use);
  for (const Sum &sum : work.sums)
    for (OpOperand &operand : sum.op->getOpOperands())
      ends.insert(&operand);
  DenseMap<Value, int> waves;
  for (Operation &op : block) {
    int wave = 0;
    for (OpOperand &operand : op.getOpOperands())
      wave = std::max(wave, waves.lookup(operand.get()) + (ends.contains(&operand) ? 1 : 0));
    for (Value result : op.getResults())
      waves[result] = wave;
  }
  return waves;
}

void runInChunks(Block &block, Work work, int64_t size) {
  chooseCarriedSums(work, size);
  DenseMap<Value, int> waves = countWaves(block, work);
  std::map<int, std::pair<std::vector<Sum>, std::vector<Cut>>> ends;
  for (const Sum &sum : work.sums)
    ends[waves.at(sum.result()) - 1].first.push_back(sum);
  for (const Cut &cut : work.cuts)
    ends[waves.at(cut.use->get())].second.push_back(cut);
  for (const auto &[sums, cuts] : llvm::make_second_range(ends)) {
    Loop loop(block, work, size);
    for (const Sum &sum : sums)
      loop.addSum(sum);
    for (const Cut &cut : cuts)
      loop.addCut(cut);
    loop.finish();
  }
  vt::eraseDeadOps(block);
}

} // namespace

void chunkBatch(func::FuncOp entry, int64_t rows) {
  runInChunks(entry.front(), findBatchWork(entry), rows);
}

void chunkMapped(func::FuncOp entry, const vt::MappedAxis &axis, int64_t cases) {
  (void)vt::forEachBlock(entry.front(), [&](Block &block) {
    runInChunks(block, findMappedWork(block, axis), cases);
    return success();
  });
}

} // namespace voltaic::tiling
