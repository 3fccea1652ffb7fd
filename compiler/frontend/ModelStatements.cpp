// Builds the statements that use a model: `save`, `load`, `infer` and `generate`.
#include "compiler/frontend/ScriptBuilder.h"
#include "runtime/abi/Entries.h"

#include <llvm/Support/SaveAndRestore.h>

#include <cmath>
#include <filesystem>

namespace voltaic::frontend {
namespace {

const BlockKind kGenerate{"generate", {"prompt", "length", "temperature"}, {"prompt"}};
constexpr int64_t kDefaultLength = 200;

int64_t widthOf(const schema::Fields &inputs) {
  int64_t width = 0;
  for (const schema::FieldT &input : inputs)
    width += llvm::product_of(input.shape);
  return width;
}

schema::Fields oneInputOf(int64_t width) {
  return {schema::makeField(schema::DType::F32, {width})};
}

std::string absolutePathOf(const std::string &path) {
  return std::filesystem::absolute(path).lexically_normal();
}

void readPrompt(Properties &properties, const schema::DatasetT &data,
                action::Generate &generation) {
  properties.read("prompt", kMaxListItems, [&](Properties::Exprs values) {
    Value prompt = properties.gather(values, [&](auto &expr) { return properties.evaluate(expr); });
    const std::vector<Value> &items = toList(prompt, "");
    if (items.size() == 1 && items[0].is<TextPtr>()) {
      generation.text = show(items[0]);
      return prompt;
    }
    for (int64_t token : toIntegers(prompt, "`prompt`, unless it is one string,")) {
      if (token < 0 || token >= data.num_classes)
        throw Error("the prompt has the token {}, but tokens go from 0 to {}", token,
                    data.num_classes - 1);
      generation.tokens.push_back(static_cast<int32_t>(token));
    }
    return prompt;
  });
}

} // namespace

/// Returns the dataset that the model was trained on, or else the script's only dataset, or null.
const schema::DatasetT *ScriptBuilder::likelyData(const ModelUse &use) {
  if (use.isTrained && use.latest)
    return use.latest->program.dataset.get();
  if (!datasets_.only())
    return nullptr;
  // `layers` tell the width of a row, which is enough unless its axes matter before the model.
  const schema::DatasetT &declared = datasets_.only()->declared;
  bool axesMatter = declared.context > 0 ||
                    (declared.standardize &&
                     (declared.kind != schema::DatasetKind::Table || !declared.shape.empty()));
  if (!use.model->settings->layers.empty() && !axesMatter)
    return nullptr;
  return &datasets_.describeAlone(*datasets_.only());
}

/// Returns no fields if nothing in the script tells what the model takes.
schema::Fields ScriptBuilder::likelyInputs(const ModelUse &use) {
  if (!use.inputs.empty())
    return use.inputs;
  if (const schema::DatasetT *data = likelyData(use); data && !data->inputs.empty())
    return schema::inputsOf(*data);
  const vt::Shape &layers = use.model->settings->layers;
  return layers.empty() ? schema::Fields() : oneInputOf(layers.front());
}

FoundPreprocessing ScriptBuilder::preprocessingOf(const ModelUse &use) {
  return preprocessing_.of(use.model, [&] {
    InputBatch batch;
    const Dataset *only = datasets_.only();
    batch.rows = only ? integerOr(only->batch, kDefaultBatch) : kDefaultBatch;
    interpreter_.attempt([&] { batch.fields = likelyInputs(use); }, /*mayFail=*/true);
    return batch;
  });
}

std::shared_ptr<LoweredProgram> ScriptBuilder::programFor(const ModelUse &use, Lowering &lowering) {
  std::shared_ptr<LoweredProgram> lowered = newProgram(use.name, lowering, use.model.get());
  if (const schema::DatasetT *data = lowered->inputs.empty() ? nullptr : likelyData(use)) {
    lowered->program.dataset = std::make_unique<schema::DatasetT>(*data);
    lowered->writtenPaths = (use.dataset ? use.dataset.get() : datasets_.only())->writtenPaths;
  }
  if (use.latest)
    lowered->seed = use.latest->seed;
  return lowered;
}

ScriptBuilder::ProgramPtr
ScriptBuilder::lowerForInference(ModelUse &use, const schema::Fields &inputs, int64_t rows) {
  lang::Span span = tape_.here;
  llvm::SaveAndRestore<const Instance *> building(preprocessing_.lowered, use.model.get());
  Lowering lowering(interpreter_, use.model);
  interpreter_.moveTo(span);
  const Dataset *only = datasets_.only();
  int64_t batch = only ? integerOr(only->batch, kDefaultBatch) : kDefaultBatch;
  if (!inputs.empty())
    lowering.addInference(use.latest && use.latest->canInfer ? use.latest->inferenceRows : batch,
                          inputs, rows);
  ProgramPtr lowered = programFor(use, lowering);
  use.inputs = inputs;
  remember(use, lowered);
  return lowered;
}

ScriptBuilder::ProgramPtr
ScriptBuilder::programToInfer(ModelUse &use, const schema::Fields &inputs,
                              llvm::function_ref<int64_t(const LoweredProgram &)> countRows) {
  lang::Span span = tape_.here;
  warnIfUntrained(use.name, *use.model);
  bool isCurrent = use.latest && use.latestRevision == interpreter_.revision();
  ProgramPtr program = isCurrent ? use.latest : lowerForInference(use, inputs);
  const std::optional<vt::Cause> obstacle = vt::causeOf(
      vt::findEntry(program->graph.get(), {EntryKind::Infer}), vt::kPaddingObstacleAttr);
  if (!obstacle)
    return program;
  if (schema::isRagged(inputs)) {
    throw Error("the rows of a batch interact in `{}`, so a prediction would depend on the other "
                "rows of its bucket: {}",
                use.name, obstacle->describe())
        .at(span)
        .help("let them interact only where `training` is true");
  }
  int64_t rows = countRows(*program);
  interpreter_.moveTo(span);
  return rows % program->inferenceRows == 0 ? program : lowerForInference(use, inputs, rows);
}

void ScriptBuilder::lowerUntrained() {
  for (const InstancePtr &model : declaredModels_) {
    bool isUsed = llvm::any_of(uses_, [&](const auto &use) { return use->model == model; });
    // Any other unused model may be a part of a larger one, and then takes no dataset's rows.
    if (!isUsed && (!model->settings->layers.empty() ||
                    (declaredModels_.size() == 1 && uses_.empty() && datasets_.only())))
      uses_.push_back(std::make_shared<ModelUse>(std::string(model->name), model, model->span));
  }
  for (const UsePtr &use : uses_) {
    if (use->isTrained)
      continue;
    // A model that is only saved or loaded need not suit the script's dataset.
    bool inputIsGuess = use->isNamed && use->model->settings->layers.empty();
    auto lower = [&](bool withInputs) {
      interpreter_.moveTo(use->span);
      try {
        lowerForInference(*use, withInputs ? likelyInputs(*use) : schema::Fields());
      } catch (const Error &error) {
        if (withInputs && inputIsGuess && error.kind != Error::Kind::Fatal)
          throw Error::silent();
        throw;
      }
    };
    if (!use->first && !interpreter_.attempt([&] { lower(true); }) && inputIsGuess)
      interpreter_.attempt([&] { lower(false); });
    if (use->first)
      script_.programs.push_back(use->first);
  }
}

/// `save` and `load` need only the names and shapes of the weights, so any program of the model
/// serves them. If it has none yet, `build` fills in the first that it gets.
void ScriptBuilder::addWeightsStatement(const UsePtr &use, Statement statement) {
  statement.program = use->latest;
  addStatement(std::move(statement));
  if (!use->latest)
    awaitingProgram_.emplace_back(script_.statements.size() - 1, use);
}

void ScriptBuilder::save(const lang::Save &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  const auto *name = node.value->as<lang::Name>();
  Value value = name ? findNamed({name->text, node.value->span}, Namespace::Model, scope)
                     : read(interpreter_.evaluate(*node.value, scope));
  std::string path = outputPathOf(*node.path, scope);
  interpreter_.moveTo(span);
  if (const auto *tensor = value.as<Tensor>())
    return addStatement({span, action::SaveTensor{vt::shapeOf(tensor->value).vec(), path},
                         lowerComputation(tensor->value)});
  if (!name)
    throw Error("`save` takes a model's name or a tensor, but got {}", describe(value))
        .at(node.value->span)
        .help(value.is<InstancePtr>() ? "name it first, as in `part = net.encoder`" : "");
  UsePtr use = useModel({name->text, node.value->span}, scope);
  const FoundPreprocessing &saved = savedPreprocessing_[absolutePathOf(path)] =
      preprocessingOf(*use);
  addWeightsStatement(use, {span, action::Save{path}, nullptr, saved});
}

void ScriptBuilder::load(const lang::Load &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  UsePtr use = useModel(node.model, scope);
  markInitialized(*use->model);
  for (const NamedTensor &member : collectMembers(interpreter_, *use->model).tensors)
    member.tensor->hasValue = true;
  const std::string path = inputPathOf(*node.path, scope);
  script_.loadedPaths[path] = pathOf(*node.path, scope);
  std::optional<FoundPreprocessing> saved;
  if (auto own = savedPreprocessing_.find(absolutePathOf(path)); own != savedPreprocessing_.end()) {
    saved = own->second;
  } else {
    if (auto preprocessing = host_.preprocessingIn(path, script_.loadedPreprocessing.size()))
      saved.emplace().known = std::move(*preprocessing);
    script_.loadedPreprocessing.push_back(saved ? saved->known : schema::PreprocessingT());
  }
  interpreter_.moveTo(span);
  preprocessing_.noteLoad(use->model, saved);
  addWeightsStatement(use,
                      {span, action::Load{path}, nullptr, saved.value_or(FoundPreprocessing())});
}

void ScriptBuilder::inferFile(const lang::InferFile &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  UsePtr use = useModel(node.model, scope);
  std::string input = inputPathOf(*node.input, scope);
  std::string output = outputPathOf(*node.output, scope);
  interpreter_.moveTo(span);
  schema::Fields inputs = likelyInputs(*use);
  if (inputs.empty() && llvm::StringRef(input).ends_with_insensitive(".npy"))
    inputs = datasets_.describeArray(input, node.input->span);
  if (inputs.empty())
    throw Error("nothing tells the shape of the input of `{}`", use->name)
        .help("train the model first, or declare one dataset with a `shape`");
  ProgramPtr program = programToInfer(
      *use, inputs, [&](const LoweredProgram &it) { return host_.countInputRows(it, input); });
  addStatement({span, action::InferFile{input, output}, program, preprocessingOf(*use)});
}

std::vector<std::string> ScriptBuilder::readRow(const lang::Property &row, const ScopePtr &scope) {
  std::vector<std::string> cells;
  for (const lang::ExprPtr &expr : row.values) {
    Value value = interpreter_.evaluate(*expr, scope);
    interpreter_.moveTo(expr->span);
    for (const Value &item : itemsOf(value)) {
      if (item.is<TextPtr>() || item.is<int64_t>()) {
        cells.push_back(show(item));
        continue;
      }
      // The cell keeps every digit of the double, since `standardize` may need more than f32 has.
      const double number = toNumber(item, "an input");
      if (!std::isfinite(static_cast<float>(number)))
        throw Error("an input must be within the range of f32");
      cells.push_back(fmt::to_string(number));
    }
  }
  interpreter_.spend(std::ssize(cells));
  return cells;
}

void ScriptBuilder::inferRows(const lang::InferRows &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  UsePtr use = useModel(node.model, scope);
  schema::Fields inputs = likelyInputs(*use);
  std::vector<std::vector<std::string>> rows;
  for (const lang::Property &row : node.rows) {
    int64_t width = std::ssize(rows.emplace_back(readRow(row, scope)));
    if (inputs.empty())
      inputs = oneInputOf(width);
    if (width != widthOf(inputs) && !schema::isRagged(inputs))
      throw Error("`{}` takes rows of {} values, but this one has {}", use->name, widthOf(inputs),
                  width)
          .at(row.span);
  }
  interpreter_.moveTo(span);
  ProgramPtr program =
      programToInfer(*use, inputs, [&](const LoweredProgram &) { return std::ssize(rows); });
  addStatement({span, action::InferRows{std::move(rows)}, program, preprocessingOf(*use)});
}

void ScriptBuilder::generate(const lang::Generate &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  UsePtr use = useModel(node.model, scope);
  if (use->isTrained && !use->latest)
    throw Error::silent();
  const schema::DatasetT *data = likelyData(*use);
  if (!data || data->context == 0 || data->kind == schema::DatasetKind::Table)
    throw Error("`generate` needs a model of text or tokens, and nothing says that `{}` is one",
                use->name)
        .help("train it on a dataset with a `context`, or declare that dataset as the only one");

  const FoundPreprocessing saved = preprocessingOf(*use);
  if (!use->isTrained)
    datasets_.followLoaded(*datasets_.only(), saved);
  // The dataset gives the window, but the weights decide what the tokens are.
  schema::DatasetT text = *data;
  if (!saved.known.characters.empty()) {
    text.preprocessing = std::make_unique<schema::PreprocessingT>(saved.known);
    text.num_classes = std::max(text.num_classes, std::ssize(saved.known.characters));
  }

  Properties properties({interpreter_, overrides_, scope}, kGenerate, "", node.properties);
  action::Generate generation{.length = integerOr(properties.integer("length", 0), kDefaultLength)};
  readPrompt(properties, text, generation);
  Maybe temperature = properties.number("temperature", Range::NonNegative);
  properties.finish();

  interpreter_.moveTo(span);
  warnIfUntrained(use->name, *use->model);
  llvm::SaveAndRestore<const Instance *> building(preprocessing_.lowered, use->model.get());
  Lowering lowering(interpreter_, use->model);
  interpreter_.moveTo(span);
  int64_t characters = std::ssize(schema::preprocessingOf(text).characters);
  lowering.addGeneration(*data->inputs.front(), characters > 0 ? characters : data->num_classes,
                         temperature ? temperature->number() : 1);
  std::shared_ptr<LoweredProgram> program = programFor(*use, lowering);
  program->program.dataset = std::make_unique<schema::DatasetT>(std::move(text));
  addStatement({span, std::move(generation), program, saved});
}

} // namespace voltaic::frontend
