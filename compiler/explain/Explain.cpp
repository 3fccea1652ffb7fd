#include "compiler/explain/Explain.h"

#include "compiler/ir/Tables.h"
#include "compiler/schedule/Cost.h"
#include "compiler/schedule/Liveness.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Launches.h"
#include "compiler/target/cpu/Tiling.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Counted.h"

#include <llvm/Support/Path.h>

#include <fmt/ranges.h>

#include <set>

using namespace mlir;

namespace voltaic::explain {
namespace {

using rt::counted;
using rt::showBytes;
using schedule::arenaOffsetOf;
using vt::GroupKind;
using vt::GroupOp;

int64_t bytesOf(Value tensor) { return schedule::storageOf(vt::storedTypeOf(tensor)).bytes; }

std::string showLayout(Value tensor) {
  if (vt::BlocksAttr blocks = vt::blocksOf(tensor))
    return fmt::format("in {}int8 blocks along ax{}s {}", blocks.getNarrow() ? "narrow " : "",
                       blocks.getAxes().size() == 1 ? 'i' : 'e', fmt::join(blocks.getAxes(), ", "));
  schedule::Storage storage = schedule::storageOf(vt::typeOf(tensor));
  return storage.panelWidth == 0 ? "row-major"
                                 : fmt::format("in panels of {} along axis {}", storage.panelWidth,
                                               storage.innermostAxis);
}

int64_t operationsIn(Region &region) {
  return region.empty() ? 0
                        : llvm::count_if(region.front().without_terminator(),
                                         [](Operation &op) { return !isa<arith::ConstantOp>(op); });
}

bool isCopy(GroupOp group) {
  return !group.reduces() && group.getKind() != GroupKind::Quantize &&
         group.getInputs().size() == 1 && operationsIn(group.getEpilogue()) == 0;
}

std::string_view mainWorkOf(GroupOp group) {
  switch (group.getKind()) {
  case GroupKind::Contract:
    return group.multipliesInt8() ? "an int8 contraction" : "a contraction";
  case GroupKind::Max:
    return "a maximum";
  case GroupKind::Scatter:
    return "a scatter-add";
  default:
    return "a sum";
  }
}

Decision explainSparsity(GroupOp group, vt::SparseAttr weight) {
  double density = group.getDensity(weight.getLoop(), weight.getTerms().size());
  return {"sparsity",
          fmt::format("skips {:.0f}% of `{}`, and packs the rest in {}", 100 * (1 - density),
                      weight.getName().str(), showBytes(weight.getValues().getRawData().size())),
          fmt::format("the weight has a mask, and that share of its blocks of {} outputs is zero",
                      vt::kBlockOutputs)};
}

class Explainer {
public:
  Explainer(func::FuncOp function, const schedule::Target &target)
      : module(function->getParentOfType<ModuleOp>()), function(function), target(target),
        sites(cpu::numberLaunches(module)) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<GroupOp, vt::ScanOp, vt::RegionOp>(op))
        numbers.try_emplace(op, numbers.size() + 1);
    });
  }

  Explanation run() { return {stepsOf(function.front()), explainMemory()}; }

private:
  std::string refer(Operation *op) const { return fmt::format("#{}", numbers.at(op)); }

  std::string nameOf(Value tensor) const {
    tensor = vt::producedAs(schedule::aliasRootOf(tensor));
    std::string shape = fmt::format("[{}]", fmt::join(vt::shapeOf(tensor), ", "));
    if (auto argument = dyn_cast<BlockArgument>(tensor)) {
      if (auto scan = dyn_cast<vt::ScanOp>(argument.getOwner()->getParentOp()))
        return nameOf(scan.getOperand(argument.getArgNumber()));
      if (StringAttr state = schedule::stateOf(argument))
        return fmt::format("`{}` {}", state.str(), shape);
      return fmt::format("the {} {}",
                         schema::snakeCase(schema::EnumNameRole(vt::portOf(argument).getRole())),
                         shape);
    }
    Operation *producer = tensor.getDefiningOp();
    if (auto weight = producer->getAttrOfType<StringAttr>(vt::kWeightAttr))
      return fmt::format("`{}` {}", weight.str(), shape);
    return numbers.contains(producer) ? fmt::format("{}'s {}", refer(producer), shape)
                                      : "a constant " + shape;
  }

  std::vector<Step> stepsOf(Block &block) {
    std::vector<Step> steps;
    schedule::Liveness liveness(block);
    for (Operation &op : block) {
      if (!numbers.contains(&op))
        continue;
      Step &step = steps.emplace_back();
      step.number = numbers.at(&op);
      if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>()) {
        step.file = llvm::sys::path::filename(place.getFilename()).str();
        step.line = place.getLine();
      }
      if (auto scan = dyn_cast<vt::ScanOp>(op))
        explainScan(scan, step);
      else if (auto region = dyn_cast<vt::RegionOp>(op))
        explainRegion(region, liveness, step);
      else
        explainGroup(cast<GroupOp>(op), liveness, step);
    }
    return steps;
  }

  void explainScan(vt::ScanOp scan, Step &step) {
    step.name = fmt::format("scan_{}", scan.getLength());
    step.decisions.push_back(
        {"fusion", "a loop over the steps below",
         scan.getCarriedCount() > 0 ? "each iteration needs the one before"
         : vt::regionOf(scan) ? "each tile runs some of its iterations"
                              : "its iterations are few or large, so the threads share each one"});
    step.body = stepsOf(scan.getBody().front());
  }

  void explainRegion(vt::RegionOp region, const schedule::Liveness &liveness, Step &step) {
    step.name = cpu::kernelStem(region);
    std::string tiles = fmt::format(
        "{} of {}", counted(vt::countTiles(region.getExtent(), region.getTile()), "tile"),
        fmt::join(region.getTile(), " x "));
    std::string temporaries =
        showBytes(region->getAttrOfType<IntegerAttr>(vt::kArenaBytesAttr).getInt());
    if (region.isParallel())
      step.decisions.push_back(
          {"fusion", "the steps below are one kernel, with " + tiles,
           fmt::format(
               "no tile needs another, so each keeps its {} of temporaries in its worker's cache",
               temporaries)});
    else
      step.decisions.push_back({"fusion", fmt::format("the steps below run on {} in turn", tiles),
                                fmt::format("their temporaries then take only {}", temporaries)});
    if (vt::BandAttr band = region.getBandAttr())
      step.decisions.push_back(
          {"mask",
           fmt::format("a tile skips what its rows cannot see along loop {}", band.getColumns()),
           fmt::format("a mask hides all but the diagonals from {} to {}; if a value is not "
                       "finite, the tile runs again whole",
                       band.getLowest(), band.getHighest())});
    explainResults(region, liveness, step.decisions);
    step.body = stepsOf(region.getBody().front());
  }

  void explainGroup(GroupOp group, const schedule::Liveness &liveness, Step &step) {
    step.name = cpu::kernelStem(group);
    step.decisions.push_back(explainFusion(group));
    if (group->hasAttr(vt::kRematerializedAttr))
      step.decisions.push_back({"memory", "it repeats an earlier kernel",
                                "to keep that one's results until now would exceed the budget"});
    if (group.getSparse())
      step.decisions.push_back(explainSparsity(group, group.getSparseAttr()));
    else if (std::optional<StringRef> reason = group.getDenseBecause())
      step.decisions.push_back(
          {"sparsity", "dense, with the pruned weights as zeros", reason->str()});
    if (schedule::callsLibrary(group)) {
      step.decisions.push_back({"layout", "every tensor is row-major",
                                "oneDNN takes no panels, and makes the copies that it wants"});
    } else {
      step.decisions.push_back(explainLayout(group));
      explainTiles(group, step.decisions);
    }
    explainResults(group, liveness, step.decisions);
  }

  /// Why the kernel of `use` could not take the value from registers.
  std::string whyStored(OpOperand &use) const {
    Operation *user = use.getOwner();
    if (user->hasTrait<OpTrait::IsTerminator>()) {
      if (isa<vt::RegionYieldOp>(user))
        return vt::yieldedAs(use.get()) ? "the region hands it on" : "it guards the region's band";
      if (isa<vt::NextOp>(user))
        return "the iteration hands it on";
      StringAttr state = schedule::stateOf(use);
      return state ? fmt::format("it is the new `{}`", state.str()) : "it is an output";
    }
    auto group = dyn_cast<GroupOp>(user);
    if (!group)
      return isa<vt::ScanOp>(user) ? fmt::format("the loop {} reads it", refer(user))
                                   : "it is read in another shape";
    SmallVector<vt::Access> accesses = group.getAccesses();
    if (use.getOperandNumber() >= accesses.size() - group.getNumResults())
      return fmt::format("it ends the sum in {}", refer(user));
    const vt::Access &access = accesses[use.getOperandNumber()];
    bool isTerm = access.role == vt::Access::Role::Term;
    int64_t points = ShapedType::getNumElements(isTerm ? ArrayRef<int64_t>(group.getLoopSizes())
                                                       : group.getSizes());
    auto producer = vt::producedAs(use.get()).getDefiningOp<GroupOp>();
    std::string_view cause = "needs other kernels' results first";
    if (isCopy(group))
      cause = "copies it";
    else if (group.getKind() == GroupKind::Quantize && producer && producer.reduces())
      cause = "needs whole blocks of it";
    else if (schedule::callsLibrary(producer))
      cause = "cannot run inside oneDNN";
    else if (points > vt::typeOf(access.tensor).getNumElements())
      cause = "reads each element many times";
    else if (!access.isPlain())
      cause = "reads it through a view";
    else if (group.reduces() && (isTerm || producer.reduces()))
      cause = "has a sum of its own";
    return fmt::format("{} {}", refer(user), cause);
  }

  Decision explainFusion(GroupOp group) const {
    std::string work = counted(operationsIn(group.getEpilogue()), "elementwise operation");
    if (vt::addressesLists(group.getKind())) {
      work = group.getKind() == GroupKind::Put ? "rows are written into their table"
                                               : "one digit of a radix sort of ids";
    } else if (vt::isSweep(group)) {
      work += " on a whole table, skipped unless the step is the first or its scalars are unusual";
    } else if (isCopy(group)) {
      work = "a copy of " + nameOf(group.getInputs().front());
    } else if (group.getKind() == GroupKind::Quantize) {
      work = fmt::format("{}, then rounding to int8 in {}", work,
                         counted(llvm::count_if(group.getResults(), vt::blocksOf), "form"));
    } else if (group.reduces()) {
      int64_t before = operationsIn(group.getPrologue());
      work = fmt::format("{}{} of {} terms{}",
                         before == 0 ? "" : counted(before, "operation") + " on each term of ",
                         mainWorkOf(group), ShapedType::getNumElements(group.getSummed()),
                         operationsIn(group.getEpilogue()) == 0 ? "" : ", then " + work);
    }
    llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> reasons;
    for (Value result : group.getResults()) {
      std::vector<std::string> own;
      for (OpOperand &use : result.getUses())
        own.push_back(whyStored(use));
      reasons.insert(own.rbegin(), own.rend());
    }
    return {"fusion", work, fmt::format("it ends here: {}", fmt::join(reasons, "; "))};
  }

  Decision explainLayout(GroupOp group) const {
    int64_t chosen = group.getVectorLoop();
    auto show = [&](int64_t loop) {
      return loop == vt::kNoLoop
                 ? std::string("scalar code")
                 : fmt::format("vectors along loop {} (of {})", loop, group.getLoopSizes()[loop]);
    };
    std::string choice = show(chosen);
    for (Value tensor : group.getTerms())
      if (vt::rankOf(tensor) > 1)
        choice += fmt::format("; {} {}", nameOf(tensor), showLayout(tensor));
    auto hasLayout = [](Value result) { return vt::rankOf(result) > 1; };
    if (auto result = llvm::find_if(group.getResults(), hasLayout); result != group.result_end())
      choice += "; its result " + showLayout(*result);
    if (group.getKind() == GroupKind::Relayout)
      return {"layout", choice,
              fmt::format("its readers want that, but the original is {}",
                          showLayout(group.getInputs().front()))};

    if (group.getSparse())
      return {"layout", choice, "the weight's blocks lie along that loop"};
    SmallVector<int64_t> others = schedule::vectorLoopCandidates(group);
    llvm::erase(others, chosen);
    if (others.empty())
      return {"layout", choice, "it has no loop to spread over lanes"};
    auto cycles = [&](int64_t loop) { return schedule::computeCycles(group, loop, target); };
    int64_t rival =
        *llvm::min_element(others, [&](int64_t a, int64_t b) { return cycles(a) < cycles(b); });
    double ratio = cycles(rival) / cycles(chosen);
    if (ratio == 1)
      return {"layout", choice, show(rival) + " would be as fast, but save no copy"};
    return {"layout", choice,
            fmt::format("{} would take {:.2f} times the estimated cycles{}", show(rival), ratio,
                        ratio < 1 ? ", but need copies that cost more" : "")};
  }

  void explainTiles(GroupOp group, std::vector<Decision> &decisions) const {
    const cpu::Tactic &tactic = cpu::tacticAt(sites.at(group), target);
    cpu::Nest nest(group, target.lanes);
    cpu::Tiling tiling(group, nest, target, tactic);
    if (tiling.rows.size * tiling.columns.size * tiling.otherPoints == 1)
      return;
    int64_t columns = group.getSparse() ? vt::kBlockOutputs : tiling.columns.microtile;
    if (group.getKind() == GroupKind::Contract)
      decisions.push_back(
          {"registers", fmt::format("a tile of {} x {}", tiling.rows.microtile, columns),
           fmt::format("{} of the {} registers for sums, and {} rows in the last of {}",
                       tiling.rows.microtile * columns / tiling.lanes, target.accumulators,
                       (tiling.rows.size - 1) % tiling.rows.microtile + 1,
                       counted(tiling.rows.microtiles(), "tile"))});
    decisions.push_back(
        {"tiles",
         fmt::format("{} of {} x {} x {}, {} first{}", counted(tiling.launchTiles(), "tile"),
                     tiling.otherPointsInTile, std::min(tiling.rows.block, tiling.rows.size),
                     std::min(tiling.columns.block, tiling.columns.size),
                     tiling.rowsAreInner ? "rows" : "columns",
                     tiling.halvings.empty()
                         ? ""
                         : fmt::format(", in up to {} pieces", tiling.launchPieces())),
         &tactic == cpu::kTactics.data()
             ? std::string(tiling.reason)
             : fmt::format("`--tune` measured that {} ran faster", tactic.name)});
  }

  void explainResults(Operation *op, const schedule::Liveness &liveness,
                      std::vector<Decision> &decisions) const {
    for (OpResult result : op->getResults()) {
      if (vt::rankOf(result) == 0 || vt::yieldedAs(result))
        continue;
      std::string size = showBytes(bytesOf(result));
      Operation *last = liveness.lastUseOf(schedule::aliasRootOf(result));
      if (arenaOffsetOf(result) == vt::kElsewhere)
        decisions.push_back({"memory", size + " written straight to its final place",
                             "all readers of what was there have run"});
      else
        decisions.push_back(
            {"memory", fmt::format("{} at offset {} of the arena", size, arenaOffsetOf(result)),
             fmt::format("the first gap that is free until {}",
                         numbers.contains(last) ? refer(last) : "the end")});
    }
  }

  std::vector<Decision> explainMemory() {
    auto bytesInArena = [](auto &&tensors) {
      int64_t bytes = 0;
      for (Value tensor : tensors)
        bytes += arenaOffsetOf(tensor) == vt::kElsewhere ? 0 : bytesOf(tensor);
      return bytes;
    };
    schedule::Liveness liveness(function.front());
    int64_t total = 0, freed = 0;
    std::pair<int64_t, Operation *> peak;
    for (Operation &op : function.front()) {
      total += bytesInArena(op.getResults());
      if (total - freed > peak.first)
        peak = {total - freed, &op};
      freed += bytesInArena(liveness.killedBy(op));
    }
    auto planned = [&](StringRef name) {
      return showBytes(module->getAttrOfType<IntegerAttr>(name).getInt());
    };
    return {{"state", planned(vt::kStateBytesAttr),
             "weights and optimizer state stay in the layouts that the training step wants"},
            {"arena", planned(vt::kArenaBytesAttr),
             fmt::format("every entry shares it; this one has {} of temporaries in all{}",
                         showBytes(total),
                         peak.second ? fmt::format(", and at most {} at once, during {}",
                                                   showBytes(peak.first), refer(peak.second))
                                     : "")}};
  }

  ModuleOp module;
  func::FuncOp function;
  const schedule::Target &target;
  DenseMap<Operation *, size_t> sites;
  DenseMap<Operation *, int> numbers;
};

} // namespace

Explanation explain(func::FuncOp entry, const schedule::Target &target) {
  return Explainer(entry, target).run();
}

} // namespace voltaic::explain
