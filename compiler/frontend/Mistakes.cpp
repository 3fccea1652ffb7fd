#include "compiler/frontend/Mistakes.h"

#include "compiler/frontend/Ancestry.h"
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Checks.h"
#include "compiler/step/Dependence.h"

namespace voltaic::frontend {
namespace {

mlir::Value tensorIn(Interpreter &in, const Value &value) {
  return toTensor(in.tape(), value, "a loss");
}

Value noteLoss(Interpreter &in, builtins::Values x) {
  LossNotes &notes = in.tape().notes;
  if (!in.trace() || notes.isInMetrics)
    return {Unit{}};
  const std::string &loss = toText(x[0], "a name");
  std::string &noted =
      notes.losses.try_emplace(beneathViews(tensorIn(in, x[1])), loss).first->second;
  if (noted != loss)
    noted.clear();
  return {Unit{}};
}

/// The loss that reads a tensor. Outside a step, the one that trained its weights, or `none`.
Value lossOn(Interpreter &in, builtins::Values x) {
  mlir::Value output = tensorIn(in, x[0]);
  if (in.trace())
    return makeText(in.tape().notes.losses.lookup(beneathViews(output)));
  auto losses = llvm::map_to_vector(in.tape().originsOf(output).persistents,
                                    [](const Persistent *tensor) { return tensor->loss; });
  if (losses.empty())
    return {};
  return makeText(llvm::all_equal(losses) ? losses.front() : "");
}

Value requireLogits(Interpreter &in, builtins::Values x) {
  std::optional<Squashing> squashing = findSquashing(tensorIn(in, x[1]));
  if (!squashing)
    return {Unit{}};
  const std::string &loss = toText(x[0], "a name");
  Error error =
      Error("`{}` takes logits, but a `{}` has made probabilities of them", loss, squashing->name)
          .help(fmt::format("leave it out of the model, as the loss applies it; where you need "
                            "probabilities, write `{}(net(x))`",
                            squashing->name))
          .at(in.tape().spanOf(squashing->division))
          .as(Error::Kind::Raised);
  if (error.diagnostic.span != in.tape().here)
    error.diagnostic.note(in.tape().here, fmt::format("`{}` is applied here", loss));
  throw error;
}

} // namespace

void requireFreeMetricName(const std::string &name) {
  if (name.empty())
    throw Error("a metric needs a name");
  const bool isColumn = llvm::is_contained({"run", "step", "epoch", "split", "lr"}, name);
  if (isColumn || name.starts_with("setting."))
    throw Error("the name `{}` is taken, so this metric needs another", name)
        .help("the log and its exports have the columns `run`, `step`, `epoch`, `split`, `lr`, "
              "`loss` and `setting.NAME`");
}

void refuseRateAsArgument(const Function &function, const Arguments &arguments) {
  const bool isInLibrary = function.scope && !function.scope->parent;
  if (!isInLibrary || arguments.positional.empty() ||
      !llvm::is_contained({"sgd", "adam", "adamw", "sparse_adam", "rmsprop", "adagrad", "lion"},
                          function.name))
    return;
  // The usual rates lie between the usual values of `eps` and those of a momentum.
  const auto *number = arguments.positional.front().as<double>();
  if (number && *number > 1e-6 && *number <= 0.1)
    throw Error("the first argument of `{}` is `{}`, not the learning rate", function.name,
                function.parameters.front().name)
        .help(fmt::format("give the rate as `lr {0}` in the `train` block, or write `{1}={0}`",
                          *number, function.parameters.front().name));
}

void refuseConstantSoftmax(Tape &tape, const Value &output) {
  const auto *tensor = output.as<Tensor>();
  std::optional<Squashing> squashing = tensor ? findSquashing(tensor->value) : std::nullopt;
  // The sum of a softmax over several elements would be broadcast to meet its terms.
  if (squashing && squashing->name == "softmax" &&
      !squashing->division->getOperand(1).getDefiningOp<vt::BroadcastOp>())
    throw Error("`softmax` of one output is always 1")
        .at(tape.spanOf(squashing->division))
        .help("for a yes-or-no answer, leave it out and use `loss binary_cross_entropy`");
}

void requireConstantWeights(Tape &tape, mlir::Value weights) {
  for (mlir::Value reached : step::reachedByGradient(weights))
    if (const Persistent *source = tape.findPersistent(reached); source && source->trainable)
      throw Error("the weights in this loss's `[values, weights]` come from the model, but get no "
                  "gradient")
          .help(
              "add two losses with `+`, or put `stop_gradient` around what only weighs the values");
}

void builtins::addMistakes(Scope &scope) {
  add(scope, "_context", {}, [](Interpreter &in, Values) {
    return makeText(!in.trace() ? "script" : in.trace()->update ? "update" : "step");
  });
  add(scope, "_has_full_sizes", {},
      [](Interpreter &in, Values) { return Value{!in.trace() || in.tape().notes.hasFullSizes}; });
  add(scope, "_note_loss", {{"name"}, {"output"}}, noteLoss);
  add(scope, "_loss_on", {{"output"}}, lossOn);
  add(scope, "_require_logits", {{"name"}, {"output"}}, requireLogits);
  add(scope, "_check_values", {{"excess"}, {"message"}, {"result", Value{}}},
      [](Interpreter &in, Values x) {
        checkValues(in, toTensor(in.tape(), x[0], DType::F32, "a check"), toText(x[1], "a message"),
                    x[2].is<None>() ? mlir::Value() : tensorIn(in, x[2]));
        return Value{Unit{}};
      });
  add(scope, "_function_name", {{"function"}}, [](Interpreter &, Values x) {
    const auto *function = x[0].as<FunctionPtr>();
    return makeText(function ? std::string((*function)->name) : "");
  });
  add(scope, "_weights_in", {{"x"}}, [](Interpreter &, Values x) {
    const auto *tensor = x[0].as<Tensor>();
    return tensor && tensor->weights ? wrap(tensor->weights) : Value{};
  });
  add(scope, "_holds_probabilities", {{"x"}}, [](Interpreter &in, Values x) {
    return Value{findSquashing(tensorIn(in, x[0])).has_value()};
  });
  add(scope, "_begins_with_rows", {{"x"}},
      [](Interpreter &in, Values x) { return Value{beginsWithRows(tensorIn(in, x[0]))}; });
}

} // namespace voltaic::frontend
