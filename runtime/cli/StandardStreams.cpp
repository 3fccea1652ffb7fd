#include "runtime/cli/StandardStreams.h"

#include "runtime/support/Error.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace voltaic::rt {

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
