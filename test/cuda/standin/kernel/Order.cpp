#include "test/cuda/standin/kernel/Order.h"

#include "test/cuda/standin/Settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace voltaic::standin {

Order::Order(uint64_t turn) : kind(static_cast<Kind>(turn % 3)), seed(turn) {
  constexpr std::string_view kShuffle = "shuffle:";
  const std::string_view chosen = textSetting("ORDER");
  if (chosen == "ascending") {
    kind = Kind::Ascending;
  } else if (chosen == "descending") {
    kind = Kind::Descending;
  } else if (chosen == "shuffle") {
    kind = Kind::Shuffled;
  } else if (chosen.starts_with(kShuffle) && chosen != kShuffle &&
             std::from_chars(chosen.begin() + kShuffle.size(), chosen.end(), seed).ptr ==
                 chosen.end()) {
    kind = Kind::Shuffled;
  } else if (!chosen.empty()) {
    rejectSetting("ORDER", "`ascending`, `descending`, `shuffle` or `shuffle:SEED`");
  }
  random.seed(seed);
}

void Order::arrange(std::span<unsigned> indices) {
  std::iota(indices.begin(), indices.end(), 0);
  if (kind == Kind::Descending)
    std::ranges::reverse(indices);
  if (kind == Kind::Shuffled)
    std::ranges::shuffle(indices, random);
}

std::string Order::name() const {
  if (kind == Kind::Shuffled)
    return fmt::format("shuffle:{}", seed);
  return kind == Kind::Ascending ? "ascending" : "descending";
}

} // namespace voltaic::standin
