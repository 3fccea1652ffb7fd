// Picks each group's vector loop, and with it the layout of every tensor.
//
// A group writes its results in panels along its vector loop, and needs whatever it reads along
// that loop to have it innermost; other operands are broadcast from any layout. A tensor needed in
// a layout that it lacks is copied. The search trades those copies against lanes left empty.
#include "compiler/schedule/AccessPattern.h"
#include "compiler/schedule/Copies.h"
#include "compiler/schedule/Cost.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The axis that is cut into panels, or `kDense`.
using Layout = int64_t;
constexpr Layout kDense = -1;
using SlotLayouts = DenseMap<Slot, Layout>;

/// What one use requires of the layout of its tensor.
struct Demand {
  /// The kinds are ordered from the strictest to the loosest.
  enum Kind { Exactly, Innermost, AnyPanels, Anything };
  Kind kind = Anything;
  Layout layout = kDense;
  /// For `AnyPanels`, a bit for each axis that should not be cut into panels.
  uint64_t awkwardAxes = 0;

  bool accepts(Layout offered, Value tensor) const {
    if (kind == Anything || offered == layout)
      return true;
    if (kind == AnyPanels)
      return offered != kDense && (awkwardAxes >> offered & 1) == 0;
    return kind == Innermost && offered == kDense && lastNonUnitAxis(vt::shapeOf(tensor)) == layout;
  }
};

RankedTensorType withLayout(RankedTensorType type, Layout layout, const Target &target) {
  if (layout == kDense)
    return type.dropEncoding();
  return type.cloneWithEncoding(vt::PanelsAttr::get(
      type.getContext(), layout, target.panelWidthFor(type.getDimSize(layout)), 0));
}

Layout layoutOf(Value tensor) {
  auto panels = dyn_cast_if_present<vt::PanelsAttr>(vt::typeOf(tensor).getEncoding());
  return panels ? panels.getAxis() : kDense;
}

Layout stacked(Layout item) { return item == kDense ? kDense : item + 1; }

/// The layout of a result of `scan`, once its body has been laid out.
Layout resultLayout(vt::ScanOp scan, unsigned index) {
  Layout yielded = layoutOf(scan.getYield()->getOperand(index));
  return index < scan.getCarriedCount() ? yielded : stacked(yielded);
}

class LayoutChooser {
public:
  LayoutChooser(Block &block, const Target &target, SlotLayouts &slots)
      : block(block), target(target), slots(slots),
        groups(llvm::to_vector(block.getOps<vt::GroupOp>())) {
    DenseMap<Slot, Value> updates;
    for (OpOperand &returned : returnedBy(block))
      if (Slot slot = slotOf(returned))
        updates[slot] = returned.get();
    for (BlockArgument argument : block.getArguments())
      if (Value update = updates.lookup(slotOf(argument)); update && isa<OpResult>(update)) {
        updateOf[argument] = update;
        updated[update].push_back(argument);
      }
    for (vt::GroupOp group : groups)
      accesses[group] = group.getAccesses();
  }

  void run() {
    for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
      layOutBody(scan);
    // Descent stops at a local optimum, and a plan is far from its transpose, so both are tried.
    double fromFirst = descend(/*preferLast=*/false);
    DenseMap<Operation *, int64_t> firstChoice = vectorLoops;
    if (fromFirst < descend(/*preferLast=*/true))
      vectorLoops = firstChoice;
    apply();
  }

private:
  /// A scan's body runs many times, so it chooses its layouts before the enclosing block does. It
  /// only has to accept the layouts of the sequences that earlier scans produce.
  void layOutBody(vt::ScanOp scan) {
    SlotLayouts ports;
    Block &body = scan.getBody().front();
    for (auto [index, operand] : llvm::enumerate(scan.getOperands()))
      if (auto earlier = operand.getDefiningOp<vt::ScanOp>(); earlier && scan.isSequence(index))
        if (Layout layout = originalLayout(operand); layout != 0)
          ports[slotOf(body.getArgument(index))] = layout == kDense ? kDense : layout - 1;
    LayoutChooser(body, target, ports).run();
  }

  Demand demandOf(OpOperand &use) {
    if (auto scan = dyn_cast<vt::ScanOp>(use.getOwner())) {
      Layout inside = layoutOf(scan.getBody().getArgument(use.getOperandNumber()));
      return {Demand::Exactly, scan.isSequence(use.getOperandNumber()) ? stacked(inside) : inside};
    }
    auto group = dyn_cast<vt::GroupOp>(use.getOwner());
    if (!group) {
      Slot slot = use.getOwner() == block.getTerminator() ? slotOf(use) : nullptr;
      if (slot && !slots.contains(slot))
        return {};
      return {Demand::Exactly, slot ? slots.at(slot) : kDense};
    }
    if (vt::rankOf(use.get()) == 0)
      return {};
    if (callsLibrary(group))
      return {Demand::Exactly, kDense};
    const vt::Access &access = accesses[group][use.getOperandNumber()];
    // The inner loop of a contraction can afford neither masks nor strides that thrash the cache.
    bool isFactor =
        group.getKind() == vt::GroupKind::Contract && access.role == vt::Access::Role::Term;
    auto [pattern, axis] = vectorAccessOf(access, vectorLoops[group], target.lanes);
    if (pattern == AccessPattern::Aligned)
      return {isFactor ? Demand::Exactly : Demand::Innermost, axis};
    if (pattern == AccessPattern::Unaligned)
      return {Demand::Exactly, kDense};
    return isFactor ? demandOfBroadcastFactor(group, use.getOperandNumber()) : Demand{};
  }

  /// A microtile walks along its rows and its last summed loop, so a factor should be contiguous
  /// along one of those.
  Demand demandOfBroadcastFactor(vt::GroupOp group, size_t position) {
    const vt::Access &access = accesses[group][position];
    const vt::Access &other = accesses[group][group.getTerms().size() - 1 - position];
    if (access.isPlain() && llvm::count(access.loops, vt::kNoLoop) + 1 >= std::ssize(access.loops))
      return {};
    Demand demand{Demand::AnyPanels};
    for (auto [axis, loop] : llvm::enumerate(access.loops)) {
      if (loop != vt::kNoLoop && (loop == lastSummedLoop(group) || !other.runsAlong(loop)))
        demand.layout = static_cast<Layout>(axis);
      else
        demand.awkwardAxes |= uint64_t{1} << axis;
    }
    return demand;
  }

  SmallVector<Demand> demandsOn(Value tensor) {
    SmallVector<Demand> demands;
    for (OpOperand &use : tensor.getUses())
      demands.push_back(demandOf(use));
    llvm::sort(demands, [](const Demand &a, const Demand &b) {
      return std::pair(a.kind, a.layout) < std::pair(b.kind, b.layout);
    });
    return demands;
  }

  /// The layout in which `tensor` comes into being.
  Layout originalLayout(Value tensor) {
    if (auto argument = dyn_cast<BlockArgument>(tensor)) {
      Slot slot = slotOf(argument);
      if (!slot || slots.contains(slot))
        return slots.lookup_or(slot, kDense);
      if (Value update = updateOf.lookup(argument))
        return originalLayout(update);
      return tensor.use_empty() ? kDense : demandsOn(tensor).front().layout;
    }
    if (auto scan = tensor.getDefiningOp<vt::ScanOp>())
      return resultLayout(scan, cast<OpResult>(tensor).getResultNumber());
    auto group = tensor.getDefiningOp<vt::GroupOp>();
    if (!group)
      return kDense;
    const vt::Access &access =
        ArrayRef(accesses[group])
            .take_back(group.getNumResults())[cast<OpResult>(tensor).getResultNumber()];
    int64_t axis = access.axisAlong(vectorLoops[group]);
    auto wantsDense = [](const Demand &demand) {
      return demand.kind == Demand::Exactly && demand.layout == kDense;
    };
    if (axis == lastNonUnitAxis(vt::shapeOf(tensor)) && llvm::any_of(demandsOn(tensor), wantsDense))
      return kDense;
    return axis < 0 ? kDense : axis;
  }

  /// Lists the original layout of `tensor`, and then the layout of each copy that its uses need.
  SmallVector<Layout> layoutsOf(Value tensor) {
    if (lastNonUnitAxis(vt::shapeOf(tensor)) < 0)
      return {kDense};
    SmallVector<Layout> layouts{originalLayout(tensor)};
    for (const Demand &demand : demandsOn(tensor))
      if (llvm::none_of(layouts, [&](Layout layout) { return demand.accepts(layout, tensor); }))
        layouts.push_back(demand.layout);
    return layouts;
  }

  double cyclesOf(vt::GroupOp group, int64_t loop) {
    auto [known, isNew] = cycles.try_emplace({group, loop});
    if (isNew)
      known->second = computeCycles(group, loop, target);
    return known->second;
  }

  double copyCost(Value tensor) {
    return (layoutsOf(tensor).size() - 1) * copyCycles(vt::typeOf(tensor), target);
  }

  /// The part of the total cost that depends on the choice for `group`.
  double costAround(vt::GroupOp group) {
    llvm::SmallSetVector<Value, 8> tensors;
    for (const vt::Access &access : accesses[group]) {
      tensors.insert(access.tensor);
      tensors.insert_range(updated.lookup(access.tensor));
    }
    double cost = cyclesOf(group, vectorLoops[group]);
    for (Value tensor : tensors)
      cost += copyCost(tensor);
    return cost;
  }

  /// Moves `group` to its cheapest vector loop. Returns what that saves.
  double improve(vt::GroupOp group) {
    int64_t best = vectorLoops[group];
    double before = costAround(group);
    double least = before;
    for (int64_t loop : vectorLoopCandidates(group)) {
      vectorLoops[group] = loop;
      if (double cost = costAround(group); cost < least) {
        least = cost;
        best = loop;
      }
    }
    vectorLoops[group] = best;
    return before - least;
  }

  /// A copy often goes away only if several groups change together. Forces `group` onto `loop`,
  /// lets those around it follow, and takes it all back unless the whole is a gain.
  void tryWithNeighbours(vt::GroupOp group, int64_t loop) {
    constexpr size_t kMaxMoves = 8;
    SmallVector<std::pair<vt::GroupOp, int64_t>> moves{{group, vectorLoops[group]}};
    double saved = costAround(group);
    vectorLoops[group] = loop;
    saved -= costAround(group);
    for (size_t next = 0; next < moves.size() && moves.size() < kMaxMoves; ++next)
      for (vt::GroupOp neighbour : neighboursOf(moves[next].first)) {
        int64_t before = vectorLoops[neighbour];
        if (double gain = neighbour == group ? 0 : improve(neighbour); gain > 0) {
          saved += gain;
          moves.emplace_back(neighbour, before);
        }
      }
    if (saved < 1)
      for (auto [moved, before] : llvm::reverse(moves))
        vectorLoops[moved] = before;
  }

  /// The groups that share a tensor of several axes with `group`, in program order.
  SmallVector<vt::GroupOp> neighboursOf(vt::GroupOp group) {
    llvm::SmallSetVector<Operation *, 8> found;
    for (const vt::Access &access : accesses[group])
      if (vt::rankOf(access.tensor) > 1) {
        found.insert(access.tensor.getDefiningOp());
        found.insert_range(access.tensor.getUsers());
      }
    SmallVector<vt::GroupOp> neighbours;
    for (Operation *op : found)
      if (op != group && isa_and_present<vt::GroupOp>(op))
        neighbours.push_back(cast<vt::GroupOp>(op));
    llvm::sort(neighbours, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return neighbours;
  }

  /// Runs coordinate descent on `vectorLoops`, and returns the total cost of the result.
  double descend(bool preferLast) {
    for (vt::GroupOp group : groups) {
      SmallVector<int64_t> loops = vectorLoopCandidates(group);
      if (preferLast)
        std::ranges::reverse(loops);
      vectorLoops[group] = *llvm::min_element(
          loops, [&](int64_t a, int64_t b) { return cyclesOf(group, a) < cyclesOf(group, b); });
    }
    constexpr int kMaxSweeps = 8;
    bool changed = true;
    for (int sweep = 0; changed && sweep < kMaxSweeps; ++sweep) {
      changed = false;
      for (vt::GroupOp group : groups)
        changed |= improve(group) > 0;
    }
    for (vt::GroupOp group : groups)
      for (int64_t loop : vectorLoopCandidates(group)) {
        double compute = cyclesOf(group, vectorLoops[group]);
        if (loop != vectorLoops[group] &&
            costAround(group) > std::max(compute, cyclesOf(group, loop)))
          tryWithNeighbours(group, loop);
      }
    double total = 0;
    for (vt::GroupOp group : groups)
      total += cyclesOf(group, vectorLoops[group]);
    for (Value tensor : allTensors())
      total += copyCost(tensor);
    return total;
  }

  SmallVector<Value> allTensors() {
    SmallVector<Value> tensors(block.getArguments());
    for (Operation &op : block)
      llvm::append_range(tensors, op.getResults());
    return tensors;
  }

  struct Decision {
    Value tensor;
    SmallVector<Layout> layouts;
    /// Each use, with the index of the layout that serves it.
    SmallVector<std::pair<OpOperand *, size_t>> uses;
  };

  Decision decide(Value tensor) {
    Decision decision{tensor, layoutsOf(tensor), {}};
    for (OpOperand &use : tensor.getUses()) {
      Demand demand = demandOf(use);
      auto *serving = llvm::find_if(decision.layouts,
                                    [&](Layout layout) { return demand.accepts(layout, tensor); });
      decision.uses.emplace_back(&use, serving - decision.layouts.begin());
    }
    return decision;
  }

  /// Fixes the layout of each slot that this block is the first to touch.
  void settleSlots() {
    SlotLayouts settled;
    for (BlockArgument argument : block.getArguments())
      if (slotOf(argument) && !argument.use_empty())
        settled.try_emplace(slotOf(argument), originalLayout(argument));
    for (OpOperand &returned : returnedBy(block))
      if (slotOf(returned))
        settled.try_emplace(slotOf(returned), originalLayout(returned.get()));
    slots.insert_range(settled);
  }

  void apply() {
    settleSlots();
    auto decisions = llvm::map_to_vector(allTensors(), [&](Value one) { return decide(one); });
    OpBuilder builder(block.getTerminator());
    for (vt::GroupOp group : groups) {
      if (vectorLoops[group] != vt::kNoLoop)
        group.setVectorLoop(vectorLoops[group]);
      if (int64_t bytes = splitKBytes(group, vectorLoops[group], target))
        group.setSplitKBytes(bytes);
    }
    for (Decision &decision : decisions) {
      RankedTensorType type = vt::typeOf(decision.tensor);
      decision.tensor.setType(withLayout(type, decision.layouts.front(), target));
      SmallVector<Value> versions{decision.tensor};
      builder.setInsertionPointAfterValue(decision.tensor);
      for (Layout layout : llvm::drop_begin(decision.layouts))
        versions.push_back(buildCopy(builder, decision.tensor, withLayout(type, layout, target)));
      for (auto [use, version] : decision.uses)
        use->set(versions[version]);
    }
  }

  Block &block;
  const Target &target;
  SlotLayouts &slots;
  SmallVector<vt::GroupOp> groups;
  DenseMap<Operation *, SmallVector<vt::Access>> accesses;
  DenseMap<Operation *, int64_t> vectorLoops;
  DenseMap<std::pair<Operation *, int64_t>, double> cycles;
  /// These map an argument to the value that replaces it in its slot, and back.
  DenseMap<Value, Value> updateOf;
  DenseMap<Value, SmallVector<Value, 1>> updated;
};

struct ChooseLayoutsPass : impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // All entry points share the state, so the one that does the most work decides its layout.
    SmallVector<std::pair<int64_t, func::FuncOp>> functions;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      functions.emplace_back(-flopsOf(function), function);
    llvm::stable_sort(functions, llvm::less_first());
    SlotLayouts slots;
    for (auto [work, function] : functions)
      LayoutChooser(function.front(), target, slots).run();

    auto laidOut = [&](Type type, Slot slot) {
      return withLayout(cast<RankedTensorType>(type), slots.lookup_or(slot, kDense), target);
    };
    for (vt::StateOp state : module.getOps<vt::StateOp>())
      state.setType(laidOut(state.getType(), state.getNameAttr()));
    for (auto [work, function] : functions) {
      for (BlockArgument argument : function.getArguments())
        argument.setType(laidOut(argument.getType(), slotOf(argument)));
      function.setType(FunctionType::get(module.getContext(), function.front().getArgumentTypes(),
                                         function.front().getTerminator()->getOperandTypes()));
      foldWeightCopies(function);
    }
  }
};

} // namespace

} // namespace voltaic::schedule
