// The entry that draws the weights.
//
// A draw depends on the seed and on the tensor's name, so two models of one form would start alike.
// Each later tensor of the same name and shape therefore adds its number to the name, unless the
// script has chosen its seed. `--seed` and `--set` leave the numbers alone, because a library takes
// them when it runs.
#include "compiler/frontend/Lowering.h"
#include "runtime/support/Threefry.h"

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

/// `model` is null in a program that holds several.
vt::Key keyOfDraw(Tape &tape, const Instance *model, const std::string &name,
                  const Persistent &tensor) {
  const std::string site = "weight/" + name;
  if (tensor.hasValue)
    return tape.deriveKey(tape.key(), site);
  if (!model && tensor.seed)
    return tape.deriveKey(keyOfSeed(tape.builder(), *tensor.seed), site);
  const std::optional<int64_t> seed = model ? seedInScript(*model->settings) : std::nullopt;
  // The default seed, if it is written out, still collides with the models that have none.
  const int64_t number =
      seed.value_or(kDefaultSeed) == kDefaultSeed ? tape.numberAmongNamesakes(name, tensor) : 0;
  return tape.deriveKey(tape.key(),
                        number == 0 || seed ? site : fmt::format("{}/{}", number, site));
}

} // namespace

void Lowering::addInitialWeights() {
  result_.graph = mlir::ModuleOp::create(tape_.location());
  tape_.startGraph();
  Entry entry{{}, portsOf(members_.tensors, &Persistent::initial)};
  addKey(entry.inputs, tape_.key());
  for (const auto &[name, tensor] : members_.tensors) {
    vt::Key key = keyOfDraw(tape_, model_.get(), name.substr(name.find(kOwnerMark) + 1), *tensor);
    entry.substitutions[tensor->key.word0] = key.word0;
    entry.substitutions[tensor->key.word1] = key.word1;
    // One initial value may be computed from another.
    entry.substitutions[tensor->stored] = tensor->initial;
  }
  firstFunction_ = emit({EntryKind::InitWeights}, entry);
  for (const NamedTensor &state : members_.tensors)
    declare(state);
}

} // namespace voltaic::frontend
