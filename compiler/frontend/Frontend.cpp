#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/ScriptBuilder.h"
#include "lang/Parser.h"
#include "lang/StdLibrary.h"

#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {

ScriptBuilder::ScriptBuilder(const lang::SourceFile &file, const Options &options, Host &host,
                             mlir::MLIRContext &context, lang::Sources &sources,
                             lang::Diagnostics &diagnostics, Vocabularies &vocabularies)
    : file_(file), options_(options), host_(host), sources_(sources), diagnostics_(diagnostics),
      overrides_(options.overrides, sources, diagnostics), tape_(context),
      interpreter_(tape_, *this, diagnostics), datasets_(host, diagnostics, vocabularies) {}

Script ScriptBuilder::build() {
  program_ = lang::parse(file_, diagnostics_);
  loadLibrary();
  if (diagnostics_.hasErrors())
    return {};
  checkNames();
  if (diagnostics_.hasErrors())
    return {};
  interpreter_.run(program_);
  if (!diagnostics_.hasErrors()) {
    lowerUntrained();
    overrides_.reportUnused();
    if (textOf(precision_) == "int8" && !isPrecisionUsed_)
      diagnostics_.warning(precision_->span,
                           "`precision int8` has no effect, since no `train` follows it");
  }
  if (diagnostics_.hasErrors()) {
    script_.statements.resize(statementsBeforeError_);
    std::erase_if(script_.statements, [](const Statement &it) { return !it.as<action::Print>(); });
    return {{}, std::move(script_.statements)};
  }
  for (const auto &[index, use] : awaitingProgram_)
    script_.statements[index].program = use->first;
  return std::move(script_);
}

void ScriptBuilder::perform(const lang::Stmt &statement, const ScopePtr &scope) {
  if (interpreter_.trace() && !statement.as<lang::Print>())
    throw Error("`{}` cannot run during a step", lang::kindName(statement));
  std::visit(
      lang::Overloaded{
          [&](const lang::Print &node) { print(node, scope); },
          [&](const lang::Dataset &node) {
            datasets_.declare({interpreter_, overrides_, scope}, node);
          },
          [&](const lang::Train &node) { train(node, scope); },
          [&](const lang::Save &node) { save(node, scope); },
          [&](const lang::Load &node) { load(node, scope); },
          [&](const lang::InferFile &node) { inferFile(node, scope); },
          [&](const lang::InferRows &node) { inferRows(node, scope); },
          [&](const lang::Generate &node) { generate(node, scope); },
          [&](const lang::Import &node) {
            if (const lang::Program *program = imports_.programOf(node))
              interpreter_.run(*program);
          },
          [&](const lang::Setting &node) {
            if (node.property.key.text == "memory") {
              diagnostics_.warning(statement.span, "`memory` has no effect outside a block");
              return;
            }
            precision_ = readScriptPrecision({interpreter_, overrides_, scope}, node.property);
            isPrecisionUsed_ = false;
          },
          [&](const auto &) { llvm_unreachable("the interpreter runs every other statement"); }},
      statement.node);
}

InstancePtr ScriptBuilder::instantiate(const lang::Model &model, const ScopePtr &members) {
  InstancePtr instance = readModel({interpreter_, overrides_, members}, model);
  if (!model.isTemplate)
    declaredModels_.push_back(instance);
  return instance;
}

Value ScriptBuilder::datasetMember(Dataset &dataset, const lang::Identifier &name) {
  // Only running the expression tells how many classes computed labels have.
  if ((name.text == "num_classes" || name.text == "vocab") && dataset.declared.num_classes == 0 &&
      dataset.computedTarget && dataset.declared.target->type == schema::DType::I32) {
    try {
      dataset.declared.num_classes = host_.countClasses(*lowerComputation(dataset.computedTarget));
    } catch (const std::exception &error) {
      throw Error("{}", error.what());
    }
  }
  return datasets_.member(dataset, name.text);
}

Value ScriptBuilder::overrideVariable(std::string_view name, Value value, bool isFirst) {
  const Overrides::Entry *entry = isFirst ? overrides_.take({std::string(name)}) : nullptr;
  if (!entry && isFirst && (value.isNumber() || value.is<bool>() || value.is<TextPtr>()))
    overrides_.noteValue(std::string(name), show(value));
  if (!entry)
    return value;
  const lang::Expr &expr = overrides_.expression(*entry->value, value.is<TextPtr>());
  Value given = interpreter_.evaluate(expr, interpreter_.globals());
  interpreter_.moveTo(expr.span);
  std::string what = fmt::format("`{}`", name);
  if (value.is<double>() || (value.is<int64_t>() && !given.is<int64_t>()))
    return {toNumber(given, what)};
  return value.is<bool>() ? Value{toBool(given, what)} : given;
}

void ScriptBuilder::loadLibrary() {
  for (const lang::StdFile &file : lang::stdLibrary())
    interpreter_.loadLibrary(library_.emplace_back(
        lang::parse(sources_.add(std::string(file.name), file.text), diagnostics_)));
}

void ScriptBuilder::checkNames() {
  std::vector<std::string> names{"training"};
  for (const auto &[key, binding] : interpreter_.library()->bindings)
    names.push_back(key.first.str());
  imports_.check(program_, names);
}

void ScriptBuilder::addStatement(Statement statement) {
  constexpr int64_t kStepsPerStatement = 10;
  interpreter_.spend(kStepsPerStatement);
  script_.statements.push_back(std::move(statement));
}

Value ScriptBuilder::findNamed(const lang::Identifier &name, Namespace space,
                               const ScopePtr &scope) {
  const Binding *declared = interpreter_.globals()->find(name.text, space);
  if (const Value *value = declared ? &declared->value : interpreter_.lookup(name.text, scope))
    return read(*value);
  throw Error("`{}` is used before its declaration", name.text).at(name.span);
}

ScriptBuilder::UsePtr ScriptBuilder::useModel(const lang::Identifier &name, const ScopePtr &scope) {
  Value value = findNamed(name, Namespace::Model, scope);
  const auto *model = value.as<InstancePtr>();
  if (!model || !value.isCallable())
    throw Error("`{}` is {}, not a model", name.text, describe(value))
        .at(name.span)
        .help(value.is<FunctionPtr>() ? "a template must be called first: `net = name(...)`" : "");
  auto found = llvm::find_if(uses_, [&](const auto &use) { return use->model == *model; });
  if (found != uses_.end())
    return *found;

  // Messages and `--model` tell models apart by name.
  std::string unique = name.text;
  if (llvm::any_of(uses_, [&](const auto &use) { return use->name == unique; }))
    unique += fmt::format("-{}", uses_.size() + 1);
  return uses_.emplace_back(std::make_shared<ModelUse>(unique, *model, name.span, true));
}

std::shared_ptr<LoweredProgram> ScriptBuilder::newProgram(std::string name, Lowering &lowering,
                                                          const Instance *model) {
  auto lowered = std::make_shared<LoweredProgram>(lowering.finish());
  lowered->program.model = std::move(name);
  lowered->program.source_name = file_.name();
  lowered->program.source_text = file_.text();
  interpreter_.spendOnText(file_.text());
  lowered->seed =
      options_.seed.value_or(model ? integerOr(model->settings->seed, kDefaultSeed) : kDefaultSeed);
  lowered->program.memory = options_.memory.value_or(model ? model->settings->memory : 0);
  lowered->program.ranks = options_.ranks;
  overrides_.listValuesIn(lowered->program);
  return lowered;
}

void ScriptBuilder::remember(ModelUse &use, const ProgramPtr &program) {
  use.latest = program;
  use.latestRevision = interpreter_.revision();
  if (!use.first)
    use.first = program;
}

void ScriptBuilder::markInitialized(const Instance &model) {
  for (const NamedTensor &member : collectMembers(interpreter_, model).tensors)
    initialized_.insert(member.tensor);
}

void ScriptBuilder::warnIfUntrained(const std::string &name, const Instance &model) {
  std::vector<NamedTensor> members = collectMembers(interpreter_, model).tensors;
  if (!members.empty() &&
      llvm::none_of(members, [&](auto &it) { return initialized_.contains(it.tensor); }))
    diagnostics_.warning(tape_.here, fmt::format("`{}` has not been trained or loaded, so this "
                                                 "uses its initial weights",
                                                 name));
}

/// Describes the dataset under the preprocessing of the model's weights, and sets `saved` to that.
schema::DatasetT ScriptBuilder::describeForTraining(const ModelUse &use, const Dataset &dataset,
                                                    const TrainSettings &settings,
                                                    Lowering &lowering, FoundPreprocessing &saved) {
  const ModelSettings &model = *use.model->settings;
  const int64_t rows = settings.training.rows_per_step;
  saved = preprocessing_.of(use.model, [&] {
    return InputBatch{
        schema::inputsOf(datasets_.describeFor(dataset, model, settings, lowering, nullptr)), rows};
  });
  datasets_.followLoaded(dataset, saved);
  schema::DatasetT data = datasets_.describeFor(dataset, model, settings, lowering, &saved.known);
  const schema::FieldT *first = data.inputs.empty() ? nullptr : data.inputs.front().get();
  const bool hadIntegers =
      data.standardize && first && first->shape.size() == 2 && !first->file.empty() &&
      datasets_.describeArray(first->file, dataset.span).front().type == schema::DType::I32;
  preprocessing_.chooseAxes(use.model, dataset, rows, data, hadIntegers);
  return data;
}

void ScriptBuilder::adaptTargetToModel(schema::DatasetT &data, const TrainSettings &settings,
                                       Lowering &lowering) {
  auto probe = [&] {
    return lowering.probeOutput(settings.training.rows_per_step, schema::inputsOf(data));
  };
  Value loss = withoutPresets(settings.loss->value);
  if (data.target_kind == schema::TargetKind::Labels) {
    // Computed labels are checked once they exist, against the classes that the model has.
    if (data.num_classes == 0 && isLibraryFunction(interpreter_, loss, "cross_entropy"))
      if (std::vector<int64_t> output = probe(); !output.empty())
        data.num_classes = output.back();
  } else if (const auto *function = loss.as<FunctionPtr>();
             function && (*function)->scope == interpreter_.library() && !data.autoencodes &&
             data.target->shape.empty() && probe() == std::vector<int64_t>{1}) {
    // The standard losses do not broadcast, so scalar targets take the output's axis of size 1.
    data.target->shape = {1};
  }
}

void ScriptBuilder::train(const lang::Train &node, const ScopePtr &scope) {
  lang::Span span = tape_.here;
  UsePtr use = useModel(node.model, scope);
  use->isTrained = true;
  markInitialized(*use->model);
  ModelSettings &model = *use->model->settings;
  Value named = findNamed(node.dataset, Namespace::Dataset, scope);
  if (!named.is<DatasetPtr>())
    throw Error("`{}` is {}, not a dataset", node.dataset.text, describe(named))
        .at(node.dataset.span);
  DatasetPtr dataset = *named.as<DatasetPtr>();
  TrainSettings settings =
      readTrain({interpreter_, overrides_, scope}, node, model, *dataset, precision_, options_);
  isPrecisionUsed_ = true;
  int64_t rows = settings.training.rows_per_step;

  llvm::SaveAndRestore<const Instance *> building(preprocessing_.lowered, use->model.get());
  Lowering lowering(interpreter_, use->model);
  interpreter_.moveTo(span);
  FoundPreprocessing saved;
  schema::DatasetT data = describeForTraining(*use, *dataset, settings, lowering, saved);
  use->inputs = schema::inputsOf(data);
  use->dataset = dataset;
  chooseLoss(interpreter_, settings, model, data.target_kind == schema::TargetKind::Labels);
  adaptTargetToModel(data, settings, lowering);
  lowering.addTraining(settings, data);
  if (options_.ranks > 1 && settings.training.accumulation > options_.ranks)
    interpreter_.diagnostics().warning(
        span, fmt::format("a rank takes its share whole, so under `--ranks {}` the {} rows of "
                          "`gradient_accumulation` are cut into only that many parts",
                          options_.ranks, settings.training.rows_per_step));
  // A library cannot compile an entry for a short batch later, so it gets those that inference on
  // the dataset's own files would need.
  lowering.addInference(rows, use->inputs, 0, {data.rows, data.test_rows});
  if (!dataset->computed.empty())
    lowering.addComputation({EntryKind::ComputeData}, dataset->computed);

  for (const auto &setting : settings.shown)
    overrides_.noteValue("train." + setting->name, setting->value);
  if (data.kind == schema::DatasetKind::Ragged)
    addSetting(settings.shown, "buckets",
               fmt::to_string(fmt::join(data.inputs.front()->buckets, " ")),
               data.buckets_given ? "dataset" : "automatic");
  std::shared_ptr<LoweredProgram> lowered = newProgram(use->name, lowering, use->model.get());
  lowered->seed = settings.training.seed;
  lowered->program.memory = options_.memory.value_or(settings.memory);
  lowered->trainIndex = std::ssize(script_.programs);
  lowered->writtenPaths = dataset->writtenPaths;
  datasets_.settleLabelShift(*dataset, data, lowering);
  interpreter_.moveTo(span);
  preprocessing_.noteTraining(use->model, data, *dataset, saved, rows);
  // The executor adds the statistics, since they may not have been measured yet.
  if (data.preprocessing)
    data.preprocessing->statistics.clear();
  lowered->program.dataset = std::make_unique<schema::DatasetT>(std::move(data));
  lowered->program.training = std::make_unique<schema::TrainingT>(settings.training);
  lowered->program.settings = std::move(settings.shown);
  overrides_.listIn(lowered->program);
  remember(*use, lowered);
  script_.programs.push_back(lowered);
  addStatement({span, action::Train{}, lowered, saved});
}

std::string ScriptBuilder::pathOf(const lang::Expr &expr, const ScopePtr &scope) {
  Value value = interpreter_.evaluate(expr, scope);
  if (!value.is<TextPtr>() || show(value).empty())
    throw Error("expected a path, but got {}", describe(value)).at(expr.span);
  return show(value);
}

/// A file that an earlier statement writes does not exist yet. It is not looked for beside the
/// script, where an older file of the same name might be found.
std::string ScriptBuilder::inputPathOf(const lang::Expr &expr, const ScopePtr &scope) {
  std::string path = pathOf(expr, scope);
  return resolveInput(path, written_.contains(path) ? lang::Span() : expr.span);
}

std::string ScriptBuilder::outputPathOf(const lang::Expr &expr, const ScopePtr &scope) {
  return *written_.insert(pathOf(expr, scope)).first;
}

Script evaluate(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources,
                lang::Diagnostics &diagnostics) {
  // A script may size a model by a dataset before a `load` reveals the vocabulary that the dataset
  // must use. Evaluation therefore repeats until it learns no new vocabulary.
  const lang::Diagnostics before = diagnostics;
  for (Vocabularies vocabularies;; diagnostics = before) {
    const size_t known = vocabularies.size();
    Script script =
        ScriptBuilder(file, options, host, context, sources, diagnostics, vocabularies).build();
    if (vocabularies.size() == known)
      return script;
  }
}

} // namespace voltaic::frontend
