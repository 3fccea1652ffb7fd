#include "compiler/driver/Explain.h"

#include "compiler/driver/compile/Specialize.h"
#include "compiler/driver/script/Queries.h"
#include "compiler/ir/Entries.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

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
  const pipeline::Plan plan = orThrow(pipeline::planForCpu(
      *lowered.graph, pipelineOptions(lowered, options.target, 0, log), lowered.program));
  // With several ranks, the entry's work is in the shard that each of them computes.
  auto function = plan.module.get().lookupSymbol<mlir::func::FuncOp>(entry);
  auto shard = function ? vt::findEntry(*plan.module, vt::keyOf(function).shard()) : nullptr;
  const std::string shown = shard ? shard.getName().str() : entry;
  PlanExplanation explanation{explain::explain(shard ? shard : function, plan.target),
                              lowered.program.model, entry, plan.target.name,
                              plan.strategies.at(shown)};
  llvm::append_range(explanation.axes, explainRows(lowered, *plan.module));
  return explanation;
}

} // namespace voltaic::driver
