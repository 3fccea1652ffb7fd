#include "runtime/data/Fetch.h"

#include "runtime/support/Bytes.h"
#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/FolderLock.h"
#include "runtime/support/LazyLibrary.h"

#include <archive.h>
#include <archive_entry.h>
#include <curl/curl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

namespace voltaic::rt {
namespace {

constexpr int kMaxConnections = 10;
constexpr long kMaxRedirects = 10;
/// How long a server may stay silent, while connecting or afterwards.
constexpr long kPatienceSeconds = 30;

struct Curl : LazyLibrary<> {
  Curl() : LazyLibrary("libcurl.so.4", "downloading needs libcurl; install it") {}

  VOLTAIC_LAZY_FUNCTION(curl_easy_init);
  VOLTAIC_LAZY_FUNCTION(curl_easy_cleanup);
  VOLTAIC_LAZY_FUNCTION(curl_easy_setopt);
  VOLTAIC_LAZY_FUNCTION(curl_easy_perform);
  VOLTAIC_LAZY_FUNCTION(curl_easy_strerror);
};

const Curl &curl() {
  static const Curl library;
  return library;
}

/// A line on a terminal that is drawn again for each MiB, and wiped at the end.
class Meter {
public:
  ~Meter() {
    if (shownMiB > 0)
      std::fputs("\r\033[K", stderr);
  }

  void show(uint64_t received, uint64_t total) {
    if (!isVisible || received >> 20 == shownMiB)
      return;
    shownMiB = received >> 20;
    const std::string line = fmt::format("\r\033[K  {}{}", showBytes(received),
                                         total >= received ? " of " + showBytes(total) : "");
    std::fputs(line.c_str(), stderr);
  }

private:
  bool isVisible = stderrIsTerminal();
  uint64_t shownMiB = 0;
};

class Transfer {
public:
  Transfer(const std::string &address, File &file, uint64_t maxBytes)
      : address(address), file(file), maxBytes(maxBytes), received(file.size()),
        handle(curl().curl_easy_init(), curl().curl_easy_cleanup) {
    set(CURLOPT_URL, address.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "voltaic/" VOLTAIC_VERSION);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMaxRedirects);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_ERRORBUFFER, detail.data());
    set(CURLOPT_WRITEFUNCTION, &receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &report);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  bool run() {
    std::string cause;
    // It reconnects only for as long as each connection brings new bytes.
    for (int count = 0; count < kMaxConnections && (count == 0 || received > start); ++count) {
      CURLcode result = connect();
      // A partial file from an earlier process is useless if the server cannot resume.
      if (count == 0 && result == CURLE_RANGE_ERROR) {
        fs::resize_file(file.path(), 0);
        received = 0;
        result = connect();
      }
      if (result == CURLE_OK || isTooLong)
        return !isTooLong;
      // A failure to resume must not hide the reason why the download broke off.
      if (result != CURLE_RANGE_ERROR || cause.empty())
        cause = detail[0] != '\0' ? detail.data() : curl().curl_easy_strerror(result);
    }
    fail("cannot download {}: {}", address, cause);
  }

private:
  CURLcode connect() {
    start = received;
    set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(start));
    const CURLcode result = curl().curl_easy_perform(handle.get());
    if (failure)
      std::rethrow_exception(failure);
    file.flush();
    return result;
  }

  template <typename Value>
  void set(CURLoption option, Value value) {
    // The parentheses keep libcurl's macro of the same name from expanding.
    if (const CURLcode result = (curl().curl_easy_setopt)(handle.get(), option, value))
      fail("cannot download {}: {}; Voltaic needs libcurl 7.85 or later", address,
           curl().curl_easy_strerror(result));
  }

  static size_t receive(char *data, size_t, size_t bytes, void *self) {
    auto &transfer = *static_cast<Transfer *>(self);
    try {
      transfer.isTooLong = transfer.received + bytes > transfer.maxBytes;
      if (transfer.isTooLong)
        return 0;
      transfer.file.write(data, bytes);
      transfer.received += bytes;
      return bytes;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }

  static int report(void *self, curl_off_t expected, curl_off_t, curl_off_t, curl_off_t) {
    auto &transfer = *static_cast<Transfer *>(self);
    transfer.meter.show(transfer.received, transfer.start + expected);
    return 0;
  }

  const std::string &address;
  File &file;
  uint64_t maxBytes;
  uint64_t received;
  bool isTooLong = false;
  /// What had been received when this connection began.
  uint64_t start = 0;
  /// An exception from a callback is kept here, since it must not pass through libcurl.
  std::exception_ptr failure;
  Meter meter;
  std::array<char, CURL_ERROR_SIZE> detail{};
  std::unique_ptr<CURL, void (*)(CURL *)> handle;
};

/// Completes `file`, which holds the beginning of what is at `address` or is absent, with progress
/// on stderr. Follows redirects, and goes on from where a connection was cut if the server can.
/// Returns false once there are more than `maxBytes`. After a failure, what has arrived stays.
bool download(const std::string &address, const fs::path &file, uint64_t maxBytes) {
  File partial(file, "abe");
  fmt::print(stderr, "downloading {}{}\n", address,
             partial.size() == 0 ? "" : ", after the first " + showBytes(partial.size()));
  return Transfer(address, partial, maxBytes).run();
}

constexpr size_t kBlockBytes = size_t{1} << 16;

struct Libarchive : LazyLibrary<> {
  Libarchive() : LazyLibrary("libarchive.so.13", "unpacking needs libarchive; install it") {}

  VOLTAIC_LAZY_FUNCTION(archive_read_new);
  VOLTAIC_LAZY_FUNCTION(archive_read_free);
  VOLTAIC_LAZY_FUNCTION(archive_read_support_filter_gzip);
  VOLTAIC_LAZY_FUNCTION(archive_read_support_format_tar);
  VOLTAIC_LAZY_FUNCTION(archive_read_open_filename);
  VOLTAIC_LAZY_FUNCTION(archive_read_next_header);
  VOLTAIC_LAZY_FUNCTION(archive_read_data);
  VOLTAIC_LAZY_FUNCTION(archive_entry_pathname);
  VOLTAIC_LAZY_FUNCTION(archive_entry_filetype);
  VOLTAIC_LAZY_FUNCTION(archive_error_string);
};

/// Writes the archive's files of those names, at whatever depth they lie, directly into `folder`.
/// Each appears whole or not at all. `origin` stands for the archive in errors.
void unpack(const fs::path &archiveFile, std::vector<std::string_view> names,
            const fs::path &folder, const std::string &origin) {
  static const Libarchive library;
  const std::unique_ptr<archive, int (*)(archive *)> owner(library.archive_read_new(),
                                                           library.archive_read_free);
  archive *reader = owner.get();
  const auto checked = [&](la_ssize_t result) {
    if (result >= 0)
      return result;
    const char *cause = library.archive_error_string(reader);
    fail("cannot unpack {}: {}", origin, cause ? cause : "it is damaged");
  };
  checked(library.archive_read_support_filter_gzip(reader));
  checked(library.archive_read_support_format_tar(reader));
  checked(library.archive_read_open_filename(reader, archiveFile.c_str(), kBlockBytes));

  std::vector<char> block(kBlockBytes);
  archive_entry *entry = nullptr;
  while (checked(library.archive_read_next_header(reader, &entry)) != ARCHIVE_EOF) {
    const std::string name = fs::path(library.archive_entry_pathname(entry)).filename();
    if (library.archive_entry_filetype(entry) != AE_IFREG || std::erase(names, name) == 0)
      continue;
    AtomicFile file(folder / name);
    while (const auto count = checked(library.archive_read_data(reader, block.data(), kBlockBytes)))
      file.write(block.data(), count);
    file.commit();
  }
  if (!names.empty())
    fail("{} lacks {}", origin, fmt::join(names, ", "));
}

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
