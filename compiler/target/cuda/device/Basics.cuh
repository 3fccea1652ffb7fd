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

// `kSize` elements of a tensor, from number `first` on.
template <typename Stored, int kSize>
struct Tensor {
  Stored *data;
  int first;
  using Element = decltype(+*data);

  __device__ __forceinline__ Stored &operator[](int index) const {
    assert(first <= index && index - first < kSize);
    return data[index - first];
  }
  __device__ __forceinline__ Pack<Element, 4> load4(int index) const {
    assert(index - first + 4 <= kSize);
    return reinterpret_cast<const Pack<Element, 4> &>((*this)[index]);
  }
  __device__ __forceinline__ void store4(int index, Pack<Element, 4> pack) const {
    assert(index - first + 4 <= kSize);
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
