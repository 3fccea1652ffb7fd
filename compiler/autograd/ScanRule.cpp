// The gradient of a scan is a scan in the other direction.
//
// The forward scan saves the carried values and the results of sums, and the backward scan
// rematerializes elementwise work. Without carried values it also rematerializes contractions, so
// that attention saves no scores. A captured weight's gradient is one contraction after the loop.
#include "compiler/autograd/BackwardWalk.h"
#include "compiler/ir/Scan.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

bool isWorthSaving(Operation *op, bool savesProducts) {
  if (isa<ReduceOp, ScatterAddOp, ScanOp>(op))
    return true;
  // An addition fuses into the epilogue of a product, so saving its result costs nothing more.
  auto isProduct = [](Value term) { return term.getDefiningOp<ContractOp>() != nullptr; };
  return savesProducts &&
         (isa<ContractOp>(op) || (isa<AddOp>(op) && llvm::any_of(op->getOperands(), isProduct)));
}

/// The values that must be saved to compute `wanted`, of the forward body between `start` and
/// `end`.
llvm::SetVector<Value> findSaved(SmallVector<Value> wanted, const OpenScan &forward,
                                 Operation *start, Operation *end) {
  llvm::SetVector<Value> saved;
  DenseSet<Value> seen;
  while (!wanted.empty()) {
    Value value = wanted.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || !start->isBeforeInBlock(op) || !seen.insert(value).second)
      continue;
    if (op->isBeforeInBlock(end) &&
        (llvm::is_contained(forward.carried, value) || isWorthSaving(op, !forward.carried.empty())))
      saved.insert(value);
    else
      llvm::append_range(wanted, op->getOperands());
  }
  return saved;
}

/// The sum of `each` over all iterations, given its factors stacked along a first axis. That axis
/// becomes the second summed loop, after the rows.
Value contractAllIterations(GraphBuilder &builder, ContractOp each, Value lhs, Value rhs) {
  int64_t iteration = std::min(rankOf(each) + 1, std::ssize(each.getLoopSizes()));
  auto withIteration = [&](ArrayRef<int64_t> loops) {
    Shape result{iteration};
    for (int64_t loop : loops)
      result.push_back(loop < iteration ? loop : loop + 1);
    return result;
  };
  Value all = builder.contract(lhs, withIteration(each.getLhsLoops()), rhs,
                               withIteration(each.getRhsLoops()), rankOf(each));
  all.getDefiningOp<ContractOp>().setInt8(each.getInt8());
  return all;
}

/// One term of a captured value's gradient. A product is contracted after the loop. Any other term
/// is added to a carried total or, if that would make independent iterations depend on each other,
/// stacked and summed afterwards.
struct CapturedTerm {
  Value captured;
  Value term;
  ContractOp product;
  std::optional<size_t> carried;
};

} // namespace

LogicalResult BackwardWalk::visitScan(ScanOp scan) {
  auto gradients = llvm::map_to_vector(scan.getResults(), [&](Value y) { return total(y); });
  if (llvm::all_of(gradients, [](Value gradient) { return !gradient; }))
    return success();

  GraphBuilder early(scan);
  Operation *start = placeholder(early, early.getI1Type()).getDefiningOp();
  OpenScan forward = openScan(early, scan);
  // Holding these values as operands keeps them current when an inner scan is replaced.
  auto yielded = UnrealizedConversionCastOp::create(
      early, TypeRange(), llvm::to_vector(llvm::concat<Value>(forward.next, forward.outputs)));

  SmallVector<Value> wanted =
      llvm::filter_to_vector(forward.carried, [](Value x) { return elementOf(x).isF32(); });
  for (auto [item, sequence] : llvm::zip_equal(forward.items, forward.sequences))
    if (active.contains(sequence))
      wanted.push_back(item);
  llvm::SetVector<Value> captures;
  for (Value captured : scan.getCaptures())
    if (active.contains(captured) && captures.insert(captured))
      wanted.push_back(captured);

  BackwardWalk body(builder, wanted);
  OpenScan backward;
  backward.length = forward.length;
  backward.reverse = !forward.reverse;
  auto orZeros = [&](Value gradient, Value like) {
    return gradient ? gradient : builder.floatConstant(0, shapeOf(like));
  };
  auto carry = [&](Value initial) {
    backward.initial.push_back(initial);
    return backward.carried.emplace_back(placeholder(builder, initial.getType()));
  };
  for (auto [index, value, gradient] : llvm::enumerate(yielded.getOperands(), gradients)) {
    if (index < scan.getCarriedCount() && elementOf(value).isF32()) {
      body.seed(value, carry(orZeros(gradient, value)));
    } else if (gradient) {
      backward.sequences.push_back(gradient);
      body.seed(value, backward.items.emplace_back(placeholder(builder, value.getType())));
    }
  }
  if (failed(body.run({start->getIterator(), yielded->getIterator()})))
    return failure();
  builder.setOrigin(scan);

  SmallVector<Value> carriedFrom;
  for (auto [carried, initial] : llvm::zip_equal(forward.carried, forward.initial))
    if (elementOf(carried).isF32()) {
      backward.next.push_back(orZeros(body.total(carried), carried));
      carriedFrom.push_back(initial);
    }
  SmallVector<Value> itemsFrom;
  for (auto [item, sequence] : llvm::zip_equal(forward.items, forward.sequences))
    if (Value gradient = active.contains(sequence) ? body.total(item) : Value()) {
      backward.outputs.push_back(gradient);
      itemsFrom.push_back(sequence);
    }
  SmallVector<CapturedTerm> terms;
  for (Value captured : captures)
    for (Value term : body.termsOf(captured)) {
      auto product = term.getDefiningOp<ContractOp>();
      if (product && (product.getLive() || rankOf(term) < 2))
        product = nullptr;
      terms.push_back({captured, term, product, std::nullopt});
      if (product || forward.carried.empty())
        continue;
      terms.back().carried = backward.carried.size();
      backward.next.push_back(builder.apply(Elementwise::Add, {carry(orZeros({}, term)), term}));
    }
  body.replaceScans();
  for (CapturedTerm &term : terms)
    if (!term.carried)
      llvm::append_range(backward.outputs,
                         term.product ? term.product->getOperands() : ValueRange(term.term));

  llvm::SetVector<Value> saved = findSaved(
      llvm::to_vector(llvm::concat<Value>(backward.next, backward.outputs)), forward, start, scan);
  forward.next = yielded.getOperands().take_front(scan.getCarriedCount());
  forward.outputs = yielded.getOperands().drop_front(scan.getCarriedCount());
  llvm::append_range(forward.outputs, saved);
  yielded.erase();
  ScanOp saving = closeScan(early, forward);
  replacements.emplace_back(scan, saving);

  llvm::append_range(backward.items, llvm::concat<const Value>(forward.items, saved));
  llvm::append_range(backward.sequences, forward.sequences);
  llvm::append_range(backward.sequences, saving.getResults().take_back(saved.size()));
  ScanOp result = closeScan(builder, backward);

  auto stackOf = [&](Value value) -> Value {
    if (auto *item = llvm::find(backward.items, value); item != backward.items.end())
      return backward.sequences[item - backward.items.begin()];
    return result.getResult(backward.next.size() +
                            (llvm::find(backward.outputs, value) - backward.outputs.begin()));
  };
  for (auto &[captured, term, product, carried] : llvm::reverse(terms)) {
    if (product)
      seed(captured, contractAllIterations(builder, product, stackOf(product.getLhs()),
                                           stackOf(product.getRhs())));
    else
      seed(captured, carried ? result.getResult(*carried) : builder.sum(stackOf(term), {0}));
  }
  for (auto [index, sequence] : llvm::enumerate(itemsFrom))
    seed(sequence, result.getResult(backward.next.size() + index));
  for (auto [index, initial] : llvm::enumerate(carriedFrom))
    if (active.contains(initial))
      seed(initial, result.getResult(index));
  return success();
}

} // namespace voltaic::vt
