#include "compiler/frontend/Lowering.h"

#include "compiler/frontend/Tensors.h"
#include "runtime/support/Threefry.h"

#include <llvm/ADT/SetOperations.h>

namespace voltaic::frontend {
namespace {

/// The `seed` that the script gives the model's `train`, or else the model.
std::optional<int64_t> seedInScript(const ModelSettings &model) {
  for (const Maybe *seed : {&model.trainSeed, &model.seed})
    if (*seed && !(*seed)->isOverride)
      return (*seed)->integer();
  return std::nullopt;
}

vt::Key keyOfSeed(vt::GraphBuilder &b, int64_t seed) {
  const rt::Key key = rt::streamKey(seed, rt::Stream::Weights);
  return {b.intConstant(static_cast<int32_t>(key[0])), b.intConstant(static_cast<int32_t>(key[1]))};
}

/// The key of a tensor's initial draws. `model` is null in a program that holds several.
///
/// A draw depends on the seed and the tensor's name, so two models of one form would start alike.
/// Each later tensor of the same name and shape therefore adds its number to the name, unless the
/// script has chosen its seed. `--seed` and `--set` leave the numbers alone, because a library
/// takes them when it runs.
vt::Key keyOfDraw(Tape &tape, const Instance *model, const NamedTensor &named) {
  const std::string site = "weight/" + named.name;
  const Persistent &tensor = *named.tensor;
  if (tensor.hasValue)
    return tape.deriveKey(tape.key(), site);
  if (!model && tensor.seed)
    return tape.deriveKey(keyOfSeed(tape.builder(), *tensor.seed), site);
  const std::optional<int64_t> seed = model ? seedInScript(*model->settings) : std::nullopt;
  // A model that spells out the default seed is still counted among those that have no seed.
  const int64_t number = seed.value_or(kDefaultSeed) == kDefaultSeed
                             ? tape.numberAmongNamesakes(named.name, tensor)
                             : 0;
  return tape.deriveKey(tape.key(),
                        number == 0 || seed ? site : fmt::format("{}/{}", number, site));
}

} // namespace

Value callForward(Interpreter &interpreter, const InstancePtr &model, std::vector<Value> inputs) {
  const lang::Span statement = interpreter.tape().here;
  if (!model->settings->layers.empty())
    interpreter.moveTo(model->settings->span);
  Value output = interpreter.call({model}, {std::move(inputs)});
  interpreter.moveTo(statement);
  return output;
}

Lowering::Lowering(Interpreter &interpreter, InstancePtr model)
    : interpreter_(interpreter), tape_(interpreter.tape()), model_(std::move(model)),
      members_(collectMembers(interpreter, *model_)) {}

Lowering::Lowering(Interpreter &interpreter, std::vector<NamedTensor> tensors)
    : interpreter_(interpreter), tape_(interpreter.tape()), members_{std::move(tensors), {}} {}

step::Builder Lowering::startModule() {
  if (model_) {
    interpreter_.moveTo(model_->span);
    labelMembers(interpreter_, *model_);
  }
  tape_.startGraph();
  return {tape_, *this, variablesOf(members_.tensors),
          [&](size_t index) { return keyOfDraw(tape_, model_.get(), members_.tensors[index]); }};
}

LoweredProgram Lowering::finish() {
  for (const NamedTensor &member : members_.tensors)
    result_.identities[member.qualifiedName()] = identityOf(*member.tensor);
  result_.canInfer = result_.outputParts > 0;
  result_.graph = builder_.finish();
  return std::move(result_);
}

lang::Span Lowering::spanOf(step::Site site) const {
  if (site == step::Site::Statement)
    return statement_;
  return (site == step::Site::Metrics ? training_->metrics : training_->dedup)->span;
}

void Lowering::trace(step::Entry &entry, Work work) {
  statement_ = tape_.here;
  try {
    interpreter_.runTraced(entry.trace, work, entry.trace.training ? &frozen_ : nullptr);
  } catch (Error &error) {
    for (const auto &[site, text] : entry.spec.notes)
      error.diagnostic.note(spanOf(site), text);
    throw;
  }
  interpreter_.moveTo(statement_);
}

void Lowering::checkOutputs(llvm::ArrayRef<Port> outputs) {
  if (auto draws = tape_.originsOf(step::valuesOf(outputs)).scriptDraws; !draws.empty())
    throw Error("this would be drawn anew in every step that uses it")
        .at(draws.front())
        .help("to draw it once, write it inside `param(...)`, with `trainable=false` if need be; "
              "to draw it in every step, write it inside `forward`");
}

void Lowering::requireMaskParameter(const schema::Fields &inputs) const {
  const Function *forward = model_->forward();
  if (schema::isRagged(inputs) && forward && forward->parameters.size() < 2 && !forward->hasRest())
    throw Error("the rows differ in length, so the model `{}` must take a mask beside them",
                model_->name)
        .at(model_->span)
        .help("write `fn forward(x, mask)`; the mask is true at the tokens and false at the "
              "padding");
}

Lowering::Tensors Lowering::partsOf(const Value &output, const step::Entry &entry) const {
  Tensors parts;
  const auto *list = output.as<ListPtr>();
  for (const Value &part : list && !(*list)->items.empty() ? (*list)->items : std::vector{output}) {
    if (!hasRows(part, entry.spec.rows))
      throw Error("`forward` must return tensors whose first axis is the batch of {}, but gives {}",
                  entry.spec.rows, describe(part))
          .at(model_->span);
    parts.push_back(part.as<Tensor>()->value);
  }
  return parts;
}

std::vector<int64_t> Lowering::probeOutput(int64_t rows, const schema::Fields &inputs) {
  requireMaskParameter(inputs);
  auto forward = [&](step::Entry &entry, const Tensors &batch) {
    return partsOf(callForward(interpreter_, model_, wrapAll(batch)), entry);
  };
  return vt::shapeOf(builder_.probe(forward, rows, inputs).front()).drop_front().vec();
}

void Lowering::addInference(int64_t rows, const schema::Fields &inputs, int64_t totalRows,
                            llvm::ArrayRef<int64_t> likelyRows) {
  requireMaskParameter(inputs);
  auto forward = [&](step::Entry &entry, const Tensors &batch) {
    Value finish = interpreter_.callLibrary("_output_activation", {model_->settings->activation});
    Value output = callForward(interpreter_, model_, wrapAll(batch));
    return partsOf(interpreter_.call(finish, {{output}}), entry);
  };
  const auto added = builder_.addInference(forward, rows, inputs, totalRows, likelyRows);
  result_.inputs = inputs;
  result_.inferenceRows = added.rows;
  result_.outputParts = added.outputs;
}

void Lowering::addGeneration(const schema::FieldT &window, int64_t vocabulary, double temperature) {
  result_.inputs = {window};
  auto sample = [&](step::Entry &entry, const Tensors &batch) {
    Value output = wrap(partsOf(callForward(interpreter_, model_, wrapAll(batch)), entry).front());
    Value position = wrap(entry.scalar(Role::Step));
    return tensorsIn(interpreter_.callLibrary(
        "_next_token", {output, position, {window.shape.front()}, {vocabulary}, {temperature}}));
  };
  builder_.addGeneration(sample, window);
}

void Lowering::addComputation(const EntryKey &key, std::vector<Port> results) {
  const Tape::Origins origins = tape_.originsOf(step::valuesOf(results));
  // Of all the script's checks, the entry takes those that it has the weights for.
  auto checks = llvm::filter_to_vector(interpreter_.checks(), [&](const Trace::Check &check) {
    const Tape::Origins checked = tape_.originsOf(check.failures);
    return !checked.needMore && llvm::set_is_subset(checked.persistents, origins.persistents);
  });
  builder_.addComputation(key, std::move(results), checks);
}

} // namespace voltaic::frontend
