// Shows progress on stderr: lines and, on a terminal, a bar with the rate and the time left.
#pragma once

#include <chrono>
#include <string_view>

namespace voltaic::rt {

class Progress {
public:
  using Clock = std::chrono::steady_clock;

  Progress(int64_t totalSteps, bool quiet);
  ~Progress() { clear(); }

  /// This is cheap enough to call at every step.
  void update(int64_t step, int64_t rowsDone, Clock::time_point now);
  void line(std::string_view text);
  /// Removes the bar, and shows nothing from now on.
  void mute();

private:
  void clear();

  int64_t totalSteps;
  bool quiet;
  bool terminal;
  bool barShown = false;
  /// Rates are measured from the point at which this process began to train.
  int64_t firstStep = -1;
  int64_t firstRows = 0;
  Clock::time_point began, lastShown;
};

} // namespace voltaic::rt
