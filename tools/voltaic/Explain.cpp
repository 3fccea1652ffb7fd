// `explain`.
#include "compiler/driver/Explain.h"

#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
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

Json toJson(const explain::Figures &figures) {
  Json object = Json::object();
  for (const auto &[name, figure] : figures)
    object[name] = figure;
  return object;
}

Json toJson(const std::vector<explain::ExplainedProduct> &products) {
  Json list = Json::array();
  for (const auto &[file, line, weights, sizes, precision, reason] : products)
    list.push_back({{"file", file},
                    {"line", line},
                    {"weights", weights},
                    {"sizes", toJson(sizes)},
                    {"precision", precision},
                    {"reason", reason}});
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
    if (!step.traffic.empty())
      list.back()["traffic"] = toJson(step.traffic);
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

} // namespace

void explainCommand(const Flags &flags) {
  CompilationUnit unit = flags.readScript();
  const PlanExplanation plan = explainPlan(unit,
                                           {flags.model, flags.target, flags.entry, flags.weights,
                                            flags.cuda ? parseArchitecture(*flags.cuda) : 0},
                                           flags.log());
  if (flags.json) {
    Json report{{"model", plan.model},           {"entry", plan.entry},
                {"variant", plan.variant},       {"axes", toJson(plan.axes)},
                {"memory", toJson(plan.memory)}, {"steps", toJson(plan.steps)}};
    if (!plan.products.empty())
      report["products"] = toJson(plan.products);
    if (!plan.traffic.empty())
      report["traffic"] = toJson(plan.traffic);
    return printJson(report);
  }
  printLine("{}: the plan of `{}` on {}", plan.model, plan.entry, plan.variant);
  for (const schedule::AxisStrategy &axis : plan.axes)
    show(std::vector<Decision>{{axis.axis, axis.choice, axis.reason}}, "");
  show(explain::summarize(plan.products), "");
  show(plan.memory, "");
  show(plan.steps, "");
}

} // namespace voltaic::cli
