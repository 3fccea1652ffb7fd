// The ways in which `--tune` tries departing from the cost model. None can change a result.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace voltaic::cpu {

struct Tactic {
  std::string_view name;
  /// Times the number of tiles that the launch would have.
  double tiles = 1;
  /// Times the cache that blocks are cut for.
  double cache = 1;
  /// Whether a block is walked along the other dimension first.
  bool turnsWalk = false;
  /// Rows to leave out of a contraction's register tile.
  int64_t fewerRows = 0;
  bool prefetches = true;
};

/// The first is the cost model's own choice.
inline constexpr std::array kTactics{
    Tactic{.name = "as estimated"},
    Tactic{.name = "fewer tiles", .tiles = 0.25},
    Tactic{.name = "more tiles", .tiles = 3},
    Tactic{.name = "larger blocks", .tiles = 0.25, .cache = 2},
    Tactic{.name = "smaller blocks", .cache = 0.25},
    Tactic{.name = "the other walk", .turnsWalk = true},
    Tactic{.name = "shorter register tiles", .fewerRows = 1},
    Tactic{.name = "no prefetching", .prefetches = false},
};

} // namespace voltaic::cpu
