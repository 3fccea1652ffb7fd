#include "runtime/support/Buffer.h"

#include "runtime/abi/voltaic_abi.h"
#include "runtime/support/Cgroup.h"
#include "runtime/support/Error.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace voltaic::rt {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
/// From this size on, a whole huge page is worth the TLB misses that it saves.
constexpr size_t kLarge = size_t{256} << 10;

void *mapAligned(size_t bytes) {
  void *mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t lead = roundUp(address, kHugePage) - address;
  std::byte *start = static_cast<std::byte *>(mapped) + lead;
  if (lead != 0)
    munmap(mapped, lead);
  munmap(start + bytes, kHugePage - lead);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

void *allocateZeroed(size_t bytes) {
  void *block = std::aligned_alloc(VOLTAIC_ALIGNMENT, bytes);
  return block ? std::memset(block, 0, bytes) : nullptr;
}

} // namespace

uint64_t memoryLimit() {
  return std::min<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                            readCgroupLimits().memoryBytes);
}

void requireMemory(uint64_t bytes, std::string_view what) {
  static const uint64_t limit = memoryLimit();
  const auto inGiB = [](uint64_t count) { return static_cast<double>(count) / (1 << 30); };
  if (bytes > limit)
    fail<MemoryError>("{} needs {:.1f} GiB of memory, but this machine has {:.1f} GiB", what,
                      inGiB(bytes), inGiB(limit));
}

Buffer::Buffer(size_t bytes) : bytes(bytes) {
  if (bytes < kLarge) {
    memory = {allocateZeroed(roundUp(bytes + 1, VOLTAIC_ALIGNMENT)), Release{0}};
  } else if (bytes < SIZE_MAX / 2) {
    const size_t mappedBytes = roundUp(bytes, kHugePage);
    memory = {mapAligned(mappedBytes), Release{mappedBytes}};
  }
  if (!memory)
    fail<MemoryError>("out of memory: cannot allocate {} MiB", bytes >> 20);
}

void Buffer::Release::operator()(void *memory) const {
  if (mappedBytes != 0)
    munmap(memory, mappedBytes);
  else
    std::free(memory);
}

} // namespace voltaic::rt
