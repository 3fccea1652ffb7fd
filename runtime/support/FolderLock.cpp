#include "runtime/support/FolderLock.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>
#include <vector>

namespace voltaic::rt {
namespace {

constexpr const char *kLockFile = ".lock";
constexpr std::string_view kClaimPrefix = ".lock.";

enum class Locking { Granted, Busy, Unsupported };

Locking tryToLock(const File &file, int kind) {
  if (flock(file.descriptor(), kind | LOCK_NB) == 0)
    return Locking::Granted;
  return errno == EWOULDBLOCK ? Locking::Busy : Locking::Unsupported;
}

std::string hostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

struct Claim {
  fs::path file;
  std::string host;
  pid_t process;

  bool isLocal() const { return host == hostName(); }
  bool isAbandoned() const { return isLocal() && kill(process, 0) != 0 && errno == ESRCH; }
};

std::vector<Claim> claimsIn(const fs::path &folder) {
  std::vector<Claim> claims;
  std::error_code absent;
  for (const fs::path &file : fs::directory_iterator(folder, absent)) {
    const std::string name = file.filename();
    const size_t dot = name.rfind('.');
    if (!name.starts_with(kClaimPrefix) || dot < kClaimPrefix.size())
      continue;
    if (const pid_t process = parseNumber<pid_t>(name.substr(dot + 1)).value_or(0); process > 0)
      claims.push_back(
          {file, name.substr(kClaimPrefix.size(), dot - kClaimPrefix.size()), process});
  }
  return claims;
}

} // namespace

// NFS grants an exclusive lock only on a file that is open for writing.
FolderLock::FolderLock(const fs::path &folder)
    : opened(folder, "re"), file(folder / kLockFile, "ae") {}

FolderLock::~FolderLock() { withdraw(); }

void FolderLock::withdraw() {
  if (!claim.empty())
    unlinkat(opened.descriptor(), claim.c_str(), 0);
  claim.clear();
}

bool FolderLock::tryToTake() {
  // The folder's own lock still holds on this machine if somebody deletes the file.
  if (tryToLock(opened, LOCK_EX) == Locking::Busy)
    return false;
  const Locking locking = tryToLock(file, LOCK_EX);
  if (locking == Locking::Busy)
    return false;

  // Each rival makes its claim before it looks for others, so at least one sees the other.
  if (locking == Locking::Unsupported) {
    const std::string name = fmt::format("{}{}.{}", kClaimPrefix, hostName(), getpid());
    const File made(opened.path() / name, "ae");
    claim = name;
  }
  for (const Claim &other : claimsIn(opened.path())) {
    if (other.file.filename() == claim)
      continue;
    if (std::error_code gone; other.isAbandoned()) {
      fs::remove(other.file, gone);
      continue;
    }
    withdraw();
    if (!other.isLocal())
      fail("process {} on {} is using {}, whose file system has no locks; if that process has "
           "ended, delete {}",
           other.process, other.host, opened.path().string(), other.file.string());
    return false;
  }
  return true;
}

bool FolderLock::take(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!tryToTake()) {
    if (std::chrono::steady_clock::now() >= deadline)
      return false;
    // The delay varies by process, so that two rivals which both withdrew do not collide again.
    std::this_thread::sleep_for(std::chrono::milliseconds(10 + getpid() % 7));
  }
  return true;
}

bool FolderLock::isHeld(const fs::path &folder) {
  for (const fs::path &locked : {folder, folder / kLockFile})
    if (access(locked.c_str(), R_OK) == 0 &&
        tryToLock(File(locked, "re"), LOCK_SH) == Locking::Busy)
      return true;
  return !std::ranges::all_of(claimsIn(folder), &Claim::isAbandoned);
}

} // namespace voltaic::rt
