// A greedy search. From the untiled plan, each step halves one axis's chunks or rematerializes
// more, whichever saves memory at the least cost in time. The budget only says where to stop, so
// the lowest point of the path is a budget that can be met.
#include "compiler/tiling/Budget.h"

#include "compiler/schedule/Passes.h"
#include "compiler/tiling/Passes.h"
#include "compiler/tiling/SlicedRegion.h"
#include "compiler/transforms/Passes.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Counted.h"

#include <llvm/Support/Path.h>

#include <map>
#include <numeric>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using llvm::divideCeilSigned;
using rt::counted;
using rt::showBytes;

/// The levels of rematerialization, each as the percentage of its peak memory that an entry may
/// keep.
constexpr std::array<int64_t, 6> kKeptPercents{100, 70, 50, 35, 20, 0};
/// Chunks need memory for what their sums carry, so it may take several halvings to save any.
constexpr int kMaxHalvings = 3;

/// The fewest rows that hold whole blocks of each int8 product over the batch.
int64_t rowsInWholeBlocks(func::FuncOp entry, int64_t rows) {
  int64_t least = 1;
  entry.walk([&](Operation *op) {
    if (std::optional<Sum> sum = Sum::of(op); sum && sum->isInt8() && sum->live)
      least = std::max(least, vt::kChainLength / std::gcd(sum->terms / rows, vt::kChainLength));
  });
  return least;
}

/// About half of `size`, and such that the last chunk of `count` is nearly full. It is a multiple
/// of `unit` while it can be.
int64_t smallerChunk(int64_t count, int64_t size, int64_t unit) {
  constexpr int64_t kWidestPanel = 32;
  int64_t even = divideCeilSigned(count, 2 * divideCeilSigned(count, size));
  if (int64_t whole = divideCeilSigned(even, unit) * unit; unit > 1 && whole < size)
    return whole;
  int64_t grain = std::clamp<int64_t>(llvm::bit_floor<uint64_t>(even) / 8, 1, kWidestPanel);
  return divideCeilSigned(even, grain) * grain;
}

/// The chunk size of the batch, then that of each axis of `vmap`, then the level of
/// rematerialization.
using Choice = SmallVector<int64_t, 4>;

class EntryPlanner {
public:
  /// `leader`, if there is one, decides the state's layout.
  EntryPlanner(func::FuncOp entry, func::FuncOp leader, const Budget &budget, Measure measure)
      : entry(entry), leader(leader), budget(budget), measure(measure), rows(batchRowsOf(entry)),
        interaction(vt::causeOf(entry, vt::kInteractionAttr)), mapped(findMappedAxes(entry)),
        isSharded(entry->hasAttr(vt::kRowsInShardAttr)) {
    whole.push_back(rows);
    for (vt::MappedAxisAttr axis : mapped)
      whole.push_back(axis.getCount());
    whole.push_back(0);
    chosen = whole;
    if (auto cap = budget.caps.find(entry.getName()); cap != budget.caps.end() && chunksBatch())
      chosen.front() = std::min(rows, cap->second.rows);
    capped = chosen;
  }

  /// Searches for a plan of at most `limit` bytes. `known` is the footprint of the whole plan.
  LogicalResult search(const Footprint &known, int64_t limit) {
    footprints[whole] = known;
    auto fits = [&](const Choice &choice) {
      return bytesOf(choice) <= limit && !footprintOf(choice).isOversize;
    };
    while (!hasFailed && !fits(chosen))
      if (std::optional<Choice> next = nextStep())
        chosen = *next;
      else
        break;
    // Later chunks may have made an earlier step of rematerialization needless.
    for (Choice less = chosen; fits(chosen) && less.back()-- > 0;)
      if (fits(less) && footprintOf(less).cycles < footprintOf(chosen).cycles)
        chosen = less;
    return failure(hasFailed);
  }

  int64_t bytesNeeded() { return bytesOf(chosen); }
  LogicalResult apply() { return rewrite(entry, chosen); }

  void reportShortage() {
    constexpr int64_t kMiB = 1 << 20;
    const Footprint &least = footprintOf(chosen);
    std::string why;
    for (const schedule::AxisStrategy &axis : describe())
      if (axis.strategy != "recompute")
        why += fmt::format("{} the {} {}", why.empty() ? "that is with" : " and", axis.axis,
                           axis.choice);
    if (why.empty())
      why = "it has no batch to take in chunks";
    if (interaction)
      why = fmt::format("this {}, so chunks of the batch would change the result",
                        interaction->how.str());
    else if (isSharded)
      why = "a rank takes its share whole, so more ranks would need less";
    emitError(interaction ? interaction->place : entry.getLoc()) << fmt::format(
        "`{}` does not fit {} of {}. The least that would do is {}MiB: {} of state, {} of "
        "temporaries, and {} for batches and the runtime; {}",
        entry.getName().str(), budget.name, showBytes(budget.bytes),
        divideCeilSigned(bytesNeeded(), kMiB), showBytes(least.stateBytes),
        showBytes(least.temporaryBytes), showBytes(budget.otherBytes), why);
  }

  std::vector<schedule::AxisStrategy> describe() {
    std::vector<schedule::AxisStrategy> strategies;
    if (rows > 0 && !isSharded) {
      strategies.push_back(describeAxis("batch", 0, "row"));
      if (interaction) {
        auto place = interaction->place->findInstanceOf<FileLineColLoc>();
        strategies.back().reason = fmt::format("line {} {}, so chunks would change the result",
                                               place ? place.getLine() : 0, interaction->how.str());
      }
    }
    for (auto [index, axis] : llvm::enumerate(mapped)) {
      std::string file = llvm::sys::path::filename(axis.getFile()).str();
      strategies.push_back(
          describeAxis(fmt::format("vmap at {}:{}", file, axis.getLine()), index + 1, "case"));
    }
    if (chosen.back() > 0) {
      Choice kept = chosen;
      kept.back() = 0;
      int64_t extra =
          std::lround(100 * (footprintOf(chosen).cycles / footprintOf(kept).cycles - 1));
      strategies.push_back(
          {"activations", "recompute",
           fmt::format("some are computed again, in an estimated {}% more time", extra), ""});
      justify(strategies.back(), kept);
    }
    return strategies;
  }

private:
  bool chunksBatch() const { return rows > 1 && !interaction && !isSharded; }

  LogicalResult rewrite(func::FuncOp function, const Choice &choice) const {
    if (choice.front() < rows)
      chunkBatch(function, choice.front());
    for (auto [axis, size] : llvm::zip(mapped, llvm::drop_begin(choice)))
      if (size < axis.getCount())
        chunkMapped(function, axis, size);
    // Planning must find kernels equal whichever `vmap` they came from.
    function.walk([](Operation *op) { op->removeDiscardableAttr(vt::kVmapAttr); });
    if (choice.back() > 0)
      function->setDiscardableAttr(
          vt::kKeptPercentAttr, Builder(function).getI64IntegerAttr(kKeptPercents[choice.back()]));
    return choice == whole ? success() : vt::simplify(function.front());
  }

  const Footprint &footprintOf(const Choice &choice) {
    auto [known, isNew] = footprints.try_emplace(choice);
    if (!isNew)
      return known->second;
    auto module = entry->getParentOfType<ModuleOp>();
    OwningOpRef<ModuleOp> trial = ModuleOp::create(module.getLoc());
    for (vt::StateOp state : module.getOps<vt::StateOp>())
      trial->push_back(state.clone());
    if (leader)
      trial->push_back(leader.clone());
    func::FuncOp copy = entry.clone();
    trial->push_back(copy);
    auto measured = succeeded(rewrite(copy, choice)) ? measure(*trial) : std::nullopt;
    hasFailed |= !measured;
    return known->second = measured ? measured->at(entry.getName()) : Footprint();
  }

  int64_t bytesOf(const Choice &choice) { return footprintOf(choice).bytes() + budget.otherBytes; }

  /// The nearest choice along one dimension that needs less memory.
  std::optional<Choice> stepAlong(size_t dimension) {
    Choice next = chosen;
    int64_t &value = next[dimension];
    bool isLevel = dimension + 1 == next.size();
    const int64_t unit = dimension == 0 ? rowsInWholeBlocks(entry, rows) : 1;
    for (int step = 0; step < kMaxHalvings; ++step) {
      if (isLevel ? value + 1 == std::ssize(kKeptPercents) : value <= 1)
        break;
      value = isLevel ? value + 1 : smallerChunk(whole[dimension], value, unit);
      if (bytesOf(next) < bytesOf(chosen))
        return next;
    }
    return std::nullopt;
  }

  std::optional<Choice> nextStep() {
    std::vector<Choice> steps;
    for (size_t dimension : llvm::seq<size_t>(chunksBatch() ? 0 : 1, chosen.size()))
      if (std::optional<Choice> next = stepAlong(dimension))
        steps.push_back(*next);
    auto price = [&](const Choice &next) {
      return (footprintOf(next).cycles - footprintOf(chosen).cycles) /
             static_cast<double>(bytesOf(chosen) - bytesOf(next));
    };
    return steps.empty() ? std::nullopt
                         : std::optional(*std::ranges::min_element(steps, {}, price));
  }

  /// Gives as the reason for `strategy` what the choice `other` would need.
  void justify(schedule::AxisStrategy &strategy, const Choice &other) {
    strategy.reason =
        fmt::format("it needs {}, and would need {} otherwise; {} is {}", showBytes(bytesNeeded()),
                    showBytes(bytesOf(other)), budget.name, showBytes(budget.bytes));
    strategy.sizes = {{"budget_bytes", budget.bytes},
                      {"bytes", bytesNeeded()},
                      {"bytes_otherwise", bytesOf(other)}};
  }

  schedule::AxisStrategy describeAxis(std::string name, size_t dimension, std::string_view unit) {
    int64_t count = whole[dimension];
    int64_t size = chosen[dimension];
    int64_t iterations = divideCeilSigned(count, size);
    schedule::AxisStrategy strategy{std::move(name), "whole", "whole, " + counted(count, unit),
                                    "there is no memory budget"};
    if (size < count) {
      strategy.strategy = size == 1 ? "scan" : "chunks";
      strategy.choice = size == 1
                            ? fmt::format("in a scan over its {}", counted(count, unit))
                            : fmt::format("in {} chunks of {}", iterations, counted(size, unit));
    }
    if (size < capped[dimension]) {
      Choice uncut = chosen;
      uncut[dimension] = count;
      justify(strategy, uncut);
    } else if (size < count) {
      strategy.reason = budget.caps.at(entry.getName()).reason;
    } else if (budget.bytes > 0) {
      strategy.reason = fmt::format("{}it needs {}, and {} is {}",
                                    chosen == whole ? "" : "other means cost less time: ",
                                    showBytes(bytesNeeded()), budget.name, showBytes(budget.bytes));
      strategy.sizes = {{"budget_bytes", budget.bytes}, {"bytes", bytesNeeded()}};
    }
    strategy.sizes.insert(strategy.sizes.begin(), {{"count", count}, {"chunk", size}});
    return strategy;
  }

  func::FuncOp entry;
  func::FuncOp leader;
  const Budget &budget;
  Measure measure;
  int64_t rows;
  std::optional<vt::Cause> interaction;
  SmallVector<vt::MappedAxisAttr> mapped;
  bool isSharded;
  /// The plan without tiling, the plan that only obeys the budget's caps, and the search's current
  /// one.
  Choice whole, capped, chosen;
  std::map<Choice, Footprint> footprints;
  bool hasFailed = false;
};

} // namespace

FailureOr<Strategies> fitToBudget(ModuleOp module, const Budget &budget, Measure measure) {
  auto entries = llvm::to_vector(module.getOps<func::FuncOp>());
  std::optional<llvm::StringMap<Footprint>> whole;
  if (budget.bytes > 0) {
    OwningOpRef<ModuleOp> copy = module.clone();
    whole = measure(*copy);
    if (!whole)
      return failure();
    llvm::stable_sort(entries, [&](func::FuncOp a, func::FuncOp b) {
      return whole->at(a.getName()).cycles > whole->at(b.getName()).cycles;
    });
  }

  Strategies strategies;
  std::optional<EntryPlanner> neediest;
  for (func::FuncOp entry : entries) {
    EntryPlanner planner(entry, entry == entries.front() ? nullptr : entries.front(), budget,
                         measure);
    // Once an entry has failed, the question is only whether another needs even more. Otherwise a
    // budget below the state would search in vain for each of the small entries.
    const int64_t limit = neediest ? neediest->bytesNeeded() : budget.bytes;
    if (whole && failed(planner.search(whole->at(entry.getName()), limit)))
      return failure();
    strategies[entry.getName()] = planner.describe();
    if (failed(planner.apply()))
      return failure();
    if (whole && planner.bytesNeeded() > limit)
      neediest.emplace(std::move(planner));
  }
  if (!neediest)
    return strategies;
  neediest->reportShortage();
  return failure();
}

} // namespace voltaic::tiling
