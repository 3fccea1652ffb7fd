#include "compiler/frontend/Preprocessing.h"

#include "compiler/step/Dependence.h"

#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {
namespace {

/// Whether the preprocessing tells if the inputs are standardized.
bool tellsScale(const schema::PreprocessingT &preprocessing) {
  return !preprocessing.statistics.empty() || preprocessing.raw_inputs;
}

mlir::Value withoutReshapes(mlir::Value tensor) {
  while (auto reshape = tensor.getDefiningOp<vt::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

/// Adds one model's preprocessing to that of another, which shares layers with it.
class PreprocessingMerge {
public:
  /// If `conflict` is given, a part that both have must be equal. Otherwise `into` keeps its own.
  PreprocessingMerge(FoundPreprocessing &into, const FoundPreprocessing &from, lang::Span conflict)
      : into_(into), from_(from), conflict_(conflict) {}

  void addInputs() {
    add(&schema::PreprocessingT::characters, "characters");
    add(&schema::PreprocessingT::words, "words");
    for (const auto &ids : from_.known.ids) {
      auto own = llvm::find_if(into_.known.ids, [&](const auto &it) {
        return it->column == ids->column && (!ids->column.empty() || it->place == ids->place);
      });
      if (own == into_.known.ids.end())
        into_.known.ids.push_back(std::make_unique<schema::VocabularyT>(*ids));
      else
        require((*own)->values == ids->values, "ids");
    }
    addScale();
    into_.isLoaded |= from_.isLoaded;
  }

  void addColumns() {
    add(&schema::PreprocessingT::input_names, "columns");
    if (into_.known.column_uses.empty())
      into_.known.column_uses = from_.known.column_uses;
    into_.known.window = std::max(into_.known.window, from_.known.window);
  }

  void addOutputs() {
    add(&schema::PreprocessingT::labels, "labels");
    if (into_.known.target_names.empty())
      into_.known.target_names = from_.known.target_names;
    into_.isLoaded |= from_.isLoaded;
  }

private:
  void require(bool agree, std::string_view what) const {
    if (!agree && conflict_)
      throw Error("the parts of this model were trained with different {}, but read the same "
                  "inputs or give the same output",
                  what)
          .note(conflict_, "one of them gets its weights here")
          .help("train the parts on one dataset, or use each as a model of its own");
  }

  void add(std::vector<std::string> schema::PreprocessingT::*part, std::string_view what) {
    if ((into_.known.*part).empty())
      into_.known.*part = from_.known.*part;
    require((from_.known.*part).empty() || into_.known.*part == from_.known.*part, what);
  }

  void addScale() {
    if (!tellsScale(into_.known)) {
      into_.known.statistics = schema::PreprocessingT(from_.known).statistics;
      into_.known.raw_inputs = from_.known.raw_inputs;
      into_.measuredOn = from_.measuredOn;
      if (tellsScale(from_.known) || into_.statisticsFrom < 0)
        into_.statisticsFrom = from_.statisticsFrom;
    } else if (tellsScale(from_.known)) {
      require(into_.measuredOn == from_.measuredOn &&
                  llvm::equal(into_.known.statistics, from_.known.statistics,
                              [](const auto &a, const auto &b) { return *a == *b; }),
              "statistics for `standardize`");
    }
  }

  FoundPreprocessing &into_;
  const FoundPreprocessing &from_;
  lang::Span conflict_;
};

} // namespace

std::vector<const Instance *> Preprocessing::layersOf(const Instance &model) {
  std::vector<const Instance *> layers = collectMembers(interpreter_, model).models;
  std::erase_if(layers, [&](const Instance *layer) {
    return layer != &model && collectMembers(interpreter_, *layer).tensors.empty();
  });
  return layers;
}

Preprocessing::Source &Preprocessing::addSource(const InstancePtr &model,
                                                FoundPreprocessing preprocessing) {
  preprocessing.allFrom = std::ssize(sources_);
  preprocessing.statisticsFrom =
      preprocessing.known.statistics.empty() ? -1 : preprocessing.allFrom;
  return sources_.emplace_back(
      Source{model, interpreter_.tape().here, std::move(preprocessing), layersOf(*model)});
}

void Preprocessing::noteTraining(const InstancePtr &model, const schema::DatasetT &data,
                                 const Dataset &dataset, const FoundPreprocessing &before,
                                 int64_t rows) {
  FoundPreprocessing after = before;
  after.known = schema::preprocessingOf(data);
  if (data.standardize && after.known.statistics.empty()) {
    after.measuredOn = &dataset;
    for (const auto &input : data.inputs) {
      auto &sizes = *after.known.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
      if (input->type != DType::F32)
        continue;
      sizes.axis = input->statistics_axis;
      sizes.mean.resize(llvm::product_of(schema::statisticsShape(input->shape, sizes.axis)));
      sizes.deviation.resize(sizes.mean.size(), 1);
    }
  }
  addSource(model, std::move(after)).inputs = {schema::inputsOf(data), rows};
}

void Preprocessing::noteLoad(const InstancePtr &model, std::optional<FoundPreprocessing> saved) {
  const bool exists = saved.has_value();
  Source &source = addSource(model, std::move(saved).value_or(FoundPreprocessing()));
  source.isLoad = source.preprocessing.isLoaded = true;
  if (!exists)
    source.preprocessing.statisticsFrom = source.preprocessing.allFrom;
}

std::optional<Preprocessing::Probe> Preprocessing::probe(const InstancePtr &model,
                                                         const InputBatch &inputs) {
  if (inputs.fields.empty())
    return std::nullopt;
  Tape &tape = interpreter_.tape();
  Probe result;
  std::vector<Call> calls;
  llvm::SaveAndRestore noting(calls_, &calls);
  llvm::SaveAndRestore place(tape.here);
  auto run = [&] {
    vt::GraphBuilder &b = tape.builder();
    Arguments arguments;
    for (const schema::FieldT &field : inputs.fields) {
      vt::Shape shape{inputs.rows};
      llvm::append_range(shape, field.shape);
      arguments.positional.push_back(
          wrap(result.inputs.emplace_back(tape.placeholder(shape, tape.typeOf(field.type)))));
      if (schema::isRagged(inputs.fields))
        arguments.positional.push_back(wrap(b.boolConstant(true, shape)));
    }
    interpreter_.call({model}, arguments);
  };
  Trace trace;
  if (!interpreter_.attempt([&] { interpreter_.runTraced(trace, run); }, /*mayFail=*/true))
    return std::nullopt;

  // The model's own call is the last to end.
  const llvm::ArrayRef<mlir::Value> outputs = calls.back().results;
  const auto nearOutput =
      step::ancestorsOf(outputs, llvm::IsaPred<vt::ContractOp, vt::ScanOp, vt::GatherOp>);

  llvm::DenseSet<mlir::Value> fromInputs(result.inputs.begin(), result.inputs.end());
  llvm::DenseSet<mlir::Value> fromWeights;
  auto isWeighted = [&](mlir::Value it) {
    return fromWeights.contains(it) || tape.findPersistent(it) != nullptr;
  };
  for (mlir::Operation &op : *result.inputs.front().getParentBlock()) {
    if (llvm::any_of(op.getOperands(), isWeighted))
      fromWeights.insert_range(op.getResults());
    else if (llvm::any_of(op.getOperands(),
                          [&](mlir::Value it) { return fromInputs.contains(it); }))
      fromInputs.insert_range(op.getResults());
  }

  for (const Call &call : calls) {
    Usage &usage = result.usages.try_emplace(call.model, Usage{.takes = true}).first->second;
    usage.reads |=
        llvm::any_of(call.arguments, [&](mlir::Value it) { return fromInputs.contains(it); });
    usage.takes &=
        llvm::equal(llvm::map_range(llvm::ArrayRef(call.arguments).take_front(result.inputs.size()),
                                    withoutReshapes),
                    result.inputs);
    usage.gives |= !call.results.empty() && !outputs.empty() &&
                   nearOutput.contains(call.results.front()) &&
                   call.results.front().getType() == outputs.front().getType();
  }
  return result;
}

Preprocessing::Usage Preprocessing::usageIn(Source &source, Callee layer,
                                            llvm::function_ref<InputBatch()> guess) {
  if (layer == source.model.get())
    return {true, true, true};
  if (!source.probe)
    source.probe = probe(source.model, source.inputs.fields.empty() ? guess() : source.inputs);
  if (const vt::Shape &widths = source.model->settings->layers; !source.probe && !widths.empty())
    source.probe = probe(source.model, {{schema::makeField(DType::F32, {widths.front()})}});
  return source.probe ? source.probe->usages.lookup(layer) : Usage();
}

void Preprocessing::requireOwnInputs(const Source &source) {
  if (!source.preprocessing.known.statistics.empty())
    throw Error("a model that was trained on standardized inputs is called on other values than "
                "the inputs of the model that holds it, so its statistics cannot be applied")
        .note(source.span, "it gets its statistics here")
        .help("pass it the inputs as they are, or call its `forward`, as in `part.forward(h)`, "
              "which takes `h` as already standardized");
}

FoundPreprocessing Preprocessing::of(const InstancePtr &model,
                                     llvm::function_ref<InputBatch()> inputs) {
  FoundPreprocessing found;
  if (sources_.empty())
    return found;
  std::optional<InputBatch> batch;
  auto ownInputs = [&] { return batch ? *batch : batch.emplace(inputs()); };
  std::optional<std::optional<Probe>> own;
  // The usage is absent if the model never calls the layer.
  auto ownUsage = [&](const Source &source, const Instance *layer) -> std::optional<Usage> {
    if (layer == model.get())
      return Usage{true, true, true};
    if (!own)
      own.emplace(probe(model, ownInputs()));
    // A model that cannot be probed is assumed to pass its input on to a whole model inside it.
    if (!*own)
      return layer == source.model.get() ? std::optional(Usage{true, true, false}) : std::nullopt;
    auto usage = (*own)->usages.find(layer);
    return usage == (*own)->usages.end() ? std::nullopt : std::optional(usage->second);
  };

  // A layer belongs to the latest statement that has given it its weights.
  std::vector<const Instance *> open = layersOf(*model);
  bool hasNewerParts = false;
  for (Source &source : llvm::reverse(sources_)) {
    if (source.model == model) {
      if (!hasNewerParts)
        return source.preprocessing;
      PreprocessingMerge merge(found, source.preprocessing, {});
      merge.addInputs();
      merge.addColumns();
      merge.addOutputs();
      break;
    }
    const bool saysNothing = source.preprocessing.statisticsFrom < 0 &&
                             source.preprocessing.known == schema::PreprocessingT();
    Usage both;
    for (const Instance *layer : source.layers) {
      if (std::erase(open, layer) == 0 || saysNothing)
        continue;
      const std::optional<Usage> here = ownUsage(source, layer);
      if (here && !here->takes && layer == source.model.get())
        requireOwnInputs(source);
      if (!here || !(here->reads || here->gives))
        continue;
      const Usage there = usageIn(source, layer, ownInputs);
      both.reads |= here->reads && there.reads;
      both.takes |= here->takes && there.takes;
      both.gives |= here->gives && there.gives;
    }
    PreprocessingMerge merge(found, source.preprocessing, source.span);
    if (both.reads)
      merge.addInputs();
    if (both.takes)
      merge.addColumns();
    if (both.gives)
      merge.addOutputs();
    hasNewerParts |= both.reads || both.gives;
  }
  return found;
}

} // namespace voltaic::frontend
