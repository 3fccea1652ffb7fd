#include "runtime/c/Signature.h"

#include "runtime/c/ApiError.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"

#include <cstring>

namespace voltaic::api {
namespace {

using schema::Role;

static_assert(VOLTAIC_F32 == fmt::underlying(schema::DType::F32) &&
              VOLTAIC_I32 == fmt::underlying(schema::DType::I32) &&
              VOLTAIC_BOOL == fmt::underlying(schema::DType::Bool));

// voltaic.h promises four bytes for every element.
static_assert(std::ranges::all_of(schema::kDTypeTraits, [](auto type) { return type.bytes == 4; }));

std::string typeName(voltaic_type_t type) {
  return static_cast<unsigned>(type) <= VOLTAIC_BOOL
             ? std::string("VOLTAIC_") + std::array{"F32", "I32", "BOOL"}[type]
             : fmt::format("the type {}", static_cast<int>(type));
}

/// Without `rows`, the tensor is the whole array.
void checkArray(const voltaic_tensor_t &tensor, std::optional<int64_t> rows,
                const voltaic_input_t &array) {
  if (!array.data)
    refuse("the data of `{}` is null", tensor.name);
  if (reinterpret_cast<uintptr_t>(array.data) %
          schema::sizeOf(static_cast<schema::DType>(tensor.type)) !=
      0)
    refuse("the data of `{}` is not aligned to four bytes", tensor.name);
  if (array.type != tensor.type)
    refuse("`{}` must be {}, not {}", tensor.name, typeName(tensor.type), typeName(array.type));
  if (const size_t length = tensor.length * rows.value_or(1); array.length != length)
    refuse("`{}` must have {} for {}the shape {}, not {}", tensor.name,
           rt::counted(static_cast<int64_t>(length), "element"),
           rows ? rt::counted(*rows, "row") + " of " : "",
           rt::showShape({tensor.shape, tensor.shape + tensor.rank}), array.length);
}

template <typename Array>
void checkArrays(const std::vector<voltaic_tensor_t> &tensors, int64_t rows, const Array *arrays,
                 size_t count, const std::string &noun) {
  required(arrays, noun + "s");
  if (count != tensors.size())
    refuse("the model has {}, not {}", rt::counted(std::ssize(tensors), noun), count);
  for (size_t index = 0; index < count; ++index)
    checkArray(tensors[index], rows,
               {arrays[index].data, arrays[index].length, arrays[index].type});
}

rt::Feed viewOf(const voltaic_input_t &given, int64_t rows) {
  rt::Array array{{rows, static_cast<int64_t>(given.length) / rows}, {}};
  if (given.type != VOLTAIC_F32)
    array.values = std::vector<int32_t>();
  array.reader = [bytes = static_cast<const std::byte *>(given.data),
                  size = array.elementBytes()](int64_t first, int64_t count, void *to) {
    std::memcpy(to, bytes + first * size, count * size);
  };
  return rt::Feed(std::move(array));
}

voltaic_tensors_t listOf(const std::vector<voltaic_tensor_t> &tensors) {
  return {tensors.data(), tensors.size()};
}

} // namespace

Signature::Signature(const rt::Artifact &artifact, std::string deviceName)
    : manifest(artifact.manifest()), device(std::move(deviceName)) {
  const schema::ProgramT &program = *manifest.program;
  describePorts(schema::EntryKind::Train);
  describePorts(schema::EntryKind::Infer);
  for (const auto &tensor : manifest.state)
    if (tensor->kind != schema::StateKind::OptimizerState)
      weights.push_back(describe(tensor->name, tensor->type, tensor->shape));
  std::ranges::sort(weights, {}, [](const auto &tensor) { return std::string_view(tensor.name); });

  const schema::TrainingT training = program.training ? *program.training : schema::TrainingT();
  described.name = program.model.c_str();
  described.graph_hash = manifest.graph_hash.c_str();
  described.device = device.c_str();
  described.inputs = listOf(inputs);
  described.targets = listOf(targets);
  described.outputs = listOf(outputs);
  described.weights = listOf(weights);
  described.batch = training.rows_per_step;
  described.seed = training.seed;
  described.epochs = training.epochs;
  described.steps = training.steps;
  described.precision = training.precision == schema::Precision::Int8 ? "int8" : "fp32";
  const schema::EntryKey train{schema::EntryKind::Train};
  described.whole_batches = artifact.has(train) && takesWholeBatches(artifact.entry(train));
  described.drops_last = schema::dropsLastBatch(training, described.whole_batches, described.batch);
  described.embeds_weights = program.embedded != nullptr;
  described.stops_early = training.patience > 0;
  if (const schema::DatasetT *dataset = program.dataset.get()) {
    described.standardizes = dataset->standardize;
    if (program.training && !dataset->split_sizes.empty())
      if (const int64_t rest = dataset->split_sizes.front() % described.batch;
          artifact.has(train.shortBatch(rest)))
        described.short_batch = rest;
    described.shuffles = dataset->shuffle;
    described.validates = dataset->val_split > 0;
  }
}

voltaic_tensor_t Signature::describe(std::string name, schema::DType type,
                                     std::span<const int64_t> shape) {
  return {names.emplace_back(std::move(name)).c_str(), static_cast<voltaic_type_t>(type),
          shape.size(), shape.data(), static_cast<size_t>(rt::elementCount(shape))};
}

void Signature::describePorts(schema::EntryKind kind) {
  const schema::EntryT *entry = schema::findEntry(manifest, {kind});
  if (!entry)
    return;
  const auto add = [&](const auto &ports, Role role, std::string_view noun, auto &tensors) {
    const bool isOnly = std::ranges::count(ports, role, &schema::PortT::role) == 1;
    if (!tensors.empty())
      return;
    for (const auto &port : ports) {
      if (port->role != role)
        continue;
      tensors.push_back(
          describe(isOnly ? std::string(noun) : fmt::format("{} {}", noun, tensors.size()),
                   port->type, std::span(port->shape).subspan(1)));
      if (role == Role::Input)
        fields.push_back(
            schema::makeField(port->type, {port->shape.begin() + 1, port->shape.end()}));
      if (role == Role::Prediction)
        described.infer_batch = port->shape.front();
    }
  };
  add(entry->inputs, Role::Input, "input", inputs);
  add(entry->inputs, Role::Target, "target", targets);
  add(entry->outputs, Role::Prediction, "output", outputs);
}

rt::Rows Signature::rowsOf(const Batch &batch) const {
  inRange(batch.rows, 1, INT32_MAX, "rows");
  checkArrays(inputs, batch.rows, batch.inputs, batch.inputCount, "input");
  rt::Rows rows{"the batch", {}};
  for (const voltaic_input_t &input : std::span(batch.inputs, batch.inputCount))
    rows.inputs.push_back(viewOf(input, batch.rows));
  if (!batch.target)
    return rows;
  checkArray(targets.front(), batch.rows, *batch.target);
  rows.target = viewOf(*batch.target, batch.rows);
  if (const schema::DatasetT &dataset = *manifest.program->dataset;
      dataset.target_kind == schema::TargetKind::Labels) {
    try {
      rt::checkLabels(*rows.target.array, dataset.num_classes, /*mayBeIgnored=*/true, rows.origin);
    } catch (const rt::Error &error) {
      refuse("{}", error.what());
    }
  }
  return rows;
}

void Signature::checkOutputs(int64_t rows, const voltaic_output_t *given, size_t count) const {
  checkArrays(outputs, rows, given, count, "output");
}

const schema::StateTensorT &Signature::weightFor(std::string_view name,
                                                 voltaic_input_t values) const {
  const auto found = std::ranges::find(weights, name, &voltaic_tensor_t::name);
  if (found == weights.end())
    refuse("`{}` has no weight {}; `voltaic info` lists them", described.name, rt::excerpt(name));
  checkArray(*found, std::nullopt, values);
  return **std::ranges::find(manifest.state, name, &schema::StateTensorT::name);
}

} // namespace voltaic::api
