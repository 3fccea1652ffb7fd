#include "runtime/step/Metrics.h"

#include "runtime/exec/Call.h"
#include "runtime/support/Json.h"

#include <cmath>

namespace voltaic::rt {
namespace {

constexpr std::string_view kLoss = "loss";

/// Widens by way of the shortest decimal, so that 0.001 is not logged as 0.00100000005.
double withShortestDigits(float value) { return *parseNumber<double>(fmt::format("{}", value)); }

} // namespace

MetricSums::MetricSums(const Call &call)
    : call(call), recordPorts(portsWith(call.entry().outputs, schema::Role::Record)) {
  for (const size_t port : portsWith(call.entry().outputs, schema::Role::MetricSum)) {
    const std::string &name = call.entry().outputs[port]->name;
    const auto weight = call.findOutput(schema::Role::MetricWeight, name);
    if (!weight)
      fail("the artifact's metric `{}` has no weight", name);
    ports.emplace_back(port, *weight);
    means.push_back({name});
  }
  records.resize(recordPorts.size());
}

void MetricSums::add(const Call &finished) {
  for (size_t index = 0; index < means.size(); ++index) {
    means[index].sum += finished.number(ports[index].first);
    means[index].weight += finished.number(ports[index].second);
  }
  for (size_t index = 0; index < records.size(); ++index) {
    // Processors disagree on the bits of a NaN, and this one may go into a checkpoint.
    const double value = finished.number(recordPorts[index]);
    records[index] = std::isnan(value) ? NAN : static_cast<float>(value);
  }
}

SplitMetrics MetricSums::take(std::string split) {
  SplitMetrics result{std::move(split), {}};
  for (Mean &mean : means) {
    if (mean.weight != 0)
      result.metrics.push_back({mean.name, mean.sum / mean.weight});
    mean.sum = mean.weight = 0;
  }
  for (size_t index = 0; index < records.size(); ++index)
    result.metrics.push_back(
        {call.entry().outputs[recordPorts[index]]->name, withShortestDigits(records[index])});
  return result;
}

MetricSums::Mean MetricSums::lossIn(const Call &finished) const {
  for (size_t index = 0; index < means.size(); ++index)
    if (means[index].name == kLoss)
      return {{}, finished.number(ports[index].first), finished.number(ports[index].second)};
  return {};
}

double lossOf(const SplitMetrics &metrics) {
  const auto found = std::ranges::find(metrics.metrics, kLoss, &Metric::name);
  return found == metrics.metrics.end() ? NAN : found->value;
}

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

} // namespace voltaic::rt
