// Each kernel has a race in global memory when `bad` is set, and is correct
// otherwise. `data` is 4096 distinct ints, and `flags` are zeros.

#include "hopper.h"

#include <cuda_pipeline.h>

#define RACE(name) KERNEL name(int *data, int *flags, int bad)

static __device__ void waitFor(volatile int *flag) {
  while (*flag == 0)
    ;
}

// Blocks may store one value to one address, and read it back.
RACE(twoWriters) {
  data[0] = 7 + bad * blockIdx.x;
  asm volatile("" ::: "memory");
  flags[blockIdx.x] = data[0];
}

// Each of two blocks touches its own bytes, or some of the other's too.
template <typename Written, typename Read>
static __device__ void overlap(int *data, int *flags, int bad, int writer) {
  if (blockIdx.x == writer)
    __stcg((Written *)(data + 16) - 1, Written{-1});
  else
    *(Read *)flags = __ldg((Read *)(data + 16) - bad);
}

RACE(readAfterWrite) { overlap<int4, char>(data, flags, bad, 0); }
RACE(writeAfterRead) { overlap<short, int4>(data, flags, bad, 1); }

RACE(bytesOfOneWord) {
  ((char *)data)[blockIdx.x / (1 + bad)] = 100 + blockIdx.x;
}

// Lanes are four words apart, and blocks take turns within those four.
RACE(strided) {
  data[4 * threadIdx.x + blockIdx.x / (1 + bad) + 3] = -1 - blockIdx.x;
  asm volatile("" ::: "memory");
  flags[4 * threadIdx.x + blockIdx.x] = data[4 * threadIdx.x + blockIdx.x + 3];
}

RACE(betweenWarps) {
  data[threadIdx.x] = -1;
  if (!bad)
    __syncthreads();
  flags[threadIdx.x] = data[threadIdx.x ^ 32];
}

RACE(betweenLanes) {
  int next = data[threadIdx.x + 1];
  if (!bad)
    __syncwarp();
  data[threadIdx.x] = next;
}

RACE(incrementByAllLanes) {
  if (bad || threadIdx.x == 0)
    ++data[0];
}

// One of many readers is not ordered before the write.
RACE(manyReaders) {
  if (blockIdx.x == 3 * bad || blockIdx.x == 7)
    flags[64 * blockIdx.x + threadIdx.x] = data[bad ? 0 : blockIdx.x];
  __syncthreads();
  if (blockIdx.x == 7 && threadIdx.x == 0)
    data[bad ? 0 : 7] = -1;
}

RACE(pointerFromMemory) {
  __shared__ int *volatile pointer;
  pointer = data;
  if (blockIdx.x == 0)
    flags[0] = data[0];
  else
    pointer[1 - bad] = -1;
}

RACE(atomicAndPlain) {
  if (bad && blockIdx.x == 1)
    data[0] = -1;
  else
    atomicAdd(data, 1);
}

RACE(sumReadTooEarly) {
  atomicAdd(data, 1);
  if (blockIdx.x == gridDim.x - 1)
    flags[0] = data[1 - bad];
}

RACE(blockScopeAtomic) { bad ? atomicAdd_block(data, 1) : atomicAdd(data, 1); }

enum class Mistake { None, NoFence, BlockFence, NoBarrier, LateWrite, NoWait };

template <Mistake Planted>
static __device__ void passMessage(int *data, int *flags) {
  if (blockIdx.x == 1) {
    if (threadIdx.x == 0 && Planted != Mistake::NoWait)
      waitFor(flags);
    __syncthreads();
    flags[64 + threadIdx.x] = __ldcg(data + threadIdx.x);
    return;
  }
  data[threadIdx.x] = -1;
  if (Planted != Mistake::NoBarrier)
    __syncthreads();
  if (threadIdx.x != 0)
    return;
  if (Planted == Mistake::BlockFence)
    __threadfence_block();
  else if (Planted != Mistake::NoFence)
    __threadfence();
  atomicExch(flags, 1);
  if (Planted == Mistake::LateWrite)
    data[0] = -2;
}

#define MESSAGE(mistake)                                                       \
  RACE(message##mistake) {                                                     \
    bad ? passMessage<Mistake::mistake>(data, flags)                           \
        : passMessage<Mistake::None>(data, flags);                             \
  }

MESSAGE(NoFence)
MESSAGE(BlockFence)
MESSAGE(NoBarrier)
MESSAGE(LateWrite)
MESSAGE(NoWait)

RACE(twoLocks) {
  int *lock = flags + bad * blockIdx.x;
  while (atomicCAS(lock, 0, 1) != 0)
    ;
  __threadfence();
  ++data[0];
  __threadfence();
  atomicExch(lock, 0);
}

RACE(clusterBarrier) {
  data[blockIdx.x] = -1;
  if (bad)
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
                     : "memory");
  else
    syncCluster();
  flags[blockIdx.x] = data[blockIdx.x ^ 1];
}

// These update a tile in place, which is the other block's too if `bad`.
RACE(asyncCopy) {
  __shared__ int tile[32];
  __pipeline_memcpy_async(&tile[threadIdx.x],
                          data + 32 * blockIdx.x + bad + threadIdx.x, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  data[32 * blockIdx.x + threadIdx.x] = -tile[threadIdx.x];
}

RACE(bulkLoad) {
  __shared__ alignas(16) int tile[64];
  __shared__ Mbarrier full;
  setUp(full);
  if (threadIdx.x == 0) {
    expectBytes(full, sizeof(tile));
    loadBytes(tile, data + 64 * blockIdx.x + 4 * bad, sizeof(tile), full);
  }
  wait(full, 0);
  data[64 * blockIdx.x + threadIdx.x] = -tile[threadIdx.x];
}

static __device__ void startStore(int *to) {
  __shared__ int4 tile[2];
  tile[0] = tile[1] = {-1, -2, -3, -4 - int(blockIdx.x)};
  fenceProxy();
  storeBytes(to, tile, sizeof(tile));
}

RACE(bulkStore) {
  startStore(data + (8 - 4 * bad) * blockIdx.x);
  waitForStores();
}

RACE(bulkStoreReadBack) {
  startStore(data);
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  if (!bad)
    waitForStores();
  flags[0] = data[0];
}

RACE(afterEarlierLaunch) {
  int own = flags[0];
  if (!bad)
    asm volatile("griddepcontrol.wait;" ::: "memory");
  data[threadIdx.x] += own;
  asm volatile("griddepcontrol.launch_dependents;");
}
