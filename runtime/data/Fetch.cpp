#include "runtime/data/Fetch.h"

#include "runtime/data/Download.h"
#include "runtime/formats/Unpack.h"
#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/FolderLock.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

namespace voltaic::rt {
namespace {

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

/// Says how `partial` differs from the published file, or returns an empty string.
std::string findFault(const fs::path &partial, const PublishedFile &file,
                      const std::string &address) {
  const std::string bytes = readFile(partial);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t length = 0;
  if (EVP_Q_digest(nullptr, file.algorithm, nullptr, bytes.data(), bytes.size(), digest.data(),
                   &length) != 1)
    fail("OpenSSL offers no {} to check {} with", file.algorithm, address);
  const std::string found = fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
  if (found == file.checksum)
    return {};
  return fmt::format("its {} bytes have the {} {}, not {}", bytes.size(), file.algorithm, found,
                     file.checksum);
}

/// Makes `partial` the published file, going on from what an earlier process has left there.
void completeDownload(const fs::path &partial, const PublishedFile &file,
                      const std::string &address) {
  const bool resumes = fs::exists(partial) && !fs::is_empty(partial);
  if (resumes && findFault(partial, file, address).empty())
    return;
  const std::string fault = download(address, partial, file.maxBytes)
                                ? findFault(partial, file, address)
                                : fmt::format("it has more than {} bytes", file.maxBytes);
  if (fault.empty())
    return;
  fs::remove(partial);
  if (!resumes)
    fail("{} is not the published file: {}", address, fault);
  // The part from the earlier process may have been the damaged one, so this starts over.
  completeDownload(partial, file, address);
}

} // namespace

bool isOffline() {
  const std::string value = environmentValue("VOLTAIC_OFFLINE");
  return !value.empty() && value != "0";
}

void fetch(const NamedSet &set, const fs::path &folder) {
  if (isOffline())
    fail("VOLTAIC_OFFLINE is set, so nothing is downloaded");
  if (std::error_code error; fs::create_directories(folder, error), error)
    fail("cannot create {}: {}", folder.string(), error.message());
  FolderLock lock(folder);
  for (std::chrono::seconds patience(0); !lock.take(patience); patience = std::chrono::minutes(10))
    fmt::print(stderr, "waiting for another process that is downloading to {}\n", folder.string());

  const std::vector<std::string_view> missing = missingFiles(folder, set);
  for (const PublishedFile &published : set.published) {
    if (published.isArchive() ? missing.empty() : std::ranges::count(missing, published.name) == 0)
      continue;
    const std::string address = addressOf(published, set);
    const fs::path partial = (folder / published.name).concat(AtomicFile::kUnfinishedSuffix);
    completeDownload(partial, published, address);
    if (published.isArchive()) {
      unpack(partial, missing, folder, address);
      fs::remove(partial);
    } else {
      File(partial, "re").syncFlushed();
      fs::rename(partial, folder / published.name);
    }
  }
}

} // namespace voltaic::rt
