#include "compiler/frontend/Lowering.h"

#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Members.h"
#include "compiler/frontend/Mistakes.h"
#include "compiler/frontend/Tensors.h"
#include "compiler/frontend/WholeBatches.h"

#include <llvm/ADT/SetOperations.h>

#include <limits>

namespace voltaic::frontend {

using builtins::wrap;
using vt::Elementwise;

namespace {

/// A metric is the mean of its batches' values, which is its value over the split only if it takes
/// each row alone. What the model itself does with the batch is no concern of the metric's.
void requireMetricsByRow(mlir::func::FuncOp evaluate, llvm::ArrayRef<unsigned> records,
                         lang::Span property) {
  llvm::MapVector<llvm::StringRef, llvm::SmallVector<mlir::Value>> metrics;
  for (auto [index, result] : llvm::enumerate(vt::returnedBy(evaluate)))
    if (vt::hasRole(result, schema::isMetric) && !llvm::is_contained(records, index))
      metrics[vt::portOf(result).getName()].push_back(result.get());
  for (const auto &[name, results] : metrics)
    if (auto mixing = vt::findInteractionBeyond(evaluate, results, metrics.lookup("loss")))
      throw Error("the metric `{}` would be a mean over batches, and not its value over the split, "
                  "since {}",
                  name.str(), mixing->describe())
          .at(property)
          .help("give a value for each row, with `weighted` for a ratio such as precision or "
                "recall; or use a `batch` that holds a whole split; or `record` it in the loss, if "
                "the mean over batches is what you want");
}

Port checkPort(const std::string &message, mlir::Value flags) {
  return {flags, checksValues(message) ? Role::BadValue : Role::BadIndex, message};
}

/// Every device can store a tensor of fewer elements.
constexpr int64_t kHugeElements = kMaxElements - (int64_t{1} << 20);

bool isHuge(mlir::Value tensor) { return vt::typeOf(tensor).getNumElements() > kHugeElements; }

bool hasHugeTensor(mlir::ModuleOp graph) {
  auto stop = [](mlir::Operation *op) {
    return llvm::any_of(op->getResults(), isHuge) ? mlir::WalkResult::interrupt()
                                                  : mlir::WalkResult::advance();
  };
  return graph.walk(stop).wasInterrupted();
}

/// All `rows` if the parts of their output can be stored, and otherwise as many as take 64 MiB.
int64_t rowsThatFit(llvm::ArrayRef<mlir::Value> parts, int64_t rows) {
  constexpr int64_t kElementsInBatch = int64_t{1} << 24;
  if (llvm::none_of(parts, isHuge))
    return rows;
  int64_t elementsInRow = 0;
  for (mlir::Value part : parts)
    elementsInRow += vt::typeOf(part).getNumElements() / rows;
  return std::max<int64_t>(kElementsInBatch / elementsInRow, 1);
}

} // namespace

void addKey(std::vector<Port> &ports, vt::Key key) {
  ports.push_back({key.word0, Role::Key0});
  ports.push_back({key.word1, Role::Key1});
}

bool hasRows(const Value &value, int64_t rows) {
  const auto *tensor = value.as<Tensor>();
  return tensor && vt::rankOf(tensor->value) > 0 && vt::shapeOf(tensor->value).front() == rows;
}

Lowering::Lowering(Interpreter &interpreter, InstancePtr model)
    : interpreter_(interpreter), tape_(interpreter.tape()), model_(std::move(model)),
      members_(collectMembers(interpreter, *model_)) {
  interpreter_.moveTo(model_->span);
  labelMembers(interpreter, *model_);
  addInitialWeights();
}

Lowering::Lowering(Interpreter &interpreter, std::vector<NamedTensor> tensors)
    : interpreter_(interpreter), tape_(interpreter.tape()), members_{std::move(tensors), {}} {
  addInitialWeights();
}

LoweredProgram Lowering::finish() {
  for (const auto &[name, tensor] : members_.tensors)
    result_.identities[name] = identityOf(*tensor);
  result_.canInfer = result_.outputParts > 0;
  return std::move(result_);
}

std::vector<Port> Lowering::portsOf(llvm::ArrayRef<NamedTensor> tensors,
                                    mlir::Value Persistent::*value) {
  std::vector<Port> ports;
  for (const auto &[name, tensor] : tensors)
    ports.push_back({tensor->*value, {}, name});
  return ports;
}

void Lowering::declare(const NamedTensor &state) {
  interpreter_.moveTo(state.tensor->span);
  mlir::OpBuilder b(firstFunction_);
  vt::StateOp::create(b, tape_.location(), state.tensor->kind, state.name,
                      vt::typeOf(state.tensor->stored));
}

mlir::func::FuncOp Lowering::emit(const EntryKey &key, const Entry &entry) {
  tape_.emitEntry(*result_.graph, key, entry.inputs, entry.outputs, entry.substitutions);
  return llvm::cast<mlir::func::FuncOp>(result_.graph->getBody()->back());
}

Lowering::Entry Lowering::beginEntry(int64_t rows) {
  Entry entry{portsOf(members_.tensors, &Persistent::stored)};
  entry.rows = rows;
  entry.live = addScalar(entry, Role::LiveRows, tape_.builder().getI32Type());
  addKey(entry.inputs, tape_.key());
  return entry;
}

mlir::Value Lowering::addScalar(Entry &entry, Role role, mlir::Type element) {
  return entry.inputs.emplace_back(tape_.placeholder({}, element), role).value;
}

Value Lowering::markRows(const Entry &entry, mlir::Value tensor) {
  return wrap(vt::BatchOp::create(tape_.builder(), tensor.getType(), tensor, entry.live));
}

Value Lowering::addBatch(Entry &entry, Role role, const schema::FieldT &field, std::string name) {
  vt::Shape shape{entry.rows};
  llvm::append_range(shape, field.shape);
  if (!field.buckets.empty() && entry.length > 0)
    shape.back() = entry.length;
  vt::GraphBuilder &b = tape_.builder();
  mlir::Value batch = tape_.placeholder(
      shape, field.type == schema::DType::I32 ? mlir::Type(b.getI32Type()) : b.getF32Type());
  entry.inputs.push_back({batch, role, std::move(name)});
  return markRows(entry, batch);
}

std::vector<Value> Lowering::addInputs(Entry &entry, const schema::Fields &fields) {
  std::vector<Value> inputs;
  for (auto [index, field] : llvm::enumerate(fields))
    inputs.push_back(
        addBatch(entry, Role::Input, field, fields.size() > 1 ? std::to_string(index) : ""));
  return schema::isRagged(fields) ? splitOffMask(entry, inputs.front()) : inputs;
}

Value Lowering::forward(std::vector<Value> inputs) {
  lang::Span statement = tape_.here;
  if (!model_->settings->layers.empty())
    interpreter_.moveTo(model_->settings->span);
  Value output = interpreter_.call({model_}, {std::move(inputs)});
  interpreter_.moveTo(statement);
  return output;
}

mlir::func::FuncOp Lowering::emitStep(const EntryKey &key, Entry &entry, const Trace &trace) {
  for (const auto &[message, flags] : trace.checks)
    entry.outputs.push_back(checkPort(message, flags));
  auto results = llvm::map_to_vector(entry.outputs, [](const Port &port) { return port.value; });
  if (std::vector<lang::Span> draws = tape_.originsOf(results).scriptDraws; !draws.empty())
    throw Error("this would be drawn anew in every step that uses it")
        .at(draws.front())
        .help("to draw it once, write it inside `param(...)`, with `trainable=false` if need be; "
              "to draw it in every step, write it inside `forward`");
  mlir::func::FuncOp function = emit(key, entry);
  reduceIndexChecks(function);
  return function;
}

TracedEntry Lowering::traceEntry(const EntryKey &key, int64_t rows,
                                 llvm::function_ref<void(Entry &)> build) {
  lang::Span span = tape_.here;
  Trace trace;
  Entry entry = beginEntry(rows);
  interpreter_.record(trace, [&] { build(entry); });
  interpreter_.moveTo(span);
  return {emitStep(key, entry, trace), rows, std::move(trace.decisions)};
}

std::vector<mlir::Value> Lowering::partsOf(const Value &output, int64_t rows) {
  std::vector<mlir::Value> parts;
  const auto *list = output.as<ListPtr>();
  for (const Value &part : list && !(*list)->items.empty() ? (*list)->items : std::vector{output}) {
    if (!hasRows(part, rows))
      throw Error("`forward` must return tensors whose first axis is the batch of {}, but gives {}",
                  rows, describe(part))
          .at(model_->span);
    parts.push_back(part.as<Tensor>()->value);
  }
  return parts;
}

std::vector<int64_t> Lowering::probeOutput(int64_t rows, const schema::Fields &inputs) {
  Trace trace;
  Entry entry = beginEntry(rows);
  mlir::Value first;
  interpreter_.record(trace,
                      [&] { first = partsOf(forward(addInputs(entry, inputs)), rows).front(); });
  return vt::shapeOf(first).drop_front().vec();
}

void Lowering::addInference(int64_t rows, const schema::Fields &inputs, int64_t totalRows,
                            llvm::ArrayRef<int64_t> likelyRows) {
  // Training may take a step in chunks, but the predictions for its rows would be stored whole.
  if (hasHugeTensor(*result_.graph)) {
    Trace trace;
    Entry entry = beginEntry(rows);
    interpreter_.record(
        trace, [&] { rows = rowsThatFit(partsOf(forward(addInputs(entry, inputs)), rows), rows); });
  }
  result_.inputs = inputs;
  result_.inferenceRows = rows;
  auto build = [&](Entry &entry) {
    Value finish = interpreter_.callLibrary("_output_activation", {model_->settings->activation});
    Value output = interpreter_.call(finish, {{forward(addInputs(entry, inputs))}});
    for (mlir::Value part : partsOf(output, entry.rows))
      entry.outputs.push_back({part, Role::Prediction});
    result_.outputParts = entry.outputs.size();
  };
  for (int64_t length : schema::bucketsOf(inputs)) {
    auto trace = [&](const EntryKey &key, int64_t size) {
      return traceEntry(key, size, [&](Entry &entry) {
        entry.length = length;
        build(entry);
      });
    };
    ShortBatches batches(interpreter_, EntryKey{EntryKind::Infer}.inBucket(inputs, length), rows,
                         trace);
    std::vector<int64_t> totals{totalRows};
    if (batches.obstacle() && length == 0)
      llvm::append_range(totals, likelyRows);
    batches.finish(totals, totalRows);
  }
}

void Lowering::addGeneration(const schema::FieldT &window, int64_t vocabulary, double temperature) {
  result_.inputs = {window};
  Trace trace;
  Entry entry = beginEntry(1);
  interpreter_.record(trace, [&] {
    Value output = wrap(partsOf(forward(addInputs(entry, {window})), 1).front());
    Value position = wrap(addScalar(entry, Role::Step, tape_.builder().getI32Type()));
    Value drawn = interpreter_.callLibrary(
        "_next_token", {output, position, {window.shape.front()}, {vocabulary}, {temperature}});
    const std::vector<Value> &pair = toList(drawn, "");
    entry.outputs.push_back({pair[0].as<Tensor>()->value, Role::Prediction});
    entry.outputs.push_back({pair[1].as<Tensor>()->value, Role::NonFinite, "output"});
  });
  takeWholeBatches(emitStep({EntryKind::Generate}, entry, trace), 1);
}

void Lowering::addComputation(const EntryKey &key, std::vector<Port> results) {
  auto values = llvm::map_to_vector(results, [](const Port &port) { return port.value; });
  Tape::Origins origins = tape_.originsOf(values);
  Entry entry{portsOf(members_.tensors, &Persistent::stored), std::move(results)};
  addKey(entry.inputs, tape_.key());
  for (const auto &[message, flags] : interpreter_.indexChecks()) {
    Tape::Origins checked = tape_.originsOf(flags);
    if (!checked.needMore && llvm::set_is_subset(checked.persistents, origins.persistents))
      entry.outputs.push_back(checkPort(message, flags));
  }
  reduceIndexChecks(emit(key, entry));
}

mlir::Value Lowering::isNonFinite(mlir::Value tensor) {
  vt::GraphBuilder &b = tape_.builder();
  mlir::Value infinity = b.floatConstant(std::numeric_limits<float>::infinity());
  mlir::Value finite = b.apply(Elementwise::Lt, {b.apply(Elementwise::Abs, tensor), infinity});
  mlir::Value flags = b.apply(Elementwise::Xor, {finite, b.boolConstant(true)});
  return vt::rankOf(flags) == 0 ? flags : b.any(flags);
}

void Lowering::addTraining(const TrainSettings &settings, const schema::DatasetT &dataset) {
  const schema::Fields inputs = schema::inputsOf(dataset);
  if (schema::isRagged(inputs))
    findTokenMeasures(settings, dataset);
  addTrainSteps(settings, dataset);
  const int64_t rows = settings.training.rows_per_step;
  const std::vector<int64_t> buckets = schema::bucketsOf(inputs);
  const bool splitsFitBatch =
      buckets.size() == 1 &&
      llvm::all_of(dataset.split_sizes, [&](int64_t size) { return size <= rows; });
  std::vector<mlir::func::FuncOp> entries;
  for (auto [bucket, length] : llvm::enumerate(buckets)) {
    std::vector<unsigned> records;
    auto trace = [&](const EntryKey &key, int64_t size) {
      TracedEntry traced = traceEntry(key, size, [&](Entry &entry) {
        entry.length = length;
        addMeasures(entry, settings, dataset);
        addRecords(entry, *interpreter_.trace());
        records = entry.records;
      });
      if (size == rows && !splitsFitBatch)
        requireMetricsByRow(traced.function, records, settings.metrics->span);
      return traced;
    };
    ShortBatches batches(interpreter_, EntryKey{EntryKind::Evaluate}.inBucket(inputs, length), rows,
                         trace);
    const std::vector<int64_t> &totals =
        length > 0 ? dataset.bucket_sizes[bucket]->rows : dataset.split_sizes;
    llvm::append_range(entries, batches.finish(totals, totals));
  }
  requireTwins(entries);
}

} // namespace voltaic::frontend
