// Chooses the specializations of the train and evaluate entries: one for each bucket, and further
// ones for short batches and for deduplicated batches.
#include "compiler/analysis/EqualRows.h"
#include "compiler/step/Builder.h"
#include "compiler/step/ShortBatches.h"

#include <llvm/ADT/SetOperations.h>

namespace voltaic::step {
namespace {

/// The runtime reads the results of all specializations of an entry from the same places.
void requireSameResults(const Tape &tape, llvm::ArrayRef<mlir::func::FuncOp> entries) {
  auto resultsOf = [](mlir::func::FuncOp entry) {
    llvm::SmallVector<mlir::Attribute> results;
    for (mlir::OpOperand &result : vt::returnedBy(entry))
      if (!vt::hasRole(result, schema::isCheck))
        results.push_back(entry.getResultAttrDict(result.getOperandNumber()));
    return results;
  };
  if (!llvm::all_equal(llvm::map_to_vector(entries, resultsOf)))
    tape.fail({"the step records other metrics, or changes other state, for some shapes of batch "
               "than for others",
               "let no `record` or assignment to a `state` depend on the shape of the input"});
}

/// A metric is the mean of its batches' values, which is its value over the split only if it takes
/// each row alone. The ops that the loss needs too belong to the model, and may mix rows.
void requireMetricsByRow(const Tape &tape, Client &client, const TracedEntry &evaluation) {
  auto result = [&](unsigned index) { return vt::returnedBy(evaluation.function)[index].get(); };
  const auto losses = llvm::map_to_vector(evaluation.resultsOf(Metric::Kind::Loss), result);
  for (const Metric &metric : evaluation.metrics) {
    if (metric.kind != Metric::Kind::Metric)
      continue;
    if (auto mixing = vt::findInteractionBeyond(
            evaluation.function, {result(metric.index), result(metric.index + 1)}, losses)) {
      client.moveTo(Site::Metrics);
      tape.fail({fmt::format("the metric `{}` would be a mean over batches, and not its value over "
                             "the split, since {}",
                             metric.name, mixing->describe()),
                 "give a value for each row, with `weighted` for a ratio such as precision or "
                 "recall; or use a `batch` that holds a whole split; or `record` it in the loss, "
                 "if the mean over batches is what you want"});
    }
  }
}

/// Deduplication takes each distinct row once, with a count, which must equal giving its repeats.
void requireCountable(const Tape &tape, Client &client, const ShortBatches &step) {
  auto refuse = [&](const std::string &reason, const std::string &remedy) {
    client.moveTo(Site::Dedup);
    tape.fail({"`dedup true` cannot let one row stand for its repeats, because " + reason,
               "remove `dedup true`, or " + remedy});
  };
  if (const auto &interaction = step.interaction())
    refuse("the rows of a batch interact: " + interaction->describe(),
           "what mixes rows, such as batch norm or a `record` of the batch");
  if (auto difference = vt::findRowDifference(step.full().function))
    refuse(difference->describe(),
           "treat equal rows alike: no dropout, random `augment` or other noise");
  if (const auto &use = step.obstacle())
    refuse(use->describe(), "leave the mean over the rows to the trainer");
}

/// How many rows each split has in one bucket. The training split comes first.
llvm::ArrayRef<int64_t> splitSizes(const schema::DatasetT &dataset, size_t bucket, int64_t length) {
  return length > 0 ? dataset.bucket_sizes[bucket]->rows : dataset.split_sizes;
}

} // namespace

std::vector<int64_t> distinctRowSizes(int64_t rowsPerStep) {
  // Each size costs a whole compilation, and below these limits a step hardly gets faster.
  constexpr size_t kMaxSizes = 4;
  constexpr int64_t kMinRows = 4;
  std::vector<int64_t> sizes;
  for (int64_t rows = rowsPerStep; sizes.size() < kMaxSizes && rows >= 2 * kMinRows;)
    rows = sizes.emplace_back((rows + 1) / 2);
  return sizes;
}

Builder::Trained Builder::addTraining(const Training &training) {
  if (schema::isRagged(schema::inputsOf(training.dataset)))
    findPerTokenMeasures(training);
  precision_ = PrecisionChooser(training.int8Weights);
  return {addTrainSteps(training), addEvaluations(training), precision_.products()};
}

/// A measure has a value for each token if its second axis follows the bucket's length. Another
/// axis may equal one length by chance, but not two.
void Builder::findPerTokenMeasures(const Training &training) {
  const schema::DatasetT &dataset = training.dataset;
  auto candidatesAt = [&](int64_t length) {
    Measures::Names names;
    trace({{EntryKind::Evaluate}, training.settings.rows_per_step, length}, [&](Entry &entry) {
      Measures measures(entry, dataset, {});
      for (const Phase &phase : training.phases)
        measures.run(phase);
      names = measures.shapedLikeMask();
    });
    return names;
  };
  const std::vector<int64_t> &buckets = dataset.inputs.front()->buckets;
  perToken_ = candidatesAt(buckets.back());
  const int64_t other = buckets.size() > 1 ? buckets.front() : buckets.back() - 1;
  auto compare = [&] { llvm::set_intersect(perToken_, candidatesAt(other)); };
  // If the model takes no other length, only the target's known widths can be ruled out.
  if (!perToken_.empty() && (other == 0 || !client_.attempt(compare)) &&
      dataset.target->buckets.empty() &&
      (dataset.target->shape == buckets || dataset.num_classes == buckets.back()))
    perToken_.clear();
}

bool Builder::addTrainSteps(const Training &training) {
  const schema::DatasetT &dataset = training.dataset;
  const int64_t rows = training.settings.rows_per_step;
  const schema::Fields inputs = schema::inputsOf(dataset);
  const std::vector<int64_t> buckets = schema::bucketsOf(inputs);
  const bool dedups = dataset.dedup == schema::Dedup::Training;
  auto tracer = [&](const Specialization &spec) { return addTrainStep(training, spec); };
  std::vector<mlir::func::FuncOp> steps;
  bool interact = false;
  for (size_t bucket : llvm::reverse(llvm::seq(buckets.size()))) {
    const int64_t length = buckets[bucket];
    const EntryKey key = EntryKey{EntryKind::Train}.inBucket(inputs, length);
    ShortBatches batches(tape_, client_, {key, rows, length}, tracer);
    interact |= batches.interaction().has_value();
    if (dedups) {
      requireCountable(tape_, client_, batches);
      for (int64_t size : distinctRowSizes(rows)) {
        const TracedEntry fewer = tracer({key.distinctRows(size), size, length});
        batches.compareWith(fewer);
        steps.push_back(fewer.function);
      }
      requireCountable(tape_, client_, batches);
    }
    llvm::ArrayRef<int64_t> total = splitSizes(dataset, bucket, length).take_front();
    if (dedups || (schema::hasWindows(dataset) && dataset.shuffle) || total.empty() ||
        schema::dropsLastBatch(training.settings, batches.obstacle().has_value(), total.front()))
      total = {};
    // The runtime can fill up a last batch that has no entry, provided that rows come before it.
    const bool isOnlyBatch = !total.empty() && total.front() < rows;
    llvm::append_range(steps, batches.finish(total, total.take_front(isOnlyBatch ? 1 : 0)));
  }
  requireSameResults(tape_, steps);
  return interact;
}

TracedEntry Builder::addEvaluations(const Training &training) {
  const schema::DatasetT &dataset = training.dataset;
  const int64_t rows = training.settings.rows_per_step;
  const schema::Fields inputs = schema::inputsOf(dataset);
  const std::vector<int64_t> buckets = schema::bucketsOf(inputs);
  const bool splitsFitBatch =
      buckets.size() == 1 &&
      llvm::all_of(dataset.split_sizes, [&](int64_t size) { return size <= rows; });
  auto tracer = [&](const Specialization &spec) {
    return addEntry(spec, [&](Entry &entry) {
      Measures measures(entry, dataset, perToken_);
      for (const Phase &phase : training.phases)
        measures.run(phase);
      measures.addRecords();
    });
  };
  std::vector<mlir::func::FuncOp> entries;
  TracedEntry longest;
  for (auto [bucket, length] : llvm::enumerate(buckets)) {
    ShortBatches batches(tape_, client_,
                         {EntryKey{EntryKind::Evaluate}.inBucket(inputs, length), rows, length},
                         tracer);
    longest = batches.full();
    if (!splitsFitBatch)
      requireMetricsByRow(tape_, client_, longest);
    const llvm::ArrayRef<int64_t> totals = splitSizes(dataset, bucket, length);
    llvm::append_range(entries, batches.finish(totals, totals));
  }
  requireSameResults(tape_, entries);
  return longest;
}

} // namespace voltaic::step
