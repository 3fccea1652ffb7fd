// The boundary between the stand-in and a module that it has compiled. Every module parses this,
// so it includes nothing. ClangPlugin.cpp adds the calls of `standinFailAlignment`.
#pragma once

namespace voltaic::standin {

inline constexpr int kWarpSize = 32;

/// Launches have one dimension, and a kernel that asks for another does not compile.
struct Dimension {
  unsigned x;
};

struct Coordinates {
  Dimension thread, block, blockSize, gridSize;
};

enum class Collective {
  Sync,
  Ballot,
  Shuffle,
  ShuffleXor,
  ShuffleDown,
  ShuffleUp,
  LoadMatrices,
  MultiplyMatrices
};

/// One lane's registers in an instruction on matrices.
struct Fragments {
  alignas(16) int left[4];
  int right[2];
  int sums[4];
};

struct Parameter {
  unsigned bytes, alignment;
  bool isPointer;
};

struct KernelInfo {
  /// Runs the current thread. `arguments` has the address of each value.
  void (*run)(void *const *arguments);
  const Parameter *parameters;
  unsigned parameterCount;
  /// From `__launch_bounds__`, or 0.
  unsigned mostThreads;
};

extern "C" {
/// Those of the thread that is running.
[[gnu::visibility("default")]] extern Coordinates standinCoordinates;

[[gnu::visibility("default")]] void standinBarrier(int line);
/// `operand` and `width` are those of a shuffle.
[[gnu::visibility("default")]] unsigned
standinCollective(Collective kind, unsigned mask, unsigned value, int operand, int width, int line);
[[gnu::visibility("default")]] void standinMatrices(Collective kind, Fragments *own, int line);
/// The bytes are at `to` already, and vanish from there until the thread has waited for them.
[[gnu::visibility("default")]] void standinStartCopy(void *to, unsigned bytes);
[[gnu::visibility("default")]] void standinCommitCopies();
[[gnu::visibility("default")]] void standinWaitForCopies(unsigned pending);
[[gnu::visibility("default"), noreturn]] void standinFailAssert(const char *condition, int line);
[[gnu::visibility("default"), noreturn]] void standinFailAlignment(const void *address,
                                                                   unsigned alignment);
}

} // namespace voltaic::standin
