#include "test/standin/kernel/Fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <new>

namespace voltaic::standin {
namespace {

/// A GPU gives a thread at most 512 KiB, and the sanitizer pads each variable.
constexpr size_t kStackBytes = 1 << 20;
constexpr size_t kGuardBytes = 1 << 16;

// `exchange` pushes a Frame, swaps the stack pointer with `*other`, and pops the Frame that it
// finds there. `fiber` stays in its register, and so becomes the argument of a new fiber's `start`.
#if defined(__x86_64__)
struct Frame {
  void *calleeSaved[6];
  void (*resumeAt)(Fiber *);
  /// Stands for the return address that a call to `start` would have pushed.
  void *padding;
};

[[gnu::naked]] void exchange(Fiber * /*fiber*/, void ** /*other*/) {
  asm(R"(
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov (%rsi), %rax; mov %rsp, (%rsi); mov %rax, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret)");
}
#elif defined(__aarch64__)
struct Frame {
  void *calleeSaved[19];
  void (*resumeAt)(Fiber *);
};

[[gnu::naked]] void exchange(Fiber * /*fiber*/, void ** /*other*/) {
  asm(R"(
    stp x29, x30, [sp, -16]!; stp x27, x28, [sp, -16]!; stp x25, x26, [sp, -16]!
    stp x23, x24, [sp, -16]!; stp x21, x22, [sp, -16]!; stp x19, x20, [sp, -16]!
    stp d14, d15, [sp, -16]!; stp d12, d13, [sp, -16]!; stp d10, d11, [sp, -16]!
    stp d8, d9, [sp, -16]!
    ldr x2, [x1]; mov x3, sp; str x3, [x1]; mov sp, x2
    ldp d8, d9, [sp], 16
    ldp d10, d11, [sp], 16; ldp d12, d13, [sp], 16; ldp d14, d15, [sp], 16
    ldp x19, x20, [sp], 16; ldp x21, x22, [sp], 16; ldp x23, x24, [sp], 16
    ldp x25, x26, [sp], 16; ldp x27, x28, [sp], 16; ldp x29, x30, [sp], 16
    ret)");
}
#else
#error "The stand-in switches stacks only on x86-64 and AArch64."
#endif

} // namespace

Fiber::Fiber(void (*body)()) : body(body) {
  void *mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping, kGuardBytes, PROT_NONE) != 0)
    throw std::bad_alloc();
  stack = static_cast<std::byte *>(mapping) + kGuardBytes;

  // Stacks that all began at a page's end would compete for a few sets of the cache.
  static size_t count = 0;
  size_t stagger = count++ % 64 * 64;
  auto *frame = new (stack + kStackBytes - stagger - sizeof(Frame)) Frame();
  frame->resumeAt = start;
  stackPointer = frame;
}

Fiber::~Fiber() {
  __asan_unpoison_memory_region(stack, kStackBytes);
  munmap(stack - kGuardBytes, kGuardBytes + kStackBytes);
}

void Fiber::resume() {
  void *fakeStack = nullptr;
  __sanitizer_start_switch_fiber(&fakeStack, stack, kStackBytes);
  exchange(this, &stackPointer);
  __sanitizer_finish_switch_fiber(fakeStack, nullptr, nullptr);
}

void Fiber::suspend() {
  void *fakeStack = nullptr;
  __sanitizer_start_switch_fiber(&fakeStack, callerStack, callerStackBytes);
  exchange(this, &stackPointer);
  __sanitizer_finish_switch_fiber(fakeStack, &callerStack, &callerStackBytes);
}

void Fiber::start(Fiber *fiber) {
  __sanitizer_finish_switch_fiber(nullptr, &fiber->callerStack, &fiber->callerStackBytes);
  fiber->body();
  __builtin_trap();
}

} // namespace voltaic::standin
