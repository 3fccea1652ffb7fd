// `--on-metrics`: a program that reads the lines of the log as they are written.
#pragma once

#include "runtime/train/MetricsLog.h"

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace voltaic::rt {

/// The queue is the pipe itself. Writing to it never waits: a line that does not fit is dropped.
/// Whatever goes wrong here is only a warning.
class MetricsListener {
public:
  /// An empty `command` means that nobody listens.
  MetricsListener(std::string command, std::filesystem::path runFolder);
  /// Gives the program a few seconds to finish, stops it if need be, and says what it has missed.
  ~MetricsListener();
  MetricsListener(const MetricsListener &) = delete;
  MetricsListener &operator=(const MetricsListener &) = delete;

  /// The first line starts the program.
  void send(const LogLine &line);
  /// Sends nothing from now on.
  void mute() { command.clear(); }

private:
  void start();
  /// Says whether all of `unsent` is now in the pipe.
  bool flush();
  /// Reaps the program if it has ended, and warns if it failed.
  bool hasEnded();
  void finish();

  std::string command;
  std::filesystem::path runFolder;
  /// The process id is 0 unless the program is running.
  pid_t process = 0;
  /// Both ends stay open here, so a write cannot raise SIGPIPE, and unread lines can be counted.
  int readEnd = -1, writeEnd = -1;
  /// The part of a line that the pipe has yet to take. It goes in first, so lines stay whole.
  std::string unsent;
  int64_t sent = 0, missed = 0;
};

} // namespace voltaic::rt
