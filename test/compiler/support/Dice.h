// Seeded draws that, unlike those of <random>'s distributions, are the same with every library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <utility>

namespace voltaic::testing {

class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  uint64_t next() { return engine(); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(next() % limit); }
  /// Includes both ends.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool oneIn(int64_t count) { return below(count) == 0; }

  float uniform(double low, double high) {
    return static_cast<float>(low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53);
  }

  template <typename Range>
  auto pick(const Range &choices) {
    return std::begin(choices)[below(std::ssize(choices))];
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <typename Range>
  void shuffle(Range &items) {
    for (int64_t count = std::ssize(items); count > 1; --count)
      std::swap(items[count - 1], items[below(count)]);
  }

private:
  std::mt19937_64 engine;
};

} // namespace voltaic::testing
