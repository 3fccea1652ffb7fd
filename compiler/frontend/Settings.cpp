#include "compiler/frontend/Settings.h"

#include "lang/PropertyNames.h"
#include "runtime/support/Bytes.h"

#include <limits>

namespace voltaic::frontend {
namespace {

using Exprs = Properties::Exprs;
using namespace std::string_view_literals;

constexpr int64_t kDefaultEpochs = 10;

const BlockKind kModel{"model", lang::propertiesOf("model")};
const BlockKind kTrain{"train", lang::propertiesOf("train"), {"freeze", "keep_fp32"}};
const BlockKind kScript{"script", {"precision"}};

Choice given(Value value, std::string origin, lang::Span span = {}) {
  std::string text = show(value);
  return {std::move(value), std::move(text), std::move(origin), span};
}

Maybe readSeed(Properties &properties) {
  return properties.integer("seed", std::numeric_limits<int64_t>::min(),
                            std::numeric_limits<int64_t>::max());
}

schema::Device readDevice(Properties &properties) {
  const std::string device = textOf(properties.symbol("device", {"cpu", "gpu", "cuda", "auto"}));
  if (device == "gpu" || device == "cuda")
    return schema::Device::Cuda;
  return device == "auto" ? schema::Device::Auto : schema::Device::Cpu;
}

/// Gives `fp32` or `int8`. Volta's two other words mean `fp32`.
Maybe readPrecision(Properties &properties) {
  return properties.readOne("precision", [&](const lang::Expr &expr) {
    const std::string word = show(properties.toValueOrWord(expr));
    if (word == "fp16" || word == "bf16") {
      properties.warn("precision",
                      fmt::format("`precision {}` runs in fp32; the fast mode is `int8`", word));
      return makeText("fp32");
    }
    if (word != "fp32" && word != "int8")
      throw Error("`{}` is no choice for `precision`", word)
          .help("the choices are fp32, and int8 for faster training")
          .suggest(word, {"fp32", "int8"});
    return makeText(word);
  });
}

/// Gives the budget in bytes, or 0. Volta accepts any word here, so a word gets only a warning.
int64_t readMemory(Properties &properties) {
  int64_t bytes = 0;
  Maybe given = properties.readOne("memory", [&](const lang::Expr &expr) {
    Value size = properties.toValueOrWord(expr);
    std::string text = show(size);
    bytes = rt::parseBytes(text).value_or(0);
    if (bytes == 0 && !(size.is<TextPtr>() && expr.as<lang::Name>()))
      throw Error("`memory` takes {}, but got {}", rt::kExpectedSize, text);
    return size;
  });
  if (given && bytes == 0)
    properties.warn("memory", fmt::format("`memory {}` is ignored; a budget is {}", given->text,
                                          rt::kExpectedSize));
  return bytes;
}

// ---- model ----

void warnOfIdleProperties(Interpreter &interpreter, Properties &properties,
                          const ModelSettings &settings) {
  bool endsInSoftmax = isLibraryFunction(interpreter, settings.activation, "softmax");
  if (endsInSoftmax && settings.layers.back() == 1)
    properties.warn("activation", "`softmax` of one output is always 1; use two outputs, or "
                                  "`loss binary_cross_entropy` without it");
  if (settings.layers.size() > 2)
    return;
  for (std::string_view key : {"activation", "dropout", "layernorm"})
    if (key != "activation" || !endsInSoftmax)
      properties.warn(key, fmt::format("`{}` has no effect: the model has no hidden layer", key));
}

void readModelOptimizer(Properties &properties, ModelSettings &settings) {
  settings.optimizer = properties.read("optimizer", 2, [&](Exprs values) {
    if (values.size() == 2)
      settings.lr = given({properties.toNumberIn(*values[1], "lr", Range::Positive)},
                          properties.origin("optimizer"), values[1]->span);
    return properties.toFunction(*values[0], "optimizer", /*neverCall=*/true);
  });
}

/// Volta reads any word but `true` and `yes` as no. Here only the words that say no are accepted.
bool readLayernorm(Properties &properties) {
  return isTrue(properties.readOne("layernorm", [&](const lang::Expr &expr) {
    Value value = properties.toValueOrWord(expr);
    if (!value.is<TextPtr>() || !expr.as<lang::Name>())
      return Value{toBool(value, "`layernorm`")};
    std::string word = show(value);
    if (!llvm::is_contained({"yes"sv, "no"sv, "off"sv, "none"sv, "disabled"sv}, word))
      throw Error("`layernorm` takes `true` or `false`, but got `{}`", word);
    return Value{word == "yes"};
  }));
}

/// `layers` makes the whole model, so a member such as `dropout = 0.5` would be read by nothing.
void refuseMembersAsProperties(const lang::Model &model, const Properties &properties) {
  for (const lang::Stmt &statement : model.body) {
    const auto *member = statement.as<lang::Assign>();
    const std::string name = member ? member->targets.front().text : "";
    if (llvm::is_contained(kModel.keys, name) && !properties.has(name))
      throw Error("this makes a member, which a model with `layers` does not use")
          .at(statement.span)
          .help(fmt::format("a property has no `=`: write `{} {}`", name,
                            member->value->span.text()));
  }
}

InstancePtr makeLayered(Interpreter &interpreter, Properties &properties, ModelSettings &settings) {
  Maybe layers = properties.sizes("layers");
  if (layers && toList(layers->value, "").size() < 2)
    properties.fail("layers", Error("`layers` needs at least two widths: the input's and the "
                                    "output's"));
  Maybe activation = properties.function("activation");
  Maybe dropout = properties.number("dropout", Range::Fraction);
  bool normalizes = readLayernorm(properties);
  properties.finish();

  settings.layers = toIntegers(layers->value, "");
  settings.span = properties.span("layers");
  interpreter.moveTo(settings.span);
  settings.activation =
      activation ? activation->value : interpreter.callLibrary("_automatic_activation", {});
  warnOfIdleProperties(interpreter, properties, settings);
  Value model = interpreter.callLibrary(
      "_layered",
      {layers->value, settings.activation, {dropout ? dropout->number() : 0.0}, {normalizes}});
  return *model.as<InstancePtr>();
}

// ---- train ----

class TrainReader {
public:
  TrainReader(const BlockContext &context, const lang::Train &train, ModelSettings &model)
      : interpreter_(context.interpreter), span_(interpreter_.tape().here),
        properties_(context, kTrain, "", train.properties), model_(model),
        depth_{std::ssize(model.layers)} {}

  TrainSettings read(const Dataset &dataset, const Maybe &scriptPrecision, const Options &options) {
    settings_.span = span_;
    settings_.augment = dataset.augment;
    readLength();
    readBatch(dataset);
    readOptimizer();
    readLearningRate();
    readObjective();
    readIntervals();
    readEarlyStopping();
    readEnvironment(options);
    readPrecisions(scriptPrecision);
    note("shuffle", dataset.shuffle);
    properties_.finish();
    finishOptimizer();
    return std::move(settings_);
  }

private:
  Maybe note(std::string_view key, Maybe choice) {
    if (choice)
      addSetting(settings_.shown, std::string(key), choice->text, choice->origin);
    return choice;
  }
  Maybe integer(std::string_view key, int64_t least) {
    return note(key, properties_.integer(key, least));
  }
  Maybe patterns(std::string_view key) {
    return note(key, properties_.read(key, kMaxListItems, [&](Exprs values) {
      return properties_.gather(values,
                                [&](const lang::Expr &expr) { return properties_.evaluate(expr); });
    }));
  }

  Choice inherit(std::string_view key, const Maybe &own, const Maybe &inherited, Choice fallback) {
    if (own && inherited && inherited->isOverride && !own->isOverride)
      properties_.fail(key, Error("this would hide the `{}` from {}", key, inherited->origin)
                                .help(fmt::format("set `train.{}` instead", key)));
    return *note(key, own ? own : inherited ? inherited : std::move(fallback));
  }
  Choice automatic(std::string_view function) {
    return given(interpreter_.callLibrary(function, {depth_}), "automatic", span_);
  }

  void readLength() {
    if (properties_.isOverridden("epochs") != properties_.isOverridden("steps"))
      properties_.drop(properties_.isOverridden("epochs") ? "steps" : "epochs");
    if (properties_.has("epochs"))
      properties_.fail("steps", Error("give either `epochs` or `steps`, not both"));
    if (properties_.has("steps"))
      settings_.training.steps = integerOr(integer("steps", 0), 0);
    else
      settings_.training.epochs = inherit("epochs", properties_.integer("epochs", 0), {},
                                          given({kDefaultEpochs}, "default"))
                                      .integer();
  }

  void readBatch(const Dataset &dataset) {
    settings_.batch = inherit("batch", properties_.integer("batch", 1), dataset.batch,
                              given({kDefaultBatch}, "default"))
                          .integer();
    settings_.training.accumulation = integerOr(integer("gradient_accumulation", 1), 1);
    settings_.training.rows_per_step = settings_.batch * settings_.training.accumulation;
    readLastBatch(dataset.declared);
    if (Maybe own = properties_.flag("dedup"); own || dataset.dedup)
      settings_.dedup = inherit("dedup", own, dataset.dedup, {});
  }

  void readLastBatch(const schema::DatasetT &data) {
    using enum schema::LastBatch;
    // The last rows of shuffled noise are not worth compiling a second step for.
    const bool isNoise = data.kind == schema::DatasetKind::Synthetic && data.shuffle;
    settings_.training.last_batch = isNoise ? DroppedUnlessPadded : Kept;
    if (Maybe drops = note("drop_last", properties_.flag("drop_last")))
      settings_.training.last_batch = drops->flag() ? Dropped : Kept;
  }

  void readOptimizer() {
    Maybe own = properties_.function("optimizer", /*neverCall=*/true);
    settings_.optimizer =
        inherit("optimizer", own, model_.optimizer, automatic("_automatic_optimizer"));
    if (own)
      model_.optimizer = Choice{own->value, own->text, "earlier train", own->span};
    weightDecay_ = note("weight_decay", properties_.number("weight_decay", Range::NonNegative));
    clipGrad_ = note("clip_grad", properties_.number("clip_grad", Range::Positive));
  }

  Value withWeightDecay(const Value &optimizer) {
    interpreter_.moveTo(weightDecay_->span);
    if (const auto *function = optimizer.as<FunctionPtr>()) {
      const std::vector<Function::Parameter> &parameters = (*function)->parameters;
      auto decay = std::ranges::find(parameters, "weight_decay", &Function::Parameter::name);
      if (decay != parameters.end() && decay->preset)
        throw Error("`weight_decay` is given both here and to the optimizer");
      if (decay != parameters.end())
        return {presetArguments(*function, {{}, {{decay->name, weightDecay_->value}}})};
    }
    throw Error("the optimizer `{}` has no argument `weight_decay` to receive this",
                show(optimizer))
        .help("give it to the stage that should decay, as in `adamw(weight_decay=0.1)`");
  }

  void finishOptimizer() {
    Value &update = settings_.optimizer.value;
    if (weightDecay_)
      update = withWeightDecay(update);
    interpreter_.moveTo(settings_.optimizer.span);
    update = interpreter_.callLibrary("_as_update", {update});
    if (clipGrad_)
      update = interpreter_.callLibrary("_clipped", {update, clipGrad_->value});
  }

  void readLearningRate() {
    Maybe own = properties_.readOne("lr", [&](const lang::Expr &expr) {
      Value lr = properties_.evaluate(expr);
      const auto *schedule = lr.as<FunctionPtr>();
      if (!schedule)
        return Value{properties_.toNumberIn(expr, "lr", Range::Positive)};
      if ((*schedule)->requiredCount() != 2)
        throw Error("`lr` takes a number or a function `f(step, total)`, but got {}", describe(lr))
            .help("a standard schedule needs its peak, as in `cosine(1e-3)`");
      return lr;
    });
    settings_.lr = inherit("lr", own, model_.lr, automatic("_automatic_lr"));
    if (settings_.lr.value.isNumber())
      settings_.training.lr = static_cast<float>(settings_.lr.number());
    else
      properties_.fail("lr_schedule",
                       Error("`lr_schedule` needs a constant `lr`, but `lr` is a schedule too"));
    settings_.lrSchedule =
        note("lr_schedule",
             properties_.symbol("lr_schedule", libraryWords(interpreter_, "_lr_schedule_names")));
    settings_.warmupSteps = integer("warmup_steps", 0);
  }

  void readObjective() {
    settings_.loss = properties_.function("loss");
    settings_.metrics = properties_.read("metrics", kMaxListItems, [&](Exprs values) {
      return properties_.gather(values, [&](const lang::Expr &expr) {
        Value named = expr.as<lang::Name>() ? properties_.toValueOrWord(expr) : Value{};
        if (named.is<ListPtr>())
          return named;
        return named.is<TextPtr>() && show(named) == "none"
                   ? makeList({})
                   : properties_.toFunction(expr, "metrics");
      });
    });
    settings_.freeze = patterns("freeze");
  }

  void readPrecisions(const Maybe &ofScript) {
    const Maybe own = readPrecision(properties_);
    if (own || model_.precision || ofScript)
      settings_.precision =
          inherit("precision", own, model_.precision ? model_.precision : ofScript, {});
    settings_.forbidsInt8 = textOf(own) == "fp32";
    settings_.keepFp32 = patterns("keep_fp32");
  }

  void readIntervals() {
    settings_.training.eval_every = integerOr(integer("eval_every", 1), 0);
    settings_.training.log_every = integerOr(integer("log_every", 1), 0);
    settings_.training.checkpoint_every = integerOr(integer("checkpoint_every", 1), 0);
  }

  void readEarlyStopping() {
    constexpr std::string_view kKey = "early_stopping";
    schema::TrainingT &training = settings_.training;
    note(kKey, properties_.read(kKey, 2, [&](Exprs values) {
      training.patience = properties_.toIntegerIn(*values[0], kKey, 1, kMaxElements);
      training.scales_min_delta = values.size() == 1;
      if (values.size() == 2)
        training.min_delta = properties_.toNumberIn(*values[1], kKey, Range::NonNegative);
      return makeText(fmt::format("{} {}", training.patience, training.min_delta));
    }));
  }

  void readEnvironment(const Options &options) {
    Maybe seed = model_.trainSeed = readSeed(properties_);
    settings_.training.seed =
        options.seed
            ? note("seed", given({*options.seed}, options.seedOrigin))->integer()
            : inherit("seed", seed, model_.seed, given({kDefaultSeed}, "default")).integer();
    settings_.training.device = readDevice(properties_);
    settings_.skipsNonFinite =
        textOf(note("on_nonfinite", properties_.symbol("on_nonfinite", {"stop", "skip"}))) ==
        "skip";
    settings_.memory = properties_.has("memory") ? readMemory(properties_) : model_.memory;
  }

  Interpreter &interpreter_;
  lang::Span span_;
  Properties properties_;
  ModelSettings &model_;
  Value depth_;
  TrainSettings settings_;
  Maybe weightDecay_;
  Maybe clipGrad_;
};

} // namespace

InstancePtr readModel(const BlockContext &context, const lang::Model &model) {
  auto settings = std::make_shared<ModelSettings>();
  settings->span = model.name.span;
  ScopePtr members = context.scope;
  // `--set model.x` is not meant for the layers that a model is made of.
  if (!model.isTemplate || !model.properties.empty()) {
    Properties properties(context, kModel, model.name.text, model.properties);
    readModelOptimizer(properties, *settings);
    settings->seed = readSeed(properties);
    settings->precision = readPrecision(properties);
    settings->memory = readMemory(properties);
    properties.warn("use", "`use` is ignored; to compute with a function, write a `forward`");
    bool hasForward = members->member("forward") != nullptr;
    if (hasForward)
      properties.fail("layers", Error("a model has either `layers` or a `forward`, not both"));
    if (properties.has("layers")) {
      refuseMembersAsProperties(model, properties);
      members = makeLayered(context.interpreter, properties, *settings)->scope;
    } else {
      for (std::string_view key : {"activation", "dropout", "layernorm"})
        if (hasForward)
          properties.fail(key, Error("`{}` applies only to a model with `layers`", key)
                                   .help("remove it, and call the function or layer in `forward`"));
      properties.finish();
      if (!hasForward)
        throw Error("the model `{}` needs `layers` or a `forward` function", model.name.text)
            .at(model.name.span);
    }
  }
  return std::make_shared<Instance>(Instance{model.name.text, model.name.span, members, settings});
}

TrainSettings readTrain(const BlockContext &context, const lang::Train &train, ModelSettings &model,
                        const Dataset &dataset, const Maybe &scriptPrecision,
                        const Options &options) {
  return TrainReader(context, train, model).read(dataset, scriptPrecision, options);
}

Maybe readScriptPrecision(const BlockContext &context, const lang::Property &line) {
  Properties properties(context, kScript, "", line);
  Maybe precision = readPrecision(properties);
  properties.finish();
  return precision;
}

void chooseLoss(Interpreter &interpreter, TrainSettings &settings, const ModelSettings &model,
                bool hasLabels) {
  auto choose = [&](std::string name, Maybe &choice, std::string_view automatic,
                    std::vector<Value> arguments) {
    if (!choice)
      choice = given(interpreter.callLibrary(automatic, std::move(arguments)), "automatic",
                     settings.span);
    addSetting(settings.shown, std::move(name), choice->text, choice->origin);
  };
  choose("loss", settings.loss, "_automatic_loss", {{hasLabels}, model.activation});
  choose("metrics", settings.metrics, "_automatic_metrics", {withoutPresets(settings.loss->value)});
}

bool isLibraryFunction(Interpreter &interpreter, const Value &value, std::string_view name) {
  const auto *function = value.as<FunctionPtr>();
  return function && *function == *interpreter.library()->member(name)->as<FunctionPtr>();
}

Value withoutPresets(const Value &function) {
  const auto *preset = function.as<FunctionPtr>();
  return preset && (*preset)->original ? Value{(*preset)->original} : function;
}

} // namespace voltaic::frontend
