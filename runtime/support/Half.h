// Decodes IEEE 754 numbers of 16 bits.
#pragma once

#include <bit>
#include <cstdint>

namespace voltaic::rt {

struct Half {
  explicit operator float() const {
    const uint32_t exponent = bits >> 10 & 31;
    const uint32_t fraction = bits & 1023;
    const uint32_t widened = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    const float size = exponent == 0 ? fraction * 0x1p-24F : std::bit_cast<float>(widened);
    return (bits >> 15) != 0 ? -size : size;
  }
  explicit operator double() const { return static_cast<float>(*this); }

  uint16_t bits;
};

} // namespace voltaic::rt
