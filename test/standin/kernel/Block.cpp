#include "test/standin/kernel/Block.h"

#include "test/standin/Failure.h"
#include "test/standin/kernel/AsyncCopies.h"
#include "test/standin/kernel/Collective.h"
#include "test/standin/kernel/Fiber.h"
#include "test/standin/kernel/Matrix.h"

#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>

namespace voltaic::standin {
namespace {

enum class State { Ready, AtBarrier, AtCollective, Exited };

struct Thread {
  State state = State::Ready;
  /// Held from its start to its end.
  std::unique_ptr<Fiber> fiber;
  /// Where it stopped.
  int line = 0;
  CollectiveCall call{};
  unsigned result = 0;
  AsyncCopies copies;
};

std::string describe(const Thread &thread) {
  switch (thread.state) {
  case State::AtBarrier:
    return fmt::format("waits at __syncthreads on line {}", thread.line);
  case State::AtCollective:
    return fmt::format("waits at {} with mask {:#010x} on line {}", nameOf(thread.call.kind),
                       thread.call.mask, thread.line);
  default:
    return "has exited";
  }
}

template <typename Visit>
void forEachLane(unsigned mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1)
    visit(static_cast<unsigned>(std::countr_zero(mask)));
}

class Block {
public:
  Block(const Kernel &kernel, void *const *arguments, Order &order)
      : kernel(kernel), arguments(arguments), order(order),
        threads(standinCoordinates.blockSize.x) {}

  void run();

  /// Called on a thread's fiber. Returns when it is ready again.
  static Thread &stop(State state, int line);
  [[noreturn]] static void stopForGood(Failure fault);
  static Thread &runningThread() { return current->threads[standinCoordinates.thread.x]; }

private:
  using Warp = std::span<Thread>;

  static void runThreadsForever();
  void runWarp(Warp warp);
  void resume(Thread &thread);
  void checkCall(Warp warp, unsigned lane) const;
  void completeCollective(Warp warp, unsigned mask);
  bool passBarrier();

  size_t indexOf(const Thread &thread) const { return &thread - threads.data(); }
  template <typename... Arguments>
  [[noreturn]] void blame(const Thread &thread, fmt::format_string<Arguments...> format,
                          Arguments &&...values) const {
    standinCoordinates.thread.x = indexOf(thread);
    fail(kLaunchFailed, format, std::forward<Arguments>(values)...);
  }

  static inline Block *current = nullptr;
  /// The last one in is the first one out, so threads that never wait all use one warm stack.
  static inline auto &idleFibers = *new std::vector<std::unique_ptr<Fiber>>;

  const Kernel &kernel;
  void *const *arguments;
  Order &order;
  std::vector<Thread> threads;
  /// An exception cannot leave a fiber, so it waits here.
  std::optional<Failure> fault;
};

void Block::runThreadsForever() {
  while (true) {
    current->kernel.runThread(current->arguments);
    stop(State::Exited, 0);
  }
}

Thread &Block::stop(State state, int line) {
  Thread &thread = runningThread();
  thread.state = state;
  thread.line = line;
  thread.fiber->suspend();
  return runningThread();
}

void Block::stopForGood(Failure fault) {
  // The faulty line is usually in a helper, and says little without its callers.
  __sanitizer_print_stack_trace();
  current->fault = std::move(fault);
  stop(State::Exited, 0);
  __builtin_trap();
}

void Block::resume(Thread &thread) {
  if (!thread.fiber) {
    if (idleFibers.empty())
      idleFibers.push_back(std::make_unique<Fiber>(runThreadsForever));
    thread.fiber = std::move(idleFibers.back());
    idleFibers.pop_back();
  }
  standinCoordinates.thread.x = indexOf(thread);
  thread.fiber->resume();
  if (fault)
    throw std::move(*fault);
  if (thread.state == State::Exited)
    idleFibers.push_back(std::move(thread.fiber));
}

void Block::checkCall(Warp warp, unsigned lane) const {
  const Thread &thread = warp[lane];
  const CollectiveCall &call = thread.call;
  const auto reject = [&](const std::string &reason) {
    blame(thread, "it {}, {}", describe(thread), reason);
  };
  if (!(call.mask >> lane & 1))
    reject("which leaves out its own lane");
  if (static_cast<size_t>(std::bit_width(call.mask)) > warp.size())
    reject(fmt::format("but its warp has only {} lanes", warp.size()));
  if (call.width < 1 || call.width > kWarpSize || !std::has_single_bit<unsigned>(call.width))
    reject(fmt::format("but its width of {} is not a power of two up to 32", call.width));
  if (const unsigned source = sourceLane(call, lane); !(call.mask >> source & 1))
    reject(fmt::format("but it reads lane {}, which takes no part", source));
}

void Block::completeCollective(Warp warp, unsigned mask) {
  const Thread &first = warp[std::countr_zero(mask)];
  if (first.call.fragments) {
    WarpFragments lanes;
    forEachLane(mask, [&](unsigned lane) { lanes[lane] = warp[lane].call.fragments; });
    (first.call.kind == Collective::LoadMatrices ? loadMatrices : multiplyMatrices)(lanes);
  }
  unsigned votes = 0;
  forEachLane(mask, [&](unsigned lane) { votes |= unsigned(warp[lane].call.value != 0) << lane; });
  forEachLane(mask, [&](unsigned lane) {
    Thread &thread = warp[lane];
    thread.state = State::Ready;
    thread.result = first.call.kind == Collective::Ballot
                        ? votes
                        : warp[sourceLane(thread.call, lane)].call.value;
  });
}

void Block::runWarp(Warp warp) {
  std::array<unsigned, kWarpSize> buffer;
  const std::span lanes(buffer.data(), warp.size());
  order.arrange(lanes);

  unsigned waiting = 0;
  const auto absentLanes = [&](const CollectiveCall &call) {
    unsigned absent = call.mask & ~waiting;
    if (absent == 0)
      forEachLane(call.mask, [&](unsigned lane) {
        if (warp[lane].call.kind != call.kind || warp[lane].call.mask != call.mask)
          absent |= 1u << lane;
      });
    return absent;
  };

  for (auto next = lanes.begin(); next != lanes.end();) {
    const unsigned lane = *next++;
    Thread &thread = warp[lane];
    if (thread.state != State::Ready)
      continue;
    resume(thread);
    if (thread.state != State::AtCollective)
      continue;
    checkCall(warp, lane);
    waiting |= 1u << lane;
    if (absentLanes(thread.call) == 0) {
      completeCollective(warp, thread.call.mask);
      waiting &= ~thread.call.mask;
      next = lanes.begin();
    }
  }

  if (waiting != 0) {
    const Thread &stuck = warp[std::countr_zero(waiting)];
    const Thread &absent = warp[std::countr_zero(absentLanes(stuck.call))];
    blame(stuck, "it {}, but thread {} {}", describe(stuck), indexOf(absent), describe(absent));
  }
}

/// Returns false if all threads have exited instead.
bool Block::passBarrier() {
  const auto first = std::ranges::find(threads, State::AtBarrier, &Thread::state);
  if (first == threads.end())
    return false;
  for (const Thread &thread : threads)
    if (thread.state != State::AtBarrier || thread.line != first->line)
      blame(*first, "it {}, but thread {} {}", describe(*first), indexOf(thread), describe(thread));
  for (Thread &thread : threads)
    thread.state = State::Ready;
  return true;
}

void Block::run() {
  current = this;
  std::vector<unsigned> warps((threads.size() + kWarpSize - 1) / kWarpSize);
  do {
    order.arrange(warps);
    for (const size_t warp : warps) {
      const Warp rest = Warp(threads).subspan(warp * kWarpSize);
      runWarp(rest.first(std::min<size_t>(rest.size(), kWarpSize)));
    }
  } while (passBarrier());
}

} // namespace

void runBlock(const Kernel &kernel, void *const *arguments, Order &order) {
  Block(kernel, arguments, order).run();
}

Coordinates standinCoordinates;

void standinBarrier(int line) { Block::stop(State::AtBarrier, line); }

unsigned standinCollective(Collective kind, unsigned mask, unsigned value, int operand, int width,
                           int line) {
  Block::runningThread().call = {kind, mask, value, operand, width};
  return Block::stop(State::AtCollective, line).result;
}

void standinMatrices(Collective kind, Fragments *own, int line) {
  Block::runningThread().call = {kind, ~0U, 0, 0, kWarpSize, own};
  Block::stop(State::AtCollective, line);
}

void standinStartCopy(void *to, unsigned bytes) {
  Block::runningThread().copies.start({static_cast<std::byte *>(to), bytes});
}

void standinCommitCopies() { Block::runningThread().copies.commit(); }

void standinWaitForCopies(unsigned pending) { Block::runningThread().copies.wait(pending); }

void standinFailAssert(const char *condition, int line) {
  Block::stopForGood({kAssert, fmt::format("assertion `{}` failed on line {}", condition, line)});
}

void standinFailAlignment(const void *address, unsigned alignment) {
  Block::stopForGood(
      {kMisalignedAddress, fmt::format("{} is not aligned to {} bytes", address, alignment)});
}

} // namespace voltaic::standin
