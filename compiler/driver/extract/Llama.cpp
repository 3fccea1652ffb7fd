// Llama, under the names of transformers and of GGUF.
#include "compiler/driver/extract/LanguageModels.h"
#include "compiler/driver/extract/Parts.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"

#include <cmath>

namespace voltaic::extract {
namespace {

/// `pretraining_tp` only cuts products into parts. `is_llama_config` and `rope_interleaved` are
/// left over from nanotron, and transformers reads neither.
constexpr const char *kHarmlessInLlama =
    "max_position_embeddings max_sequence_length pretraining_tp is_llama_config rope_interleaved "
    "rope_theta original_max_position_embeddings ";
/// Only YaRN, which is refused, reads the last two.
constexpr const char *kHarmlessInLlamaGguf =
    "context_length rope.scaling.finetuned rope.scaling.original_context_length";

struct Llama : Sizes {
  int64_t hidden, queryWidth, keyWidth;
  bool hasAttentionBiases, hasHiddenBiases;
};

[[noreturn]] void refuseScaling(const std::string &scaling) {
  rt::fail("its rotary positions are scaled by {}; only `linear` and `llama3` are supported",
           rt::excerpt(scaling));
}

void addLinearRates(Draft &draft, double factor) {
  draft.setNumber("rope_factor", factor);
  draft.add(parts::llama_linear_rates);
}

/// llama.cpp takes an absent type as linear, and a factor of 0 as none.
void addRatesOfMetadata(Draft &draft, const Pretrained &model, int64_t headSize) {
  model.requireNumber("llama.rope.dimension_count", headSize);
  model.requireNumber("llama.rope.scaling.attn_factor", 1);
  draft.setNumber("rope_base", model.positive("llama.rope.freq_base").value_or(1e4));
  const std::string scaling = model.text("llama.rope.scaling.type").value_or("linear");
  if (scaling != "linear" && scaling != "none")
    refuseScaling(scaling);
  const double factor = model.number("llama.rope.scaling.factor")
                            .value_or(model.number("llama.rope.scale_linear").value_or(0));
  addLinearRates(draft, scaling == "none" || factor == 0 ? 1 : factor);
}

/// `group` is the one of `rope_scaling.` and `rope_parameters.` that counts.
void addRatesOfConfig(Draft &draft, const Pretrained &model, const std::string &group) {
  const auto required = [&](const std::string &key) {
    const std::optional<double> value = model.positive(group + key);
    if (!value)
      rt::fail("its scaling of rotary positions has no `{}`", key);
    return *value;
  };
  model.requireNumber("partial_rotary_factor", 1);
  model.requireNumber(group + "partial_rotary_factor", 1);
  draft.setNumber(
      "rope_base",
      model.positive(group + "rope_theta").value_or(model.positive("rope_theta").value_or(1e4)));
  const std::string scaling =
      model.text(group + "rope_type").value_or(model.text(group + "type").value_or("default"));
  if (scaling == "default")
    return addLinearRates(draft, 1);
  if (scaling == "linear")
    return addLinearRates(draft, required("factor"));
  if (scaling != "llama3")
    refuseScaling(scaling);

  // In transformers the top-level field wins here, whereas the nested `rope_theta` does above.
  const double context = model.positive(group + "original_max_position_embeddings")
                             .value_or(model.positive("max_position_embeddings").value_or(2048));
  draft.setNumber("rope_context",
                  model.positive("original_max_position_embeddings").value_or(context));
  draft.setNumber("rope_factor", required("factor"));
  if (required("high_freq_factor") <= required("low_freq_factor"))
    rt::fail("`high_freq_factor` in {} must be above `low_freq_factor`", model.settingsOrigin());
  draft.setNumber("rope_few_turns", required("low_freq_factor"));
  draft.setNumber("rope_many_turns", required("high_freq_factor"));
  draft.add(parts::llama_3_rates);
}

/// PyTorch counts a negative `padding_idx` from the end.
std::string paddingId(const Pretrained &model, int64_t vocab) {
  const std::optional<double> id = model.number("pad_token_id");
  if (!id)
    return "none";
  const auto count = static_cast<double>(vocab);
  if (*id < -count || *id >= count || *id != std::floor(*id))
    rt::fail("`pad_token_id` in {} is {}, which is none of its {} tokens", model.settingsOrigin(),
             *id, vocab);
  return std::to_string(static_cast<int64_t>(*id < 0 ? *id + count : *id));
}

/// Each of these returns the patterns of the settings that it has left unread on purpose.
std::string followLlamaMetadata(Draft &draft, const Pretrained &model, const Llama &sizes) {
  model.requireSize("llama.vocab_size", sizes.vocab);
  model.requireSize("llama.embedding_length", sizes.width);
  model.requireSize("llama.block_count", sizes.depth);
  model.requireSize("llama.feed_forward_length", sizes.hidden);
  model.requireNumber("llama.expert_count", 0);
  model.requireNumber("llama.expert_used_count", 0);
  const int64_t headSize =
      setHeads(draft, statedOrDefault(model, "llama.attention.head_count", 0), sizes.queryWidth);
  model.requireSize("llama.attention.head_count_kv", sizes.keyWidth / headSize);
  model.requireSize("llama.attention.key_length", headSize);
  model.requireSize("llama.attention.value_length", headSize);
  draft.setNumber("epsilon", statedOrDefault(model, "llama.attention.layer_norm_rms_epsilon", 0));
  draft.setNumber("attention_dropout", 0);
  draft.set("padding_id", "none");
  draft.addActivation("silu");
  addRatesOfMetadata(draft, model, headSize);
  return kHarmlessInLlamaGguf;
}

std::string followLlamaConfig(Draft &draft, const Pretrained &model, const Llama &sizes) {
  if (!model.hasSettings())
    rt::fail("the tensors of a Llama do not tell its heads, its rotary positions or even that it "
             "is one; put its config.json beside them");
  model.requireText("architectures.0", {"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"});
  model.requireSize("vocab_size", sizes.vocab);
  model.requireSize("hidden_size", sizes.width);
  model.requireSize("num_hidden_layers", sizes.depth);
  model.requireSize("intermediate_size", sizes.hidden);
  model.requireSize("attention_bias", sizes.hasAttentionBiases);
  model.requireSize("mlp_bias", sizes.hasHiddenBiases);
  const int64_t headSize =
      setHeads(draft, statedOrDefault(model, "num_attention_heads", 32), sizes.queryWidth);
  model.requireSize("num_key_value_heads", sizes.keyWidth / headSize);
  model.requireSize("head_dim", headSize);
  draft.setNumber("epsilon", statedOrDefault(model, "rms_norm_eps", 1e-6));
  draft.setNumber("attention_dropout", model.dropoutRate("attention_dropout").value_or(0));
  draft.set("padding_id", paddingId(model, sizes.vocab));
  draft.addActivation(model.text("hidden_act").value_or("silu"));

  // In transformers, the older `rope_scaling` replaces the whole of `rope_parameters`.
  const bool hasOlderName = model.hasGroup("rope_scaling.");
  addRatesOfConfig(draft, model, hasOlderName ? "rope_scaling." : "rope_parameters.");
  return fmt::format("{}{}{}", kBookkeepingOfTransformers, kHarmlessInLlama,
                     hasOlderName ? "rope_parameters.*" : "");
}

} // namespace

std::optional<Draft> draftLlama(const Pretrained &model) {
  const bool isGguf = model.isGguf();
  const auto pick = [&](const char *plain, const char *gguf) { return isGguf ? gguf : plain; };
  const char *gate = pick(".mlp.gate_proj.weight", ".ffn_gate.weight");
  const std::string blocks = pick("layers.", "blk.");
  const std::optional<std::string> trunk = model.prefixOf(blocks + "0" + gate);
  if (!trunk)
    return std::nullopt;
  model.requireKind(pick("model_type", "general.architecture"), "llama");
  requireCausalDecoder(model, "llama");
  const Layout layout{*trunk, pick("embed_tokens", "token_embd"), blocks};
  const std::string block = *trunk + blocks + "0";
  const std::string query = block + pick(".self_attn.q_proj", ".attn_q");

  Draft draft("Llama");
  const Llama sizes{setSizes(draft, model, layout, gate),
                    model.shapeOf(block + gate, 2)[0],
                    model.shapeOf(query + ".weight", 2)[0],
                    model.shapeOf(block + pick(".self_attn.k_proj.weight", ".attn_k.weight"), 2)[0],
                    model.has(query + ".bias"),
                    model.has(block + pick(".mlp.gate_proj.bias", ".ffn_gate.bias"))};
  draft.set("hidden", std::to_string(sizes.hidden));
  draft.set("query_width", std::to_string(sizes.queryWidth));
  draft.set("key_width", std::to_string(sizes.keyWidth));
  draft.setFlag("attention_biases", sizes.hasAttentionBiases);
  draft.setFlag("hidden_biases", sizes.hasHiddenBiases);
  if (isGguf)
    draft.setFlag("stores_rate_divisors", model.has(*trunk + "rope_freqs.weight"));

  draft.add(parts::llama_attention);
  const std::string harmless =
      (isGguf ? followLlamaMetadata : followLlamaConfig)(draft, model, sizes);
  draft.add(isGguf ? parts::llama_gguf : parts::llama);
  addNet(draft, model, layout, kSampleContext, /*isTiedByDefault=*/false);
  model.requireAllKnown(harmless);
  return draft;
}

} // namespace voltaic::extract
