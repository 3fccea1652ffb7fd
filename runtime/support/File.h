// Files whose failures throw an `Error` with the path and the cause.
#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace voltaic::rt {

namespace fs = std::filesystem;

class File {
public:
  /// `mode` is that of `fopen`.
  File(fs::path path, const char *mode);

  const fs::path &path() const { return location; }
  int descriptor() const { return fileno(stream.get()); }
  struct stat status() const;
  uint64_t size() const { return status().st_size; }
  uint64_t position() const { return ftello(stream.get()); }
  void seek(uint64_t offset);

  /// Returns fewer bytes than asked for only at the end of the file.
  size_t readSome(void *data, size_t bytes);
  void read(void *data, size_t bytes);
  template <typename T>
  T read() {
    T value;
    read(&value, sizeof value);
    return value;
  }

  void write(const void *data, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  void flush();
  /// Returns once the content is on the disk.
  void sync();
  /// Syncs only what has been flushed, so another thread may be writing meanwhile.
  void syncFlushed() const;

private:
  fs::path location;
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> stream;
};

/// A file that appears under its name, whole, at `commit` or not at all.
/// A device or a pipe, such as /dev/stdout, is written directly.
class AtomicFile : public File {
public:
  static constexpr std::string_view kUnfinishedSuffix = ".unfinished";

  explicit AtomicFile(const fs::path &destination);
  ~AtomicFile();
  void commit();

private:
  fs::path destination;
};

std::string readFile(const fs::path &path);
void writeFile(const fs::path &path, std::string_view content);

/// Whether the file can be read and starts with `magic`.
bool startsWith(const fs::path &path, std::string_view magic);

} // namespace voltaic::rt
