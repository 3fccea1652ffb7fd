#include "runtime/data/Fetch.h"

#include "runtime/core/Error.h"
#include "runtime/data/Download.h"
#include "runtime/data/Unpack.h"
#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

std::string addressOf(const PublishedFile &file, const NamedSet &set) {
  const std::string mirror = environmentValue("VOLTAIC_MIRROR");
  if (mirror.empty())
    return file.address;
  if (!mirror.starts_with("http://") && !mirror.starts_with("https://"))
    fail("VOLTAIC_MIRROR is {}, but must begin with http:// or https://; name a folder with "
         "VOLTAIC_DATA",
         excerpt(mirror));
  return fmt::format("{}{}{}/{}", mirror, mirror.ends_with('/') ? "" : "/", set.name, file.name);
}

/// The lock lasts while the result is open, and so ends with a process that is killed.
File lockFolder(const fs::path &folder) {
  if (std::error_code error; fs::create_directories(folder, error), error)
    fail("cannot create {}: {}", folder.string(), error.message());
  File lock(folder / ".lock", "ae");
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0)
    return lock;
  if (errno == EWOULDBLOCK)
    fmt::print(stderr, "waiting for another process that is downloading to {}\n", folder.string());
  if (flock(lock.descriptor(), LOCK_EX) != 0)
    fail("cannot lock {}: {}", lock.path().string(), std::strerror(errno));
  return lock;
}

void checkDownload(std::string_view bytes, const PublishedFile &file, const std::string &address) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t length = 0;
  if (EVP_Q_digest(nullptr, file.algorithm, nullptr, bytes.data(), bytes.size(), digest.data(),
                   &length) != 1)
    fail("OpenSSL offers no {} to check {} with", file.algorithm, address);
  const std::string found = fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
  if (found != file.checksum)
    fail("{} is not the published file: its {} bytes have the {} {}, not {}", address, bytes.size(),
         file.algorithm, found, file.checksum);
}

} // namespace

bool isOffline() {
  const std::string value = environmentValue("VOLTAIC_OFFLINE");
  return !value.empty() && value != "0";
}

void fetch(const NamedSet &set, const fs::path &folder) {
  if (isOffline())
    fail("VOLTAIC_OFFLINE is set, so nothing is downloaded");
  const File lock = lockFolder(folder);
  const std::vector<std::string_view> missing = missingFiles(folder, set);
  for (const PublishedFile &published : set.published) {
    if (published.isArchive() ? missing.empty() : std::ranges::count(missing, published.name) == 0)
      continue;
    const std::string address = addressOf(published, set);
    AtomicFile file(folder / published.name);
    download(address, file, published.mostBytes);
    checkDownload(readFile(file.path()), published, address);
    if (published.isArchive())
      unpack(file.path(), missing, folder, address);
    else
      file.commit();
  }
}

} // namespace voltaic::rt
