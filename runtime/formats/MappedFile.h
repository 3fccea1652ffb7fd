// Maps a file for reading, and keeps only its recently used parts in memory.
#pragma once

#include "runtime/support/File.h"

#include <deque>
#include <mutex>
#include <vector>

namespace voltaic::rt {

class MappedFile {
public:
  /// Throws unless the file has that `length`.
  MappedFile(const std::filesystem::path &path, uint64_t length, uint64_t maxResidentBytes);
  ~MappedFile();

  /// Returns a range of the file. Throws if the file has been written to since it was mapped.
  const uint8_t *at(uint64_t offset, uint64_t bytes);

private:
  void requireUnchanged() const;
  void release(size_t chunk);

  File file;
  uint64_t length;
  std::pair<int64_t, int64_t> modified;
  uint8_t *start = nullptr;
  /// How far into a chunk the mapping begins.
  size_t lead = 0;

  std::mutex mutex;
  size_t maxChunks;
  /// The chunks that are in memory, oldest first.
  std::deque<size_t> residentChunks;
  std::vector<bool> isResident;
};

} // namespace voltaic::rt
