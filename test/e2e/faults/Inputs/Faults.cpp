// A library for LD_PRELOAD that upsets one chosen call among those that change a folder.
//
//   FAULT_FOLDER   The folder, with no links in its path. Calls on other files pass.
//   FAULT_TRACE    A file that gets a line `CALL PATH` for each call, with the path from there.
//   FAULT_AT       The line of the call to upset.
//   FAULT_SKIP     How many such calls pass first. Counting by line is exact with several threads.
//   FAULT          `fail`  The call fails with EIO.
//                  `full`  It fails with ENOSPC, as does every later call that needs room.
//                  `kill`, `int`, `term`  The process gets that signal.
//                  `hold`  The call waits for the end of standard input.
//
// The C library's streams reach the kernel by a way that cannot be intercepted, so their own
// functions stand for `open` and `write`.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#define ORIGINAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

namespace fs = std::filesystem;

std::string setting(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

fs::path pathOf(int descriptor) {
  std::error_code closed;
  return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed);
}

void trace(const std::string &line) {
  const int file =
      open(setting("FAULT_TRACE").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (write(file, line.data(), line.size()) < 0)
    std::abort();
  close(file);
}

enum class Needs { Room, Nothing };

/// Says whether the call is to fail, and then sets `errno`.
bool upset(const std::string &call, const fs::path &path, Needs needs = Needs::Room) {
  static std::atomic<int> matches = 0;
  static std::atomic<bool> full = false;
  if (path.empty())
    return false;
  const std::string inside = fs::absolute(path).lexically_relative(setting("FAULT_FOLDER"));
  if (inside.empty() || inside.starts_with(".."))
    return false;

  const std::string line = call + " " + inside;
  const bool chosen = line == setting("FAULT_AT") && matches++ == std::stoi(setting("FAULT_SKIP"));
  const std::string fault = chosen ? setting("FAULT") : "";
  trace(line + "\n");
  if (fault == "kill" || fault == "int" || fault == "term")
    std::raise(fault == "kill" ? SIGKILL : fault == "int" ? SIGINT : SIGTERM);
  if (fault == "hold")
    std::getchar();
  if (fault == "full")
    full = true;
  if (fault != "fail" && fault != "full" && !(full && needs == Needs::Room))
    return false;
  errno = full ? ENOSPC : EIO;
  return true;
}

} // namespace

extern "C" {

FILE *fopen(const char *path, const char *mode) {
  return mode[0] != 'r' && upset("fopen", path) ? nullptr : ORIGINAL(fopen)(path, mode);
}

/// A failure leaves half of the data in the file.
size_t fwrite(const void *data, size_t size, size_t count, FILE *stream) {
  if (!upset("fwrite", pathOf(fileno(stream))))
    return ORIGINAL(fwrite)(data, size, count, stream);
  const int cause = errno;
  const size_t written = ORIGINAL(fwrite)(data, size, count / 2, stream);
  ORIGINAL(fflush)(stream);
  errno = cause;
  return written;
}

/// A failure loses what was buffered.
int fflush(FILE *stream) {
  if (!stream || __fpending(stream) == 0 || !upset("fflush", pathOf(fileno(stream))))
    return ORIGINAL(fflush)(stream);
  __fpurge(stream);
  return EOF;
}

int fsync(int file) { return upset("fsync", pathOf(file)) ? -1 : ORIGINAL(fsync)(file); }

int rename(const char *from, const char *to) noexcept {
  return upset("rename", to) ? -1 : ORIGINAL(rename)(from, to);
}

int mkdir(const char *path, mode_t mode) noexcept {
  return upset("mkdir", path) ? -1 : ORIGINAL(mkdir)(path, mode);
}

int truncate(const char *path, off_t length) noexcept {
  return upset("truncate", path, Needs::Nothing) ? -1 : ORIGINAL(truncate)(path, length);
}

int remove(const char *path) noexcept {
  return access(path, F_OK) == 0 && upset("remove", path, Needs::Nothing) ? -1
                                                                          : ORIGINAL(remove)(path);
}

int flock(int file, int operation) noexcept {
  return upset("flock", pathOf(file), Needs::Nothing) ? -1 : ORIGINAL(flock)(file, operation);
}

} // extern "C"
