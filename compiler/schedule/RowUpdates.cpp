// Rewrites a table's update so that it runs on the rows that the batch looks up.
//
// The ids are sorted, and each distinct id gets a *slot*: the position of the first id of its run.
// The update is computed for the slots, from gathered rows, and put back into the table.
//
// Idle rows are updated by a *sweep*, which a step skips while the proof's assumptions hold. So a
// step with a negative or infinite rate is slow, but has the bits of the dense update. The first
// step sweeps too, and so checks that the weights it was given are finite.
#include "compiler/schedule/RowUpdates.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/math/Composites.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Segments.h"
#include "compiler/schedule/TableUpdate.h"

#include <fmt/format.h>
#include <mlir/Analysis/TopologicalSortUtils.h>

#include <limits>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_UPDATEROWSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// A smaller table is updated whole in the time of the dozen launches that its rows would need.
constexpr int64_t kMinTableElements = 1 << 15;
/// A row costs about this many times as much in a slot as it does in a dense update.
constexpr int64_t kCostOfSlot = 2;

/// The scatters with distinct ids. Those of an optimizer that counts lookups repeat the gradient's.
SmallVector<vt::ScatterAddOp> lookupsOf(const TableUpdate &update) {
  llvm::MapVector<std::pair<Value, Value>, vt::ScatterAddOp> lookups;
  for (vt::ScatterAddOp scatter : update.scatters)
    lookups.insert({{scatter.getIds(), scatter.getLive()}, scatter});
  return llvm::to_vector(lookups.values());
}

int64_t slotsOf(const TableUpdate &update) {
  return llvm::sum_of(llvm::map_range(lookupsOf(update), countIds));
}

std::string findSizeObstacle(const TableUpdate &update) {
  if (kCostOfSlot * slotsOf(update) > update.rows)
    return fmt::format("a step makes {} lookups, which may name most of its {} rows",
                       slotsOf(update), update.rows);
  auto isLarge = [](Value old) { return vt::typeOf(old).getNumElements() >= kMinTableElements; };
  return llvm::any_of(update.results.keys(), isLarge) ? "" : "it is too small for rows to pay";
}

class RowRewriter {
  using enum vt::Elementwise;

public:
  RowRewriter(func::FuncOp entry, const TableUpdate &update, const IdleProof &proof)
      : entry(entry), update(update), unchecked(proof.assumptions), slots(slotsOf(update)),
        b(entry.front().getTerminator()) {}

  void run() {
    b.setLoc(update.scatters.front()->getLoc());
    assignSlots();
    for (Value tensor : update.tensors)
      inSlots[tensor] = computeInSlots(tensor);
    for (vt::ReduceOp total : update.totals) {
      b.setOrigin(total.getOperation());
      replacements.emplace_back(total, total.getKind() == vt::Reduction::Any ? raiseFlag(total)
                                                                             : sum(total));
    }
    for (auto [old, returned] : update.results) {
      Value whole = returned->get();
      b.setOrigin(whole);
      ArrayRef<int64_t> shape = vt::shapeOf(old);
      Value swept = b.apply(
          Select, {mustSweep(entry.front().getTerminator(), shape), idle(whole, shape), old});
      returned->set(vt::PutOp::create(b, old.getType(), swept, ids, inSlots.at(whole)));
    }
    for (auto [total, replacement] : replacements)
      total.replaceAllUsesWith(replacement);
  }

private:
  Value number(int64_t value) { return b.intConstant(static_cast<int32_t>(value)); }

  void assignSlots() {
    const SmallVector<vt::ScatterAddOp> lookups = lookupsOf(update);
    sorted = sortIds(b, lookups);
    int64_t first = 0;
    for (vt::ScatterAddOp lookup : lookups) {
      places[{lookup.getIds(), lookup.getLive()}] =
          first == 0 ? sorted.places : b.apply(Sub, {sorted.places, number(first)});
      first += countIds(lookup);
    }
    heads = markRunStarts(b, sorted.ids);
    isUsed = b.apply(And, {heads, b.apply(Lt, {sorted.ids, number(update.rows)})});
    ids = b.apply(Select, {isUsed, sorted.ids, number(-1)});
  }

  Value copyWith(Operation *op, ValueRange operands, ArrayRef<int64_t> shape) {
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(vt::typeOf(op->getResult(0)).clone(shape));
    return copy->getResult(0);
  }

  Value computeInSlots(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return b.gather(tensor, ids);
    vt::Shape shape(vt::shapeOf(tensor));
    shape.front() = slots;
    if (std::optional<reference::Scalar> splat = reference::matchSplat(tensor))
      return reference::createSplat(b, *splat, shape);
    if (auto scatter = dyn_cast<vt::ScatterAddOp>(op)) {
      // The places of the other lookups fall outside this one's updates, and so add nothing.
      Value own = places.at({scatter.getIds(), scatter.getLive()});
      Value updates = scatter.getUpdates();
      vt::Shape oneRow = shape;
      oneRow.front() = 1;
      if (vt::rankOf(scatter.getIds()) == 0)
        updates = b.broadcastTo(updates, oneRow);
      return vt::SegmentSumOp::create(b, scatter.getLoc(), scatter.getType().clone(shape), updates,
                                      heads, own, own, /*live=*/Value(), ValueRange());
    }
    auto narrowed = [&](Value operand) { return inSlots.lookup_or(operand, operand); };
    return copyWith(op, llvm::map_to_vector(op->getOperands(), narrowed), shape);
  }

  /// Computes `tensor` as if all rows were idle, with elementwise ops of `shape` alone. Nothing is
  /// shared with an earlier call, so that each sweep becomes one kernel and stores nothing else.
  Value idle(Value tensor, ArrayRef<int64_t> shape) {
    auto isSource = [](Value x) {
      return x.getDefiningOp<vt::ScatterAddOp>() || repeatedScalarOf(x);
    };
    DenseMap<Value, Value> built;
    auto valueOf = [&](Value x) {
      if (Value known = built.lookup(x))
        return known;
      if (Value scalar = repeatedScalarOf(x))
        return b.broadcastTo(scalar, shape);
      if (x.getDefiningOp())
        return b.floatConstant(0, shape);
      return vt::shapeOf(x) == shape ? x : b.broadcast(b.reshape(x, update.rows), shape, 0);
    };
    for (Operation *op : vt::findProducers(tensor, isSource)) {
      auto operands = llvm::map_to_vector(op->getOperands(), valueOf);
      built[op->getResult(0)] = computeIdle(op, operands, shape);
    }
    return valueOf(tensor);
  }

  Value computeIdle(Operation *op, ArrayRef<Value> operands, ArrayRef<int64_t> shape) {
    if (std::optional<reference::Scalar> splat = reference::matchSplat(op->getResult(0)))
      return reference::createSplat(b, *splat, shape);
    // The proof has shown that the terms are equal, and zero or NaN.
    if (isa<vt::ReduceOp>(op))
      return b.apply(Add, {operands.front(), b.floatConstant(0, shape)});
    auto each = dyn_cast<vt::ElementwiseOp>(op);
    if (!each)
      return operands.front();
    // Folding frees a sweep from the states that only looked-up rows need.
    SmallVector<reference::Scalar> known;
    for (Value operand : operands) {
      std::optional<reference::Scalar> splat = reference::matchSplat(operand);
      if (!splat)
        break;
      known.push_back(*splat);
    }
    if (each.getKind() == Select && !known.empty())
      return operands[known.front().bits != 0 ? 1 : 2];
    if (known.size() < operands.size())
      return copyWith(op, operands, shape);
    return reference::createSplat(
        b, reference::applyElementwise(each.getKind(), known, vt::dtypeOf(op->getResult(0))),
        shape);
  }

  Value violates(Value scalar, const reference::Enclosure &assumed) {
    const bool isNegative = assumed.contains(-1.0F);
    auto bitsOf = [&](float value) { return number(std::bit_cast<int32_t>(value)); };
    // As an integer, a float of the wrong sign is negative, and a NaN lies above infinity.
    Value size = b.bitcast(isNegative ? b.apply(Neg, scalar) : scalar);
    const bool mayBeZero = assumed.contains(isNegative ? -0.0F : 0.0F);
    Value least = bitsOf(mayBeZero ? 0 : std::numeric_limits<float>::min());
    return b.apply(Or, {b.apply(Lt, {size, least}),
                        b.apply(Lt, {bitsOf(std::numeric_limits<float>::max()), size})});
  }

  /// Whether the idle rows matter to `reader`, which can depend only on the scalars before it.
  Value mustSweep(Operation *reader, ArrayRef<int64_t> shape) {
    if (!isUnproven) {
      Value step = vt::findArgument(entry, schema::Role::Step);
      isUnproven = step ? b.apply(Eq, {step, number(0)}) : b.boolConstant(false);
    }
    unchecked.remove_if([&](const auto &assumption) {
      const auto &[scalar, assumed] = assumption;
      if (scalar.getDefiningOp() && !scalar.getDefiningOp()->isBeforeInBlock(reader))
        return false;
      isUnproven = b.apply(Or, {isUnproven, violates(scalar, assumed)});
      return true;
    });
    Value &condition = conditions[isUnproven];
    if (!condition)
      condition = b.convert(isUnproven, b.getI32Type());
    return b.apply(Ne, {b.broadcastTo(condition, shape), b.intConstant(0, shape)});
  }

  Value raiseFlag(vt::ReduceOp flag) {
    Value raised = inSlots.at(flag.getInput());
    Value inUsed = b.any(b.apply(And, {raised, b.broadcast(isUsed, vt::shapeOf(raised), 0)}));
    ArrayRef<int64_t> shape = vt::shapeOf(flag.getInput());
    Value inIdle = b.any(b.apply(And, {mustSweep(flag, shape), idle(flag.getInput(), shape)}));
    return b.apply(Or, {inUsed, inIdle});
  }

  /// The slots are one segment, whose chains end where those over the whole table would.
  Value sum(vt::ReduceOp total) {
    Value terms = inSlots.at(total.getInput());
    const int64_t count = vt::typeOf(terms).getNumElements(), inRow = count / slots;
    const vt::Shape shape{slots, inRow};
    auto placesIn = [&](Value row) {
      Value first = b.broadcast(b.apply(Mul, {row, number(inRow)}), shape, 0);
      return b.reshape(b.apply(Add, {first, b.iota(shape, 1)}), count);
    };
    Value sources = placesIn(b.apply(Select, {isUsed, b.iota(slots, 0), number(-1)}));
    // An unused slot has no place, and must not end the chain in which it lies.
    Value before = b.apply(Add, {b.apply(Mul, {sorted.ids, number(inRow)}), number(inRow - 1)});
    Value where =
        b.apply(Select, {b.reshape(b.broadcast(isUsed, shape, 0), count), placesIn(sorted.ids),
                         b.reshape(b.broadcast(before, shape, 0), count)});
    Value ofSlots = vt::SegmentSumOp::create(b, total.getType().clone({1}), terms,
                                             b.intConstant(0, count), sources, where,
                                             /*live=*/Value(), ValueRange());
    return b.apply(Add, {b.reshape(ofSlots, {}), idle(total.getInput(), {})});
  }

  func::FuncOp entry;
  const TableUpdate &update;
  decltype(IdleProof::assumptions) unchecked;
  int64_t slots;
  vt::GraphBuilder b;

  SortedIds sorted;
  /// For each lookup, the sorted places counted from its own first id.
  DenseMap<std::pair<Value, Value>, Value> places;
  /// For each slot: whether a run starts there, whether that run names a row, and the row or -1.
  Value heads, isUsed, ids;
  DenseMap<Value, Value> inSlots;
  /// Whether an assumption that has been checked so far fails, and each such bool as an i32.
  Value isUnproven;
  DenseMap<Value, Value> conditions;
  SmallVector<std::pair<Value, Value>> replacements;
};

bool isLookedUp(Value table) {
  return llvm::any_of(table.getUses(), [](OpOperand &use) {
    if (auto scan = dyn_cast<vt::ScanOp>(use.getOwner()))
      return isLookedUp(scan.getBody().getArgument(use.getOperandNumber()));
    auto lookup = dyn_cast<vt::GatherOp>(use.getOwner());
    return lookup && lookup.getShared() == 0 && use.getOperandNumber() == 0;
  });
}

/// Starts `vt.tables` with each looked-up weight that `entry` changes.
NamedAttrList listTables(func::FuncOp entry, const DenseSet<Attribute> &weights) {
  DenseSet<Attribute> trained;
  for (OpOperand &returned : returnedBy(entry))
    if (weights.contains(stateOf(returned)) && returned.get().getDefiningOp())
      trained.insert(stateOf(returned));
  NamedAttrList tables;
  for (BlockArgument argument : entry.getArguments())
    if (trained.contains(stateOf(argument)) && isLookedUp(argument))
      tables.set(stateOf(argument),
                 StringAttr::get(entry.getContext(), "a loop sums its gradient as a whole table"));
  return tables;
}

void updateRows(func::FuncOp entry, const DenseSet<Attribute> &weights) {
  Block &block = entry.front();
  Builder builder(entry);
  hoistScatters(block);
  NamedAttrList tables = listTables(entry, weights);
  DenseSet<Operation *> seen;
  for (vt::ScatterAddOp gradient : llvm::to_vector(block.getOps<vt::ScatterAddOp>())) {
    if (gradient.getShared() != 0 || seen.contains(gradient))
      continue;
    const TableUpdate update(gradient);
    seen.insert_range(update.scatters);
    if (update.results.empty())
      continue;
    IdleProof proof{{}, update.obstacle.empty() ? findSizeObstacle(update) : update.obstacle};
    if (proof.obstacle.empty())
      proof = proveIdleRowsStay(update);
    const Attribute verdict = proof.obstacle.empty()
                                  ? Attribute(builder.getI64IntegerAttr(slotsOf(update)))
                                  : builder.getStringAttr(proof.obstacle);
    for (Value old : update.results.keys())
      if (StringAttr name = stateOf(cast<BlockArgument>(old)); weights.contains(name))
        tables.set(name, verdict);
    if (!proof.obstacle.empty())
      continue;
    RowRewriter(entry, update, proof).run();
    // The new ops stand at the end, after the readers of their flags and sums.
    sortTopologically(&block);
  }
  vt::eraseDeadOps(block);
  if (!tables.empty())
    entry->setDiscardableAttr(vt::kTablesAttr, tables.getDictionary(entry.getContext()));
}

struct UpdateRowsPass : impl::UpdateRowsPassBase<UpdateRowsPass> {
  void runOnOperation() override {
    DenseSet<Attribute> weights;
    for (vt::StateOp state : getOperation().getOps<vt::StateOp>())
      if (state.getKind() == vt::StateKind::Weight)
        weights.insert(state.getNameAttr());
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      if (vt::keyOf(entry).kind == schema::EntryKind::Train)
        updateRows(entry, weights);
  }
};

} // namespace

void noteInitialValues(ModuleOp module) {
  func::FuncOp entry = vt::findEntry(module, {schema::EntryKind::InitOptimizer});
  if (!entry)
    return;
  DenseMap<StringAttr, Value> initials;
  for (OpOperand &returned : returnedBy(entry))
    initials[stateOf(returned)] = returned.get();
  for (vt::StateOp state : module.getOps<vt::StateOp>())
    if (Value initial = initials.lookup(state.getNameAttr()))
      if (auto splat = reference::matchSplat(initial); splat && splat->element == vt::DType::F32)
        state->setDiscardableAttr(vt::kInitialAttr,
                                  Builder(state).getF32FloatAttr(splat->asFloat()));
}

bool mayUpdateRows(func::FuncOp entry) {
  auto stopIfLarge = [](vt::ScatterAddOp scatter) -> WalkResult {
    return failure(scatter.getShared() == 0 &&
                   scatter.getType().getNumElements() >= kMinTableElements);
  };
  return vt::keyOf(entry).kind == schema::EntryKind::Train &&
         entry.walk(stopIfLarge).wasInterrupted();
}

std::vector<AxisStrategy> describeTables(func::FuncOp planned) {
  std::vector<AxisStrategy> strategies;
  if (auto tables = planned->getAttrOfType<DictionaryAttr>(vt::kTablesAttr))
    for (NamedAttribute table : tables) {
      const std::string axis = fmt::format("table `{}`", table.getName().str());
      if (auto slots = dyn_cast<IntegerAttr>(table.getValue()))
        strategies.push_back({axis,
                              "rows",
                              fmt::format("updated by rows, at most {} in a step", slots.getInt()),
                              "the optimizer leaves a row that is not looked up as it is",
                              {{"rows_in_step", slots.getInt()}}});
      else
        strategies.push_back(
            {axis, "dense", "updated whole", cast<StringAttr>(table.getValue()).str()});
    }
  return strategies;
}

} // namespace voltaic::schedule
