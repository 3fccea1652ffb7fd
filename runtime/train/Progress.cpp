#include "runtime/train/Progress.h"

#include "runtime/support/Console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace voltaic::rt {
namespace {

using namespace std::chrono_literals;

constexpr auto kRedrawInterval = 100ms;
/// Without a terminal, a line is printed this often to show that a run with long epochs is alive.
constexpr auto kMaxSilence = 30s;
constexpr int64_t kMaxBarWidth = 30;

std::string formatDuration(int64_t seconds) {
  if (seconds < 3600)
    return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

int64_t terminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : 80;
}

/// The bar is narrower than the terminal, because a line that wraps cannot be redrawn.
std::string drawBar(int64_t step, int64_t total, const std::string &status) {
  const int64_t room = terminalColumns() - 1;
  const int64_t width = std::min(kMaxBarWidth, room - std::ssize(status) - 3);
  if (width <= 0)
    return status.substr(0, room);
  const int64_t filled = width * step / total;
  return fmt::format("[{}{}] {}", styled(std::string(filled, '='), "36"),
                     std::string(width - filled, ' '), status);
}

} // namespace

Progress::Progress(int64_t totalSteps, bool quiet)
    : totalSteps(totalSteps), quiet(quiet), terminal(stderrIsTerminal()) {}

void Progress::update(int64_t step, int64_t rowsDone, Clock::time_point now) {
  if (firstStep < 0) {
    firstStep = step;
    firstRows = rowsDone;
    began = lastShown = now;
  }
  if (quiet || now - lastShown < (terminal ? kRedrawInterval : kMaxSilence))
    return;
  lastShown = now;
  const double seconds = std::chrono::duration<double>(now - began).count();
  const double secondsPerStep = seconds / static_cast<double>(step - firstStep);
  const std::string status =
      fmt::format("step {}/{}  {:.0f} rows/s  {} left", step, totalSteps,
                  static_cast<double>(rowsDone - firstRows) / seconds,
                  formatDuration(static_cast<int64_t>(secondsPerStep *
                                                      static_cast<double>(totalSteps - step))));
  if (terminal)
    fmt::print(stderr, "\r{}\033[K", drawBar(step, totalSteps, status));
  else
    fmt::print(stderr, "{}\n", status);
  barShown = terminal;
}

void Progress::line(std::string_view text) {
  if (quiet)
    return;
  clear();
  fmt::print(stderr, "{}\n", text);
  if (!terminal)
    lastShown = Clock::now();
}

void Progress::mute() {
  clear();
  quiet = true;
}

void Progress::clear() {
  if (barShown)
    std::fputs("\r\033[K", stderr);
  barShown = false;
}

} // namespace voltaic::rt
