// `explain`.
#include "compiler/explain/Explain.h"

#include "compiler/ir/Entries.h"
#include "runtime/abi/Entries.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/RowStrategies.h"
#include "tools/voltaic/Tune.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace voltaic::driver {
namespace {

using explain::Decision;
using explain::Step;

Json toJson(const std::vector<Decision> &decisions) {
  Json list = Json::array();
  for (const auto &[topic, choice, reason] : decisions)
    list.push_back({{"topic", topic}, {"choice", choice}, {"reason", reason}});
  return list;
}

Json toJson(const std::vector<schedule::AxisStrategy> &axes) {
  Json list = Json::array();
  for (const auto &[axis, strategy, choice, reason, sizes] : axes) {
    list.push_back({{"axis", axis},
                    {"strategy", strategy},
                    {"choice", choice},
                    {"reason", reason},
                    {"sizes", Json::object()}});
    for (const auto &[name, size] : sizes)
      list.back()["sizes"][name] = size;
  }
  return list;
}

Json toJson(const std::vector<Step> &steps) {
  Json list = Json::array();
  for (const Step &step : steps) {
    list.push_back({{"number", step.number},
                    {"name", step.name},
                    {"file", step.file},
                    {"line", step.line},
                    {"decisions", toJson(step.decisions)}});
    if (!step.body.empty())
      list.back()["body"] = toJson(step.body);
  }
  return list;
}

void show(const std::vector<Decision> &decisions, const std::string &indent) {
  for (const auto &[topic, choice, reason] : decisions)
    print(fmt::format("{0}  {1:<10} {2}\n{0}  {3:<10} ({4})\n", indent, topic, choice, "", reason));
}

void show(const std::vector<Step> &steps, const std::string &indent) {
  for (const Step &step : steps) {
    print(fmt::format("\n{}#{} {}, from {}:{}\n", indent, step.number, step.name, step.file,
                      step.line));
    show(step.decisions, indent);
    show(step.body, indent + "    ");
  }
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

int explainPlan(const Input &input, const ExplainOptions &options) {
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram &selected = session.select(options.selection.model);
  session.report();
  std::optional<LoweredProgram> embedded;
  if (const auto weights = weightsToEmbed(session, selected, options.weights); !weights.empty())
    embedded = withEmbedded(selected, weights);
  const LoweredProgram &lowered = embedded ? *embedded : selected;
  const bool predicts = embedded && (!options.weights.empty() || !lowered.program.training);
  const std::string entry =
      chooseEntry(lowered, options.entry.empty() && predicts ? "predict" : options.entry);
  const std::string &cpuTarget = options.selection.cpuTarget;
  const pipeline::Plan plan = orThrow(
      pipeline::planForCpu(*lowered.graph,
                           withKernels({cpuTarget.empty() ? "native" : cpuTarget}, lowered,
                                       input.kernelFlags, input.kernelFlags.threads, input.json),
                           lowered.program));
  // The work of a rank is in its shard.
  auto function = plan.module.get().lookupSymbol<mlir::func::FuncOp>(entry);
  auto shard = function ? vt::findEntry(*plan.module, vt::keyOf(function).shard()) : nullptr;
  const std::string shown = shard ? shard.getName().str() : entry;
  const explain::Explanation explanation = explain::explain(*plan.module, shown, plan.target);
  std::vector<schedule::AxisStrategy> axes = plan.strategies.at(shown);
  llvm::append_range(axes, explainRows(lowered, *plan.module));
  if (input.json) {
    printJson({{"model", lowered.program.model},
               {"entry", entry},
               {"variant", plan.target.name},
               {"axes", toJson(axes)},
               {"memory", toJson(explanation.memory)},
               {"steps", toJson(explanation.steps)}});
    return kSuccess;
  }
  printLine(
      fmt::format("{}: the plan of `{}` on {}", lowered.program.model, entry, plan.target.name));
  for (const schedule::AxisStrategy &axis : axes)
    show(std::vector<Decision>{{axis.axis, axis.choice, axis.reason}}, "");
  show(explanation.memory, "");
  show(explanation.steps, "");
  return kSuccess;
}

} // namespace voltaic::driver
