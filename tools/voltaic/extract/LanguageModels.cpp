// GPT-2 and Llama, under the names of transformers and of GGUF.
#include "runtime/core/Error.h"
#include "runtime/support/Console.h"
#include "tools/voltaic/extract/Draft.h"
#include "tools/voltaic/extract/Members.h"
#include "tools/voltaic/extract/Parts.h"

#include <cmath>
#include <numeric>

namespace voltaic::extract {
namespace {

constexpr int64_t kSampleContext = 32;
constexpr int64_t kUsualHeadSize = 64;

/// Where a language model's parts are. The paths end in dots, as `Members` has them.
struct Layout {
  std::string trunk;
  std::string tokens;
  std::string blocks;
};

/// Sets `vocab`, `width` and `depth`, and returns the width.
int64_t setSizes(Draft &draft, const Published &model, const Layout &layout, const char *inBlock) {
  const auto &table = model.shapeOf(layout.trunk + layout.tokens + ".weight", 2);
  draft.set("vocab", std::to_string(table[0]));
  draft.set("width", std::to_string(table[1]));
  draft.set("depth", std::to_string(model.countNumbered(layout.trunk + layout.blocks, inBlock)));
  return table[1];
}

void addNet(Draft &draft, const Published &model, const Layout &layout, int64_t context) {
  // Where the file has no head, the embeddings are tied to it.
  const std::string headName = model.isGguf() ? "output." : "lm_head.";
  const std::optional<std::string> beforeHead = model.prefixOf(headName + "weight");
  Members members;
  members.add(layout.trunk, "trunk()");
  if (beforeHead)
    members.add(*beforeHead + headName, "linear(width, vocab, bias=false)");
  const std::string trunk = members.reach(layout.trunk);
  draft.set("context_length", std::to_string(context), "of the rows that `infer` takes");
  draft.add(fmt::format("{}\n    fn forward(ids, features=false)\n        x = {}(ids)\n"
                        "        return x if features else {}\n",
                        members.declareNet(), trunk,
                        beforeHead ? members.reach(*beforeHead + headName) + "(x)"
                                   : fmt::format("x @ {}.{}.weight.T", trunk, layout.tokens)));
  draft.add("dataset sample\n    context context_length\n    num_classes vocab\n    batch 1\n");
}

/// transformers 5 has moved these from `rope_scaling` and the top level to `rope_parameters`.
void setRotation(Draft &draft, const Published &model, int64_t headSize) {
  const auto number = [&](const std::string &key) {
    for (const char *group : {"rope_parameters.", "rope_scaling.", "llama.rope.scaling."})
      if (const auto value = model.number(group + key))
        return value;
    return model.number(key);
  };
  const auto required = [&](const std::string &key) {
    if (!number(key))
      rt::fail("its scaling of rotary positions has no `{}`", key);
    return *number(key);
  };
  std::string scaling = "default";
  for (const char *key : {"rope_scaling.type", "rope_scaling.rope_type",
                          "rope_parameters.rope_type", "llama.rope.scaling.type"})
    scaling = model.text(key).value_or(scaling);

  if (number("partial_rotary_factor").value_or(1) != 1 ||
      model.number("llama.rope.dimension_count").value_or(headSize) !=
          static_cast<double>(headSize))
    rt::fail("it rotates only a part of each head, which is not supported");
  draft.setOrGuess("rope_base", number(model.isGguf() ? "llama.rope.freq_base" : "rope_theta"),
                   1e4);
  draft.add(parts::llama_attention);
  if (scaling == "llama3") {
    draft.setNumber("rope_factor", required("factor"));
    draft.setNumber("rope_context", required("original_max_position_embeddings"));
    draft.setNumber("rope_few_turns", required("low_freq_factor"));
    draft.setNumber("rope_many_turns", required("high_freq_factor"));
    draft.add(parts::llama_3_rates);
  } else if (scaling == "linear" || scaling == "default" || scaling == "none") {
    draft.setNumber("rope_factor", scaling == "linear"
                                       ? required("factor")
                                       : model.number("llama.rope.scale_linear").value_or(1));
    draft.add(parts::llama_linear_rates);
  } else {
    rt::fail("its rotary positions are scaled by {}; only `linear` and `llama3` are supported",
             rt::excerpt(scaling));
  }
}

/// Sets `heads`, and returns their size.
int64_t setHeads(Draft &draft, std::optional<double> stated, int64_t width, int64_t usualSize) {
  const double heads = stated.value_or(width / usualSize);
  if (heads < 1 || heads > static_cast<double>(width) || std::fmod(width, heads) != 0 ||
      heads != std::floor(heads))
    rt::fail("{} heads cannot share its {} features", heads, width);
  draft.setOrGuess("heads", stated, heads);
  return width / static_cast<int64_t>(heads);
}

} // namespace

std::optional<Draft> draftGpt2(const Published &model) {
  const bool isGguf = model.isGguf();
  const auto pick = [&](const char *plain, const char *gguf) { return isGguf ? gguf : plain; };
  const char *qkv = pick(".attn.c_attn.weight", ".attn_qkv.weight");
  const std::string blocks = pick("h.", "blk.");
  const std::optional<std::string> trunk = model.prefixOf(blocks + "0" + qkv);
  if (!trunk)
    return std::nullopt;
  model.requireKind(pick("model_type", "general.architecture"), "gpt2");
  const Layout layout{*trunk, pick("wte", "token_embd"), blocks};
  const std::string block = *trunk + blocks + "0";

  Draft draft("GPT-2");
  const int64_t width = setSizes(draft, model, layout, qkv);
  // transformers stores its matrices as [in, out], and nanoGPT and GGUF as [out, in].
  const bool isTransposed = model.shapeOf(block + qkv, 2)[0] == width;
  const auto &up = model.shapeOf(block + pick(".mlp.c_fc.weight", ".ffn_up.weight"), 2);
  const int64_t positions =
      model.shapeOf(*trunk + pick("wpe.weight", "position_embd.weight"), 2)[0];
  draft.set("hidden", std::to_string(up[isTransposed ? 1 : 0]));
  draft.set("positions", std::to_string(positions));
  setHeads(draft, model.number(pick("n_head", "gpt2.attention.head_count")), width,
           std::gcd(width, kUsualHeadSize));
  draft.setOrGuess("epsilon",
                   model.number(pick("layer_norm_epsilon", "gpt2.attention.layer_norm_epsilon")),
                   1e-5);
  draft.setNumber("embedding_dropout", model.number("embd_pdrop").value_or(0));
  draft.setNumber("attention_dropout", model.number("attn_pdrop").value_or(0));
  draft.setNumber("residual_dropout", model.number("resid_pdrop").value_or(0));

  const std::optional<std::string> activation = model.text("activation_function");
  const std::string usual = isGguf || isTransposed ? "gelu_new" : "gelu";
  draft.addActivation(activation.value_or(usual));
  if (!activation && !isGguf)
    draft.guesses.emplace_back("the function `activate`");
  draft.add(parts::gpt2_attention);
  if (!isGguf) {
    draft.setFlag("has_biases", model.has(block + ".attn.c_attn.bias"));
    draft.setFlag("scales_scores", model.number("scale_attn_weights").value_or(1) != 0);
    draft.setFlag("scales_by_depth",
                  model.number("scale_attn_by_inverse_layer_idx").value_or(0) != 0);
    draft.add(isTransposed ? parts::gpt2_transposed : parts::gpt2_linear);
  }
  draft.add(isGguf ? parts::gpt2_gguf : parts::gpt2);
  addNet(draft, model, layout, std::min(positions, kSampleContext));
  return draft;
}

std::optional<Draft> draftLlama(const Published &model) {
  const bool isGguf = model.isGguf();
  const auto pick = [&](const char *plain, const char *gguf) { return isGguf ? gguf : plain; };
  const char *gate = pick(".mlp.gate_proj.weight", ".ffn_gate.weight");
  const std::string blocks = pick("layers.", "blk.");
  const std::optional<std::string> trunk = model.prefixOf(blocks + "0" + gate);
  if (!trunk)
    return std::nullopt;
  model.requireKind(pick("model_type", "general.architecture"), "llama");
  const Layout layout{*trunk, pick("embed_tokens", "token_embd"), blocks};
  const std::string block = *trunk + blocks + "0";

  Draft draft("Llama");
  const int64_t width = setSizes(draft, model, layout, gate);
  const std::string query = block + pick(".self_attn.q_proj", ".attn_q");
  const int64_t queryWidth = model.shapeOf(query + ".weight", 2)[0];
  const int64_t keyWidth =
      model.shapeOf(block + pick(".self_attn.k_proj.weight", ".attn_k.weight"), 2)[0];
  draft.set("hidden", std::to_string(model.shapeOf(block + gate, 2)[0]));
  draft.set("query_width", std::to_string(queryWidth));
  draft.set("key_width", std::to_string(keyWidth));

  // Older files tell the size of a head by its rates. The published models from 3B on have 128.
  const std::string rates = block + ".self_attn.rotary_emb.inv_freq";
  const int64_t usualSize = model.has(rates) ? 2 * model.shapeOf(rates, 1)[0]
                                             : std::gcd(std::gcd(queryWidth, keyWidth),
                                                        width >= 3072 ? 128 : kUsualHeadSize);
  const int64_t headSize =
      setHeads(draft, model.number(pick("num_attention_heads", "llama.attention.head_count")),
               queryWidth, usualSize);
  draft.setOrGuess("epsilon",
                   model.number(pick("rms_norm_eps", "llama.attention.layer_norm_rms_epsilon")),
                   1e-5);
  draft.setNumber("attention_dropout", model.number("attention_dropout").value_or(0));
  draft.setFlag("attention_biases", model.has(query + ".bias"));
  draft.setFlag("hidden_biases", model.has(block + pick(".mlp.gate_proj.bias", ".ffn_gate.bias")));
  if (isGguf)
    draft.setFlag("stores_rate_divisors", model.has(*trunk + "rope_freqs.weight"));
  draft.addActivation(model.text("hidden_act").value_or("silu"));
  setRotation(draft, model, headSize);
  draft.add(isGguf ? parts::llama_gguf : parts::llama);
  addNet(draft, model, layout, kSampleContext);
  return draft;
}

} // namespace voltaic::extract
