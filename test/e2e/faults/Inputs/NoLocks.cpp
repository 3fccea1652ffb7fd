// A library for LD_PRELOAD that makes every file system one without locks.
#include <sys/file.h>

#include <cerrno>

extern "C" int flock(int /*file*/, int /*operation*/) noexcept {
  errno = ENOLCK;
  return -1;
}
