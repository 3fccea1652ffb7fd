#include "runtime/data/Download.h"

#include "runtime/support/Bytes.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "runtime/support/LazyLibrary.h"

#include <curl/curl.h>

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
        std::filesystem::resize_file(file.path(), 0);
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

} // namespace

bool download(const std::string &address, const std::filesystem::path &file, uint64_t maxBytes) {
  File partial(file, "abe");
  fmt::print(stderr, "downloading {}{}\n", address,
             partial.size() == 0 ? "" : ", after the first " + showBytes(partial.size()));
  return Transfer(address, partial, maxBytes).run();
}

} // namespace voltaic::rt
