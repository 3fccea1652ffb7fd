// What a weights file, and the config.json beside it, tell of a model.
#pragma once

#include "runtime/formats/Listing.h"

#include <optional>
#include <set>

namespace voltaic::extract {

/// The fields of any config of transformers that concern only its tokenizer, its generation of
/// text, its storage or its history, as patterns for `requireAllKnown`.
inline constexpr const char *kBookkeepingOfTransformers =
    "_* name_or_path *_version unsloth* transformers.js_config.* dtype torch_dtype torchscript "
    "use_bfloat16 tf_legacy_loss id2label.* label2id.* num_labels problem_type finetuning_task "
    "task_specific_params.* tokenizer_class prefix *_token_id *_token_id.* *_token_ids.* "
    "initializer_range use_cache return_dict output_* gradient_checkpointing attn_implementation "
    "chunk_size_feed_forward is_decoder tie_encoder_decoder tie_word_embeddings "
    "max_length min_length do_sample early_stopping num_beams num_beam_groups temperature top_k "
    "top_p typical_p *_penalty *_penalty.* *no_repeat_ngram_size bad_words_ids.* "
    "*suppress_tokens.* "
    "num_return_sequences return_dict_in_generate remove_invalid_values ";

class Pretrained {
public:
  /// Throws if there is a config.json that cannot be read.
  explicit Pretrained(const rt::Listing &listing);

  bool isGguf() const { return listing.isGguf; }
  const std::vector<rt::ListedTensor> &tensors() const { return listing.tensors; }
  bool has(const std::string &tensor) const { return find(tensor) != nullptr; }
  /// Throws unless the tensor is there, with so many axes and some elements.
  const std::vector<int64_t> &shapeOf(const std::string &tensor, size_t rank) const;
  /// Returns what precedes `ending` in the first name that has it: nothing, or a path and its dot.
  std::optional<std::string> prefixOf(const std::string &ending) const;
  /// How many of `BEFORE0AFTER`, `BEFORE1AFTER` and so on are tensors.
  int64_t countNumbered(const std::string &before, const std::string &after) const;
  bool areCopies(const std::string &first, const std::string &second) const;

  /// Whether there is GGUF's metadata or a config.json.
  bool hasSettings() const { return isGguf() || hasConfig; }
  /// Where the settings are, for messages.
  const std::string &settingsOrigin() const { return origin; }
  /// Whether the key of some setting starts with `prefix`.
  bool hasGroup(const std::string &prefix) const;
  /// Read a setting from GGUF's metadata or config.json, whose nested keys are joined by dots, and
  /// throw if it is of the other type. `requireAllKnown` then passes it, so the caller must obey
  /// it.
  std::optional<double> number(const std::string &key) const;
  std::optional<std::string> text(const std::string &key) const;
  /// Throws unless the number is absent or above 0.
  std::optional<double> positive(const std::string &key) const;
  /// Throws unless the number is absent or a probability below 1.
  std::optional<double> dropoutRate(const std::string &key) const;

  /// Each of these throws if the setting is there, and says something else.
  void requireKind(const std::string &key, std::string_view expected) const;
  void requireText(const std::string &key, const std::vector<std::string_view> &supported) const;
  void requireNumber(const std::string &key, double supported) const;
  void requireSize(const std::string &key, int64_t inTensors) const;

  /// Throws, naming them, if there are settings that nothing has asked for, other than those that
  /// match one of the shell patterns in `harmless`, which are separated by spaces.
  void requireAllKnown(const std::string &harmless) const;

private:
  const rt::Tensor *find(const std::string &tensor) const;
  template <typename Value>
  std::optional<Value> setting(const std::string &key, std::string_view kind) const;

  const rt::Listing &listing;
  rt::Metadata settings;
  std::string origin;
  bool hasConfig = false;
  mutable std::set<std::string> asked;
};

} // namespace voltaic::extract
