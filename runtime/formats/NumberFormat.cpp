#include "runtime/formats/NumberFormat.h"

#include "runtime/support/Half.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

namespace voltaic::rt {
namespace {

/// The upper half of an f32.
struct BrainFloat {
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

struct Q8Block {
  static constexpr size_t kElements = 32;

  Half scale;
  std::array<int8_t, kElements> steps;
};

template <typename Stored>
Stored storedAt(const uint8_t *blocks, size_t index) {
  Stored value;
  std::memcpy(&value, blocks + index * sizeof value, sizeof value);
  return value;
}

template <typename Stored>
bool decodeFloats(const uint8_t *blocks, size_t count, void *to) {
  for (size_t index = 0; index < count; ++index) {
    const auto stored = storedAt<Stored>(blocks, index);
    const auto value = static_cast<float>(stored);
    if constexpr (std::is_same_v<Stored, double>)
      if (std::isinf(value) && !std::isinf(stored))
        return false;
    static_cast<float *>(to)[index] = value;
  }
  return true;
}

template <typename Stored>
bool decodeIntegers(const uint8_t *blocks, size_t count, void *to) {
  for (size_t index = 0; index < count; ++index) {
    if (!std::in_range<int32_t>(storedAt<Stored>(blocks, index)))
      return false;
    static_cast<int32_t *>(to)[index] =
        static_cast<int32_t>(int64_t(storedAt<Stored>(blocks, index)));
  }
  return true;
}

bool decodeBools(const uint8_t *blocks, size_t count, void *to) {
  std::transform(blocks, blocks + count, static_cast<int32_t *>(to),
                 [](uint8_t byte) { return byte != 0; });
  return true;
}

bool decodeQ8(const uint8_t *blocks, size_t count, void *to) {
  for (size_t first = 0; first < count; first += Q8Block::kElements) {
    const auto block = storedAt<Q8Block>(blocks, first / Q8Block::kElements);
    const auto scale = static_cast<float>(block.scale);
    for (size_t index = 0; index < Q8Block::kElements; ++index)
      static_cast<float *>(to)[first + index] = scale * block.steps[index];
  }
  return true;
}

template <typename Stored>
constexpr NumberFormat floatFormat(std::string_view name, int64_t ggufType) {
  return {name, ggufType, true, 1, sizeof(Stored), schema::DType::F32, decodeFloats<Stored>};
}

template <typename Stored>
constexpr NumberFormat integerFormat(std::string_view name, int64_t ggufType) {
  return {name, ggufType, true, 1, sizeof(Stored), schema::DType::I32, decodeIntegers<Stored>};
}

constexpr NumberFormat kNumberFormats[] = {
    floatFormat<float>("F32", 0),
    floatFormat<Half>("F16", 1),
    floatFormat<BrainFloat>("BF16", 30),
    floatFormat<double>("F64", 28),
    integerFormat<int8_t>("I8", 24),
    integerFormat<int16_t>("I16", 25),
    integerFormat<int32_t>("I32", 26),
    integerFormat<int64_t>("I64", 27),
    integerFormat<uint8_t>("U8", -1),
    integerFormat<uint16_t>("U16", -1),
    integerFormat<uint32_t>("U32", -1),
    integerFormat<uint64_t>("U64", -1),
    {"BOOL", -1, true, 1, 1, schema::DType::Bool, decodeBools},
    {"Q8_0", 8, false, Q8Block::kElements, sizeof(Q8Block), schema::DType::F32, decodeQ8},
    // The rest can be listed, but not read.
    {"F8_E4M3", -1, true, 1, 1},
    {"F8_E5M2", -1, true, 1, 1},
    {"F8_E8M0", -1, true, 1, 1},
    {"C64", -1, true, 1, 8},
    {"Q4_0", 2, false, 32, 18},
    {"Q4_1", 3, false, 32, 20},
    {"Q5_0", 6, false, 32, 22},
    {"Q5_1", 7, false, 32, 24},
    {"Q2_K", 10, false, 256, 84},
    {"Q3_K", 11, false, 256, 110},
    {"Q4_K", 12, false, 256, 144},
    {"Q5_K", 13, false, 256, 176},
    {"Q6_K", 14, false, 256, 210},
    {"IQ2_XXS", 16, false, 256, 66},
    {"IQ2_XS", 17, false, 256, 74},
    {"IQ3_XXS", 18, false, 256, 98},
    {"IQ1_S", 19, false, 256, 50},
    {"IQ4_NL", 20, false, 32, 18},
    {"IQ3_S", 21, false, 256, 110},
    {"IQ2_S", 22, false, 256, 82},
    {"IQ4_XS", 23, false, 256, 136},
    {"IQ1_M", 29, false, 256, 56},
    {"TQ1_0", 34, false, 256, 54},
    {"TQ2_0", 35, false, 256, 66},
    {"MXFP4", 39, false, 32, 17},
};

} // namespace

uint64_t NumberFormat::bytesFor(std::span<const int64_t> shape) const {
  const uint64_t count = elementCount(shape);
  if (const int64_t row = shape.empty() ? 1 : shape.back(); row % blockElements != 0)
    fail("its rows have {} numbers, but {} keeps them in blocks of {}", row, name, blockElements);
  return count / blockElements * blockBytes;
}

const NumberFormat *findSafetensorsFormat(std::string_view name) {
  const auto *found = std::ranges::find(kNumberFormats, name, &NumberFormat::name);
  return found != std::end(kNumberFormats) && found->isInSafetensors ? found : nullptr;
}

const NumberFormat &safetensorsFormatOf(schema::DType type) {
  return *std::ranges::find_if(kNumberFormats, [&](const NumberFormat &format) {
    return equalsIgnoringCase(format.name, schema::nameOf(type));
  });
}

const NumberFormat *findGgufFormat(uint32_t type) {
  const auto *found = std::ranges::find(kNumberFormats, int64_t{type}, &NumberFormat::ggufType);
  return found == std::end(kNumberFormats) ? nullptr : found;
}

} // namespace voltaic::rt
