#include "runtime/step/Predictions.h"

#include "runtime/backends/Open.h"
#include "runtime/data/Buckets.h"
#include "runtime/data/Repeats.h"
#include "runtime/step/BatchEntry.h"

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

/// Makes an array with no rows for each Prediction port.
std::vector<Array> emptyPredictions(const schema::EntryT &entry) {
  std::vector<Array> parts;
  for (const size_t port : portsWith(entry.outputs, schema::Role::Prediction))
    parts.emplace_back(emptyArray(*entry.outputs[port])).shape[0] = 0;
  return parts;
}

/// Adds the first `rows` of each Prediction port to its array, with canonical NaNs.
void appendPredictions(const Call &call, int64_t rows, std::vector<Array> &parts) {
  auto part = parts.begin();
  for (const size_t port : portsWith(call.entry().outputs, schema::Role::Prediction)) {
    append(call, port, rows * elementCount(part->rowShape()), *part);
    (part++)->shape[0] += rows;
  }
}

const schema::DatasetT *datasetOf(const Artifact &artifact) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return program ? program->dataset.get() : nullptr;
}

/// For each part of the output, whether its second axis is the tokens. Throws if a part's shape
/// follows the bucket in any other way.
std::vector<bool> findTokenParts(const Artifact &artifact, const std::vector<Array> &parts) {
  const schema::Fields inputs = inferenceInputs(artifact);
  std::vector<bool> byToken(parts.size());
  if (!schema::isRagged(inputs))
    return byToken;
  const std::vector<int64_t> &buckets = inputs.front().buckets;
  std::vector<std::vector<Array>> inBuckets;
  inBuckets.reserve(buckets.size());
  for (const int64_t length : buckets)
    inBuckets.push_back(
        emptyPredictions(artifact.entry(EntryKey{EntryKind::Infer}.inBucket(inputs, length))));
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::vector<int64_t> &longest = parts[part].shape;
    // With one bucket there are no shapes to compare, so the target decides.
    byToken[part] = longest.size() > 1 && longest[1] == buckets.back() &&
                    (buckets.size() > 1 ? inBuckets.front().at(part).shape != longest
                                        : !datasetOf(artifact)->target->buckets.empty());
    for (size_t bucket = 0; bucket < buckets.size(); ++bucket) {
      std::vector<int64_t> expected = longest;
      if (byToken[part])
        expected[1] = buckets[bucket];
      if (const Array &found = inBuckets[bucket].at(part); found.shape != expected)
        fail("the model gives rows of the shape {} for sequences of {}, but {} for {}; `infer` "
             "needs one shape, or the tokens as the first axis of a row",
             showShape(found.rowShape()), buckets[bucket], showShape(parts[part].rowShape()),
             buckets.back());
    }
  }
  return byToken;
}

/// The predictions for the rows of one bucket.
struct Computed {
  std::vector<Array> parts;
  /// If present, `parts` hold its distinct rows only.
  std::optional<Repeats> repeats;
};

Computed compute(Feeder &feeder, const BucketPart &bucket, int64_t seed, EntryKind kind) {
  const Artifact &artifact = feeder.device.artifact();
  Computed result;
  BatchEntry entry(
      feeder, EntryKey{kind}.inBucket(inferenceInputs(artifact), bucket.length), seed,
      [&](const Call &call, int64_t live) { appendPredictions(call, live, result.parts); });
  const Call &call = entry.fullCall();
  result.parts = emptyPredictions(call.entry());
  const schema::DatasetT *dataset = datasetOf(artifact);
  if (entry.pads())
    result.repeats = findRepeats(bucket.split, call.entry(), batchCapacity(call),
                                 dataset ? dataset->dedup : schema::Dedup::WhereBitsStay);
  entry.run(result.repeats ? result.repeats->distinct : bucket.split, {});
  return result;
}

/// Copies one part of a bucket's predictions to the places of their rows in the whole split.
void putInPlace(const Computed &computed, size_t part, bool byToken, const BucketPart &bucket,
                const Split &rows, Array &whole) {
  const Array &own = computed.parts[part];
  const int64_t ownWidth = elementCount(own.rowShape());
  const int64_t wholeWidth = elementCount(whole.rowShape());
  whole.shape[0] = rows.size();
  requireMemory(elementCount(whole.shape) * whole.elementBytes(),
                "the output for " + rows.rows->origin);
  std::visit(
      [&](auto &values) {
        values.resize(elementCount(whole.shape));
        for (size_t member = 0; member < bucket.split.members.size(); ++member) {
          const size_t position = bucket.positionOf(member);
          const auto source =
              static_cast<int64_t>(computed.repeats ? computed.repeats->places[member] : member);
          const int64_t count =
              byToken ? ownWidth / bucket.length * rows.rows->lengths()[rows.members[position]]
                      : ownWidth;
          own.copy(source * ownWidth, count, &values[position * wholeWidth]);
        }
      },
      whole.values);
}

} // namespace

schema::Fields inferenceInputs(const Artifact &artifact) {
  if (const schema::DatasetT *dataset = datasetOf(artifact);
      dataset && dataset->kind == schema::DatasetKind::Ragged)
    return schema::inputsOf(*dataset);
  schema::Fields fields;
  for (const auto &port : artifact.entry({EntryKind::Infer}).inputs)
    if (port->role == schema::Role::Input)
      fields.push_back(schema::makeField(port->type, {port->shape.begin() + 1, port->shape.end()}));
  return fields;
}

std::vector<Array> predict(Device &device, const Split &rows, int64_t seed, EntryKind entry) {
  const Artifact &artifact = device.artifact();
  const schema::EntryT &infer = artifact.entry({EntryKind::Infer});
  if (!rows.rows->buckets.empty() && takesWholeBatches(infer))
    fail("{}, so a prediction would depend on the other rows of its bucket; do that only where "
         "`training` is true",
         infer.padding_obstacle);
  std::vector<Array> parts = emptyPredictions(infer);
  const std::vector<bool> byToken = rows.rows->buckets.empty() ? std::vector<bool>(parts.size())
                                                               : findTokenParts(artifact, parts);
  const std::unique_ptr<Feeder> feeder = device.feed({&rows});
  for (const BucketPart &bucket : bucketPartsOf(rows)) {
    Computed computed = compute(*feeder, bucket, seed, entry);
    if (bucket.length == 0 && !computed.repeats)
      return std::move(computed.parts);
    for (size_t part = 0; part < parts.size(); ++part)
      putInPlace(computed, part, byToken[part], bucket, rows, parts[part]);
  }
  return parts;
}

ComputedArrays computeArrays(Device &device, EntryKind entry, int64_t seed) {
  Call call(device.artifact(), entry);
  call.setKey(streamKey(seed, Stream::Data));
  device.run(call);
  checkIndices(call);
  ComputedArrays arrays;
  for (const size_t port : portsWith(call.entry().outputs, schema::Role::Prediction)) {
    const schema::PortT &result = *call.entry().outputs[port];
    append(call, port, elementCount(result.shape), arrays[result.name] = emptyArray(result));
  }
  return arrays;
}

Data loadData(const Artifact &artifact, const schema::DatasetT &dataset, int64_t seed,
              int threads) {
  ComputedArrays computed;
  if (artifact.has({EntryKind::ComputeData}))
    computed = computeArrays(*openDevice(artifact, threads), EntryKind::ComputeData, seed);
  return loadData(dataset, seed, std::move(computed));
}

} // namespace voltaic::rt
