// Calls examples/softmax.mlir from C. CMakeLists.txt builds it, and so does:
//
//   raddle compile ../softmax.mlir -o libsoftmax.so
//   cc main.c -I$CUDA_HOME/include -L. -lsoftmax -lcuda -Wl,-rpath,$PWD

#include "softmax.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

static void require(RaddleStatus status) {
  if (status.code != RADDLE_OK) {
    fprintf(stderr, "%s\n", status.message);
    exit(1);
  }
}

static void requireCuda(CUresult result) {
  if (result != CUDA_SUCCESS) {
    fprintf(stderr, "CUDA error %d\n", result);
    exit(1);
  }
}

int main(void) {
  // In a thread with no CUDA context, this takes that of the first GPU.
  RaddleModule *module = NULL;
  require(softmax_load(&module));

  float numbers[2][3] = {{1, 2, 3}, {0, 0, 0}};
  CUstream stream = NULL;
  CUdeviceptr input = 0;
  requireCuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  requireCuda(cuMemAlloc(&input, sizeof numbers));
  requireCuda(cuMemcpyHtoDAsync(input, numbers, sizeof numbers, stream));

  RaddleCall call = {.stream = stream};
  Raddle_f32_2d x = {.data = (float *)input, .sizes = {2, 3}};
  Raddle_f32_2d y = {.data = NULL}; // The call allocates it.
  require(softmax_rows(module, &call, &x, 0.5F, &y));

  CUdeviceptr output = (CUdeviceptr)y.data;
  requireCuda(cuMemcpyDtoHAsync(numbers, output, sizeof numbers, stream));
  requireCuda(cuMemFreeAsync(output, stream));
  requireCuda(cuStreamSynchronize(stream));
  for (int row = 0; row < 2; ++row)
    printf("%.3f %.3f %.3f\n", numbers[row][0], numbers[row][1],
           numbers[row][2]);

  requireCuda(cuMemFree(input));
  softmax_unload(module);
  return 0;
}
