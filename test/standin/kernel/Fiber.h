// A call stack that gives up the processor only when it chooses to.
#pragma once

#include <cstddef>

namespace voltaic::standin {

class Fiber {
public:
  /// `body` starts at the first `resume`, and must never return.
  explicit Fiber(void (*body)());
  /// Abandons the body wherever it is, without unwinding.
  ~Fiber();
  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;

  /// Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

private:
  static void start(Fiber *fiber);

  void (*body)();
  std::byte *stack;
  /// Where the side that is not running stopped.
  void *stackPointer;
  const void *callerStack = nullptr;
  size_t callerStackBytes = 0;
};

} // namespace voltaic::standin
