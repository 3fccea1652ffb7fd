// The forms in which safetensors and GGUF files hold numbers.
#pragma once

#include "schema/manifest_generated.h"

#include <span>
#include <string_view>

namespace voltaic::rt {

struct NumberFormat {
  /// As both kinds of file spell it, such as `BF16`.
  std::string_view name;
  /// Its number in GGUF, or -1.
  int64_t ggufType;
  bool isInSafetensors;
  /// Quantised numbers come in blocks that share a scale. Any other is a block of its own.
  uint64_t blockElements;
  uint64_t blockBytes;
  /// What the numbers become.
  schema::DType type = schema::DType::F32;
  /// Fills `words` from whole blocks, and says whether every number fits `type`. Null for a format
  /// that can only be listed.
  bool (*decode)(const uint8_t *blocks, std::span<uint32_t> words) = nullptr;

  /// What a tensor takes in a file. Throws unless its rows are whole blocks.
  uint64_t bytesFor(std::span<const int64_t> shape) const;
};

/// These give null for a format that is not known.
const NumberFormat *findSafetensorsFormat(std::string_view name);
const NumberFormat *findGgufFormat(uint32_t type);

} // namespace voltaic::rt
