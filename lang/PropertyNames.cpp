#include "lang/PropertyNames.h"

#include <algorithm>
#include <map>

namespace voltaic::lang {

const std::vector<std::string> &propertiesOf(std::string_view block) {
  static const std::map<std::string_view, std::vector<std::string>> kProperties{
      {"dataset",
       {"type",     "source",      "test_source",  "label_col",       "num_classes", "shape",
        "rows",     "batch",       "val_split",    "shuffle",         "context",     "inputs",
        "targets",  "test_inputs", "test_targets", "target_cols",     "ignore_cols", "id_cols",
        "horizon",  "standardize", "augment",      "text_col",        "tokenizer",   "buckets",
        "truncate", "dedup",       "shift_labels", "standardize_axis"}},
      {"model",
       {"layers", "activation", "dropout", "layernorm", "optimizer", "seed", "use", "precision",
        "memory"}},
      {"train", {"epochs",           "steps",        "batch",        "loss",
                 "metrics",          "optimizer",    "lr",           "seed",
                 "device",           "freeze",       "eval_every",   "log_every",
                 "checkpoint_every", "on_nonfinite", "clip_grad",    "gradient_accumulation",
                 "early_stopping",   "lr_schedule",  "weight_decay", "warmup_steps",
                 "precision",        "memory",       "dedup",        "drop_last",
                 "keep_fp32"}}};
  static const std::vector<std::string> kNone;
  const auto found = kProperties.find(block);
  return found == kProperties.end() ? kNone : found->second;
}

std::string propertyMeantBy(std::string_view word) {
  static const std::map<std::string_view, std::vector<std::string_view>> kOtherNames{
      {"batch", {"batch_size", "batchsize", "bs"}},
      {"clip_grad", {"clip", "clip_norm", "clipnorm", "grad_clip", "max_grad_norm"}},
      {"context", {"block_size", "context_length", "seq_len", "window"}},
      {"early_stopping", {"early_stop", "patience"}},
      {"epochs", {"max_epochs", "n_epochs", "num_epochs", "num_train_epochs"}},
      {"gradient_accumulation", {"accumulation", "grad_accum", "gradient_accumulation_steps"}},
      {"ignore_cols", {"drop_cols", "exclude", "ignore", "ignore_columns"}},
      {"keep_fp32", {"fp32", "fp32_layers", "keep_in_fp32"}},
      {"label_col", {"label", "label_column", "labels"}},
      {"length", {"max_length", "max_new_tokens", "max_tokens"}},
      {"loss", {"criterion", "loss_fn", "loss_function"}},
      {"lr", {"learn_rate", "learning_rate", "learningrate"}},
      {"lr_schedule", {"lr_scheduler", "schedule", "scheduler"}},
      {"num_classes", {"classes", "n_classes", "num_labels"}},
      {"optimizer", {"opt", "optim"}},
      {"precision", {"amp", "autocast", "dtype", "mixed_precision"}},
      {"seed", {"random_seed", "random_state"}},
      {"source", {"csv", "data", "data_path", "file", "filename", "path", "train_file"}},
      {"standardize", {"normalise", "normalize"}},
      {"steps", {"iterations", "max_iter", "max_steps", "num_steps"}},
      {"target_cols", {"target", "target_column", "target_columns"}},
      {"temperature", {"temp"}},
      {"test_source", {"test", "test_file", "test_path"}},
      {"val_split", {"split", "test_size", "test_split", "valid_split", "validation_split"}},
      {"warmup_steps", {"num_warmup_steps", "warmup"}},
      {"weight_decay", {"l2", "wd"}}};
  const auto found = std::ranges::find_if(
      kOtherNames, [&](const auto &entry) { return std::ranges::count(entry.second, word) != 0; });
  return std::string(found == kOtherNames.end() ? word : found->first);
}

} // namespace voltaic::lang
