// The work that streams hold. None of it runs until the host waits.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <set>

namespace voltaic::standin {

/// A point in time: for each stream, the serial number of its last work that comes before.
using Clock = std::map<uint64_t, uint64_t>;

struct Stream {
  Stream();
  /// Later work also comes after all that `other` does.
  void follow(const Clock &other);

  uint64_t id;
  Clock clock;
};

struct Work {
  std::function<void()> run;
  /// The allocations and modules that must live until it has run.
  std::set<const void *> uses = {};
};

class Queue {
public:
  void submit(Stream &stream, Work work);

  bool hasReached(const Clock &clock) const;
  /// Stops as soon as it can, so the host sees nothing that it has not waited for.
  void runUntil(const Clock &clock);
  /// The point after all work.
  Clock end() const;

  bool uses(const void *resource) const;

private:
  struct Pending {
    Work work;
    uint64_t serial;
    Clock after;
  };

  /// Streams with no work have no entry.
  std::map<uint64_t, std::deque<Pending>> pending;
  uint64_t lastSerial = 0;
  std::mt19937 random;
};

} // namespace voltaic::standin
