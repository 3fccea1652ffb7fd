// How a launcher may run a tile in pieces, so that no thread holds a long one as a launch ends.
//
// A kernel can halve its tile up to `kMaxHalvings` times, and the launch says how often. With two
// halvings, a tile has the pieces 0 to 3, and a call computes all four, 0 and 1, 2 and 3, or any
// one. A launcher that knows nothing of this passes plain tile numbers, which mean whole tiles.
#pragma once

#include <cstdint>

namespace voltaic::schema {

inline constexpr uint32_t kMaxHalvings = 4;

/// The `site` of a `voltaic_launch_t` has the number of halvings from this bit on.
inline constexpr uint32_t kHalvingsBit = 28;

/// From these bits on, the `tile` of a `voltaic_kernel_t` counts the pieces that the call leaves
/// out at the front of the tile, and at its back. The tile's number is below them.
inline constexpr uint32_t kPiecesBeforeBit = 32;
inline constexpr uint32_t kPiecesAfterBit = 40;

/// The `tile` for `count` pieces from `first` on, where pieces are numbered through the launch.
/// `count` is a power of two that divides `first`, and is no more than a tile.
constexpr int64_t tileOfPieces(uint32_t first, uint32_t count, uint32_t halvings) {
  const int64_t pieces = int64_t{1} << halvings;
  const int64_t before = first & (pieces - 1);
  return first >> halvings | before << kPiecesBeforeBit |
         (pieces - before - count) << kPiecesAfterBit;
}

} // namespace voltaic::schema
