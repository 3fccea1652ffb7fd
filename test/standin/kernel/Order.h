// The order in which a launch runs what a GPU would run at once.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string>

namespace voltaic::standin {

class Order {
public:
  /// Follows VOLTAIC_STANDIN_ORDER, or else changes with `turn`. Any two threads change places
  /// between the ascending and the descending order, so every race is seen both ways.
  explicit Order(uint64_t turn);
  /// For work whose ascending order is the one that its author had in mind, and so shows nothing.
  static Order neverAscending(uint64_t turn) { return Order(turn + turn / 2 + 1); }

  /// Fills `indices` with 0, 1, 2 and so on, in this order. A shuffle is new each time.
  void arrange(std::span<unsigned> indices);

  /// The value of VOLTAIC_STANDIN_ORDER that repeats it.
  std::string name() const;

private:
  enum class Kind { Ascending, Descending, Shuffled };

  Kind kind;
  uint64_t seed;
  std::mt19937_64 random;
};

} // namespace voltaic::standin
