#include "runtime/step/Results.h"

#include "runtime/data/Batches.h"

#include <cmath>

namespace voltaic::rt {
namespace {

using schema::DType;

Array emptyArray(const schema::PortT &port) {
  Array array{port.shape, {}, false, port.type == DType::Bool};
  if (port.type == DType::I32)
    array.values = std::vector<int32_t>();
  else if (port.type == DType::Bool)
    array.values = std::vector<uint8_t>();
  return array;
}

void append(const Call &call, size_t port, int64_t count, Array &array) {
  std::visit(
      [&]<typename T>(std::vector<T> &values) {
        for (int64_t index = 0; index < count; ++index) {
          const double value = call.number(port, index);
          values.push_back(static_cast<T>(std::isnan(value) ? NAN : value));
        }
      },
      array.values);
}

std::vector<size_t> predictionPorts(const schema::EntryT &entry) {
  std::vector<size_t> ports;
  for (size_t port = 0; port < entry.outputs.size(); ++port)
    if (entry.outputs[port]->role == schema::Role::Prediction)
      ports.push_back(port);
  return ports;
}

} // namespace

std::vector<Array> emptyPredictions(const schema::EntryT &entry) {
  std::vector<Array> parts;
  for (const size_t port : predictionPorts(entry))
    parts.emplace_back(emptyArray(*entry.outputs[port])).shape[0] = 0;
  return parts;
}

void appendPredictions(const Call &call, int64_t rows, std::vector<Array> &parts) {
  auto part = parts.begin();
  for (const size_t port : predictionPorts(call.entry())) {
    append(call, port, rows * elementCount(part->rowShape()), *part);
    (part++)->shape[0] += rows;
  }
}

ComputedArrays computeArrays(Executor &executor, EntryKind entry, int64_t seed) {
  Call call(executor.artifact(), entry);
  call.setKey(streamKey(seed, Stream::Data));
  executor.run(call);
  checkIndices(call);
  ComputedArrays arrays;
  for (const size_t port : predictionPorts(call.entry())) {
    const schema::PortT &result = *call.entry().outputs[port];
    append(call, port, elementCount(result.shape), arrays[result.name] = emptyArray(result));
  }
  return arrays;
}

Data loadData(const Artifact &artifact, const schema::DatasetT &dataset, int64_t seed,
              int threads) {
  ComputedArrays computed;
  if (artifact.has({EntryKind::ComputeData})) {
    ThreadPool pool(threads);
    Executor executor(artifact, pool);
    computed = computeArrays(executor, EntryKind::ComputeData, seed);
  }
  return loadData(dataset, seed, std::move(computed));
}

} // namespace voltaic::rt
