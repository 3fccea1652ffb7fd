#include "runtime/train/MetricsListener.h"

#include "runtime/support/Console.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <vector>

namespace voltaic::rt {
namespace {

using namespace std::chrono_literals;

/// Linux grants a pipe at most this much by default. If it refuses, the pipe has 64 KiB.
constexpr int kQueueBytes = 1 << 20;
constexpr auto kTimeToFinish = 5s;
constexpr auto kTimeToObey = 1s;

template <typename Condition>
bool waitUntil(std::chrono::steady_clock::time_point deadline, Condition holds) {
  while (!holds()) {
    if (std::chrono::steady_clock::now() >= deadline)
      return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

/// Returns 0 or an error number. The shell gets a process group of its own, so that it outlives a
/// Ctrl-C long enough to read the last lines, and can be stopped with all that it has started.
int spawnShell(std::string command, std::string variable, int input, pid_t &process) {
  std::vector<char *> environment{variable.data()};
  const std::string_view name = std::string_view(variable).substr(0, variable.find('=') + 1);
  for (char **entry = environ; *entry; ++entry)
    if (!std::string_view(*entry).starts_with(name))
      environment.push_back(*entry);
  environment.push_back(nullptr);
  std::string shell = "/bin/sh", flag = "-c";
  const std::array<char *, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  // The command's output goes to stderr, since our stdout is for results alone.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&process, shell.c_str(), &actions, &attributes, arguments.data(),
                                environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Counts the lines left unread in the pipe, which must have no writer left.
int64_t drainLines(int pipe) {
  int64_t lines = 0;
  std::array<char, 1 << 14> block{};
  for (ssize_t count = 0; (count = read(pipe, block.data(), block.size())) > 0;)
    lines += std::count(block.begin(), block.begin() + count, '\n');
  return lines;
}

} // namespace

MetricsListener::MetricsListener(std::string command, std::filesystem::path runFolder)
    : command(std::move(command)), runFolder(std::move(runFolder)) {}

MetricsListener::~MetricsListener() {
  try {
    if (readEnd >= 0)
      finish();
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): only a warning is lost.
  }
}

void MetricsListener::send(const LogLine &line) {
  if (command.empty())
    return;
  if (sent++ == 0)
    start();
  if (hasEnded() || !flush()) {
    ++missed;
    return;
  }
  unsent = toJsonLine(line);
  flush();
}

void MetricsListener::start() {
  std::array<int, 2> ends{};
  int error = pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno;
  if (error == 0) {
    readEnd = ends[0];
    writeEnd = ends[1];
    fcntl(writeEnd, F_SETFL, O_NONBLOCK);
    fcntl(writeEnd, F_SETPIPE_SZ, kQueueBytes);
    error = spawnShell(command, "VOLTAIC_RUN_DIR=" + runFolder.string(), readEnd, process);
  }
  if (error != 0) {
    process = 0;
    warn(fmt::format("cannot start the `--on-metrics` command: {}", std::strerror(error)));
  }
}

bool MetricsListener::flush() {
  if (!unsent.empty())
    unsent.erase(0, std::max<ssize_t>(write(writeEnd, unsent.data(), unsent.size()), 0));
  return unsent.empty();
}

bool MetricsListener::hasEnded() {
  if (process == 0)
    return true;
  int status = 0;
  if (waitpid(process, &status, WNOHANG) == 0)
    return false;
  process = 0;
  if (WIFSIGNALED(status))
    warn(fmt::format("the `--on-metrics` command ended on signal {}", WTERMSIG(status)));
  else if (WEXITSTATUS(status) != 0)
    warn(fmt::format("the `--on-metrics` command exited with {}", WEXITSTATUS(status)));
  return true;
}

void MetricsListener::finish() {
  const auto deadline = std::chrono::steady_clock::now() + kTimeToFinish;
  waitUntil(deadline, [this] { return hasEnded() || flush(); });
  close(writeEnd);
  if (!waitUntil(deadline, [this] { return hasEnded(); })) {
    warn(fmt::format("stopping the `--on-metrics` command, which is still running {} seconds after "
                     "the last line",
                     kTimeToFinish.count()));
    kill(-process, SIGTERM);
    if (!waitUntil(deadline + kTimeToObey, [this] { return waitpid(process, nullptr, WNOHANG); })) {
      kill(-process, SIGKILL);
      waitpid(process, nullptr, 0);
    }
  }
  missed += drainLines(readEnd) + (unsent.empty() ? 0 : 1);
  close(readEnd);
  if (missed > 0)
    warn(fmt::format("the `--on-metrics` command missed {} of {} lines; metrics.jsonl has them all",
                     missed, sent));
}

} // namespace voltaic::rt
