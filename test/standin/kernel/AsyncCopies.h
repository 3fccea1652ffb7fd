// The copies that one thread has started with `cp.async`. Each arrives as late as it may, and its
// destination holds garbage from the start. So a wait or a barrier that is missing gives wrong
// bits.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace voltaic::standin {

class AsyncCopies {
public:
  static constexpr size_t kMaxBytes = 16;

  /// `to` holds what is to be copied, which this takes away until the copy arrives.
  void start(std::span<std::byte> to);
  /// Makes a group of the copies that are in none.
  void commit() { ++groups; }
  /// Completes all groups but the last `pending`.
  void wait(size_t pending);

private:
  struct Copy {
    std::span<std::byte> to;
    std::array<std::byte, kMaxBytes> bytes;
    size_t group;
  };

  std::vector<Copy> copies;
  size_t groups = 0;
};

} // namespace voltaic::standin
