// Tensor maps, mbarriers, wgmma descriptors and clusters.

#include "../../Inputs/hopper.h"

#include <cooperative_groups.h>
#include <cuda/barrier>

// Shows a box as it lies in shared memory.
KERNEL showBox(TENSOR_MAP map, int x, int y, int bytes, char *out) {
  __shared__ alignas(1024) char tile[8192];
  __shared__ Mbarrier full;
  setUp(full);
  if (threadIdx.x == 0) {
    expectBytes(full, bytes);
    loadBox(tile, map, x, y, full);
  }
  wait(full, 0);
  for (int i = threadIdx.x; i < bytes; i += blockDim.x)
    out[i] = tile[i];
}

// The same for a convolution's windows.
KERNEL showWindows(TENSOR_MAP map, int c, int w, int h, int n, int tapW,
                   int tapH, int bytes, char *out) {
  __shared__ alignas(1024) char tile[8192];
  __shared__ Mbarrier full;
  setUp(full);
  if (threadIdx.x == 0) {
    expectBytes(full, bytes);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::"
        "complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::
            "r"(sharedAddress(tile)),
        "l"(&map), "r"(c), "r"(w), "r"(h), "r"(n), "r"(sharedAddress(&full)),
        "h"(short(tapW)), "h"(short(tapH))
        : "memory");
  }
  wait(full, 0);
  for (int i = threadIdx.x; i < bytes; i += blockDim.x)
    out[i] = tile[i];
}

// Moves a box within a 3-D tensor, then adds it to the corner as well.
KERNEL moveBox(TENSOR_MAP from, TENSOR_MAP to, int bytes) {
  __shared__ alignas(1024) char tile[8192];
  __shared__ Mbarrier full;
  setUp(full);
  expectBytes(full, bytes);
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_"
      "tx::bytes [%0], [%1, {4, 1, 2}], [%2];" ::"r"(sharedAddress(tile)),
      "l"(&from), "r"(sharedAddress(&full))
      : "memory");
  wait(full, 0);
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, "
               "{16, 5, 3}], [%1];"
               "cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_"
               "group [%0, {0, 0, 0}], [%1];"
               "cp.async.bulk.commit_group;" ::"l"(&to),
               "r"(sharedAddress(tile))
               : "memory");
  waitForStores();
}

// `image` is the shared memory, with A first and B 8 KiB later.
template <int Sign, int Transposed>
static __device__ void multiply(const int *image, int leading, int stride,
                                int swizzle, float *out) {
  __shared__ alignas(1024) int tiles[4096];
  for (int i = threadIdx.x; i < 4096; i += 128)
    tiles[i] = image[i];
  fenceProxy();
  __syncthreads();
  float d[8] = {};
  fenceWgmma(d);
  wgmma<Sign, Transposed>(d, describe(tiles, leading, stride, swizzle),
                          describe(tiles + 2048, leading, stride, swizzle));
  waitForWgmma(d);
  for (int i = 0; i < 8; ++i)
    out[8 * threadIdx.x + i] = d[i];
}

KERNEL multiplyAlongK(const int *image, int leading, int stride, int swizzle,
                      float *out) {
  multiply<1, 0>(image, leading, stride, swizzle, out);
}

KERNEL subtractTransposed(const int *image, int leading, int stride,
                          int swizzle, float *out) {
  multiply<-1, 1>(image, leading, stride, swizzle, out);
}

// A producer warpgroup feeds two consumers through a ring of two stages.
KERNEL __launch_bounds__(384, 1) ring(const int *rows, int count, int *sums) {
  __shared__ alignas(128) int stages[2][256];
  __shared__ Mbarrier full[2], empty[2];
  if (threadIdx.x < 2) {
    initialize(full[threadIdx.x], 1);
    initialize(empty[threadIdx.x], 256);
  }
  fenceProxy();
  __syncthreads();
  if (threadIdx.x >= 256) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    int isElected;
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }"
                 : "=r"(isElected));
    for (int row = 0; row < count && isElected && threadIdx.x < 288; ++row) {
      wait(empty[row % 2], (row / 2 + 1) % 2);
      expectBytes(full[row % 2], sizeof(stages[0]));
      loadBytes(stages[row % 2], rows + 256 * row, sizeof(stages[0]),
                full[row % 2]);
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  int sum = 0;
  for (int row = 0; row < count; ++row) {
    wait(full[row % 2], row / 2 % 2);
    sum += stages[row % 2][255 - threadIdx.x];
    arrive(empty[row % 2]);
  }
  sums[threadIdx.x] = sum;
}

// libcu++ picks cp.async or a bulk copy by the alignment that it is promised.
template <int Alignment>
static __device__ void reverse(int *values) {
  __shared__ alignas(16) int tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0)
    init(&barrier, blockDim.x);
  block.sync();
  cuda::memcpy_async(block, tile, values,
                     cuda::aligned_size_t<Alignment>(sizeof(tile)), barrier);
  barrier.arrive_and_wait();
  values[threadIdx.x] = tile[255 - threadIdx.x];
}

KERNEL reverseByWords(int *values) { reverse<4>(values); }
KERNEL reverseInBulk(int *values) { reverse<16>(values); }

KERNEL readNeighbour(int2 *out) {
  __shared__ int own[32], total;
  auto cluster = cooperative_groups::this_cluster();
  own[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
  total = 0;
  cluster.sync();
  int seen = cluster.map_shared_rank(
      own, (cluster.block_rank() + 1) % cluster.num_blocks())[threadIdx.x];
  atomicAdd(cluster.map_shared_rank(&total, 0), 1);
  cluster.sync();
  out[32 * blockIdx.x + threadIdx.x] = {seen, total};
}

// Each of two blocks loads one row for both, and sends the other its number.
KERNEL multicast(TENSOR_MAP map, int *out) {
  __shared__ alignas(128) int tile[2][32], note;
  __shared__ Mbarrier full;
  setUp(full);
  syncCluster();
  if (threadIdx.x == 0) {
    expectBytes(full, sizeof(tile) + sizeof(note));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
        "bytes.multicast::cluster [%0], [%1, {0, %2}], [%3], %4;" ::"r"(
            sharedAddress(tile[blockIdx.x])),
        "l"(&map), "r"(blockIdx.x), "r"(sharedAddress(&full)), "h"(short(3))
        : "memory");
    asm volatile("{ .reg .u32 to, barrier; mapa.shared::cluster.u32 to, %0, "
                 "%2; mapa.shared::cluster.u32 barrier, %1, %2;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes."
                 "u32 [to], %3, [barrier]; }" ::"r"(sharedAddress(&note)),
                 "r"(sharedAddress(&full)), "r"(1 - blockIdx.x),
                 "r"(1000 * blockIdx.x)
                 : "memory");
  }
  wait(full, 0);
  out[32 * blockIdx.x + threadIdx.x] =
      tile[0][threadIdx.x] - tile[1][threadIdx.x] + note;
  syncCluster();
}

// Loads four matrices and stores each one transposed.
KERNEL transposeMatrices(int4 *rows) {
  __shared__ int4 before[32], after[32];
  before[threadIdx.x] = rows[threadIdx.x];
  __syncwarp();
  asm volatile("{ .reg .b32 r<4>; ldmatrix.sync.aligned.m8n8.x4.shared.b16 "
               "{r0, r1, r2, r3}, [%0];"
               "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%1], {r0, r1, "
               "r2, r3}; }" ::"r"(sharedAddress(&before[threadIdx.x])),
               "r"(sharedAddress(&after[threadIdx.x]))
               : "memory");
  __syncwarp();
  rows[threadIdx.x] = after[threadIdx.x];
}
