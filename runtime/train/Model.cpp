#include "runtime/train/Model.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/data/Table.h"
#include "runtime/support/Console.h"
#include "runtime/train/Stepper.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

using schema::Role;

int64_t rowWidth(const std::vector<std::unique_ptr<schema::PortT>> &ports, Role role) {
  int64_t width = 0;
  for (const auto &port : ports)
    if (port->role == role)
      width += elementCount(std::span(port->shape).subspan(1));
  return width;
}

void appendPredictions(const Call &call, int64_t row, std::vector<float> &predictions) {
  for (size_t port = 0; port < call.entry().outputs.size(); ++port) {
    const schema::PortT &output = *call.entry().outputs[port];
    if (output.role != Role::Prediction)
      continue;
    const int64_t width = elementCount(std::span(output.shape).subspan(1));
    for (int64_t column = 0; column < width; ++column) {
      const auto value = static_cast<float>(call.number(port, row * width + column));
      predictions.push_back(std::isnan(value) ? NAN : value);
    }
  }
}

} // namespace

Model::Model(const Artifact &artifact, const Weights &given, int64_t seed, int threads)
    : pool(threads), executor(artifact, pool), inference(artifact, "infer"), seed(seed) {
  setWeights(executor, given, seed);
  inference.setKey(streamKey(seed, Stream::Evaluation));
}

Weights Model::weights() { return getWeights(executor); }

std::vector<SplitMetrics> Model::evaluate(const schema::DatasetT &dataset) {
  const Data data = loadData(dataset, seed);
  std::ranges::for_each(data.warnings, warn);
  return Evaluator(executor, seed).evaluateAll(data);
}

int64_t Model::inputWidth() const { return rowWidth(inference.entry().inputs, Role::Input); }

int64_t Model::outputWidth() const { return rowWidth(inference.entry().outputs, Role::Prediction); }

std::vector<float> Model::infer(std::span<const float> rows) {
  const int64_t capacity = batchCapacity(inference);
  const int64_t width = inputWidth();
  if (std::ssize(rows) % width != 0)
    fail("the model takes {} inputs a row, but was given {} numbers", width, rows.size());
  const std::span<float> batch = inference.input<float>(*inference.findInput(Role::Input));
  std::vector<float> predictions;
  while (!rows.empty()) {
    const int64_t live = std::min(capacity, std::ssize(rows) / width);
    std::fill(std::copy_n(rows.begin(), live * width, batch.begin()), batch.end(), 0.0F);
    inference.set(Role::LiveRows, static_cast<double>(live));
    executor.run(inference);
    for (int64_t row = 0; row < live; ++row)
      appendPredictions(inference, row, predictions);
    rows = rows.subspan(live * width);
  }
  return predictions;
}

int64_t Model::inferFile(const std::filesystem::path &input, const std::filesystem::path &output) {
  if (output.extension() == ".npy" || input.extension() == ".npy")
    fail("NPY files are not supported yet; `infer` reads and writes CSV");
  std::error_code absent;
  if (std::filesystem::equivalent(input, output, absent))
    fail("the predictions would overwrite their input, {}", input.string());

  const schema::ProgramT *program = executor.artifact().manifest().program.get();
  std::vector<std::string> names;
  if (program && program->dataset)
    names = program->dataset->input_names;
  std::vector<std::string> warnings;
  const std::vector<float> predictions = infer(readInputs(input, inputWidth(), names, warnings));
  std::ranges::for_each(warnings, warn);

  const int64_t width = outputWidth();
  const int64_t rows = std::ssize(predictions) / width;
  const std::string_view separator = output.extension() == ".tsv" ? "\t" : ",";
  AtomicFile file(output);
  for (int64_t column = 0; column < width; ++column)
    file.write(fmt::format("pred_{}{}", column, column + 1 < width ? separator : "\n"));
  for (int64_t row = 0; row < rows; ++row)
    file.write(fmt::format(
        "{}\n", fmt::join(std::span(predictions).subspan(row * width, width), separator)));
  file.commit();
  return rows;
}

} // namespace voltaic::rt
