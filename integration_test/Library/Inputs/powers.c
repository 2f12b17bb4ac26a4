#include "powers.h"

#include <assert.h>
#include <cuda.h>

#define CUDA(call) assert((call) == CUDA_SUCCESS)

static RaddleModule *module;

static void *allocate(void *user, size_t bytes, void *stream) {
  (void)user;
  CUdeviceptr block = 0;
  CUDA(cuMemAllocAsync(&block, bytes, stream));
  return (void *)block;
}

static void release(void *user, void *block, void *stream) {
  (void)user;
  CUDA(cuMemFreeAsync((CUdeviceptr)block, stream));
}

/// Each call has other buffers and other numbers.
static void check(int n, const RaddleCall *call) {
  static float value = 0;
  float numbers[25];
  size_t bytes = sizeof(float) * n * n;
  value = value == 3 ? 1 : value + 1;
  for (int at = 0; at < n * n; ++at)
    numbers[at] = value;
  Raddle_f32_2d x = {allocate(NULL, bytes, NULL), {n, n}, NULL};
  Raddle_f32_2d y = {0};
  CUDA(cuMemcpyHtoD((CUdeviceptr)x.data, numbers, bytes));
  assert(powers_fifth(module, call, &x, &y).code == RADDLE_OK);
  CUDA(cuMemcpyDtoH(numbers, (CUdeviceptr)y.data, bytes));
  float side = value * n;
  for (int at = 0; at < n * n; ++at)
    assert(numbers[at] == side * side * side * side * value);
  release(NULL, x.data, NULL);
  release(NULL, y.data, NULL);
}

int main(void) {
  assert(powers_load(&module).code == RADDLE_OK);
  // Sizes 2 and 3 differ only in the kernels' arguments, but 4 takes the
  // aligned kernels.
  int sizes[] = {4, 4, 4, 3, 4, 3, 2, 3, 2};
  for (size_t at = 0; at < sizeof sizes / sizeof *sizes; ++at)
    check(sizes[at], NULL);
  check(4, &(RaddleCall){.allocate = allocate, .release = release});
  RaddleCall inWorkspace = {.workspace = allocate(NULL, 4096, NULL),
                            .workspace_bytes = 4096};
  check(4, &inWorkspace);
  check(4, &inWorkspace);
  release(NULL, inWorkspace.workspace, NULL);
  powers_unload(module);
}
