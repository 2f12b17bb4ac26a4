// Each kernel misuses shared memory when `bad` is set, and is correct
// otherwise. `data` is 4096 distinct ints.

#include "hopper.h"

#include <mma.h>

#define FAULT(name) KERNEL name(int *data, int bad)

/// The compiler can neither drop this load nor put it under a condition.
static __device__ int read(const int *place) {
  return *(const volatile int *)place;
}

//===----------------------------------------------------------------------===//
// Memory that was never written
//===----------------------------------------------------------------------===//

/// Only the first 20 have been written.
static __device__ int readOwn(const int *data) {
  __shared__ int tile[32];
  if (threadIdx.x < 20)
    tile[threadIdx.x] = data[threadIdx.x];
  return read(tile + threadIdx.x);
}

FAULT(stored) {
  int value = 3 * readOwn(data) + 1;
  if (threadIdx.x < 20 + bad)
    data[threadIdx.x] = value;
}

FAULT(keptOnStack) {
  int own[8] = {};
  own[data[threadIdx.x] % 8] = readOwn(data);
  if (threadIdx.x < 20 + bad)
    data[threadIdx.x] = own[threadIdx.x % 8];
}

FAULT(selected) {
  int value = readOwn(data);
  value = threadIdx.x < 20 + bad ? value : 0;
  for (int step = 16; step != 0; step /= 2)
    value += __shfl_down_sync(~0u, value, step);
  if (threadIdx.x == 0)
    data[0] = value;
}

FAULT(branchedOn) {
  if ((readOwn(data) == 77) & (threadIdx.x < 20 + bad))
    __trap();
}

FAULT(usedAsIndex) {
  int index = readOwn(data) & 15;
  if (threadIdx.x < 20 + bad)
    data[64 + threadIdx.x] = data[128 + index];
}

FAULT(minimum) {
  float least = fminf(__int_as_float(readOwn(data)), -1);
  if (threadIdx.x < 20 + bad)
    data[threadIdx.x] = __float_as_int(least);
}

FAULT(copiedWithinShared) {
  __shared__ int copy[32];
  copy[31 - threadIdx.x] = readOwn(data);
  __syncwarp();
  if (threadIdx.x >= 12 - bad)
    data[threadIdx.x] = copy[threadIdx.x];
}

// Only the low half of each word has been written.
FAULT(halfOfWord) {
  __shared__ int tile[32];
  *(volatile short *)&tile[threadIdx.x] = -1;
  data[threadIdx.x] = read(tile + threadIdx.x) & (0xffff << bad);
}

FAULT(difference) {
  int value = readOwn(data);
  value -= __shfl_xor_sync(~0u, value, 1);
  if (threadIdx.x < 20 + 2 * bad)
    data[threadIdx.x] = value;
}

FAULT(oneBit) {
  __shared__ int words[32];
  words[threadIdx.x] = (read(words + threadIdx.x) & ~1) | (data[0] & 1);
  __syncwarp();
  data[32 + threadIdx.x] = read(words + (threadIdx.x ^ 1)) & (1 << bad);
}

FAULT(halfOfPair) {
  __shared__ int pairs[32];
  *(volatile short *)&pairs[threadIdx.x] = 1;
  int pair = read(pairs + threadIdx.x);
  asm("max.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  data[threadIdx.x] = pair >> (16 * bad) & 0xffff;
}

// Padding may be copied out, within a register or as a whole one.
template <typename Record>
static __device__ void copyRecords(int *data, int bad) {
  __shared__ Record records[32];
  if (threadIdx.x < 32 - bad)
    records[threadIdx.x].first = data[0];
  records[threadIdx.x].last = data[1];
  __syncwarp();
  ((Record *)data)[32 + threadIdx.x] = records[31 - threadIdx.x];
}

struct alignas(8) ShortRecord {
  int first;
  char last;
};
struct alignas(16) WideRecord {
  long first;
  int last;
};
FAULT(shortRecords) { copyRecords<ShortRecord>(data, bad); }
FAULT(wideRecords) { copyRecords<WideRecord>(data, bad); }

// Only one lane's vector has a tail that was never written.
FAULT(raggedVectors) {
  __shared__ int4 tile[32];
  for (int at = threadIdx.x; at < 128 - bad; at += 32)
    ((int *)tile)[at] = at;
  __syncwarp();
  ((int4 *)data)[threadIdx.x] = tile[threadIdx.x];
}

// What an earlier block left does not count.
FAULT(leftByAnotherBlock) {
  __shared__ int word;
  if (!bad || blockIdx.x < 7)
    word = data[0];
  data[1 + blockIdx.x] = read(&word);
}

FAULT(histogram) {
  __shared__ int bins[32];
  if (!bad)
    bins[threadIdx.x] = 0;
  __syncwarp();
  atomicAdd(&bins[data[threadIdx.x] % 4], 1);
}

FAULT(bulkStored) {
  __shared__ alignas(16) int tile[32];
  if (threadIdx.x < 32 - bad)
    tile[threadIdx.x] = 1;
  fenceProxy();
  __syncwarp();
  if (threadIdx.x == 0)
    storeBytes(data, tile, sizeof(tile));
  waitForStores();
}

// Rows 5 and above of A are dead, and so are those of the product.
FAULT(deadRowsOfMma) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) half a[16][16], b[16][16];
  __shared__ alignas(32) float product[16][16];
  for (int row = 0; row < 16 && threadIdx.x < 16; ++row) {
    b[row][threadIdx.x] = 1;
    if (row < 5)
      a[row][threadIdx.x] = 1;
  }
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  load_matrix_sync(left, &a[0][0], 16);
  load_matrix_sync(right, &b[0][0], 16);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(&product[0][0], sums, 16, mem_row_major);
  __syncwarp();
  data[threadIdx.x] = product[4 + bad][threadIdx.x % 16];
}

// The second matrix is dead.
FAULT(deadMatrix) {
  __shared__ int4 rows[16];
  if (threadIdx.x < 8)
    rows[threadIdx.x] = {1, 2, 3, 4};
  __syncwarp();
  int first, second;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(first), "=r"(second)
               : "r"(sharedAddress(&rows[threadIdx.x % 16]))
               : "memory");
  data[threadIdx.x] = bad ? second : first;
}

// Of A's 64 rows, 24 have been written. d[2] is eight rows below d[0].
FAULT(deadRowsOfWgmma) {
  __shared__ alignas(128) int tile[512];
  for (int index = threadIdx.x; index < 192; index += 128)
    tile[index] = 0;
  fenceProxy();
  __syncthreads();
  float d[8] = {};
  fenceWgmma(d);
  wgmma(d, describe(tile, 128, 256, 0), describe(tile, 128, 256, 0));
  waitForWgmma(d);
  if (threadIdx.x < 64)
    data[threadIdx.x] = __float_as_int(bad ? d[2] : d[0]);
}

//===----------------------------------------------------------------------===//
// Atomics beside plain accesses
//===----------------------------------------------------------------------===//

// The warp that zeroes the bins is also the first to add to them.
FAULT(zeroedWithNoBarrier) {
  __shared__ int bins[32];
  if (threadIdx.x < 32)
    bins[threadIdx.x] = 0;
  if (!bad)
    __syncthreads();
  atomicAdd(&bins[threadIdx.x % 32], 1);
  atomicAdd(&bins[threadIdx.x % 32], 1);
}

KERNEL guessedForSwap(int *data) {
  __shared__ int product;
  product = 1;
  __syncthreads();
  int guess, old = product;
  do {
    guess = old;
    old = atomicCAS(&product, guess, guess * 3u);
  } while (old != guess);
}

//===----------------------------------------------------------------------===//
// Overruns
//===----------------------------------------------------------------------===//

static __device__ __noinline__ int readThroughCall(const int *buffer, int at) {
  return buffer[at];
}

KERNEL overrun(int *data, int buffer, int index, int throughCall) {
  __shared__ int first[32], middle[2048], last[32];
  extern __shared__ int dynamic[];
  first[threadIdx.x] = last[threadIdx.x] = dynamic[threadIdx.x] = 1;
  for (int at = threadIdx.x; at < 2048; at += 32)
    middle[at] = 1;
  __syncwarp();
  const int *chosen = buffer == 0   ? first
                      : buffer == 1 ? middle
                      : buffer == 2 ? last
                                    : dynamic;
  data[threadIdx.x] =
      throughCall ? readThroughCall(chosen, index) : chosen[index];
}

FAULT(copyOverruns) {
  __shared__ alignas(16) int tile[64], next[64];
  __shared__ Mbarrier full;
  setUp(full);
  expectBytes(full, sizeof(tile));
  loadBytes(tile + 4 * bad, data, sizeof(tile), full);
  wait(full, 0);
  *(volatile int *)next = 0;
}

//===----------------------------------------------------------------------===//
// A block that exits too early
//===----------------------------------------------------------------------===//

static __device__ void syncClusterUnless(bool isRelaxed) {
  if (isRelaxed)
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
                     : "memory");
  else
    syncCluster();
}

static __device__ void arriveAtPeer(Mbarrier &barrier) {
  asm volatile("{ .reg .b32 peer; mapa.shared::cluster.u32 peer, %0, %1;"
               "mbarrier.arrive.shared::cluster.b64 _, [peer]; }" ::"r"(
                   sharedAddress(&barrier)),
               "r"(blockIdx.x ^ 1)
               : "memory");
}

FAULT(relaxedExit) {
  __shared__ Mbarrier empty;
  setUp(empty);
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  syncClusterUnless(true);
  arriveAtPeer(empty);
  syncClusterUnless(bad);
}

// To have seen the arrival is as good as a barrier.
FAULT(arrivalNotAwaited) {
  __shared__ Mbarrier empty;
  setUp(empty);
  syncCluster();
  arriveAtPeer(empty);
  syncClusterUnless(true);
  if (!bad)
    wait(empty, 0);
}

FAULT(remoteReadBeforeExit) {
  __shared__ int own;
  own = 7;
  syncCluster();
  data[blockIdx.x] = *(int *)__cluster_map_shared_rank(&own, blockIdx.x ^ 1);
  syncClusterUnless(bad);
}
