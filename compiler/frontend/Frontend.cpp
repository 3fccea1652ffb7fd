// Turns a script's commands into programs and actions.
#include "compiler/frontend/Frontend.h"

#include "compiler/frontend/Datasets.h"
#include "lang/Imports.h"
#include "lang/Parser.h"
#include "lang/StdLibrary.h"

#include <cmath>

namespace voltaic::frontend {
namespace {

using ProgramPtr = std::shared_ptr<const LoweredProgram>;

/// What the script has done with one model so far.
struct ModelUse {
  std::string name;
  InstancePtr model;
  lang::Span span;
  bool hasWeights = false;
  bool isTrained = false;
  RowShape rowShape = {};
  /// `save` and `load` need only the weights' names and shapes, so any program serves them.
  ProgramPtr first = {};
  ProgramPtr latest = {};
  int64_t latestRevision = 0;
};

class ScriptBuilder : public Commands {
public:
  ScriptBuilder(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources, lang::Diagnostics &diagnostics)
      : file_(file), options_(options), sources_(sources), diagnostics_(diagnostics),
        overrides_(options.overrides, sources, diagnostics), tape_(context),
        interpreter_(tape_, *this, diagnostics), datasets_(host, diagnostics) {}

  Script build() {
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
    }
    return diagnostics_.hasErrors() ? Script{{}, std::move(prints_)} : std::move(script_);
  }

  void perform(const lang::Stmt &statement, const ScopePtr &scope) override {
    if (interpreter_.trace() && !statement.as<lang::Print>())
      throw Error("`{}` cannot run during a step", lang::kindName(statement));
    std::visit(
        lang::Overloaded{[&](const lang::Print &node) { print(node, scope); },
                         [&](const lang::Dataset &node) {
                           datasets_.declare({interpreter_, overrides_, scope}, node);
                         },
                         [&](const lang::Train &node) { train(node, scope); },
                         [&](const lang::Save &node) { save(node, scope); },
                         [&](const lang::Load &node) { load(node, scope); },
                         [&](const lang::InferFile &node) { inferFile(node, scope); },
                         [&](const lang::InferRows &node) { inferRows(node, scope); },
                         [&](const lang::Import &node) {
                           if (const lang::Program *program = imports_.programOf(node))
                             interpreter_.run(*program);
                         },
                         [&](const lang::Setting &node) {
                           diagnostics_.warning(statement.span,
                                                fmt::format("`{}` has no effect outside a block",
                                                            node.property.key.text));
                         },
                         [&](const auto &) {
                           throw Error::unsupported(fmt::format("`{}`", lang::kindName(statement)));
                         }},
        statement.node);
  }

  InstancePtr instantiate(const lang::Model &model, const ScopePtr &members) override {
    InstancePtr instance = readModel({interpreter_, overrides_, members}, model);
    if (!model.isTemplate)
      declaredModels_.push_back(instance);
    return instance;
  }

  Value datasetMember(Dataset &dataset, const lang::Identifier &name) override {
    return datasets_.member(dataset, name.text);
  }

  Value overrideVariable(std::string_view name, Value value, bool isFirst) override {
    const lang::SourceFile *text = isFirst ? overrides_.take({std::string(name)}) : nullptr;
    if (!text)
      return value;
    const lang::Expr &expr = overrides_.expression(*text, value.is<TextPtr>());
    Value given = interpreter_.evaluate(expr, interpreter_.globals());
    interpreter_.moveTo(expr.span);
    std::string what = fmt::format("`{}`", name);
    if (value.is<double>() || (value.is<int64_t>() && !given.is<int64_t>()))
      return {toNumber(given, what)};
    return value.is<bool>() ? Value{toBool(given, what)} : given;
  }

private:
  void loadLibrary() {
    for (const lang::StdFile &file : lang::stdLibrary())
      interpreter_.loadLibrary(library_.emplace_back(
          lang::parse(sources_.add(std::string(file.name), file.text), diagnostics_)));
  }

  void checkNames() {
    std::vector<std::string> names{"training"};
    for (const auto &[key, binding] : interpreter_.library()->bindings)
      names.push_back(key.first.str());
    imports_.check(program_, names);
  }

  void addAction(lang::Span span, std::function<void(Host &)> perform) {
    constexpr int64_t kStepsPerAction = 10;
    interpreter_.spend(kStepsPerAction);
    script_.actions.push_back({span, std::move(perform)});
  }

  void print(const lang::Print &node, const ScopePtr &scope) {
    Value value = read(interpreter_.evaluate(*node.value, scope));
    interpreter_.moveTo(node.value->span);
    if (value.is<Tensor>())
      throw Error::unsupported("printing a tensor").help("`print x.shape` shows its shape");
    std::string text = show(value);
    interpreter_.spendOnText(text);
    addAction(tape_.here, [text](Host &host) { host.print(text); });
    if (!diagnostics_.hasErrors())
      prints_.push_back(script_.actions.back());
  }

  // ---- Models and training ----

  Value findNamed(const lang::Identifier &name, Namespace space, const ScopePtr &scope) {
    const Binding *declared = interpreter_.globals()->find(name.text, space);
    if (const Value *value = declared ? &declared->value : interpreter_.lookup(name.text, scope))
      return read(*value);
    throw Error("`{}` is used before its declaration", name.text).at(name.span);
  }

  DatasetPtr findDataset(const lang::Identifier &name, const ScopePtr &scope) {
    Value value = findNamed(name, Namespace::Dataset, scope);
    if (!value.is<DatasetPtr>())
      throw Error("`{}` is {}, not a dataset", name.text, describe(value)).at(name.span);
    return *value.as<DatasetPtr>();
  }

  std::shared_ptr<ModelUse> useModel(const lang::Identifier &name, const ScopePtr &scope) {
    Value value = findNamed(name, Namespace::Model, scope);
    const auto *model = value.as<InstancePtr>();
    if (!model || !value.isCallable())
      throw Error("`{}` is {}, not a model", name.text, describe(value))
          .at(name.span)
          .help(value.is<FunctionPtr>() ? "a template must be called first: `net = name(...)`"
                                        : "");
    auto found = llvm::find_if(uses_, [&](const auto &use) { return use->model == *model; });
    if (found != uses_.end())
      return *found;

    // The host knows weights by their model's name, and by nothing else.
    std::string unique = name.text;
    if (llvm::any_of(uses_, [&](const auto &use) { return use->name == unique; }))
      unique += fmt::format("-{}", uses_.size() + 1);
    for (const auto &[path, tensor] : collectMembers(interpreter_, **model).tensors)
      if (auto [owner, isNew] = owners_.try_emplace(tensor, unique); !isNew)
        throw Error::unsupported(fmt::format("sharing `{}` between the models `{}` and `{}`", path,
                                             owner->second, unique));
    return uses_.emplace_back(std::make_shared<ModelUse>(unique, *model, name.span));
  }

  std::shared_ptr<LoweredProgram> newProgram(ModelUse &use, Lowering &lowering) {
    auto lowered = std::make_shared<LoweredProgram>();
    lowered->graph = lowering.takeModule();
    lowered->program.model = use.name;
    lowered->program.source_name = file_.name();
    lowered->program.source_text = file_.text();
    interpreter_.spendOnText(file_.text());
    const Maybe &seed = use.model->settings->seed;
    lowered->seed = options_.seed.value_or(seed ? seed->integer() : kDefaultSeed);
    use.latest = lowered;
    use.latestRevision = interpreter_.revision();
    if (!use.first)
      use.first = lowered;
    return lowered;
  }

  void train(const lang::Train &node, const ScopePtr &scope) {
    lang::Span span = tape_.here;
    std::shared_ptr<ModelUse> use = useModel(node.model, scope);
    use->hasWeights = use->isTrained = true;
    ModelSettings &model = *use->model->settings;
    DatasetPtr dataset = findDataset(node.dataset, scope);
    TrainSettings settings =
        readTrain({interpreter_, overrides_, scope}, node, model, *dataset, options_);

    Lowering lowering(interpreter_, use->model);
    interpreter_.moveTo(span);
    schema::DatasetT data = datasets_.describeFor(*dataset, model, settings, lowering);
    use->rowShape = data.input_shape;
    chooseLoss(interpreter_, settings, model, data.target_kind == schema::TargetKind::Labels);
    lowering.addTraining(settings, data);
    lowering.addInference(settings.training.rows_per_step, data.input_shape);

    std::shared_ptr<LoweredProgram> lowered = newProgram(*use, lowering);
    lowered->seed = settings.training.seed;
    lowered->trainIndex = std::ssize(script_.programs);
    lowered->program.dataset = std::make_unique<schema::DatasetT>(std::move(data));
    lowered->program.training = std::make_unique<schema::TrainingT>(settings.training);
    lowered->program.settings = std::move(settings.shown);
    overrides_.listIn(lowered->program);
    script_.programs.push_back(lowered);
    addAction(span, [lowered](Host &host) { host.train(*lowered); });
  }

  /// The shape of an input row, as the model's training or its `layers` tell it. Else empty.
  static RowShape knownRowShape(const ModelUse &use) {
    const vt::Shape &layers = use.model->settings->layers;
    return use.rowShape.empty() && !layers.empty() ? RowShape{layers.front()} : use.rowShape;
  }

  /// Failing that, a script's only dataset is taken to be the model's.
  RowShape likelyRowShape(const ModelUse &use) {
    RowShape shape = knownRowShape(use);
    return shape.empty() && datasets_.only()
               ? datasets_.describeAlone(*datasets_.only()).input_shape
               : shape;
  }

  ProgramPtr lowerForInference(ModelUse &use, const RowShape &rowShape) {
    lang::Span span = tape_.here;
    Lowering lowering(interpreter_, use.model);
    interpreter_.moveTo(span);
    if (!rowShape.empty())
      lowering.addInference(kDefaultBatch, rowShape);
    std::shared_ptr<LoweredProgram> lowered = newProgram(use, lowering);
    lowered->canInfer = !rowShape.empty();
    use.rowShape = rowShape;
    return lowered;
  }

  ProgramPtr programToInfer(ModelUse &use, const RowShape &rowShape) {
    if (!use.hasWeights)
      diagnostics_.warning(tape_.here, fmt::format("`{}` has not been trained or loaded, so this "
                                                   "uses its initial weights",
                                                   use.name));
    bool isCurrent = use.latest && use.latestRevision == interpreter_.revision();
    return isCurrent ? use.latest : lowerForInference(use, rowShape);
  }

  void lowerUntrained() {
    for (const InstancePtr &model : declaredModels_) {
      bool isUsed = llvm::any_of(uses_, [&](const auto &use) { return use->model == model; });
      // Any other may be a part of a model, whose input is not a dataset's.
      if (!isUsed && (!model->settings->layers.empty() ||
                      (declaredModels_.size() == 1 && uses_.empty() && datasets_.only())))
        uses_.push_back(std::make_shared<ModelUse>(std::string(model->name), model, model->span));
    }
    for (const std::shared_ptr<ModelUse> &use : uses_) {
      if (use->isTrained)
        continue;
      interpreter_.attempt([&] {
        interpreter_.moveTo(use->span);
        script_.programs.push_back(use->first ? use->first
                                              : lowerForInference(*use, likelyRowShape(*use)));
      });
    }
  }

  // ---- save, load and infer ----

  std::string pathOf(const lang::Expr &expr, const ScopePtr &scope) {
    Value value = interpreter_.evaluate(expr, scope);
    if (!value.is<TextPtr>() || show(value).empty())
      throw Error("expected a path, but got {}", describe(value)).at(expr.span);
    return show(value);
  }

  /// A file that an earlier statement writes does not exist yet, but must win over an old namesake.
  std::string inputPathOf(const lang::Expr &expr, const ScopePtr &scope) {
    std::string path = pathOf(expr, scope);
    return resolveInput(path, written_.contains(path) ? lang::Span() : expr.span);
  }

  std::string outputPathOf(const lang::Expr &expr, const ScopePtr &scope) {
    return *written_.insert(pathOf(expr, scope)).first;
  }

  void save(const lang::Save &node, const ScopePtr &scope) {
    lang::Span span = tape_.here;
    const auto *name = node.value->as<lang::Name>();
    if (!name || findNamed({name->text, node.value->span}, Namespace::Model, scope).is<Tensor>())
      throw Error::unsupported("saving anything but a model").at(node.value->span);
    std::shared_ptr<ModelUse> use = useModel({name->text, node.value->span}, scope);
    addAction(span, [use, latest = use->latest, path = outputPathOf(*node.path, scope)](
                        Host &host) { host.save(latest ? *latest : *use->first, path); });
  }

  void load(const lang::Load &node, const ScopePtr &scope) {
    lang::Span span = tape_.here;
    std::shared_ptr<ModelUse> use = useModel(node.model, scope);
    use->hasWeights = true;
    addAction(span, [use, latest = use->latest, path = inputPathOf(*node.path, scope)](Host &host) {
      host.load(latest ? *latest : *use->first, path);
    });
  }

  void inferFile(const lang::InferFile &node, const ScopePtr &scope) {
    lang::Span span = tape_.here;
    std::shared_ptr<ModelUse> use = useModel(node.model, scope);
    std::string input = inputPathOf(*node.input, scope);
    std::string output = outputPathOf(*node.output, scope);
    interpreter_.moveTo(span);
    RowShape shape = likelyRowShape(*use);
    if (shape.empty())
      throw Error("nothing tells the shape of the input of `{}`", use->name)
          .help("train the model first, or declare one dataset with a `shape`");
    addAction(span, [program = programToInfer(*use, shape), input, output](Host &host) {
      host.inferFile(*program, input, output);
    });
  }

  std::vector<float> readRow(const lang::Property &row, const ScopePtr &scope) {
    std::vector<float> values;
    for (const lang::ExprPtr &expr : row.values) {
      Value value = interpreter_.evaluate(*expr, scope);
      interpreter_.moveTo(expr->span);
      for (const Value &item : value.is<ListPtr>() ? toList(value, "") : std::vector{value})
        if (!std::isfinite(values.emplace_back(static_cast<float>(toNumber(item, "an input")))))
          throw Error("an input must be within the range of f32");
    }
    interpreter_.spend(std::ssize(values));
    return values;
  }

  void inferRows(const lang::InferRows &node, const ScopePtr &scope) {
    lang::Span span = tape_.here;
    std::shared_ptr<ModelUse> use = useModel(node.model, scope);
    RowShape shape = likelyRowShape(*use);
    std::vector<std::vector<float>> rows;
    for (const lang::Property &row : node.rows) {
      int64_t width = std::ssize(rows.emplace_back(readRow(row, scope)));
      if (shape.empty())
        shape = {width};
      if (width != widthOf(shape))
        throw Error("`{}` takes rows of {} values, but this one has {}", use->name, widthOf(shape),
                    width)
            .at(row.span);
    }
    interpreter_.moveTo(span);
    addAction(span, [program = programToInfer(*use, shape), rows](Host &host) {
      host.inferRows(*program, rows);
    });
  }

  const lang::SourceFile &file_;
  const Options &options_;
  lang::Sources &sources_;
  lang::Diagnostics &diagnostics_;
  std::deque<lang::Program> library_;
  lang::Program program_;
  lang::Imports imports_{sources_, diagnostics_};
  Overrides overrides_;
  Tape tape_;
  Interpreter interpreter_;
  Datasets datasets_;

  Script script_;
  std::vector<Action> prints_;
  std::vector<InstancePtr> declaredModels_;
  std::vector<std::shared_ptr<ModelUse>> uses_;
  llvm::DenseMap<const Persistent *, std::string> owners_;
  std::set<std::string> written_;
};

} // namespace

bool Script::run(Host &host, lang::Diagnostics &diagnostics) const {
  for (const Action &action : actions) {
    try {
      action.perform(host);
    } catch (const std::exception &error) {
      diagnostics.error(action.span, error.what());
      return false;
    }
  }
  return true;
}

Script evaluate(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources,
                lang::Diagnostics &diagnostics) {
  return ScriptBuilder(file, options, host, context, sources, diagnostics).build();
}

} // namespace voltaic::frontend
