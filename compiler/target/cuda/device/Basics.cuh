// ---- Memory and scalars ----

extern __shared__ float4 shared_memory[];

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;
// The terms in one chain of the numerics contract.
constexpr int kChain = 256;

// Neighbouring elements that move in one instruction.
template <typename T, int kWidth>
struct alignas(4 * kWidth) Pack {
  T lanes[kWidth];

  __device__ __forceinline__ T &operator[](int lane) { return lanes[lane]; }
  __device__ __forceinline__ T operator[](int lane) const { return lanes[lane]; }
};

// `kSize` elements of a tensor.
template <typename Stored, int kSize>
struct Tensor {
  Stored *data;
  using Element = decltype(+*data);

  __device__ __forceinline__ Stored &operator[](int index) const {
    assert(0 <= index && index < kSize);
    return data[index];
  }
  __device__ __forceinline__ Pack<Element, 4> load4(int index) const {
    assert(index + 4 <= kSize);
    return reinterpret_cast<const Pack<Element, 4> &>((*this)[index]);
  }
  __device__ __forceinline__ void store4(int index, Pack<Element, 4> pack) const {
    assert(index + 4 <= kSize);
    reinterpret_cast<Pack<Element, 4> &>((*this)[index]) = pack;
  }
};

template <typename T>
__device__ __forceinline__ T *shared_at(int element) {
  return reinterpret_cast<T *>(shared_memory) + element;
}

struct Range {
  int begin;
  int end;
};

// For indices, which are never negative: a signed division would take more instructions.
__device__ __forceinline__ int quot(int a, int b) { return unsigned(a) / unsigned(b); }
__device__ __forceinline__ int rem(int a, int b) { return unsigned(a) % unsigned(b); }
__device__ __forceinline__ bool below(int index, int size) {
  return unsigned(index) < unsigned(size);
}

// The columns that a tile has to compute, if its rows see only those from `begin` up to `end`. They
// are rounded outward, and there are always some, so that every sum still reaches its epilogue.
template <int kColumns, int kBeginGrain, int kEndGrain>
__device__ __forceinline__ Range visible_columns(bool is_banded, int begin, int end) {
  begin = quot(min(max(begin, 0), kColumns - 1), kBeginGrain) * kBeginGrain;
  end = min(quot(max(end, begin + 1) + kEndGrain - 1, kEndGrain) * kEndGrain, kColumns);
  return is_banded ? Range{begin, end} : Range{0, kColumns};
}

// NVRTC would turn some of these into `min.f32` or `max.f32`, which give zeros of another sign.
__device__ __forceinline__ float choose(bool first, float a, float b) {
#ifdef __CUDA_ARCH__
  float chosen;
  asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; selp.f32 %0, %1, %2, p; }"
      : "=f"(chosen)
      : "f"(a), "f"(b), "r"(int(first)));
  return chosen;
#else
  return first ? a : b;
#endif
}

// A tensor's integers wrap.
__device__ __forceinline__ int add(int a, int b) { return unsigned(a) + unsigned(b); }
__device__ __forceinline__ int sub(int a, int b) { return unsigned(a) - unsigned(b); }
__device__ __forceinline__ int mul(int a, int b) { return unsigned(a) * unsigned(b); }
__device__ __forceinline__ int shl(int a, int b) { return unsigned(a) << b; }
__device__ __forceinline__ int shr(int a, int b) { return unsigned(a) >> b; }
