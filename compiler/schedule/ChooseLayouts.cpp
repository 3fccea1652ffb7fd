// Picks each group's vector loop, and with it the layout of every tensor.
//
// A group writes its results in panels along its vector loop, and needs whatever it reads along
// that loop to have it innermost; other operands are broadcast from any layout. A tensor needed in
// a layout that it lacks is copied. The search trades those copies against lanes left empty.
#include "compiler/ir/Tables.h"
#include "compiler/schedule/AccessPattern.h"
#include "compiler/schedule/BlockLayouts.h"
#include "compiler/schedule/Copies.h"
#include "compiler/schedule/Cost.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

#include <llvm/ADT/SetVector.h>

#include <deque>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The axis that is cut into panels, or `kDense`.
using Layout = int64_t;
constexpr Layout kDense = -1;
using SlotLayouts = DenseMap<Slot, Layout>;
/// Asking all the users of a tensor, on behalf of each, would take quadratic time.
constexpr unsigned kMaxUses = 64;

/// What one use requires of the layout of its tensor.
struct Demand {
  /// The kinds are ordered from the strictest to the loosest.
  enum Kind { Exactly, Innermost, AnyPanels, Anything };
  Kind kind = Anything;
  Layout layout = kDense;
  /// For `AnyPanels`, a bit for each axis that should not be cut into panels.
  uint64_t awkwardAxes = 0;

  auto operator<=>(const Demand &) const = default;

  bool accepts(Layout offered, Value tensor) const {
    if (kind == Anything || offered == layout)
      return true;
    if (kind == AnyPanels)
      return offered != kDense && (awkwardAxes >> offered & 1) == 0;
    return kind == Innermost && offered == kDense && lastNonUnitAxis(vt::shapeOf(tensor)) == layout;
  }
};

/// The distinct demands on one tensor, from the strictest on, and how many uses make each. A weight
/// in an unrolled loop has hundreds of uses, but only a few demands.
class Demands {
public:
  void add(const Demand &demand) {
    auto *place = find(demand);
    if (place == counts.end() || place->first != demand)
      place = counts.insert(place, {demand, 0});
    ++place->second;
  }
  void remove(const Demand &demand) {
    if (auto *place = find(demand); --place->second == 0)
      counts.erase(place);
  }
  auto distinct() const { return llvm::make_first_range(counts); }

private:
  std::pair<Demand, int> *find(const Demand &demand) {
    return llvm::partition_point(counts, [&](const auto &one) { return one.first < demand; });
  }

  SmallVector<std::pair<Demand, int>, 2> counts;
};

/// A group, and what follows from each vector loop that it could have.
struct GroupChoices {
  struct Choice {
    int64_t loop;
    double cycles;
    /// The demand on each of `reads`.
    SmallVector<Demand, 4> demands;
  };

  const Choice &current() const { return choices[chosen]; }

  vt::GroupOp op;
  SmallVector<vt::Access, 0> accesses;
  /// The operands that have more than one element. No other has a choice of layout.
  SmallVector<OpOperand *, 4> reads = {};
  /// The tensors whose copies depend on the choice.
  SmallVector<Value, 4> affected = {};
  SmallVector<Choice, 0> choices = {};
  size_t chosen = 0;
};

/// A tensor in blocks has its layout before the search begins.
bool hasLayouts(Value tensor) {
  return lastNonUnitAxis(vt::shapeOf(tensor)) >= 0 && !vt::blocksOf(tensor);
}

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
      : block(block), target(target), slots(slots) {
    DenseMap<Slot, Value> updates;
    for (OpOperand &returned : returnedBy(block))
      if (Slot slot = slotOf(returned))
        updates[slot] = returned.get();
    for (BlockArgument argument : block.getArguments())
      if (Value update = updates.lookup(slotOf(argument)); update && isa<OpResult>(update)) {
        updateOf[argument] = update;
        updated[update].push_back(argument);
      }
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      choicesOf[group] = &groups.emplace_back(listChoices(group));
  }

  void run() {
    for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
      layOutBody(scan);
    countDemands();
    // Descent stops at a local optimum, and a plan is far from its transpose, so both are tried.
    double fromFirst = descend(/*preferLast=*/false);
    auto first = llvm::map_to_vector(groups, [](const GroupChoices &one) { return one.chosen; });
    if (fromFirst < descend(/*preferLast=*/true))
      for (auto [group, choice] : llvm::zip_equal(groups, first))
        choose(group, choice);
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
    // State that has to be dense, as a large table does, would otherwise be copied whole.
    for (BlockArgument inside : body.getArguments())
      if (auto state = dyn_cast_if_present<BlockArgument>(capturedAs(inside));
          state && slotOf(state) && slots.lookup_or(slotOf(state), 0) == kDense)
        ports[slotOf(inside)] = kDense;
    LayoutChooser(body, target, ports).run();
  }

  GroupChoices listChoices(vt::GroupOp op) {
    GroupChoices group{op, op.getAccesses()};
    for (OpOperand &operand : op->getOpOperands())
      if (hasLayouts(operand.get()))
        group.reads.push_back(&operand);
    llvm::SmallSetVector<Value, 8> affected;
    for (const vt::Access &access : group.accesses)
      if (hasLayouts(access.tensor)) {
        affected.insert(access.tensor);
        affected.insert_range(updated.lookup(access.tensor));
      }
    group.affected.assign(affected.begin(), affected.end());
    for (int64_t loop : vectorLoopCandidates(op)) {
      auto demands = llvm::map_to_vector<4>(group.reads, [&](OpOperand *read) {
        return demandOf(group, read->getOperandNumber(), loop);
      });
      group.choices.push_back({loop, computeCycles(op, loop, target), std::move(demands)});
    }
    return group;
  }

  Demand demandOf(OpOperand &use) {
    if (auto scan = dyn_cast<vt::ScanOp>(use.getOwner())) {
      Layout inside = layoutOf(scan.getBody().getArgument(use.getOperandNumber()));
      return {Demand::Exactly, scan.isSequence(use.getOperandNumber()) ? stacked(inside) : inside};
    }
    if (GroupChoices *group = choicesOf.lookup(use.getOwner()))
      return hasLayouts(use.get()) ? demandOf(*group, use.getOperandNumber(), group->current().loop)
                                   : Demand{};
    Slot slot = use.getOwner() == block.getTerminator() ? slotOf(use) : nullptr;
    if (slot && !slots.contains(slot))
      return {};
    return {Demand::Exactly, slot ? slots.at(slot) : kDense};
  }

  Demand demandOf(GroupChoices &group, size_t position, int64_t loop) const {
    const bool isList =
        vt::sumsSegments(group.op) && position > 0 && position < group.op.getTerms().size();
    if (callsLibrary(group.op) || vt::addressesLists(group.op.getKind()) || isList)
      return {Demand::Exactly, kDense};
    const vt::Access &access = group.accesses[position];
    // The inner loop of a contraction can afford neither masks nor strides that thrash the cache.
    bool isFactor =
        group.op.getKind() == vt::GroupKind::Contract && access.role == vt::Access::Role::Term;
    auto [pattern, axis] = vectorAccessOf(access, loop, target.lanes);
    if (pattern == AccessPattern::Aligned)
      return {isFactor ? Demand::Exactly : Demand::Innermost, axis};
    if (pattern == AccessPattern::Unaligned)
      return {Demand::Exactly, kDense};
    return isFactor ? demandOfBroadcastFactor(group, position) : Demand{};
  }

  /// A microtile walks along its rows and its last summed loop, so a factor should be contiguous
  /// along one of those.
  static Demand demandOfBroadcastFactor(GroupChoices &group, size_t position) {
    const vt::Access &access = group.accesses[position];
    const vt::Access &other = group.accesses[group.op.getTerms().size() - 1 - position];
    if (access.isPlain() && llvm::count(access.loops, vt::kNoLoop) + 1 >= std::ssize(access.loops))
      return {};
    // A picture has too few channels to fill a panel, and its rows serve a microtile as they are.
    constexpr int64_t kMaxColours = 4;
    int64_t planes = 1;
    for (auto [loop, size] : llvm::drop_begin(llvm::zip(access.loops, vt::shapeOf(access.tensor))))
      planes *= loop == vt::kNoLoop ? 1 : size;
    if (!access.isPlain() && planes <= kMaxColours)
      return {Demand::Exactly, kDense};
    // In panels along the batch, a convolution's channels lie a whole image apart, and more than a
    // few of them overfill one set of the cache.
    constexpr int64_t kCacheWays = 8;
    int64_t term = lastSummedLoop(group.op);
    int64_t channels = access.isPlain() ? -1 : access.axisAlong(term);
    bool needsTerms = channels >= 0 && vt::shapeOf(access.tensor)[channels] > kCacheWays;
    Demand demand{Demand::AnyPanels};
    for (auto [axis, loop] : llvm::enumerate(access.loops)) {
      if (loop != vt::kNoLoop && (loop == term || (!needsTerms && !other.runsAlong(loop))))
        demand.layout = static_cast<Layout>(axis);
      else
        demand.awkwardAxes |= uint64_t{1} << axis;
    }
    return demand;
  }

  void countDemands() {
    for (Value tensor : allTensors()) {
      Demands &own = demands[tensor] = {};
      for (OpOperand &use : tensor.getUses())
        own.add(demandOf(use));
    }
  }

  void choose(GroupChoices &group, size_t choice) {
    for (auto [read, before, after] :
         llvm::zip_equal(group.reads, group.current().demands, group.choices[choice].demands))
      if (before != after) {
        Demands &own = demands[read->get()];
        own.remove(before);
        own.add(after);
      }
    group.chosen = choice;
  }

  auto demandsOn(Value tensor) const { return demands.at(tensor).distinct(); }

  /// The layout in which `tensor` comes into being.
  Layout originalLayout(Value tensor) {
    if (auto argument = dyn_cast<BlockArgument>(tensor)) {
      Slot slot = slotOf(argument);
      if (!slot || slots.contains(slot))
        return slots.lookup_or(slot, kDense);
      if (Value update = updateOf.lookup(argument))
        return originalLayout(update);
      return tensor.use_empty() ? kDense : (*demandsOn(tensor).begin()).layout;
    }
    if (auto scan = tensor.getDefiningOp<vt::ScanOp>())
      return resultLayout(scan, cast<OpResult>(tensor).getResultNumber());
    GroupChoices *group = choicesOf.lookup(tensor.getDefiningOp());
    if (!group)
      return kDense;
    const vt::Access &access =
        ArrayRef(group->accesses)
            .take_back(group->op.getNumResults())[cast<OpResult>(tensor).getResultNumber()];
    int64_t axis = access.axisAlong(group->current().loop);
    auto wantsDense = [](const Demand &demand) {
      return demand.kind == Demand::Exactly && demand.layout == kDense;
    };
    if (axis == lastNonUnitAxis(vt::shapeOf(tensor)) && llvm::any_of(demandsOn(tensor), wantsDense))
      return kDense;
    return axis < 0 ? kDense : axis;
  }

  /// Lists the original layout of `tensor`, and then the layout of each copy that its uses need.
  SmallVector<Layout> layoutsOf(Value tensor) {
    if (!hasLayouts(tensor))
      return {kDense};
    SmallVector<Layout> layouts{originalLayout(tensor)};
    for (const Demand &demand : demandsOn(tensor))
      if (llvm::none_of(layouts, [&](Layout layout) { return demand.accepts(layout, tensor); }))
        layouts.push_back(demand.layout);
    return layouts;
  }

  double copyCost(Value tensor) {
    size_t copies = layoutsOf(tensor).size() - 1;
    return copies == 0 ? 0 : copies * copyCycles(vt::typeOf(tensor), target);
  }

  /// The part of the total cost that depends on the choice for `group`.
  double costAround(const GroupChoices &group) {
    double cost = group.current().cycles;
    for (Value tensor : group.affected)
      cost += copyCost(tensor);
    return cost;
  }

  /// Moves `group` to its cheapest vector loop. Returns what that saves.
  double improve(GroupChoices &group) {
    size_t best = group.chosen;
    double before = costAround(group);
    double least = before;
    for (auto [index, choice] : llvm::enumerate(group.choices)) {
      if (choice.cycles >= least)
        continue;
      choose(group, index);
      if (double cost = costAround(group); cost < least) {
        least = cost;
        best = index;
      }
    }
    choose(group, best);
    return before - least;
  }

  using Moves = SmallVector<std::pair<GroupChoices *, size_t>>;

  /// A copy often goes away only if several groups change together. Forces these choices, lets the
  /// groups around them follow, and takes it all back unless the whole is a gain.
  void tryWithNeighbours(const Moves &forced) {
    constexpr size_t kMaxFollowers = 7;
    Moves undo;
    double saved = 0;
    for (auto [group, choice] : forced) {
      undo.emplace_back(group, group->chosen);
      saved += costAround(*group);
      choose(*group, choice);
      saved -= costAround(*group);
    }
    for (size_t next = 0; next < undo.size() && undo.size() < forced.size() + kMaxFollowers; ++next)
      for (GroupChoices *neighbour : neighboursOf(*undo[next].first)) {
        size_t before = neighbour->chosen;
        bool isForced = llvm::is_contained(llvm::make_first_range(forced), neighbour);
        if (double gain = isForced ? 0 : improve(*neighbour); gain > 0) {
          saved += gain;
          undo.emplace_back(neighbour, before);
        }
      }
    if (saved < 1)
      for (auto [moved, before] : llvm::reverse(undo))
        choose(*moved, before);
  }

  /// The quickest choices with which all the readers of a copy would take the original instead.
  Moves movesToOriginal(Value tensor) {
    const Layout original = originalLayout(tensor);
    Moves moves;
    for (OpOperand &use : tensor.getUses()) {
      if (demandOf(use).accepts(original, tensor))
        continue;
      GroupChoices *group = choicesOf.lookup(use.getOwner());
      if (!group)
        return {};
      const size_t read = llvm::find(group->reads, &use) - group->reads.begin();
      auto fitting = llvm::filter_to_vector(llvm::seq(group->choices.size()), [&](size_t choice) {
        return group->choices[choice].demands[read].accepts(original, tensor);
      });
      if (fitting.empty())
        return {};
      moves.emplace_back(group, std::ranges::min(fitting, {}, [&](size_t choice) {
                           return group->choices[choice].cycles;
                         }));
    }
    return moves;
  }

  /// The groups that share a tensor of several axes with `group`, in program order.
  SmallVector<GroupChoices *> neighboursOf(const GroupChoices &group) {
    llvm::SmallSetVector<Operation *, 8> found;
    for (const vt::Access &access : group.accesses)
      if (vt::rankOf(access.tensor) > 1) {
        found.insert(access.tensor.getDefiningOp());
        if (!access.tensor.hasNUsesOrMore(kMaxUses + 1))
          found.insert_range(access.tensor.getUsers());
      }
    SmallVector<GroupChoices *> neighbours;
    for (Operation *op : found)
      if (GroupChoices *neighbour = choicesOf.lookup(op); neighbour && neighbour != &group)
        neighbours.push_back(neighbour);
    llvm::sort(neighbours,
               [](GroupChoices *a, GroupChoices *b) { return a->op->isBeforeInBlock(b->op); });
    return neighbours;
  }

  void improveAll() {
    constexpr int kMaxSweeps = 8;
    bool changed = true;
    for (int sweep = 0; changed && sweep < kMaxSweeps; ++sweep) {
      changed = false;
      for (GroupChoices &group : groups)
        changed |= improve(group) > 0;
    }
  }

  /// Runs coordinate descent on the groups' choices, and returns the total cost of the result.
  double descend(bool preferLast) {
    for (GroupChoices &group : groups) {
      auto order = llvm::to_vector(llvm::seq(group.choices.size()));
      if (preferLast)
        std::ranges::reverse(order);
      choose(group, std::ranges::min(order, {},
                                     [&](size_t choice) { return group.choices[choice].cycles; }));
    }
    improveAll();
    for (GroupChoices &group : groups)
      for (auto [index, choice] : llvm::enumerate(group.choices))
        if (index != group.chosen &&
            costAround(group) > std::max(group.current().cycles, choice.cycles))
          tryWithNeighbours({{&group, index}});
    for (Value tensor : allTensors())
      if (copyCost(tensor) > 0 && !tensor.hasNUsesOrMore(kMaxUses + 1))
        tryWithNeighbours(movesToOriginal(tensor));
    // A forced choice is kept if it gains at all, though it may be as slow as scalar code.
    improveAll();
    double total = 0;
    for (const GroupChoices &group : groups)
      total += group.current().cycles;
    for (Value tensor : allTensors())
      total += copyCost(tensor);
    return total;
  }

  SmallVector<Value> allTensors() {
    SmallVector<Value> tensors(block.getArguments());
    for (Operation &op : block)
      llvm::append_range(tensors, op.getResults());
    llvm::erase_if(tensors, [](Value tensor) { return vt::blocksOf(tensor); });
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
      if (slotOf(argument) && !argument.use_empty() && !vt::blocksOf(argument))
        settled.try_emplace(slotOf(argument), originalLayout(argument));
    for (OpOperand &returned : returnedBy(block))
      if (slotOf(returned))
        settled.try_emplace(slotOf(returned), originalLayout(returned.get()));
    slots.insert_range(settled);
  }

  void apply() {
    settleSlots();
    countDemands();
    auto decisions = llvm::map_to_vector(allTensors(), [&](Value one) { return decide(one); });
    OpBuilder builder(block.getTerminator());
    for (GroupChoices &group : groups) {
      int64_t loop = group.current().loop;
      if (loop != vt::kNoLoop)
        group.op.setVectorLoop(loop);
      if (int64_t bytes = splitKBytes(group.op, loop, target))
        group.op.setSplitKBytes(bytes);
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
  std::deque<GroupChoices> groups;
  DenseMap<Operation *, GroupChoices *> choicesOf;
  /// They follow from the groups' current choices, and `choose` keeps them up to date.
  DenseMap<Value, Demands> demands;
  /// These map an argument to the value that replaces it in its slot, and back.
  DenseMap<Value, Value> updateOf;
  DenseMap<Value, SmallVector<Value, 1>> updated;
};

bool updatesState(func::FuncOp function) {
  return llvm::any_of(function.getArguments(), [](BlockArgument one) { return slotOf(one); }) &&
         llvm::any_of(returnedBy(function), [](OpOperand &one) { return slotOf(one); });
}

struct ChooseLayoutsPass : impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // All entry points share the state, so the one that does the most work decides its layout.
    // Among those without products, a step goes before the entries that only fill the state.
    SmallVector<std::pair<std::pair<int64_t, bool>, func::FuncOp>> functions;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      functions.emplace_back(std::pair(-flopsOf(function), !updatesState(function)), function);
    llvm::stable_sort(functions, llvm::less_first());
    SlotLayouts slots;
    // A table that is updated by rows keeps each row in one place.
    for (auto [work, function] : functions)
      for (OpOperand &returned : returnedBy(function))
        if (auto put = returned.get().getDefiningOp<vt::GroupOp>();
            put && put.getKind() == vt::GroupKind::Put && slotOf(returned))
          slots[slotOf(returned)] = kDense;
    for (auto [work, function] : functions) {
      layOutBlocks(function, target);
      LayoutChooser(function.front(), target, slots).run();
    }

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
