// The driver's functions for streams and events.
#include "test/standin/driver/Call.h"
#include "test/standin/driver/Counts.h"

namespace voltaic::standin {

Result cuStreamCreate(StreamHandle *stream, unsigned flags) {
  return callInContext([&](Context &context) {
    requireFlags(flags, kStreamNonBlocking);
    required(stream) = context.streams.add();
  });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return callInContext([&](Context &context) { context.streams.remove(stream); });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return callInContext([&](Context &context) {
    ++counts().synchronizations;
    context.waitFor(context.stream(stream).clock);
  });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned flags) {
  return callInContext([&](Context &context) {
    requireFlags(flags, 0);
    context.stream(stream).follow(context.events[event].clock);
  });
}

Result cuEventCreate(EventHandle *event, unsigned flags) {
  return callInContext([&](Context &context) {
    constexpr unsigned kSleepWhileWaiting = 1;
    requireFlags(flags, kSleepWhileWaiting | kEventWithoutTiming);
    required(event) = context.events.add(Event{.hasTiming = !(flags & kEventWithoutTiming)});
  });
}

Result cuEventDestroy_v2(EventHandle event) {
  return callInContext([&](Context &context) { context.events.remove(event); });
}

Result cuEventRecord(EventHandle eventHandle, StreamHandle streamHandle) {
  return callInContext([&](Context &context) {
    Event &event = context.events[eventHandle];
    Stream &stream = context.stream(streamHandle);
    event.time = std::make_shared<Event::Time>();
    context.queue.submit(stream, {[time = event.time] { *time = Event::Time::clock::now(); }});
    event.clock = stream.clock;
  });
}

Result cuEventSynchronize(EventHandle event) {
  return callInContext([&](Context &context) {
    ++counts().synchronizations;
    context.waitFor(context.events[event].clock);
  });
}

Result cuEventElapsedTime(float *milliseconds, EventHandle startHandle, EventHandle endHandle) {
  return callInContext([&](Context &context) {
    const Event &start = context.events[startHandle];
    const Event &end = context.events[endHandle];
    if (!start.hasTiming || !end.hasTiming)
      fail(kInvalidHandle, "an event was created without timing");
    if (!start.time || !end.time)
      fail(kInvalidHandle, "an event was never recorded");
    if (!context.queue.hasReached(start.clock) || !context.queue.hasReached(end.clock))
      throw Failure{kNotReady};
    required(milliseconds) =
        std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  });
}

} // namespace voltaic::standin
