#include "runtime/formats/Unpack.h"

#include "runtime/support/File.h"
#include "runtime/support/LazyLibrary.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/ranges.h>

namespace voltaic::rt {
namespace {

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

} // namespace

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

} // namespace voltaic::rt
