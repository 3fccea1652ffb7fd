// What GPT-2 and Llama share: an embedding of tokens, a stack of blocks, and a head.
#pragma once

#include "compiler/driver/extract/Draft.h"

namespace voltaic::extract {

/// The length of the rows that `infer` takes until the user changes it.
constexpr int64_t kSampleContext = 32;

/// Where a language model's parts are. The paths end in dots, as `Members` has them.
struct Layout {
  std::string trunk;
  std::string tokens;
  std::string blocks;
};

struct Sizes {
  int64_t vocab, width, depth;
};

/// Sets `vocab`, `width` and `depth`. `inBlock` ends the name of a tensor that every block has.
Sizes setSizes(Draft &draft, const Pretrained &model, const Layout &layout, const char *inBlock);

/// Sets `heads`, and returns the width of one head.
int64_t setHeads(Draft &draft, double heads, int64_t width);

/// Returns a setting. If it is absent, a config of transformers implies `byDefault`, and any other
/// source of settings makes this throw.
double statedOrDefault(const Pretrained &model, const std::string &key, double byDefault);

/// Throws unless each token sees just those before it, in a model that has no encoder.
void requireCausalDecoder(const Pretrained &model, const std::string &architecture);

/// Adds `net` and its sample dataset. `isTiedByDefault` is the default of `tie_word_embeddings`.
void addNet(Draft &draft, const Pretrained &model, const Layout &layout, int64_t context,
            bool isTiedByDefault);

} // namespace voltaic::extract
