#include "calls.h"

#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUDA(call) assert((call) == CUDA_SUCCESS)
#define HOLDS(data, ...)                                                       \
  assert(holds(data, (float[]){__VA_ARGS__}, sizeof(float[]){__VA_ARGS__}))

static RaddleModule *module;
static CUcontext context;

static void report(RaddleStatus status) {
  printf("%d %s\n", status.code, status.message);
}

static void require(RaddleStatus status) {
  if (status.code != RADDLE_OK) {
    report(status);
    exit(1);
  }
}

/// 0, 1, 2 and so on.
static float *count(void) {
  float numbers[16];
  for (int at = 0; at < 16; ++at)
    numbers[at] = at;
  CUdeviceptr data = 0;
  CUDA(cuMemAlloc(&data, sizeof numbers));
  CUDA(cuMemcpyHtoD(data, numbers, sizeof numbers));
  CUDA(cuCtxSynchronize());
  return (float *)data;
}

static bool holds(float *data, const float *expected, size_t bytes) {
  float found[16];
  CUDA(cuCtxSynchronize());
  CUDA(cuMemcpyDtoH(found, (CUdeviceptr)data, bytes));
  return memcmp(found, expected, bytes) == 0;
}

static void testLayouts(void) {
  float *in = count();
  float *out = count();
  Raddle_f32_2d dense = {out, {2, 3}, NULL};
  require(calls_twice(module, NULL, &(Raddle_f32_2d){in + 1, {2, 3}, NULL},
                      &dense));
  HOLDS(out, 2, 4, 6, 8, 10, 12, 6);

  Raddle_f32_2d backwards = {in + 9, {2, 3}, (int64_t[]){0, -3}};
  Raddle_f32_2d transposed = {out + 1, {2, 3}, (int64_t[]){1, 2}};
  require(calls_twice(module, NULL, &backwards, &transposed));
  HOLDS(out, 2, 18, 18, 12, 12, 6, 6, 7);

  // The result lies over the argument, in another order.
  require(calls_twice(module, NULL,
                      &(Raddle_f32_2d){in, {2, 3}, (int64_t[]){1, 2}},
                      &(Raddle_f32_2d){in, {2, 3}, NULL}));
  HOLDS(in, 0, 4, 8, 2, 6, 10, 6);

  Raddle_f32_2d empty = {NULL, {9, 9}, NULL};
  require(
      calls_twice(module, NULL, &(Raddle_f32_2d){NULL, {0, 3}, NULL}, &empty));
  assert(!empty.data && empty.sizes[0] == 0 && empty.sizes[1] == 3);

  float *both = count();
  Raddle_f32_1d spaced = {both + 1, {3}, (int64_t[]){2}};
  Raddle_f32_1d between = {both, {3}, (int64_t[]){2}};
  require(calls_add_weights(module, NULL, &spaced, &between));
  HOLDS(both, 0, 10, 2, 22, 4, 34, 6);
}

static void testScalars(void) {
  double power = 0;
  bool flag = true;
  int16_t sums[2];
  require(calls_scalars(module, NULL, 3, 1.5, true, (int16_t[]){-4, 7}, &power,
                        &flag, sums));
  assert(power == 3.375 && !flag && sums[0] == -8 && sums[1] == 14);
}

static void *allocate(void *live, size_t bytes, void *stream) {
  CUdeviceptr data = 0;
  CUDA(cuMemAllocAsync(&data, bytes, stream));
  ++((int *)live)[0];
  ++((int *)live)[1];
  return (void *)data;
}

static void release(void *live, void *data, void *stream) {
  CUDA(cuMemFreeAsync((CUdeviceptr)data, stream));
  --*(int *)live;
}

static void *refuse(void *user, size_t bytes, void *stream) {
  (void)user, (void)bytes, (void)stream;
  return NULL;
}

static void testMemory(void) {
  int counts[2] = {0, 0}; // Live, and ever made.
  size_t needed = 0;
  RaddleCall call = {NULL, allocate, release, counts, NULL, 0, &needed};
  Raddle_f32_2d x = {count(), {2, 2}, NULL};
  Raddle_f32_2d y = {NULL, {0, 0}, NULL};
  require(calls_chain(module, &call, &x, &x, &y));
  HOLDS(y.data, 6, 11, 22, 39);
  assert(counts[0] == 1 && counts[1] > 1 && needed >= 16);

  // With a workspace and a buffer for the result, it allocates nothing.
  counts[1] = 0;
  CUDA(cuMemAlloc((CUdeviceptr *)&call.workspace, needed));
  call.workspace_bytes = needed;
  y.data = count();
  require(calls_chain(module, &call, &x, &x, &y));
  HOLDS(y.data, 6, 11, 22, 39, 4);
  assert(counts[1] == 0);

  // A result outlives the call, so it is never in the workspace.
  y.data = NULL;
  require(calls_chain(module, &call, &x, &x, &y));
  assert(counts[1] == 1 && y.data != call.workspace);
}

static void testErrors(void) {
  float onHost[6];
  Raddle_f32_2d x = {count(), {2, 3}, NULL};
  Raddle_f32_2d y = {count(), {2, 3}, NULL};
  report(
      calls_twice(module, NULL, &(Raddle_f32_2d){x.data, {-1, 3}, NULL}, &y));
  report(calls_twice(module, NULL, &(Raddle_f32_2d){onHost, {2, 3}, NULL}, &y));
  report(calls_twice(module, NULL, NULL, &y));
  report(calls_twice(module, NULL, &x, &(Raddle_f32_2d){y.data, {3, 2}, NULL}));
  report(calls_chain(module, NULL, &x, &x, &y));
  HOLDS(y.data, 0, 1, 2, 3, 4, 5);

  y.data = NULL;
  RaddleCall call = {.allocate = refuse, .release = release};
  report(calls_twice(module, &call, &x, &y));
  assert(!y.data);
}

static void testOverlaps(void) {
  float *data = count();
  Raddle_f32_1d first = {data, {3}, NULL};
  Raddle_f32_1d shifted = {data + 2, {3}, NULL};
  Raddle_f32_1d apart = {data + 8, {3}, NULL};
  report(calls_add_weights(module, NULL, &first, &shifted));
  report(calls_copies(module, NULL, &first, &apart, &shifted));
  report(calls_copies(module, NULL, &apart, &first, &shifted));
  Raddle_f32_2d x = {data + 8, {2, 3}, NULL};
  report(calls_twice(module, NULL, &x,
                     &(Raddle_f32_2d){data, {2, 3}, (int64_t[]){2, 1}}));
  RaddleCall call = {.workspace = data, .workspace_bytes = 36};
  report(calls_twice(module, &call, &x, &(Raddle_f32_2d){NULL, {0, 0}, NULL}));
  HOLDS(data, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
}

static void *callOften(void *times) {
  CUstream stream = NULL;
  CUDA(cuCtxSetCurrent(context));
  CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  RaddleCall call = {.stream = stream};
  Raddle_f32_2d x = {count(), {1, 3}, (int64_t[]){0, 2}};
  for (intptr_t left = (intptr_t)times; left > 0; --left) {
    Raddle_f32_2d y = {NULL, {0, 0}, NULL};
    require(calls_twice(module, &call, &x, &y));
    if (left % 25 == 0)
      HOLDS(y.data, 0, 4, 8);
    CUDA(cuMemFreeAsync((CUdeviceptr)y.data, stream));
  }
  CUDA(cuStreamSynchronize(stream));
  CUDA(cuStreamDestroy(stream));
  CUDA(cuMemFree((CUdeviceptr)x.data));
  return NULL;
}

/// Only the simulator counts free memory to the byte.
static void testThreadsAndLeaks(bool isExact) {
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  callOften((void *)25);
  CUDA(cuMemGetInfo(&before, &total));
  pthread_t threads[4];
  for (int at = 0; at < 4; ++at)
    pthread_create(&threads[at], NULL, callOften, (void *)100);
  for (int at = 0; at < 4; ++at)
    pthread_join(threads[at], NULL);
  CUDA(cuMemGetInfo(&after, &total));
  assert(!isExact || after == before);
}

int main(int argc, char **argv) {
  require(calls_load(&module));
  CUDA(cuCtxGetCurrent(&context));
  testLayouts();
  testScalars();
  testMemory();
  testErrors();
  testOverlaps();
  testThreadsAndLeaks(argc > 1 && strcmp(argv[1], "exact") == 0);
  calls_unload(module);
  puts("done");
  return 0;
}
