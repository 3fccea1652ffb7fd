#include "compiler/split/SideBySide.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/plan/Ports.h"
#include "compiler/plan/Sparse.h"
#include "compiler/plan/Storage.h"
#include "compiler/split/Cuts.h"
#include "runtime/support/Counted.h"

#include <mlir/Analysis/TopologicalSortUtils.h>

using namespace mlir;

namespace voltaic::split {
namespace {

/// The CPU runs fewer turns one after another, and with the larger number threads balance well.
constexpr int64_t kFewestTurns = 16;
constexpr int64_t kGoodTurns = 32;
/// A weight that a turn uses less often would take longer to fetch than to multiply by.
constexpr int64_t kFewestUses = 32;

int64_t bytesOf(Value tensor) { return vt::typeOf(tensor).getNumElements() * plan::kElementBytes; }

int64_t chooseTurns(int64_t rows, int64_t largestBytes, int64_t cacheBytes) {
  int64_t turns = std::min(rows, std::max(kGoodTurns, 2 * largestBytes / cacheBytes));
  while (rows % turns != 0)
    ++turns;
  return turns;
}

/// The ops between the entry's inputs and the first layers that need the whole batch.
OpSet findEarlyOps(Block &block, int64_t turns) {
  OpSet early, late;
  auto hasRows = [&](Value tensor) {
    return isa<BlockArgument>(tensor)
               ? vt::rankOf(tensor) > 0 && !plan::stateOf(cast<BlockArgument>(tensor))
               : early.contains(tensor.getDefiningOp());
  };
  auto rereadsTooMuch = [&](vt::ContractOp product) {
    int64_t points = ShapedType::getNumElements(product.getLoopSizes());
    return llvm::any_of(product->getOperands(), [&](Value factor) {
      return !hasRows(factor) && points / vt::typeOf(factor).getNumElements() < kFewestUses * turns;
    });
  };
  for (Operation &op : block.without_terminator()) {
    auto product = dyn_cast<vt::ContractOp>(op);
    if (llvm::any_of(op.getOperands(), [&](Value it) { return late.contains(it.getDefiningOp()); }))
      late.insert(&op);
    else if (llvm::any_of(op.getOperands(), hasRows))
      (isa<vt::ScanOp>(op) || (product && rereadsTooMuch(product)) ? late : early).insert(&op);
  }
  return early;
}

void buildTurns(Block &block, const Work &work, int64_t turns) {
  vt::GraphBuilder b(block.getParentOp()->getLoc(), &block, block.begin());
  int64_t size = work.count / turns;
  vt::OpenScan open;
  open.length = turns;
  open.sequences.push_back(
      b.apply(vt::Elementwise::Mul, {b.iota(turns, 0), b.intConstant(static_cast<int32_t>(size))}));
  Value first = open.items.emplace_back(vt::placeholder(b, b.intConstant(0).getType()));
  Slicer slicer(work.count, size, first, work.ops);
  for (const Cut &cut : work.cuts)
    open.outputs.push_back(slicer.slice(cut.use->get(), 0));
  b.setInsertionPoint(block.getTerminator());
  for (auto [cut, stacked] : llvm::zip_equal(work.cuts, vt::closeScan(b, open).getResults()))
    cut.use->set(b.reshape(stacked, vt::shapeOf(cut.use->get())));
  sortTopologically(&block);
  vt::eraseDeadOps(block);
}

} // namespace

std::optional<plan::AxisStrategy> runRowsSideBySide(func::FuncOp entry, int64_t cacheBytes) {
  Block &block = entry.front();
  int64_t rows = batchRowsOf(entry);
  if (rows < kFewestTurns ||
      llvm::none_of(block, [](Operation &op) { return op.hasAttr(plan::kWeightAttr); }))
    return std::nullopt;
  int64_t largest = 0;
  for (vt::ContractOp product : block.getOps<vt::ContractOp>())
    largest = std::max(largest, bytesOf(product));
  int64_t turns = chooseTurns(rows, largest, cacheBytes);

  Work work{rows, findEarlyOps(block, turns)};
  int64_t inside = 0;
  int64_t handedOn = 0;
  for (Operation &op : block) {
    if (work.ops.contains(&op)) {
      inside += isa<vt::ContractOp>(op) ? bytesOf(op.getResult(0)) : 0;
      continue;
    }
    for (OpOperand &use : op.getOpOperands()) {
      if (!work.ops.contains(use.get().getDefiningOp()))
        continue;
      if (vt::rankOf(use.get()) == 0 || vt::shapeOf(use.get()).front() != rows)
        return std::nullopt;
      work.cuts.push_back({&use, 0});
      handedOn += bytesOf(use.get());
    }
  }
  if (inside < std::max(cacheBytes, 2 * handedOn))
    return std::nullopt;
  buildTurns(block, work, turns);
  return plan::AxisStrategy{"batch",
                            "chunks",
                            fmt::format("{} chunks of {}, side by side, in the first layers", turns,
                                        rt::counted(rows / turns, "row")),
                            "their results for the whole batch would not stay in the level-2 cache",
                            {{"count", rows}, {"chunk", rows / turns}, {"result_bytes", inside}}};
}

} // namespace voltaic::split
