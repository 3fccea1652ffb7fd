// Metrics, results and checkpoints, as text and as JSON.
#include "runtime/formats/Checkpoint.h"
#include "runtime/support/Json.h"
#include "runtime/train/Train.h"
#include "schema/checkpoint_generated.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

std::string_view purposeName(schema::Purpose purpose) {
  if (purpose == schema::Purpose::Weight)
    return "weight";
  return purpose == schema::Purpose::BestWeight ? "best weight" : "optimizer state";
}

std::string checkpointAsText(const schema::CheckpointT &index) {
  std::string text = fmt::format("checkpoint of model {} at step {} of {}\n", index.model,
                                 index.loop->step, index.total_steps);
  for (const auto &fact : index.identity)
    text += fmt::format("  {}: {}\n", fact->name, fact->value);
  // Or one huge name would be paid for on every line.
  constexpr size_t kWidestColumn = 100;
  size_t widest = 0;
  for (const auto &tensor : index.tensors)
    widest = std::max(widest, std::min(tensor->name.size(), kWidestColumn));
  text += "tensors\n";
  for (const auto &tensor : index.tensors)
    text += fmt::format("  {:{}}  {:15}  [{}]\n", tensor->name, widest,
                        purposeName(tensor->purpose), fmt::join(tensor->shape, ", "));
  return text;
}

Json checkpointAsJson(const schema::CheckpointT &index) {
  Json json = {
      {"model", index.model}, {"step", index.loop->step}, {"total_steps", index.total_steps}};
  for (const auto &fact : index.identity)
    json["identity"][fact->name] = fact->value;
  for (const auto &tensor : index.tensors)
    json["tensors"].push_back({{"name", tensor->name},
                               {"purpose", purposeName(tensor->purpose)},
                               {"shape", tensor->shape}});
  return json;
}

} // namespace

Json metricsToJson(const std::vector<SplitMetrics> &splits) {
  Json json = Json::object();
  for (const SplitMetrics &split : splits)
    for (const Metric &metric : split.metrics)
      json[split.split][metric.name] = metric.value;
  return json;
}

std::string showMetric(double value) {
  const bool plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
  return plain ? fmt::format("{:.4f}", value) : fmt::format("{:.2e}", value);
}

std::string toText(const SplitMetrics &metrics) {
  std::string text = metrics.split;
  for (const Metric &metric : metrics.metrics)
    text += fmt::format(" {} {}", metric.name, showMetric(metric.value));
  return text;
}

void printMetrics(const std::vector<SplitMetrics> &splits, bool json) {
  if (json)
    fmt::print("{}\n", toText(metricsToJson(splits)));
  else
    for (const SplitMetrics &split : splits)
      fmt::print("{}\n", toText(split));
}

std::string_view statusName(Outcome outcome) {
  constexpr std::array kNames = {"finished", "stopped_early", "paused", "interrupted"};
  return kNames[static_cast<size_t>(outcome)];
}

void printResult(const TrainResult &result, bool json) {
  if (result.isOfOtherRank)
    return;
  if (json) {
    fmt::print("{}\n", toText(Json{{"status", statusName(result.outcome)},
                                   {"step", result.step},
                                   {"total_steps", result.totalSteps},
                                   {"metrics", metricsToJson(result.metrics)},
                                   {"fingerprint", result.fingerprint},
                                   {"reproducible", result.isReproducible},
                                   {"run_dir", result.folder.string()}}));
  } else {
    if (result.complete())
      printMetrics(result.metrics, false);
    else
      fmt::print("{} after step {} of {}; continue with --resume\n", statusName(result.outcome),
                 result.step, result.totalSteps);
    fmt::print("fingerprint: {}{}\n", result.fingerprint,
               result.isReproducible ? "" : " (with oneDNN, which does not promise the same bits)");
  }
  std::fflush(stdout);
}

std::string describeCheckpoint(const std::filesystem::path &file, bool json) {
  const schema::CheckpointT index = readCheckpointIndex(file);
  return json ? toText(checkpointAsJson(index)) + "\n" : checkpointAsText(index);
}

} // namespace voltaic::rt
