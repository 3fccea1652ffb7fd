#include "compiler/driver/extract/LanguageModels.h"

#include "compiler/driver/extract/Members.h"
#include "runtime/support/Error.h"

#include <cmath>

namespace voltaic::extract {
namespace {

enum class Head : uint8_t { Tied, Own, None };

/// `stored` is the name of the head's weight, if the file has one.
Head kindOfHead(const Pretrained &model, const std::string &embedding,
                const std::optional<std::string> &stored, bool isTiedByDefault) {
  // llama.cpp ties a head that is absent. A head that repeats every bit was tied in training.
  if (model.isGguf() || !model.hasSettings())
    return !stored || model.areCopies(*stored, embedding) ? Head::Tied : Head::Own;

  if (model.number("tie_word_embeddings").value_or(isTiedByDefault) != 0) {
    // transformers 4 ties a head that differs from the embedding, and transformers 5 does not.
    if (stored && !model.areCopies(*stored, embedding))
      rt::fail("`{}` differs from `{}`, although {} ties them; to keep both, set "
               "`tie_word_embeddings` to false there",
               *stored, embedding, model.settingsOrigin());
    return Head::Tied;
  }
  if (stored)
    return Head::Own;
  const std::string saved = model.text("architectures.0").value_or("");
  if (saved != "LlamaModel" && saved != "GPT2Model")
    rt::fail("it has no `lm_head.weight`, and {} does not tie the head to the embeddings; save the "
             "model with its head or, if it was trained tied, set `tie_word_embeddings` to true",
             model.settingsOrigin());
  return Head::None;
}

} // namespace

Sizes setSizes(Draft &draft, const Pretrained &model, const Layout &layout, const char *inBlock) {
  const auto &table = model.shapeOf(layout.trunk + layout.tokens + ".weight", 2);
  const Sizes sizes{table[0], table[1], model.countNumbered(layout.trunk + layout.blocks, inBlock)};
  draft.set("vocab", std::to_string(sizes.vocab));
  draft.set("width", std::to_string(sizes.width));
  draft.set("depth", std::to_string(sizes.depth));
  return sizes;
}

int64_t setHeads(Draft &draft, double heads, int64_t width) {
  if (heads < 1 || heads > static_cast<double>(width) || std::fmod(width, heads) != 0 ||
      heads != std::floor(heads))
    rt::fail("{} heads cannot share its {} features", heads, width);
  draft.setNumber("heads", heads);
  return width / static_cast<int64_t>(heads);
}

double statedOrDefault(const Pretrained &model, const std::string &key, double byDefault) {
  if (const std::optional<double> stated = model.positive(key))
    return *stated;
  if (model.isGguf() || !model.text("model_type"))
    rt::fail("{} lacks `{}`, which the tensors do not tell", model.settingsOrigin(), key);
  return byDefault;
}

void requireCausalDecoder(const Pretrained &model, const std::string &architecture) {
  model.requireNumber(model.isGguf() ? architecture + ".attention.causal" : "is_causal", 1);
  model.requireNumber("is_encoder_decoder", 0);
  model.requireNumber("add_cross_attention", 0);
}

void addNet(Draft &draft, const Pretrained &model, const Layout &layout, int64_t context,
            bool isTiedByDefault) {
  const std::string headName = model.isGguf() ? "output." : "lm_head.";
  const std::optional<std::string> beforeHead = model.prefixOf(headName + "weight");
  const std::string headPath = beforeHead.value_or("") + headName;
  const Head head =
      kindOfHead(model, layout.trunk + layout.tokens + ".weight",
                 beforeHead ? std::optional(headPath + "weight") : std::nullopt, isTiedByDefault);

  Members members;
  members.add(layout.trunk, "trunk()");
  if (head == Head::Own)
    members.add(headPath, "linear(width, vocab, bias=false)");
  const std::string trunk = members.reach(layout.trunk);
  std::string result = "x    # The file has no head, so there are no logits.";
  if (head == Head::Own)
    result = fmt::format("x if features else {}(x)", members.reach(headPath));
  else if (head == Head::Tied)
    result = fmt::format("x if features else x @ {}.{}.weight.T", trunk, layout.tokens);
  else
    draft.architecture += " without a head";

  draft.set("context_length", std::to_string(context), "of the rows that `infer` takes");
  draft.add(fmt::format("{}\n    fn forward(ids, features=false)\n        x = {}(ids)\n"
                        "        return {}\n",
                        members.declareNet(), trunk, result));
  draft.add("dataset sample\n    context context_length\n    num_classes vocab\n    batch 1\n");
}

} // namespace voltaic::extract
