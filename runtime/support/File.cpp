#include "runtime/support/File.h"

#include "runtime/support/Error.h"

#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace voltaic::rt {
namespace {

static_assert(std::endian::native == std::endian::little, "stored formats are little-endian");

[[noreturn]] void failOn(std::string_view action, const fs::path &path) {
  const int cause = errno;
  std::string name = path.string();
  if (name.ends_with(AtomicFile::kUnfinishedSuffix))
    name.resize(name.size() - AtomicFile::kUnfinishedSuffix.size());
  fail("cannot {} {}: {}", action, name, std::strerror(cause));
}

fs::path stagingPath(const fs::path &destination) {
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(destination, absent);
  const bool replaceable = !fs::exists(status) || fs::is_regular_file(status);
  return replaceable ? fs::path(destination).concat(AtomicFile::kUnfinishedSuffix) : destination;
}

} // namespace

File::File(fs::path path, const char *mode)
    : location(std::move(path)), stream(std::fopen(location.c_str(), mode), std::fclose) {
  if (!stream)
    failOn(mode[0] == 'r' ? "read" : "write", location);
}

struct stat File::status() const {
  struct stat found{};
  if (fstat(descriptor(), &found) != 0)
    failOn("read", location);
  return found;
}

void File::seek(uint64_t offset) {
  if (fseeko(stream.get(), static_cast<off_t>(offset), SEEK_SET) != 0)
    failOn("read", location);
}

size_t File::readSome(void *data, size_t bytes) {
  const size_t count = bytes == 0 ? 0 : std::fread(data, 1, bytes, stream.get());
  if (std::ferror(stream.get()))
    failOn("read", location);
  return count;
}

void File::read(void *data, size_t bytes) {
  if (readSome(data, bytes) != bytes)
    fail("{} is cut short", location.string());
}

void File::write(const void *data, size_t bytes) {
  if (bytes != 0 && std::fwrite(data, 1, bytes, stream.get()) != bytes)
    failOn("write", location);
}

void File::flush() {
  if (std::fflush(stream.get()) != 0)
    failOn("write", location);
}

void File::sync() {
  flush();
  syncFlushed();
}

void File::syncFlushed() const {
  // EINVAL: this kind of file has nothing to sync.
  if (fsync(descriptor()) != 0 && errno != EINVAL)
    failOn("write", location);
}

AtomicFile::AtomicFile(const fs::path &destination)
    : File(stagingPath(destination), "wb"), destination(destination) {}

AtomicFile::~AtomicFile() {
  if (path() != destination)
    std::remove(path().c_str());
}

void AtomicFile::commit() {
  sync();
  if (path() == destination)
    return;
  if (std::rename(path().c_str(), destination.c_str()) != 0)
    failOn("write", destination);
  File(fs::absolute(destination).parent_path(), "r").sync();
}

std::string readFile(const fs::path &path) {
  File file(path, "rb");
  std::string content;
  char block[1 << 16];
  while (const size_t count = file.readSome(block, sizeof block))
    content.append(block, count);
  return content;
}

void writeFile(const fs::path &path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

bool startsWith(const fs::path &path, std::string_view magic) {
  std::string start(magic.size(), '\0');
  return std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) &&
         start == magic;
}

} // namespace voltaic::rt
