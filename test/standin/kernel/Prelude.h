// What CUDA C++ takes for granted, written for the host. It is compiled ahead of every module, so
// it includes no standard header.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#pragma once

#include "Abi.h"

using size_t = decltype(sizeof 0);

// ---- Qualifiers ----

// Being inline, a kernel is compiled only if STANDIN_EXPORT names it.
#define __global__ inline
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __grid_constant__

// This turns the module's declaration of the array into one of the stand-in's pointer to it.
#define __shared__
#define shared_memory (*standinSharedMemory)

#define STANDIN_BUILTIN static inline __attribute__((always_inline, nodebug))

#define STANDIN_COORDINATE(name) (::voltaic::standin::standinCoordinates.name)
#define threadIdx STANDIN_COORDINATE(thread)
#define blockIdx STANDIN_COORDINATE(block)
#define blockDim STANDIN_COORDINATE(blockSize)
#define gridDim STANDIN_COORDINATE(gridSize)
constexpr int warpSize = voltaic::standin::kWarpSize;

#define assert(...)                                                                                \
  ((__VA_ARGS__) ? void() : ::voltaic::standin::standinFailAssert(#__VA_ARGS__, __LINE__))

// ---- Vectors ----

#define STANDIN_VECTORS(name, Element)                                                             \
  struct alignas(2 * sizeof(Element)) name##2 { Element x, y; };                                   \
  struct alignas(4 * sizeof(Element)) name##4 { Element x, y, z, w; };                             \
  STANDIN_BUILTIN name##2 make_##name##2(Element x, Element y) { return {x, y}; }                  \
  STANDIN_BUILTIN name##4 make_##name##4(Element x, Element y, Element z, Element w) {             \
    return {x, y, z, w};                                                                           \
  }
STANDIN_VECTORS(float, float)
STANDIN_VECTORS(int, int)
STANDIN_VECTORS(uint, unsigned)
STANDIN_VECTORS(uchar, unsigned char)

template <typename T>
STANDIN_BUILTIN T __ldg(const T *address) {
  return *address;
}

// ---- Arithmetic ----

// A GPU keeps neither the sign nor the payload of a NaN.
#define STANDIN_RETURN_FLOAT(expression)                                                           \
  float result = expression;                                                                       \
  return result == result ? result : __builtin_nanf("0x3fffff")

STANDIN_BUILTIN float __fadd_rn(float a, float b) { STANDIN_RETURN_FLOAT(a + b); }
STANDIN_BUILTIN float __fsub_rn(float a, float b) { STANDIN_RETURN_FLOAT(a - b); }
STANDIN_BUILTIN float __fmul_rn(float a, float b) { STANDIN_RETURN_FLOAT(a * b); }
STANDIN_BUILTIN float __fdiv_rn(float a, float b) { STANDIN_RETURN_FLOAT(a / b); }
STANDIN_BUILTIN float __fmaf_rn(float a, float b, float c) {
  STANDIN_RETURN_FLOAT(__builtin_fmaf(a, b, c));
}
STANDIN_BUILTIN float __fsqrt_rn(float a) { STANDIN_RETURN_FLOAT(__builtin_sqrtf(a)); }
STANDIN_BUILTIN float fabsf(float a) { STANDIN_RETURN_FLOAT(__builtin_fabsf(a)); }
STANDIN_BUILTIN float floorf(float a) { STANDIN_RETURN_FLOAT(__builtin_floorf(a)); }

STANDIN_BUILTIN float __int2float_rn(int a) { return static_cast<float>(a); }
STANDIN_BUILTIN float __uint2float_rn(unsigned a) { return static_cast<float>(a); }
STANDIN_BUILTIN int __float2int_rz(float a) {
  if (a >= 0x1p31f)
    return __INT_MAX__;
  if (a < -0x1p31f)
    return -__INT_MAX__ - 1;
  return a == a ? static_cast<int>(a) : 0;
}

STANDIN_BUILTIN int __float_as_int(float a) { return __builtin_bit_cast(int, a); }
STANDIN_BUILTIN unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
STANDIN_BUILTIN float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
STANDIN_BUILTIN float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }

STANDIN_BUILTIN int __popc(unsigned a) { return __builtin_popcount(a); }
STANDIN_BUILTIN int __ffs(int a) { return __builtin_ffs(a); }
STANDIN_BUILTIN unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned result = 0;
  for (int place = 0; place < 4; ++place)
    result |= static_cast<unsigned>(bytes >> 8 * (selector >> 4 * place & 7) & 0xff) << 8 * place;
  return result;
}

// A mix of signed and unsigned compares as unsigned. Floats match none of these.
#define STANDIN_EXTREMES(Result, A, B)                                                             \
  STANDIN_BUILTIN Result min(A a, B b) { return a < b ? a : b; }                                   \
  STANDIN_BUILTIN Result max(A a, B b) { return a < b ? b : a; }
#define STANDIN_EXTREMES_OF_WIDTH(Type)                                                            \
  STANDIN_EXTREMES(Type, Type, Type)                                                               \
  STANDIN_EXTREMES(unsigned Type, unsigned Type, unsigned Type)                                    \
  STANDIN_EXTREMES(unsigned Type, Type, unsigned Type)                                             \
  STANDIN_EXTREMES(unsigned Type, unsigned Type, Type)
STANDIN_EXTREMES_OF_WIDTH(int)
STANDIN_EXTREMES_OF_WIDTH(long)
STANDIN_EXTREMES_OF_WIDTH(long long)

// ---- Barriers and collectives ----

#define STANDIN_LINE int line = __builtin_LINE()

STANDIN_BUILTIN void __syncthreads(STANDIN_LINE) { voltaic::standin::standinBarrier(line); }

STANDIN_BUILTIN void __syncwarp(unsigned mask = ~0u, STANDIN_LINE) {
  standinCollective(voltaic::standin::Collective::Sync, mask, 0, 0, warpSize, line);
}

STANDIN_BUILTIN unsigned __ballot_sync(unsigned mask, int vote, STANDIN_LINE) {
  return standinCollective(voltaic::standin::Collective::Ballot, mask, vote, 0, warpSize, line);
}

#define STANDIN_SHUFFLE(name, kind, T)                                                             \
  STANDIN_BUILTIN T name(unsigned mask, T value, int operand, int width = warpSize,                \
                         STANDIN_LINE) {                                                           \
    return __builtin_bit_cast(T, standinCollective(voltaic::standin::Collective::kind, mask,       \
                                                   __builtin_bit_cast(unsigned, value), operand,   \
                                                   width, line));                                  \
  }
#define STANDIN_SHUFFLES(T)                                                                        \
  STANDIN_SHUFFLE(__shfl_sync, Shuffle, T)                                                         \
  STANDIN_SHUFFLE(__shfl_xor_sync, ShuffleXor, T)                                                  \
  STANDIN_SHUFFLE(__shfl_down_sync, ShuffleDown, T)                                                \
  STANDIN_SHUFFLE(__shfl_up_sync, ShuffleUp, T)
STANDIN_SHUFFLES(float)
STANDIN_SHUFFLES(int)
STANDIN_SHUFFLES(unsigned)

// ---- The instructions that device/Mma.cuh writes in PTX ----

namespace voltaic::standin {

/// Memory is touched here and not in the driver, so that its bounds and alignment are checked.
template <int kBytes>
STANDIN_BUILTIN void copyAligned(void *to, const void *from) {
  struct alignas(kBytes) Bytes {
    char bytes[kBytes];
  };
  *static_cast<Bytes *>(to) = *static_cast<const Bytes *>(from);
}

} // namespace voltaic::standin

template <int kBytes>
STANDIN_BUILTIN void copy_async(bool isWanted, void *to, const void *from) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  if (!isWanted)
    return;
  voltaic::standin::copyAligned<kBytes>(to, from);
  voltaic::standin::standinStartCopy(to, kBytes);
}

STANDIN_BUILTIN void commit_copies() { voltaic::standin::standinCommitCopies(); }

template <int kPending>
STANDIN_BUILTIN void wait_for_copies() {
  voltaic::standin::standinWaitForCopies(kPending);
}

// These two are not inlined, because a kernel has many of them.
static inline void load_matrices(int (&words)[4], const void *row, STANDIN_LINE) {
  voltaic::standin::Fragments own;
  voltaic::standin::copyAligned<sizeof own.left>(own.left, row);
  standinMatrices(voltaic::standin::Collective::LoadMatrices, &own, line);
  __builtin_memcpy(words, own.sums, sizeof words);
}

static inline void multiply_matrices(int (&sums)[4], const int (&left)[4], int right0, int right1,
                                     STANDIN_LINE) {
  voltaic::standin::Fragments own{
      {left[0], left[1], left[2], left[3]}, {right0, right1}, {sums[0], sums[1], sums[2], sums[3]}};
  standinMatrices(voltaic::standin::Collective::MultiplyMatrices, &own, line);
  __builtin_memcpy(sums, own.sums, sizeof sums);
}

// ---- How the stand-in finds and calls a kernel ----

namespace voltaic::standin {

template <auto kernel, typename Signature = decltype(kernel)>
struct Export;

template <auto kernel, typename... Types>
struct Export<kernel, void (*)(Types...)> {
  template <typename T, T... index>
  struct Unpack {
    // Checks of the stand-in's own buffer would only lengthen the compilation.
    __attribute__((nodebug, no_sanitize("address", "undefined"))) static void
    run(void *const *arguments) {
      kernel(*static_cast<Types *>(arguments[index])...);
    }
  };

  // The last element is there because an array cannot be empty.
  static constexpr Parameter parameters[] = {
      {sizeof(Types), alignof(Types), __is_pointer(Types)}..., {}};

  static constexpr KernelInfo info(unsigned mostThreads = 0, unsigned /*leastBlocks*/ = 0) {
    return {__make_integer_seq<Unpack, unsigned, sizeof...(Types)>::run, parameters,
            sizeof...(Types), mostThreads};
  }
};

} // namespace voltaic::standin

/// What follows the name are the arguments of its `__launch_bounds__`.
#define STANDIN_EXPORT(name, ...)                                                                  \
  extern "C" __attribute__((visibility("default")))                                                \
  const ::voltaic::standin::KernelInfo standin_##name =                                            \
      ::voltaic::standin::Export<name>::info(__VA_ARGS__);
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
