#include "test/standin/kernel/Order.h"

#include "test/standin/Settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace voltaic::standin {
namespace {

std::optional<uint64_t> seedOf(std::string_view name) {
  constexpr std::string_view kPrefix = "shuffle:";
  if (!name.starts_with(kPrefix))
    return std::nullopt;
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), seed);
  return error == std::errc() && end == name.end() ? std::optional(seed) : std::nullopt;
}

} // namespace

Order::Order(uint64_t turn) : kind(static_cast<Kind>(turn % 3)) {
  const std::string_view chosen = textSetting("ORDER");
  if (chosen == "ascending")
    kind = Kind::Ascending;
  else if (chosen == "descending")
    kind = Kind::Descending;
  else if (chosen == "shuffle" || seedOf(chosen))
    kind = Kind::Shuffled;
  else if (!chosen.empty())
    rejectSetting("ORDER", "`ascending`, `descending`, `shuffle` or `shuffle:SEED`");
  seed = seedOf(chosen).value_or(turn);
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
