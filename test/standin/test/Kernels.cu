// Kernels for the stand-in's own tests. Most of them are wrong on purpose.

extern __shared__ float4 shared_memory[];

constexpr unsigned all_lanes = 0xffffffff;

__device__ __forceinline__ int *shared_words() { return (int *)shared_memory; }

extern "C" __global__ void __launch_bounds__(64, 2) set(int *__restrict__ out, int value) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

extern "C" __global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }

struct Line {
  int *out;
  char slope;
  long long offset;
};

extern "C" __global__ void draw(char scale, Line line) {
  line.out[blockIdx.x * blockDim.x + threadIdx.x] =
      scale * (line.slope * threadIdx.x + line.offset) + gridDim.x * blockIdx.x;
}

// `log` starts with its length.
extern "C" __global__ void sign_in(int *log) { log[++*log] = blockIdx.x * 100 + threadIdx.x; }

extern "C" __global__ void append(int *log, int value) { log[++*log] = value; }

enum Wait { not_at_all, for_warp, for_block };

// Each thread takes the number of the thread `distance` away.
extern "C" __global__ void swap(int *out, int distance, Wait wait) {
  shared_words()[threadIdx.x] = threadIdx.x;
  if (wait == for_warp)
    __syncwarp();
  if (wait == for_block)
    __syncthreads();
  out[threadIdx.x] = shared_words()[threadIdx.x ^ distance];
}

extern "C" __global__ void read_shared(int *out, int offset) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = shared_words()[offset + (int)threadIdx.x];
}

extern "C" __global__ void exchange(int *out) {
  const int lane = threadIdx.x;
  out += 7 * lane;
  out[0] = __shfl_sync(all_lanes, lane, 11, 8);
  out[1] = __shfl_xor_sync(all_lanes, lane, 8, 8);
  out[2] = __shfl_down_sync(all_lanes, lane, 3, 16);
  out[3] = __shfl_up_sync(all_lanes, lane, 3, 16);
  out[4] = __ballot_sync(all_lanes, lane % 3 == 0);
  // The halves of the warp go separate ways.
  if (lane < 16)
    out[5] = __ballot_sync(0x0000ffff, 1);
  else
    out[5] = __shfl_sync(0xffff0000, lane, 20);
  float sum = __int2float_rn(lane);
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    sum = __fadd_rn(sum, __shfl_xor_sync(all_lanes, sum, distance));
  out[6] = __float2int_rz(sum);
}

extern "C" __global__ void calculate(unsigned *out, float zero, float odd_nan, float above_one) {
  *out++ = __float_as_uint(__fdiv_rn(zero, zero));
  *out++ = __float_as_uint(__fadd_rn(odd_nan, 1.0f));
  *out++ = __float_as_uint(__fmaf_rn(above_one, above_one, -__fmul_rn(above_one, above_one)));
  *out++ = __float_as_uint(__fdiv_rn(above_one, 3.0f));
  *out++ = __float2int_rz(__fmul_rn(above_one, 1e10f));
  *out++ = __float2int_rz(__fmul_rn(above_one, -1e10f));
  *out++ = __float2int_rz(odd_nan);
}

extern "C" __global__ void leave_before_barrier() {
  if (threadIdx.x != 40)
    __syncthreads();
}

extern "C" __global__ void split_barrier() {
  if (threadIdx.x < 32)
    __syncthreads();
  else
    __syncthreads();
}

// Only the first `lanes` take part.
extern "C" __global__ void shuffle(int lanes, unsigned mask, int source, int width) {
  if (threadIdx.x < lanes)
    __shfl_sync(mask, 1, source, width);
}

extern "C" __global__ void mix_collectives() {
  if (threadIdx.x < 16)
    __syncwarp();
  else
    __ballot_sync(all_lanes, 1);
}

extern "C" __global__ void insist() {
  __syncthreads();
  assert(blockIdx.x != 2 || threadIdx.x != 5);
}

extern "C" __global__ void load_vector(float4 *out, const char *in, int offset) {
  *out = *(const float4 *)(in + offset);
}

extern "C" __global__ void load_shared_vector(float2 *out, int offset) {
  const float2 pair = *(const float2 *)(shared_words() + offset);
  *out = make_float2(pair.y, pair.x);
}

extern "C" __global__ void index_registers(int *out, int index) {
  int registers[4];
  *out = registers[index];
}

extern "C" __global__ void combine(int *out, int product, int divisor, int shift) {
  *out = product * product / divisor >> shift;
}

// Each lane has four words of the left matrix, two of the right and four sums.
extern "C" __global__ void multiply(int *words) {
  int *own = words + 10 * threadIdx.x;
  multiply_matrices((int (&)[4])own[6], (int (&)[4])own[0], own[4], own[5]);
}

// The rows lie in the opposite order of the lanes that point to them.
extern "C" __global__ void load_rows(int *out, int lanes, int offset) {
  for (int word = 0; word < 4; ++word)
    shared_words()[4 * (31 - threadIdx.x) + word] = 4 * threadIdx.x + word;
  __syncwarp();
  if (threadIdx.x < lanes)
    load_matrices((int (&)[4])out[4 * threadIdx.x],
                  shared_words() + 4 * (31 - threadIdx.x) + offset);
}

// Three words are copied over zeros, of which the last is in no group.
extern "C" __global__ void copy_in_groups(int *out, const int *from) {
  for (int word = 0; word < 4; ++word) {
    shared_words()[word] = 0;
    copy_async<4>(word < 3, shared_words() + word, from + word);
    if (word < 2)
      commit_copies();
  }
  const auto look = [&] {
    for (int word = 0; word < 4; ++word)
      *out++ = shared_words()[word];
  };
  look();
  wait_for_copies<1>();
  look();
  wait_for_copies<0>();
  look();
}
