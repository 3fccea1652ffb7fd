#include "runtime/formats/MappedFile.h"

#include "runtime/support/Error.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace voltaic::rt {
namespace {

/// One page table spans this much. A page fault may bring in neighbours, but only within it.
constexpr size_t kChunkBytes = size_t{2} << 20;

std::pair<int64_t, int64_t> timeOfChange(const struct stat &status) {
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

} // namespace

MappedFile::MappedFile(const std::filesystem::path &path, uint64_t length,
                       uint64_t maxResidentBytes)
    : file(path, "rbe"), length(length), modified(timeOfChange(file.status())),
      maxChunks(maxResidentBytes / kChunkBytes), isResident(length / kChunkBytes + 2) {
  requireUnchanged();
  void *mapped = mmap(nullptr, length, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (mapped == MAP_FAILED)
    fail("cannot map {} into memory: {}", path.string(), std::strerror(errno));
  start = static_cast<uint8_t *>(mapped);
  lead = reinterpret_cast<uintptr_t>(mapped) % kChunkBytes;
}

MappedFile::~MappedFile() { munmap(start, length); }

const uint8_t *MappedFile::at(uint64_t offset, uint64_t bytes) {
  requireUnchanged();
  const std::lock_guard lock(mutex);
  for (; residentChunks.size() > maxChunks; residentChunks.pop_front())
    release(residentChunks.front());
  for (size_t chunk = (lead + offset) / kChunkBytes; chunk * kChunkBytes < lead + offset + bytes;
       ++chunk) {
    if (!isResident[chunk])
      residentChunks.push_back(chunk);
    isResident[chunk] = true;
  }
  return start + offset;
}

/// A changed file would give the run data that it never hashed, or a fault past the new end.
void MappedFile::requireUnchanged() const {
  const struct stat status = file.status();
  if (static_cast<uint64_t>(status.st_size) != length || timeOfChange(status) != modified)
    fail("{} was changed while in use; write new data under another name", file.path().string());
}

void MappedFile::release(size_t chunk) {
  const size_t begin = std::max(chunk * kChunkBytes, lead) - lead;
  const size_t end = std::min<size_t>((chunk + 1) * kChunkBytes - lead, length);
  madvise(start + begin, end - begin, MADV_DONTNEED);
  isResident[chunk] = false;
}

} // namespace voltaic::rt
