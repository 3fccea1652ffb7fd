#include "runtime/step/Model.h"

#include "runtime/backends/Open.h"
#include "runtime/data/Adopt.h"
#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "runtime/step/Evaluator.h"
#include "runtime/step/Predictions.h"
#include "runtime/support/Console.h"

#include <cmath>

namespace voltaic::rt {
namespace {

using schema::Role;

void warnOfNonFinite(const std::vector<Array> &parts, const Split &rows) {
  for (const Array &part : parts) {
    const auto *values = std::get_if<std::vector<float>>(&part.values);
    if (!values)
      continue;
    const auto found = std::ranges::find_if(*values, [](float value) { return std::isnan(value); });
    if (found == values->end())
      continue;
    const int64_t row = (found - values->begin()) / part.rowWidth();
    warn(fmt::format("the prediction for {} is NaN", rows.rows->describeRow(rows.members[row])));
    return;
  }
}

} // namespace

Model::Model(const Artifact &artifact, const Weights &given, int64_t seed, int threads,
             schema::Device wanted)
    : device(openDevice(artifact, threads, wanted)), seed(seed), threads(threads),
      inferEntry(given.empty() && artifact.manifest().program &&
                         artifact.manifest().program->embedded
                     ? EntryKind::Predict
                     : EntryKind::Infer) {
  setWeights(*device, given, seed);
}

Weights Model::weights() { return getWeights(*device); }

std::vector<SplitMetrics> Model::evaluate(schema::DatasetT dataset,
                                          const SavedPreprocessing &saved) {
  const schema::PreprocessingT chosen = choosePreprocessing(saved, &dataset);
  if (dataset.kind == schema::DatasetKind::Table && chosen.ids.size() != dataset.id_cols.size())
    fail("the weights were trained with other `id_cols` than `{}` has", dataset.name);
  if (saved)
    adoptPreprocessing(dataset, *saved);
  const Data data = loadData(device->artifact(), dataset, seed, threads);
  std::ranges::for_each(data.warnings, warn);
  return Evaluator(*device->feed(data.splits()), data, dataset, seed).evaluateAll();
}

schema::Fields Model::inputs() const { return inferenceInputs(device->artifact()); }

std::vector<Array> Model::infer(const Split &rows) {
  std::vector<Array> parts = predict(*device, rows, seed, inferEntry);
  warnOfNonFinite(parts, rows);
  return parts;
}

int64_t Model::inferFile(const std::filesystem::path &input, const std::filesystem::path &output,
                         const schema::PreprocessingT &preprocessing) {
  Warnings warnings;
  const Split rows = readInputFile(input, inputs(), preprocessing, warnings);
  std::ranges::for_each(warnings, warn);
  writePredictions(output, infer(rows), preprocessing.labels);
  return rows.size();
}

std::vector<Array> Model::compute() {
  ComputedArrays named = computeArrays(*device, EntryKind::Compute, seed);
  std::vector<Array> results;
  while (results.size() < named.size())
    results.push_back(std::move(named.at(std::to_string(results.size()))));
  return results;
}

void Model::generate(std::vector<int32_t> tokens, int64_t length,
                     const std::function<void(int32_t)> &take) {
  Call call(device->artifact(), schema::EntryKind::Generate);
  const std::span<int32_t> window = call.input<int32_t>(*call.findInput(Role::Input));
  for (int64_t index = 0; index < length; ++index) {
    const int64_t seen = std::min(std::ssize(tokens), std::ssize(window));
    std::copy(tokens.end() - seen, tokens.end(), window.begin());
    call.set(Role::Step, static_cast<double>(seen - 1));
    call.setKey(split(streamKey(seed, Stream::Sampling), index));
    device->run(call);
    checkIndices(call);
    if (call.number(*call.findOutput(Role::NonFinite)) != 0)
      fail("the model's output is NaN, so there is nothing to sample from");
    take(tokens.emplace_back(call.output<int32_t>(*call.findOutput(Role::Prediction))[0]));
  }
}

} // namespace voltaic::rt
