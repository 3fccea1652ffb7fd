// Turns signals into a request to stop at the end of a step.
#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace voltaic::rt {

/// While it lives, SIGINT and SIGTERM only ask to stop. A request that comes as a run completes is
/// left for the process's next run.
class Interrupts {
public:
  Interrupts() {
    struct sigaction action{};
    action.sa_handler = [](int) { raised = true; };
    // A repeated signal must not kill the save: `timeout` sends one to the process and one to its
    // group.
    action.sa_flags = SA_RESTART;
    for (size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals[index], &action, &previous[index]);
  }
  ~Interrupts() {
    for (size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals[index], &previous[index], nullptr);
  }
  Interrupts(const Interrupts &) = delete;
  Interrupts &operator=(const Interrupts &) = delete;

  static bool requested() { return raised.load(std::memory_order_relaxed); }
  /// Returns whether a stop was requested, and clears the request.
  bool take() { return raised.exchange(false); }

private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM};
  static inline std::atomic<bool> raised;
  std::array<struct sigaction, kSignals.size()> previous{};
};

} // namespace voltaic::rt
