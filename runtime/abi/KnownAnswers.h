// How the known-answer program is packed and its results compared, for compiler and runtime alike.
#pragma once

#include "schema/known_answers_generated.h"

#include <zlib.h>

#include <span>
#include <string>
#include <vector>

namespace voltaic::schema {

/// Gives the FlatBuffer's size as a u32, and then the FlatBuffer compressed with zlib.
inline std::string packKnownAnswers(const KnownAnswersT &known) {
  flatbuffers::FlatBufferBuilder buffer;
  FinishKnownAnswersBuffer(buffer, KnownAnswers::Pack(buffer, &known));
  const uint32_t size = buffer.GetSize();
  uLongf length = compressBound(size);
  std::string packed(sizeof size + length, '\0');
  std::memcpy(packed.data(), &size, sizeof size);
  if (compress(reinterpret_cast<Bytef *>(&packed[sizeof size]), &length, buffer.GetBufferPointer(),
               size) != Z_OK)
    throw std::bad_alloc();
  return packed.substr(0, sizeof size + length);
}

/// Undoes `packKnownAnswers`. The result is empty if `packed` is damaged.
inline std::vector<uint8_t> inflateKnownAnswers(std::string_view packed) {
  constexpr uint32_t kMaxBytes = 32 << 20;
  uint32_t size = 0;
  if (packed.copy(reinterpret_cast<char *>(&size), sizeof size) != sizeof size || size > kMaxBytes)
    return {};
  packed.remove_prefix(sizeof size);
  std::vector<uint8_t> buffer(size);
  uLongf length = size;
  const int result = uncompress(buffer.data(), &length,
                                reinterpret_cast<const Bytef *>(packed.data()), packed.size());
  buffer.resize(result == Z_OK ? length : 0);
  return buffer;
}

/// `pattern` must not be empty.
inline std::vector<uint32_t> repeatPattern(std::span<const uint32_t> pattern, size_t count) {
  std::vector<uint32_t> words(count);
  for (size_t index = 0; index < count; ++index)
    words[index] = pattern[index % pattern.size()];
  return words;
}

/// The numerics contract leaves a NaN's sign and payload open, so all NaNs get one pattern.
inline void equateNans(std::span<uint32_t> floats) {
  constexpr uint32_t kMagnitude = 0x7fffffff;
  constexpr uint32_t kInfinity = 0x7f800000;
  for (uint32_t &word : floats)
    if ((word & kMagnitude) > kInfinity)
      word = kMagnitude;
}

} // namespace voltaic::schema
