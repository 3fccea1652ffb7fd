// Threefry-2x32 with 20 rounds, and keys that split as JAX's partitionable ones do.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace voltaic::rt {

using Key = std::array<uint32_t, 2>;

constexpr Key threefry(Key key, Key counter) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const uint32_t schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDAU};
  uint32_t first = counter[0] + schedule[0];
  uint32_t second = counter[1] + schedule[1];
  for (uint32_t group = 1; group <= 5; ++group) {
    for (int rotation : kRotations[(group - 1) % 2]) {
      first += second;
      second = std::rotl(second, rotation) ^ first;
    }
    first += schedule[group % 3];
    second += schedule[(group + 1) % 3] + group;
  }
  return {first, second};
}

/// Equals `jax.random.key(seed)`.
constexpr Key keyFromSeed(uint64_t seed) {
  return {static_cast<uint32_t>(seed >> 32), static_cast<uint32_t>(seed)};
}

/// Equals `jax.random.split(key, n)[index]`, for any n.
constexpr Key split(Key key, uint64_t index) { return threefry(key, keyFromSeed(index)); }

/// Element `index` of `jax.random.bits(key)`. A key is either split or drawn from, never both.
constexpr uint32_t randomBits(Key key, uint64_t index) {
  const Key words = split(key, index);
  return words[0] ^ words[1];
}

/// What a seed is used for. The numbers are part of the numerics contract.
enum class Stream { Weights = 0, Evaluation = 1, Data = 2, Order = 3, Training = 4, Sampling = 5 };

constexpr Key streamKey(int64_t seed, Stream stream) {
  return split(keyFromSeed(static_cast<uint64_t>(seed)), static_cast<uint64_t>(stream));
}

} // namespace voltaic::rt
