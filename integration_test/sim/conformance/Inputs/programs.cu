// Ordinary CUDA: control flow, calls, atomics, collectives and libdevice.

#include <cstdio>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

static __device__ int threadInGrid() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL collatz(int *steps) {
  int count = 0;
  for (long long n = threadInGrid() + 1; n != 1; ++count)
    n = n % 2 ? 3 * n + 1 : n / 2;
  steps[threadInGrid()] = count;
}

KERNEL coordinates(int *out) {
  int thread =
      (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int index = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[index] = index;
}

struct Range {
  short first;
  double last;
};

static __device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
static __device__ __noinline__ int square(int n) { return n * n; }
static __device__ __noinline__ Range widen(Range range, int *calls) {
  ++*calls;
  return {short(range.first - 1), range.last + 1};
}
__device__ int (*functions[])(int) = {fibonacci, square};
__constant__ int primes[5] = {2, 3, 5, 7, 11};
__device__ int table[3] = {10, 20, 30};
__device__ int *lastOfTable = &table[2];

KERNEL calls(int4 *out) {
  int n = threadIdx.x, count = 0;
  Range range = {short(n), double(n)};
  while (count < n % 3)
    range = widen(range, &count);
  out[n] = {functions[n % 2](n % 13), int(range.last - range.first),
            primes[n % 5], *lastOfTable + table[n % 3]};
}

KERNEL sortLocally(int *rows, int length) {
  int own[16];
  int *row = rows + threadInGrid() * length;
  for (int i = 0; i < length; ++i) {
    int j = i;
    for (; j > 0 && own[j - 1] > row[i]; --j)
      own[j] = own[j - 1];
    own[j] = row[i];
  }
  for (int i = 0; i < length; ++i)
    row[i] = own[i];
}

KERNEL branchTable(int *out) {
  asm volatile("{ targets: .branchtargets A, B, C; brx.idx %1, targets;"
               "A: mov.u32 %0, 5; bra End; B: mov.u32 %0, 6; bra End;"
               "C: mov.u32 %0, 7; End: }"
               : "=r"(out[threadIdx.x])
               : "r"(threadIdx.x % 3));
}

KERNEL histogram(const unsigned char *values, int count, int *bins) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadInGrid(); i < count; i += gridDim.x * blockDim.x)
    atomicAdd(&own[values[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL atomics(const int *values, int *words, long long *wide, float *single,
               double *twice, __half2 *pair) {
  int value = values[threadInGrid()];
  atomicMin(&words[0], value);
  atomicMax(&words[1], value);
  atomicMax((unsigned *)&words[2], value);
  atomicAnd(&words[3], value | 0x50);
  atomicOr(&words[4], value & 0x33);
  atomicXor(&words[5], value);
  atomicInc((unsigned *)&words[6], 6);
  atomicDec((unsigned *)&words[7], 6);
  atomicAdd(&words[8], atomicExch(&words[9], value));
  atomicMin(wide, (long long)value << 33);
  atomicAdd(single, value);
  atomicAdd(twice, value);
  atomicAdd(pair, __floats2half2_rn(1, value % 2));
}

// Lanes of one warp take turns, which needs each to make progress on its own.
KERNEL spinLock(int *lock, volatile int *count) {
  while (atomicCAS(lock, 0, 1) != 0)
    ;
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each block waits for the one after it, so all have to be resident.
KERNEL relay(volatile int *counts) {
  int next = 0;
  while (blockIdx.x + 1 < gridDim.x && (next = counts[blockIdx.x + 1]) == 0)
    ;
  counts[blockIdx.x] = next + 1;
}

KERNEL meet(int *arrived) {
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < 2)
    ;
}

KERNEL collectives(const int *values, int (*out)[32]) {
  int lane = threadIdx.x, value = values[lane];
  out[0][lane] = __shfl_sync(~0u, value, lane * 7);
  out[1][lane] = __shfl_up_sync(~0u, value, 3, 8);
  out[2][lane] = __shfl_down_sync(~0u, value, 3, 16);
  out[3][lane] = __shfl_xor_sync(~0u, value, 5);
  out[4][lane] = __ballot_sync(~0u, value > 0);
  out[5][lane] = 2 * __any_sync(~0u, value > 2) + __all_sync(~0u, value > 2);
  out[6][lane] = __match_any_sync(~0u, value);
  out[7][lane] = __reduce_add_sync(0xffu << (lane & 24), value);
  out[8][lane] = __reduce_min_sync(~0u, value);
  // The two halves meet at different instructions.
  if (lane < 16)
    asm volatile("shfl.sync.bfly.b32 %0, %1, 16, 31, -1;"
                 : "=r"(out[9][lane])
                 : "r"(value));
  else
    asm volatile("shfl.sync.bfly.b32 %0, %1, 16, 0x1f, 0xffffffff;"
                 : "=r"(out[9][lane])
                 : "r"(-value));
  if (lane >= 20)
    return;
  out[10][lane] = __ballot_sync(~0u, true);
}

KERNEL blockVotes(int3 *out) {
  out[threadIdx.x] = {__syncthreads_count(threadIdx.x % 3 == 0),
                      __syncthreads_and(threadIdx.x < 70),
                      __syncthreads_or(threadIdx.x == 70)};
}

// Warp 0 produces and warp 1 consumes, through two named barriers.
KERNEL namedBarriers(int *sums) {
  __shared__ int slot[32];
  int lane = threadIdx.x % 32, sum = 0;
  for (int round = 0; round < 5; ++round) {
    if (threadIdx.x < 32) {
      slot[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  if (threadIdx.x >= 32)
    sums[lane] = sum;
}

template <typename T>
static __device__ void applyMath(const T *in, T (*out)[256]) {
  T x = in[threadIdx.x];
  T results[] = {exp(x),
                 log(x),
                 sin(x),
                 cos(x * 4096),
                 tan(x),
                 tanh(x),
                 erf(x),
                 pow(x, T(1.75)),
                 atan2(x, T(2)),
                 cbrt(x),
                 log1p(x),
                 expm1(x),
                 fmod(x * 64, T(3)),
                 asinh(x)};
  for (int i = 0; i < sizeof(results) / sizeof(T); ++i)
    out[i][threadIdx.x] = results[i];
}

KERNEL mathFloat(const float *in, float (*out)[256]) { applyMath(in, out); }
KERNEL mathDouble(const double *in, double (*out)[256]) { applyMath(in, out); }

KERNEL vectors(const char4 *bytes, const short2 *shorts, const double2 *doubles,
               longlong2 *out) {
  char4 b = bytes[threadIdx.x];
  short2 s = __ldg(&shorts[threadIdx.x]);
  double2 d = __ldcs(&doubles[threadIdx.x]);
  __stcg(&out[threadIdx.x], {b.x + 2 * b.y + 3 * b.z + 4 * b.w,
                             s.x - s.y + (long long)(d.x * d.y)});
}

KERNEL greet() {
  printf("%s %2d %5.2f %lld %#x %c %%\n", "thread", threadIdx.x,
         threadIdx.x / 4.0, -(1ll << 40), 255, 'z');
}
