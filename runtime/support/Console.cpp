#include "runtime/support/Console.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

namespace voltaic::rt {

bool stderrIsTerminal() { return isatty(STDERR_FILENO) != 0 && environmentValue("TERM") != "dumb"; }

std::string styled(std::string_view text, std::string_view style) {
  if (!stderrIsTerminal() || !environmentValue("NO_COLOR").empty())
    return std::string(text);
  return fmt::format("\033[{}m{}\033[0m", style, text);
}

void warn(std::string_view message) {
  fmt::print(stderr, "{} {}\n", styled("warning:", "1;35"), message);
}

void printError(std::string_view message) {
  // `fmt::print` would throw if stderr is full, and there is nowhere left to report that.
  std::fputs(fmt::format("{} {}\n", styled("error:", "1;31"), message).c_str(), stderr);
}

std::string excerpt(std::string_view text, size_t longest) {
  std::string shown(text.substr(0, longest));
  for (char &character : shown)
    if (static_cast<unsigned char>(character) < ' ')
      character = ' ';
  return fmt::format("`{}{}`", shown, text.size() > longest ? "..." : "");
}

std::string listSome(const std::vector<std::string> &items) {
  const auto shown = std::span(items).first(std::min<size_t>(items.size(), 8));
  return fmt::format("{}{}", fmt::join(shown, ", "), shown.size() < items.size() ? ", ..." : "");
}

void reserveStandardStreams() {
  // `open` takes the lowest number that is free.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
}

void finishStandardOutput() {
  // NFS reports a full disk only when a descriptor of the file is closed.
  if (std::fflush(stdout) != 0 || close(dup(STDOUT_FILENO)) != 0)
    fail("cannot write the output: {}", std::strerror(errno));
  if (std::ferror(stdout))
    fail("cannot write the output");
}

} // namespace voltaic::rt
