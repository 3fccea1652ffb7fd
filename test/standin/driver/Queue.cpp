#include "test/standin/driver/Queue.h"

#include "test/standin/driver/Handles.h"

#include <algorithm>

namespace voltaic::standin {

Stream::Stream() : id(nextHandleNumber()) {}

void Stream::follow(const Clock &other) {
  for (const auto &[stream, serial] : other)
    clock[stream] = std::max(clock[stream], serial);
}

void Queue::submit(Stream &stream, Work work) {
  pending[stream.id].push_back({std::move(work), ++lastSerial, stream.clock});
  stream.clock[stream.id] = lastSerial;
}

bool Queue::hasReached(const Clock &clock) const {
  return std::ranges::none_of(pending, [&](const auto &stream) {
    const auto last = clock.find(stream.first);
    return last != clock.end() && stream.second.front().serial <= last->second;
  });
}

void Queue::runUntil(const Clock &clock) {
  // Holding back all that is not needed shows a read that does not wait for its write. Letting it
  // overtake shows a write that does not wait for a read. Each wait does one or the other.
  const bool mayOvertake = random() % 2 == 0;
  // Taking the newest work first undoes most of the order in which the host gave it.
  const bool newestFirst = random() % 4 != 0;

  while (!hasReached(clock)) {
    auto chosen = pending.end();
    uint64_t bestRank = 0;
    for (auto stream = pending.begin(); stream != pending.end(); ++stream) {
      const Pending &next = stream->second.front();
      const bool needed = clock.contains(stream->first) && next.serial <= clock.at(stream->first);
      const uint64_t rank = newestFirst ? next.serial : random();
      if ((needed || mayOvertake) && hasReached(next.after) && rank >= bestRank) {
        chosen = stream;
        bestRank = rank;
      }
    }
    const Work work = std::move(chosen->second.front().work);
    chosen->second.pop_front();
    if (chosen->second.empty())
      pending.erase(chosen);
    work.run();
  }
}

Clock Queue::end() const {
  Clock clock;
  for (const auto &[stream, works] : pending)
    clock[stream] = works.back().serial;
  return clock;
}

bool Queue::uses(const void *resource) const {
  return std::ranges::any_of(pending, [&](const auto &stream) {
    return std::ranges::any_of(
        stream.second, [&](const Pending &item) { return item.work.uses.contains(resource); });
  });
}

} // namespace voltaic::standin
