// The ways in which `--tune` tries departing from the cost model. None can change a result.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace voltaic::cpu {

struct Tactic {
  std::string_view name;
  /// A factor on the number of tiles in the launch.
  double tiles = 1;
  /// A factor on the cache size that blocks are cut for.
  double cache = 1;
  /// Whether to interchange the loops over a block's rows and columns.
  bool interchangesLoops = false;
  /// Rows to leave out of a contraction's microtile.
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
    Tactic{.name = "the other walk", .interchangesLoops = true},
    Tactic{.name = "shorter register tiles", .fewerRows = 1},
    Tactic{.name = "no prefetching", .prefetches = false},
};

} // namespace voltaic::cpu
