#include "compiler/driver/Explain.h"

#include "compiler/analysis/EqualRows.h"
#include "compiler/driver/compile/Specialize.h"
#include "compiler/driver/script/Queries.h"
#include "compiler/ir/Entries.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/RowUpdates.h"
#include "compiler/step/Training.h"
#include "runtime/abi/Entries.h"
#include "runtime/data/Buckets.h"
#include "runtime/data/Repeats.h"
#include "runtime/support/Counted.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

using rt::counted;
using schedule::AxisStrategy;
using schema::EntryKind;
using Verdict = rt::RepeatSurvey::Verdict;

int64_t percent(int64_t part, int64_t whole) { return (100 * part + whole / 2) / whole; }

AxisStrategy explainLengths(const schema::DatasetT &dataset) {
  const std::vector<int64_t> &buckets = dataset.inputs.front()->buckets;
  AxisStrategy result{"length", buckets.size() > 1 ? "buckets" : "padded", {}, {}};
  std::vector<std::string> shown;
  int64_t tokens = 0;
  int64_t padded = 0;
  for (auto [length, size] : llvm::zip_equal(buckets, dataset.bucket_sizes)) {
    const int64_t rows = llvm::sum_of(size->rows);
    tokens += size->tokens;
    padded += rows * length;
    shown.push_back(fmt::format("{} ({})", length, counted(rows, "row")));
    result.sizes.emplace_back(fmt::format("rows_in_bucket_{}", length), rows);
  }
  const int64_t allLongest = (dataset.rows + dataset.test_rows) * buckets.back();
  result.choice = fmt::format("{} of {}", buckets.size() > 1 ? "buckets" : "one bucket",
                              fmt::join(shown, ", "));
  result.reason = fmt::format(
      "{}; {} tokens take {} positions, against {} with every row as long as the last bucket",
      dataset.buckets_given ? "`buckets` says so"
      : buckets.size() >= rt::kMaxChosenBuckets
          ? "no more are compiled unless `buckets` asks"
          : fmt::format("another bucket would save less than {}% of the positions",
                        rt::kMinBucketSavingPercent),
      tokens, padded, allLongest);
  llvm::append_range(result.sizes, decltype(result.sizes){{"tokens", tokens},
                                                          {"positions", padded},
                                                          {"positions_in_one_bucket", allLongest}});
  return result;
}

class RepeatExplainer {
public:
  RepeatExplainer(const LoweredProgram &lowered, mlir::ModuleOp planned)
      : graph(*lowered.graph), planned(planned), program(lowered.program), inputs(lowered.inputs),
        dedup(program.dataset ? program.dataset->dedup : schema::Dedup::WhereBitsStay) {
    if (program.training && program.dataset->named.empty() &&
        !vt::findEntry(graph, {EntryKind::ComputeData}))
      data = rt::loadData(*program.dataset, program.training->seed);
  }

  AxisStrategy inTraining() const {
    const int64_t batch = program.training->rows_per_step;
    AxisStrategy result{"repeats in training", "all", "every row is computed",
                        "only `dedup true` merges them, since that changes the rounding"};
    std::vector<int64_t> sizes = step::distinctRowSizes(batch);
    sizes.insert(sizes.begin(), batch);
    if (dedup == schema::Dedup::Training)
      result = {result.axis, "dedup",
                fmt::format("each distinct row of a batch once, in the least of {} rows",
                            fmt::join(sizes, ", ")),
                "`dedup true` says so"};
    if (!data)
      return result;
    constexpr int64_t kMaxSampledSteps = 32;
    rt::StepOrder order(data->train, batch, program.dataset->shuffle, program.training->seed);
    int64_t rows = 0;
    int64_t distinct = 0;
    const int64_t steps = std::min(order.stepsPerEpoch(), kMaxSampledSteps);
    for (int64_t step = 0; step < steps; ++step) {
      const auto [source, members] = order.batchOf(step);
      rt::RowInterner interner(*source, members.size());
      for (const uint32_t row : members)
        interner.numberOf(row);
      rows += std::ssize(members);
      distinct += std::ssize(interner.firstRows());
    }
    result.reason += fmt::format("; in the first {}, {}% of the rows repeat one in their own batch",
                                 counted(steps, "step"), percent(rows - distinct, rows));
    result.sizes = {{"sampled_rows", rows}, {"distinct_rows", distinct}};
    return result;
  }

  AxisStrategy inEvaluation() const {
    AxisStrategy result = fromGraphAlone("repeats in evaluation", EntryKind::Evaluate);
    if (result.strategy == "all" || !data)
      return result;
    int64_t rows = 0;
    int64_t computed = 0;
    std::optional<rt::RepeatSurvey> largest;
    int64_t largestRows = 0;
    // The training split, which only `eval` reads, counts if there is no other.
    const bool holdsOut = data->val.size() + data->test.size() > 0;
    for (const rt::Split *split : {holdsOut ? &data->val : &data->train, &data->test}) {
      for (const rt::BucketPart &part : rt::bucketPartsOf(*split)) {
        const auto entry = schema::EntryKey{EntryKind::Evaluate}.inBucket(inputs, part.length);
        rt::RepeatSurvey survey(part.split, program.training->rows_per_step,
                                schedule::flopsOf(vt::findEntry(planned, entry)));
        rows += part.split.size();
        computed += survey.repeats ? survey.distinctRows : part.split.size();
        if (std::exchange(largestRows, std::max(largestRows, part.split.size())) < largestRows)
          largest = std::move(survey);
      }
    }
    result.sizes = {{"rows", rows},
                    {"computed_rows", computed},
                    {"row_bytes", largest->rowBytes},
                    {"row_flops", largest->rowFlops}};
    const bool pays = computed < rows;
    result.strategy = pays ? "dedup" : "all";
    result.choice = pays ? fmt::format("{} of the {} rows are computed", computed, rows)
                         : "every row is computed";
    result.reason = pays ? "the others are repeats, and get the same bits from them"
                         : whyNot(*largest, largestRows);
    return result;
  }

  AxisStrategy fromGraphAlone(std::string axis, EntryKind kind) const {
    AxisStrategy result{std::move(axis), "all", "every row is computed", "`dedup false` says so"};
    if (dedup == schema::Dedup::Nowhere)
      return result;
    auto function = vt::findEntry(graph, {kind});
    if (const auto cause = vt::causeOf(function, vt::kPaddingObstacleAttr))
      result.reason = cause->describe();
    else if (const auto obstacle = vt::findObstacleToSharing(function))
      result.reason = obstacle->describe();
    else
      result = {result.axis, "adaptive", "each distinct row once, if that pays",
                "equal rows give equal bits; they are counted when the data is read"};
    return result;
  }

private:
  static std::string whyNot(const rt::RepeatSurvey &survey, int64_t rows) {
    if (survey.verdict == Verdict::RowsAreOnDisk)
      return "the data stays on disk, and looking for repeats would read it once more";
    if (survey.verdict == Verdict::RowsAreCheap)
      return fmt::format("a row of {} bytes takes only {} FLOPs, so looking it up would not pay",
                         survey.rowBytes, survey.rowFlops);
    return fmt::format("{} of {} rows are distinct, which saves less than a tenth of the batches",
                       survey.distinctRows, rows);
  }

  mlir::ModuleOp graph, planned;
  const schema::ProgramT &program;
  const schema::Fields &inputs;
  schema::Dedup dedup;
  std::optional<rt::Data> data;
};

/// Explains the buckets of ragged rows, and whether repeated rows are computed once. It reads the
/// data, unless that would take a download or compiled code.
std::vector<AxisStrategy> explainRows(const LoweredProgram &lowered, mlir::ModuleOp planned) {
  std::vector<AxisStrategy> strategies;
  if (schema::isRagged(lowered.inputs))
    strategies.push_back(explainLengths(*lowered.program.dataset));
  const RepeatExplainer repeats(lowered, planned);
  if (lowered.program.training) {
    strategies.push_back(repeats.inTraining());
    strategies.push_back(repeats.inEvaluation());
  }
  if (vt::findEntry(*lowered.graph, {EntryKind::Infer}))
    strategies.push_back(repeats.fromGraphAlone("repeats in inference", EntryKind::Infer));
  return strategies;
}

std::string chooseEntry(const LoweredProgram &lowered, const std::string &wanted) {
  std::vector<std::string> entries;
  for (auto function : lowered.graph.get().getOps<mlir::func::FuncOp>())
    entries.push_back(function.getName().str());
  const std::string name = !wanted.empty() ? wanted : lowered.program.training ? "train" : "infer";
  if (!llvm::is_contained(entries, name))
    rt::fail<rt::UsageError>("`{}` has no entry `{}`; `--entry` takes `{}`", lowered.program.model,
                             name, fmt::join(entries, "`, `"));
  return name;
}

} // namespace

PlanExplanation explainPlan(CompilationUnit &unit, const ExplainOptions &options, const Log &log) {
  const LoweredProgram &selected = unit.lowerModel(options.model, log);
  std::optional<LoweredProgram> embedded;
  if (const auto file = weightsToEmbed(unit.script(), selected, options.weights, log);
      !file.empty())
    embedded = withEmbedded(selected, file);
  const LoweredProgram &lowered = embedded ? *embedded : selected;
  const bool predicts = embedded && (!options.weights.empty() || !lowered.program.training);
  const std::string entry =
      chooseEntry(lowered, options.entry.empty() && predicts ? "predict" : options.entry);
  const auto explainOn = [&](const auto &plan, const std::string &variant) {
    // With several ranks, the entry's work is in the shard that each of them computes.
    mlir::ModuleOp module = *plan.module;
    auto function = module.lookupSymbol<mlir::func::FuncOp>(entry);
    auto shard = function ? vt::findEntry(module, vt::keyOf(function).shard()) : nullptr;
    const std::string shown = shard ? shard.getName().str() : entry;
    PlanExplanation explanation{explain::explain(shard ? shard : function, plan.target),
                                lowered.program.model, entry, variant, plan.strategies.at(shown)};
    llvm::append_range(explanation.axes, schedule::describeTables(function));
    llvm::append_range(explanation.axes, explainRows(lowered, module));
    if (vt::keyOf(function).kind == EntryKind::Train)
      explanation.products = explain::explainProducts(lowered.products);
    return explanation;
  };
  int architecture = options.cudaArchitecture;
  if (architecture == 0 &&
      options.target.device.value_or(deviceOf(lowered)) == schema::Device::Cuda)
    architecture = pipeline::kDefaultCudaArchitecture;
  if (architecture != 0)
    return explainOn(orThrow(pipeline::planForGpu(*lowered.graph, architecture, lowered.program)),
                     fmt::format("sm_{}", architecture));
  const pipeline::Plan plan = orThrow(pipeline::planForCpu(
      *lowered.graph, pipelineOptions(lowered, options.target, 0, log), lowered.program));
  return explainOn(plan, plan.target.name);
}

} // namespace voltaic::driver
