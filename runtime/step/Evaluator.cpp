#include "runtime/step/Evaluator.h"

#include "runtime/data/Buckets.h"

namespace voltaic::rt {
namespace {

/// The sum of the `width` terms of each of `rows`, in the order of the numerics contract.
float sumInChains(std::span<const float> terms, size_t width, std::span<const uint32_t> rows) {
  constexpr int kChainLength = 256;
  float total = 0;
  float chain = 0;
  int length = 0;
  for (const uint32_t row : rows) {
    for (const float term : terms.subspan(row * width, width)) {
      chain += term;
      if (++length == kChainLength) {
        total += std::exchange(chain, 0.0F);
        length = 0;
      }
    }
  }
  return total + chain;
}

bool holdsTerms(const schema::PortT &port) {
  return port.role == schema::Role::RowTerms || port.role == schema::Role::RowWeights;
}

} // namespace

Evaluator::Evaluator(Feeder &feeder, const Data &data, const schema::DatasetT &dataset,
                     int64_t seed)
    : data(data), dedup(dataset.dedup) {
  const schema::Fields inputs = schema::inputsOf(dataset);
  for (const Split *split : data.splits()) {
    std::vector<Part> &own = parts[split];
    for (BucketPart &part : bucketPartsOf(*split)) {
      BatchEntry &entry =
          entries
              .try_emplace(part.length, feeder,
                           EntryKey{EntryKind::Evaluate}.inBucket(inputs, part.length), seed,
                           [this](const Call &call, int64_t rows) { take(call, rows); })
              .first->second;
      entry.prepare(part.split);
      own.push_back({&entry, std::move(part.split)});
    }
  }
  sums.emplace(entries.begin()->second.fullCall());
}

void Evaluator::take(const Call &call, int64_t rows) {
  if (terms.empty())
    return sums->add(call);
  for (size_t port = 0; port < terms.size(); ++port) {
    const schema::PortT &output = *call.entry().outputs[port];
    if (!holdsTerms(output) || output.shape.empty())
      continue;
    const auto real =
        call.output<float>(port).first(rows * elementCount(output.shape) / output.shape[0]);
    terms[port].insert(terms[port].end(), real.begin(), real.end());
  }
}

void Evaluator::addRepeated(const Call &call, const Repeats &repeats) {
  const std::span<const uint32_t> all = repeats.places;
  const size_t batch = batchCapacity(call);
  const auto addUp = [&](schema::Role role, const std::string &name, double &total) {
    const std::optional<size_t> port = call.findOutput(role, name);
    if (!port)
      fail("the artifact's metric `{}` lacks the terms of its rows", name);
    const size_t width = terms[*port].size() / repeats.distinct.size();
    for (size_t first = 0; first < all.size(); first += batch) {
      const auto rows = all.subspan(first, std::min(batch, all.size() - first));
      total += width > 0 ? sumInChains(terms[*port], width, rows)
                         : static_cast<float>(std::ssize(rows) * call.output<int32_t>(*port)[0]);
    }
  };
  for (MetricSums::Mean &mean : sums->means) {
    addUp(schema::Role::RowTerms, mean.name, mean.sum);
    addUp(schema::Role::RowWeights, mean.name, mean.weight);
  }
}

SplitMetrics Evaluator::evaluate(const Split &split, std::string name) {
  for (Part &part : parts.at(&split)) {
    const Call &call = part.entry->fullCall();
    if (!std::exchange(part.isSurveyed, true) && part.entry->pads())
      part.repeats = findRepeats(part.rows, call.entry(), batchCapacity(call), dedup);
    terms.assign(part.repeats ? call.entry().outputs.size() : 0, {});
    part.entry->run(part.repeats ? part.repeats->distinct : part.rows, data.preprocessing);
    if (part.repeats)
      addRepeated(call, *part.repeats);
  }
  terms.clear();
  return sums->take(std::move(name));
}

std::vector<SplitMetrics> Evaluator::evaluateAll() {
  std::vector<SplitMetrics> splits{evaluate(data.train, "train")};
  if (data.val.size() != 0)
    splits.push_back(evaluate(data.val, "val"));
  if (data.test.size() != 0)
    splits.push_back(evaluate(data.test, "test"));
  return splits;
}

} // namespace voltaic::rt
