// The gradient of a lookup inside a scan is a whole table in each iteration, and then the sum of
// those tables. Here the scan only stacks its ids and updates. After it, the updates of each id are
// added in the order that the tables would have given them, and are scattered once.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/ScanOutputs.h"
#include "compiler/math/Scalar.h"
#include "compiler/schedule/Segments.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// Each update is stored and then copied twice, so a table has to be this much larger to gain.
constexpr int64_t kMinEntriesPerId = 4;

/// A scatter-add of which only the sum over the iterations of a scan is needed.
struct SummedScatter {
  vt::ScatterAddOp scatter;
  /// The number of the scan's result that is the running total, or else the stack of the tables.
  unsigned result;
};

/// The scatter that gives `table` in the body of `scan`, if nothing else uses it. Where the batch
/// is split, one scatter before the scan gives the tables of all its iterations.
vt::ScatterAddOp findSparseScatter(vt::ScanOp scan, Value table) {
  auto argument = dyn_cast<BlockArgument>(table);
  const bool isItem = argument && scan.isSequence(argument.getArgNumber());
  auto scatter =
      (isItem ? scan.getOperand(argument.getArgNumber()) : table).getDefiningOp<vt::ScatterAddOp>();
  if (!scatter || !table.hasOneUse() || !scatter->hasOneUse() ||
      scatter.getShared() != (isItem ? 1 : 0) || !scatter.getPart().empty())
    return nullptr;
  return kMinEntriesPerId * countIds(scatter) <= vt::shapeOf(table).front() ? scatter : nullptr;
}

/// The scatter that each iteration adds to carried value `index`, if that is all it does with it.
vt::ScatterAddOp findCarriedScatter(vt::ScanOp scan, unsigned index) {
  Value total = scan.getBody().getArgument(index);
  auto add = scan.getYield()->getOperand(index).getDefiningOp<vt::AddOp>();
  if (!add || !add->hasOneUse() || add.getLhs() != total || !total.hasOneUse() ||
      reference::matchSplat(scan.getInitial()[index]) != reference::Scalar(0.0F))
    return nullptr;
  return findSparseScatter(scan, add.getRhs());
}

/// The sum over the first axis of `stack`, if nothing else uses it.
vt::ReduceOp onlySumOf(Value stack) {
  auto sum = dyn_cast_if_present<vt::ReduceOp>(stack.hasOneUse() ? *stack.user_begin() : nullptr);
  return sum && sum.getKind() == vt::Reduction::SumChains && sum.getInput() == stack &&
                 llvm::equal(sum.getAxes(), std::array{0}) && sum.getPart().empty()
             ? sum
             : nullptr;
}

SmallVector<SummedScatter> findSummedScatters(vt::ScanOp scan) {
  SmallVector<SummedScatter> found;
  for (unsigned index : llvm::seq(scan.getNumResults())) {
    const bool isCarried = index < scan.getCarriedCount();
    vt::ScatterAddOp scatter = isCarried
                                   ? findCarriedScatter(scan, index)
                                   : findSparseScatter(scan, scan.getYield()->getOperand(index));
    if (scatter && (isCarried || onlySumOf(scan.getResult(index))))
      found.push_back({scatter, index});
  }
  return found;
}

/// Replaces the sum of the tables behind that result of `scan`. `ids` is [iterations, places], and
/// `updates` is stacked alike.
void scatterOnce(vt::ScanOp scan, unsigned result, Value ids, Value updates) {
  using enum vt::Elementwise;
  vt::ReduceOp sum = result < scan.getCarriedCount() ? nullptr : onlySumOf(scan.getResult(result));
  Value total = sum ? sum.getResult() : scan.getResult(result);
  vt::GraphBuilder b(scan);
  b.setInsertionPointAfterValue(total);
  const vt::Shape grid(vt::shapeOf(ids));
  const int64_t count = grid[0] * grid[1], entries = vt::shapeOf(total).front();
  auto number = [&](int64_t value) { return b.intConstant(static_cast<int32_t>(value)); };
  if (sum && sum.getLive())
    ids = b.apply(Select, {b.apply(Lt, {b.iota(grid, 0), sum.getLive()}), ids, number(entries)});

  auto inOrderOfSum = [&](Value x) {
    const bool descends = !sum && scan.getReverse();
    return b.reshape(descends ? b.slice(x, 0, grid[0] - 1, grid[0], -1) : x, count);
  };
  const SortedIds sorted = sortIds(b, inOrderOfSum(ids), entries);
  Value iterations = b.gather(inOrderOfSum(b.iota(grid, 0)), sorted.places);
  Value places = b.gather(b.reshape(b.iota(grid, 1), count), sorted.places);
  Value sources = b.apply(Add, {b.apply(Mul, {iterations, number(grid[1])}), places});
  auto sumRuns = [&](Value terms, Value heads, Value from, Value placesInChains) -> Value {
    vt::Shape shape(vt::shapeOf(total));
    shape.front() = count;
    return b.make<vt::SegmentSumOp>(vt::typeOf(total).clone(shape), terms, heads, from,
                                    placesInChains, /*live=*/Value(), ValueRange());
  };

  Value startsId = markRunStarts(b, sorted.ids);
  Value startsIteration = b.apply(Or, {startsId, markRunStarts(b, iterations)});
  Value ofIteration = sumRuns(updates, startsIteration, sources, places);
  // A running total is a chain that never ends.
  Value ofId = sumRuns(ofIteration, startsId,
                       b.apply(Select, {startsIteration, b.iota(count, 0), number(-1)}),
                       sum ? iterations : b.intConstant(0, count));
  total.replaceAllUsesWith(
      b.scatterAdd(ofId, b.apply(Select, {startsId, sorted.ids, number(-1)}), entries));
}

bool hoistScattersFrom(vt::ScanOp scan) {
  const SmallVector<SummedScatter> found = findSummedScatters(scan);
  if (found.empty())
    return false;
  SmallVector<Value> operands;
  for (SummedScatter summed : found) {
    vt::GraphBuilder atScatter(summed.scatter);
    operands.append({idsThatCount(atScatter, summed.scatter), summed.scatter.getUpdates()});
  }
  auto inside = llvm::filter_to_vector(llvm::make_pointer_range(operands), [&](Value *operand) {
    return operand->getParentRegion() == &scan.getBody();
  });
  vt::GraphBuilder builder(scan);
  vt::ScanOp stacking =
      vt::copyWithOutputs(builder, scan, llvm::to_vector(llvm::make_pointee_range(inside)));
  for (auto [operand, stack] :
       llvm::zip_equal(inside, stacking.getResults().take_back(inside.size())))
    *operand = stack;
  scan->replaceAllUsesWith(stacking.getResults().drop_back(inside.size()));
  scan.erase();
  for (auto [index, summed] : llvm::enumerate(found))
    scatterOnce(stacking, summed.result, operands[2 * index], operands[2 * index + 1]);
  return true;
}

} // namespace

void hoistScatters(Block &graph) {
  (void)vt::forEachBlock(graph, [](Block &block) {
    if (llvm::count_if(llvm::to_vector(block.getOps<vt::ScanOp>()), hoistScattersFrom) > 0)
      vt::eraseDeadOps(block);
    return success();
  });
}

} // namespace voltaic::schedule
