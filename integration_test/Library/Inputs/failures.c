#include "failures.h"

#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUDA(call) assert((call) == CUDA_SUCCESS)
#define OK(call) expect(call, RADDLE_OK, "")
#define FAILS(call, text) expect(call, RADDLE_CHECK_FAILED, text)
#define UPLOAD(...)                                                            \
  upload((int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}) / 4)
#define BY_ZERO "failures.mlir:2:8: integer division by zero"

static RaddleModule *module;
static CUcontext context;
static Raddle_i32_1d good, bad, out;

/// The message must end with `text`, or go on only with the arguments' shapes.
static void expect(RaddleStatus status, int code, const char *text) {
  const char *found = strstr(status.message, text);
  if (status.code == code && found && strchr(";", found[strlen(text)]))
    return;
  printf("expected '%s', not %d: %s\n", text, status.code, status.message);
  exit(1);
}

static Raddle_i32_1d upload(const int32_t *numbers, int64_t count) {
  CUdeviceptr data = 0;
  CUDA(cuMemAlloc(&data, count * 4));
  CUDA(cuMemcpyHtoD(data, numbers, count * 4));
  CUDA(cuCtxSynchronize());
  return (Raddle_i32_1d){(int32_t *)data, {count}, NULL};
}

static void release(Raddle_i32_1d array) {
  CUDA(cuMemFree((CUdeviceptr)array.data));
}

static CUstream createStream(void) {
  CUstream stream = NULL;
  CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

static RaddleStatus divide(CUstream stream, Raddle_i32_1d x) {
  return failures_divide(module, &(RaddleCall){.stream = stream}, &x, &out);
}

/// The first call of all is a captured one.
static void testGraphs(void) {
  CUstream capturing = createStream();
  CUstream stream = createStream();
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  CUDA(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(divide(capturing, bad));
  expect(failures_wait(module, capturing), RADDLE_DEVICE_ERROR, "is capturing");
  CUDA(cuStreamEndCapture(capturing, &graph));
  CUDA(cuGraphInstantiate(&executable, graph, 0));
  OK(failures_wait(module, stream));

  CUDA(cuGraphLaunch(executable, stream));
  FAILS(failures_wait(module, stream),
        BY_ZERO " (in an earlier launch of a captured graph)");
  CUDA(cuGraphLaunch(executable, stream));
  CUDA(cuStreamSynchronize(stream));
  FAILS(divide(stream, good), "captured graph; this call did not run)");
  OK(divide(stream, good));
  OK(failures_wait(module, stream));
  CUDA(cuGraphExecDestroy(executable));
  CUDA(cuGraphDestroy(graph));
}

/// More failures and more streams than there are records.
static void testReports(void) {
  for (int round = 0; round < 140; ++round) {
    CUstream stream = createStream();
    OK(divide(stream, bad));
    FAILS(failures_wait(module, stream), BY_ZERO);
    OK(failures_wait(module, stream));

    OK(divide(stream, bad));
    CUDA(cuStreamSynchronize(stream));
    FAILS(divide(round % 2 ? stream : NULL, good),
          BY_ZERO " (in an earlier call; this call did not run)");
    OK(divide(stream, good));
    OK(failures_wait(module, stream));
    CUDA(cuStreamDestroy(stream));
  }
}

static void *callRightly(void *stream) {
  CUDA(cuCtxSetCurrent(context));
  OK(divide(stream, good));
  OK(failures_wait(module, stream));
  return NULL;
}

static void *callWrongly(void *stream) {
  CUDA(cuCtxSetCurrent(context));
  OK(divide(stream, bad));
  CUDA(cuStreamSynchronize(stream));
  return NULL;
}

/// The second thread is likely to get the first one's id.
static void testThreads(void) {
  CUstream stream = createStream();
  pthread_t other;
  pthread_create(&other, NULL, callWrongly, stream);
  pthread_join(other, NULL);
  pthread_create(&other, NULL, callRightly, createStream());
  pthread_join(other, NULL);
  FAILS(failures_wait(module, stream), BY_ZERO);
}

static sem_t gate;
static void waitAtGate(void *unused) {
  (void)unused;
  sem_wait(&gate);
}

/// A call that reads its result back fails by itself.
static void testReadingBack(void) {
  RaddleCall call = {.stream = createStream()};
  int32_t first = 0;
  OK(failures_first(module, &call, &good, &first));
  FAILS(failures_first(module, &call, &bad, &first),
        "failures.mlir:8:8: integer division by zero");

  // It may or may not see the earlier failure before it starts.
  sem_init(&gate, 0, 0);
  CUDA(cuLaunchHostFunc(call.stream, waitAtGate, NULL));
  OK(divide(call.stream, bad));
  sem_post(&gate);
  RaddleStatus status = failures_first(module, &call, &good, &first);
  assert(strstr(status.message, BY_ZERO) && strstr(status.message, "earlier"));
  OK(failures_first(module, &call, &good, &first));
}

/// The values are 1 to 4, and so is the vector. It frees the pattern.
static RaddleStatus multiply(Raddle_i32_1d positions, Raddle_i32_1d columns,
                             int64_t rows, bool isTrusted) {
  Raddle_i32_1d y = {out.data, {3}, NULL};
  RaddleStatus status =
      (isTrusted ? failures_product_trusted : failures_product)(
          module, NULL, &positions, &columns, &good, rows, 4, &good, &y);
  if (status.code == RADDLE_OK)
    status = failures_wait(module, NULL);
  release(positions);
  release(columns);
  return status;
}

static void testValidPattern(bool isTrusted) {
  OK(multiply(UPLOAD(0, 2, 2, 4), UPLOAD(1, 3, 0, 3), 3, isTrusted));
  int32_t y[3];
  CUDA(cuMemcpyDtoH(y, (CUdeviceptr)out.data, sizeof y));
  assert(y[0] == 10 && y[1] == 0 && y[2] == 19);
}

static void testPatterns(void) {
  FAILS(multiply(UPLOAD(1, 2, 2, 4), UPLOAD(1, 3, 0, 3), 3, false),
        "the positions of level 1 do not start at zero");
  FAILS(multiply(UPLOAD(0, -9, 2, 4), UPLOAD(1, 3, 0, 3), 3, false),
        "the positions of level 1 decrease");
  FAILS(multiply(UPLOAD(0, 2, 2, 1 << 30), UPLOAD(1, 3, 0, 3), 3, false),
        "do not end at the number of its coordinates");
  FAILS(multiply(UPLOAD(0, 2, 2, 4), UPLOAD(1, -1, 0, 3), 3, false),
        "a coordinate of level 1 is out of range");
  FAILS(multiply(UPLOAD(0, 2, 2, 4), UPLOAD(3, 1, 0, 3), 3, false),
        "the coordinates of level 1 are not sorted");
  FAILS(multiply(UPLOAD(0, 2, 2, 4), UPLOAD(1, 3, 3, 3), 3, false),
        "the coordinates of level 1 have a duplicate");
  FAILS(multiply(UPLOAD(0, 2, 4), UPLOAD(1, 3, 0, 3), 3, true),
        "positions of level 1 do not have the length that the levels give");
  FAILS(multiply(UPLOAD(0, 2, 2, 3), UPLOAD(1, 3, 0), 3, false),
        "the values do not have the length that the levels give");
  FAILS(multiply(UPLOAD(0, 2, 2, 4), UPLOAD(1, 3, 0, 3), 4, false),
        "the size of level 0 does not fit the type");
  testValidPattern(false);
}

int main(int argc, char **argv) {
  OK(failures_load(&module));
  CUDA(cuCtxGetCurrent(&context));
  good = UPLOAD(1, 2, 3, 4);
  bad = UPLOAD(1, 2, 0, 4);
  out = UPLOAD(0, 0, 0, 0);
  if (argc > 1) {
    testValidPattern(strcmp(argv[1], "trusted") == 0);
  } else {
    testGraphs();
    testReports();
    testThreads();
    testReadingBack();
    testPatterns();
    OK(divide(NULL, bad));
  }
  release(good);
  release(bad);
  release(out);
  failures_unload(module);
  puts("done");
  return 0;
}
