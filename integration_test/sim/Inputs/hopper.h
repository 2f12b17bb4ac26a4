// Hopper's instructions as functions, for the test kernels.

#include <cuda.h>

#define KERNEL extern "C" __global__ void
#define TENSOR_MAP const __grid_constant__ CUtensorMap

using Mbarrier = unsigned long long;

inline __device__ unsigned sharedAddress(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

inline __device__ void initialize(Mbarrier &barrier, int count) {
  asm volatile(
      "mbarrier.init.shared.b64 [%0], %1;" ::"r"(sharedAddress(&barrier)),
      "r"(count)
      : "memory");
}

inline __device__ void arrive(Mbarrier &barrier) {
  asm volatile(
      "mbarrier.arrive.shared.b64 _, [%0];" ::"r"(sharedAddress(&barrier))
      : "memory");
}

inline __device__ void expectBytes(Mbarrier &barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(
                   sharedAddress(&barrier)),
               "r"(bytes)
               : "memory");
}

inline __device__ void wait(Mbarrier &barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; Again: mbarrier.try_wait.parity.shared.b64 done, "
      "[%0], %1; @!done bra Again; }" ::"r"(sharedAddress(&barrier)),
      "r"(parity)
      : "memory");
}

inline __device__ void fenceProxy() {
  asm volatile("fence.proxy.async;" ::: "memory");
}

inline __device__ void syncCluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Initializes a barrier that one thread arrives at, for the whole block.
inline __device__ void setUp(Mbarrier &barrier) {
  if (threadIdx.x == 0)
    initialize(barrier, 1);
  fenceProxy();
  __syncthreads();
}

inline __device__ void loadBytes(void *to, const void *from, int bytes,
                                 Mbarrier &barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::"
               "bytes [%0], [%1], %2, [%3];" ::"r"(sharedAddress(to)),
               "l"(from), "r"(bytes), "r"(sharedAddress(&barrier))
               : "memory");
}

inline __device__ void storeBytes(void *to, const void *from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; "
               "cp.async.bulk.commit_group;" ::"l"(to),
               "r"(sharedAddress(from)), "r"(bytes)
               : "memory");
}

inline __device__ void waitForStores() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

inline __device__ void loadBox(void *to, const CUtensorMap &map, int x, int y,
                               Mbarrier &barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(sharedAddress(to)),
      "l"(&map), "r"(x), "r"(y), "r"(sharedAddress(&barrier))
      : "memory");
}

/// Sizes are in bytes. A `swizzle` of 0 is none.
inline __device__ unsigned long long describe(const void *start, int leading,
                                              int stride, int swizzle) {
  unsigned long long mode = swizzle == 0     ? 0
                            : swizzle == 128 ? 1
                            : swizzle == 64  ? 2
                                             : 3;
  return mode << 62 | (unsigned long long)(stride / 16) << 32 |
         leading / 16 << 16 | (sharedAddress(start) & 0x3ffff) / 16;
}

#define ACCUMULATORS(d)                                                        \
  "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]),      \
      "+f"(d[6]), "+f"(d[7])

inline __device__ void fenceWgmma(float (&d)[8]) {
  asm volatile("wgmma.fence.sync.aligned;" : ACCUMULATORS(d)::"memory");
}

/// d += Sign * A B for 64x16x16 in f16, as one group.
template <int Sign = 1, int Transposed = 0>
inline __device__ void wgmma(float (&d)[8], unsigned long long a,
                             unsigned long long b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, "
               "%2, %3, %4, %5, %6, %7}, %8, %9, 1, %10, 1, %11, %11;"
               "wgmma.commit_group.sync.aligned;"
               : ACCUMULATORS(d)
               : "l"(a), "l"(b), "n"(Sign), "n"(Transposed)
               : "memory");
}

inline __device__ void waitForWgmma(float (&d)[8]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : ACCUMULATORS(d)::"memory");
}
