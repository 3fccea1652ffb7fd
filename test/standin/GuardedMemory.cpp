#include "test/standin/GuardedMemory.h"

#include "test/standin/Failure.h"
#include "test/standin/Garbage.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdlib>

namespace voltaic::standin {
namespace {

constexpr size_t kMarginBytes = 1 << 18;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

} // namespace

GuardedMemory::GuardedMemory(size_t bytes, size_t alignment) {
  const size_t before = kMarginBytes + alignment;
  const size_t total = before + bytes + kMarginBytes;
  void *start = mmap(nullptr, total, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  if (start == MAP_FAILED)
    fail(kOutOfMemory, "the host cannot provide {} bytes", bytes);
  mapping = {static_cast<std::byte *>(start), total};
  usable = mapping.subspan(before, bytes);

  // Filling and `setAccessible` take time for each page.
  if (constexpr size_t kHugePageBytes = 1 << 21; bytes > kHugePageBytes)
    madvise(start, total, MADV_HUGEPAGE);
  fillWithGarbage(usable);
  __asan_poison_memory_region(start, before);
  __asan_poison_memory_region(usable.data() + bytes, kMarginBytes);
}

GuardedMemory::~GuardedMemory() {
  // Mapping anew gives the pages back and keeps the addresses.
  if (mmap(mapping.data(), mapping.size(), PROT_NONE, kAnonymous | MAP_FIXED, -1, 0) == MAP_FAILED)
    std::abort();
}

void GuardedMemory::setAccessible(bool accessible) {
  mprotect(mapping.data(), mapping.size(), accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

} // namespace voltaic::standin
