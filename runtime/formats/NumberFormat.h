// The forms in which safetensors and GGUF files hold numbers.
#pragma once

#include "runtime/support/Shape.h"

namespace voltaic::rt {

struct NumberFormat {
  /// The name that both kinds of file use, such as `BF16`.
  std::string_view name;
  /// The format's number in GGUF, or -1.
  int64_t ggufType;
  bool isInSafetensors;
  /// Quantised numbers come in blocks that share a scale. Other formats have blocks of one.
  uint64_t blockElements;
  uint64_t blockBytes;
  /// The type that the numbers are decoded to.
  schema::DType type = schema::DType::F32;
  /// Decodes `count` elements from whole blocks, and returns whether all of them fit `type`. It is
  /// null for a format that can only be listed.
  bool (*decode)(const uint8_t *blocks, size_t count, void *to) = nullptr;

  /// The size of a tensor in a file. Throws unless its rows consist of whole blocks.
  uint64_t bytesFor(std::span<const int64_t> shape) const;
};

/// These give null for a format that is not known.
const NumberFormat *findSafetensorsFormat(std::string_view name);
const NumberFormat *findGgufFormat(uint32_t type);

/// The format in which tensors of that type are written. It is named like the type.
const NumberFormat &safetensorsFormatOf(schema::DType type);

} // namespace voltaic::rt
