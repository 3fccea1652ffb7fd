// GPT-2, under the names of transformers, of nanoGPT and of GGUF.
#include "compiler/driver/extract/LanguageModels.h"
#include "compiler/driver/extract/Parts.h"
#include "runtime/support/Error.h"

namespace voltaic::extract {
namespace {

/// `summary_*` describes a head that only other classes have, and the upcast is to fp32 anyway.
constexpr const char *kHarmlessInGpt2 =
    "n_ctx summary_* reorder_and_upcast_attn n_special predict_special_tokens";

struct Gpt2 : Sizes {
  int64_t hidden, positions;
  bool hasBiases;
  /// transformers stores its matrices as [in, out], and nanoGPT and GGUF as [out, in].
  bool isTransposed;

  /// OpenAI's four models all have heads of 64 and the default settings.
  bool hasOriginalSizes() const {
    const bool isOneOfFour = (width == 768 && depth <= 12) || (width == 1024 && depth == 24) ||
                             (width == 1280 && depth == 36) || (width == 1600 && depth == 48);
    return isOneOfFour && vocab == 50257 && positions == 1024 && isTransposed;
  }
};

void setDropouts(Draft &draft, const Pretrained &model, double byDefault) {
  draft.setNumber("embedding_dropout", model.dropoutRate("embd_pdrop").value_or(byDefault));
  draft.setNumber("attention_dropout", model.dropoutRate("attn_pdrop").value_or(byDefault));
  draft.setNumber("residual_dropout", model.dropoutRate("resid_pdrop").value_or(byDefault));
}

void followMetadata(Draft &draft, const Pretrained &model, const Gpt2 &sizes) {
  model.requireSize("gpt2.vocab_size", sizes.vocab);
  model.requireSize("gpt2.embedding_length", sizes.width);
  model.requireSize("gpt2.block_count", sizes.depth);
  model.requireSize("gpt2.feed_forward_length", sizes.hidden);
  const int64_t headSize =
      setHeads(draft, statedOrDefault(model, "gpt2.attention.head_count", 0), sizes.width);
  model.requireSize("gpt2.attention.head_count_kv", sizes.width / headSize);
  draft.setNumber("epsilon", statedOrDefault(model, "gpt2.attention.layer_norm_epsilon", 0));
  setDropouts(draft, model, 0);
  draft.addActivation("gelu_new");
}

void setHeadsWithoutConfig(Draft &draft, const Gpt2 &sizes) {
  constexpr int64_t kOriginalHeadSize = 64;
  if (!sizes.hasOriginalSizes())
    rt::fail("the tensors of a GPT-2 do not tell how many heads it has; put its config.json beside "
             "them, or write one such as {{\"n_head\": 12}}");
  draft.guess("heads", std::to_string(sizes.width / kOriginalHeadSize));
}

/// A config of transformers may use the names that its other models have. nanoGPT's `model_args`
/// have `block_size`, `bias` and `dropout`.
void followConfig(Draft &draft, const Pretrained &model, const Gpt2 &sizes) {
  model.requireText("architectures.0", {"GPT2LMHeadModel", "GPT2Model"});
  model.requireSize("vocab_size", sizes.vocab);
  model.requireSize("n_inner", sizes.hidden);
  model.requireSize("bias", sizes.hasBiases);
  for (const char *key : {"n_embd", "hidden_size"})
    model.requireSize(key, sizes.width);
  for (const char *key : {"n_layer", "num_hidden_layers"})
    model.requireSize(key, sizes.depth);
  for (const char *key : {"n_positions", "max_position_embeddings", "block_size"})
    model.requireSize(key, sizes.positions);

  if (!model.hasSettings()) {
    setHeadsWithoutConfig(draft, sizes);
  } else if (const std::optional<double> heads = model.number("num_attention_heads")) {
    // transformers lets `num_attention_heads` win, so `n_head` is read only to mark it as known.
    model.number("n_head");
    setHeads(draft, *heads, sizes.width);
  } else {
    setHeads(draft, statedOrDefault(model, "n_head", 12), sizes.width);
  }
  draft.setNumber("epsilon", model.positive("layer_norm_epsilon").value_or(1e-5));
  setDropouts(draft, model,
              model.text("model_type") ? 0.1 : model.dropoutRate("dropout").value_or(0));
  draft.addActivation(
      model.text("activation_function").value_or(sizes.isTransposed ? "gelu_new" : "gelu"));
  draft.setFlag("has_biases", sizes.hasBiases);
  draft.setFlag("scales_scores", model.number("scale_attn_weights").value_or(1) != 0);
  draft.setFlag("scales_by_depth",
                model.number("scale_attn_by_inverse_layer_idx").value_or(0) != 0);
}

} // namespace

std::optional<Draft> draftGpt2(const Pretrained &model) {
  const bool isGguf = model.isGguf();
  const auto pick = [&](const char *plain, const char *gguf) { return isGguf ? gguf : plain; };
  const char *qkv = pick(".attn.c_attn.weight", ".attn_qkv.weight");
  const std::string blocks = pick("h.", "blk.");
  const std::optional<std::string> trunk = model.prefixOf(blocks + "0" + qkv);
  if (!trunk)
    return std::nullopt;
  model.requireKind(pick("model_type", "general.architecture"), "gpt2");
  requireCausalDecoder(model, "gpt2");
  const Layout layout{*trunk, pick("wte", "token_embd"), blocks};
  const std::string block = *trunk + blocks + "0";

  Draft draft("GPT-2");
  const Sizes common = setSizes(draft, model, layout, qkv);
  const bool isTransposed = model.shapeOf(block + qkv, 2)[0] == common.width;
  const auto &up = model.shapeOf(block + pick(".mlp.c_fc.weight", ".ffn_up.weight"), 2);
  const Gpt2 sizes{common, up[isTransposed ? 1 : 0],
                   model.shapeOf(*trunk + pick("wpe.weight", "position_embd.weight"), 2)[0],
                   model.has(block + ".attn.c_attn.bias"), isTransposed};
  draft.set("hidden", std::to_string(sizes.hidden));
  draft.set("positions", std::to_string(sizes.positions));
  (isGguf ? followMetadata : followConfig)(draft, model, sizes);

  draft.add(parts::gpt2_attention);
  if (!isGguf)
    draft.add(isTransposed ? parts::gpt2_transposed : parts::gpt2_linear);
  draft.add(isGguf ? parts::gpt2_gguf : parts::gpt2);
  addNet(draft, model, layout, std::min(sizes.positions, kSampleContext), /*isTiedByDefault=*/true);
  model.requireAllKnown(isGguf ? "context_length"
                               : std::string(kBookkeepingOfTransformers) + kHarmlessInGpt2);
  return draft;
}

} // namespace voltaic::extract
