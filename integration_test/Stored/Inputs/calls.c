// Calls each function of kernels.mlir, on arrays whose elements are all alike.

#include "kernels.h"

#include <assert.h>
#include <cuda.h>
#include <math.h>
#include <string.h>

#define CUDA(call) assert((call) == CUDA_SUCCESS)
#define CALL(name, ...)                                                        \
  assert(kernels_##name(module, NULL, __VA_ARGS__).code == RADDLE_OK)

enum { kBytes = 1 << 19 };

static void *repeat(const void *element, size_t size) {
  static char bytes[kBytes];
  for (size_t at = 0; at < kBytes; at += size)
    memcpy(bytes + at, element, size);
  CUdeviceptr block = 0;
  CUDA(cuMemAlloc(&block, kBytes));
  CUDA(cuMemcpyHtoD(block, bytes, kBytes));
  return (void *)block;
}

static void expectFloats(void *data, size_t count, float expected) {
  static float got[kBytes / sizeof(float)];
  CUDA(cuMemcpyDtoH(got, (CUdeviceptr)data, count * sizeof *got));
  for (size_t at = 0; at < count; ++at)
    assert(fabsf(got[at] - expected) <= 1e-5f * expected);
}

static void expectIntegers(void *data, size_t count, int32_t expected) {
  static int32_t got[kBytes / sizeof(int32_t)];
  CUDA(cuMemcpyDtoH(got, (CUdeviceptr)data, count * sizeof *got));
  for (size_t at = 0; at < count; ++at)
    assert(got[at] == expected);
}

#define ARRAY(type, data, ...) (&(Raddle_##type){data, {__VA_ARGS__}, NULL})

int main(void) {
  RaddleModule *module = NULL;
  assert(kernels_load(&module).code == RADDLE_OK);
  void *twos = repeat(&(float){2}, 4), *sevens = repeat(&(float){7}, 4);
  void *halves = repeat(&(uint16_t){0x3800}, 2);
  void *fives = repeat(&(int32_t){5}, 4), *threes = repeat(&(int8_t){3}, 1);
  void *y = repeat(&(int8_t){-1}, 1);

  CALL(map, ARRAY(f32_1d, sevens, 9000), ARRAY(f32_1d, twos, 9000),
       ARRAY(f32_1d, y, 9000));
  expectFloats(y, 9000, 3);
  CALL(dynamic, ARRAY(f32_2d, sevens, 37, 5), ARRAY(f32_2d, y, 37, 5));
  expectFloats(y, 37 * 5, 56);
  CALL(pad, ARRAY(f32_2d, twos, 100, 61), 9, ARRAY(f32_2d, y, 103, 64));
  expectFloats(y, 66, 9);
  expectFloats((float *)y + 66, 61, 2);
  CALL(transpose, ARRAY(f32_2d, sevens, 200, 136), ARRAY(f32_2d, y, 136, 200));
  expectFloats(y, 200 * 136, 7);
  CALL(gather, ARRAY(f32_2d, twos, 50, 64), ARRAY(i32_1d, fives, 90),
       ARRAY(f32_2d, y, 90, 64));
  expectFloats(y, 90 * 64, 2);
  CALL(rows, ARRAY(f32_2d, twos, 100, 300), ARRAY(f32_1d, y, 100));
  expectFloats(y, 100, 600);
  CALL(columns, ARRAY(i32_2d, fives, 3000, 40), ARRAY(i32_1d, y, 40));
  expectIntegers(y, 40, 5);
  CALL(softmax, ARRAY(f32_2d, twos, 60, 500), ARRAY(f32_2d, y, 60, 500));
  expectFloats(y, 60 * 500, 0.002f);
  CALL(argmax, ARRAY(f32_2d, twos, 30, 700), ARRAY(i32_1d, y, 30));
  expectIntegers(y, 30, 0);
  CALL(pool, ARRAY(f32_4d, sevens, 2, 18, 18, 8), ARRAY(f32_4d, y, 2, 8, 8, 8));
  expectFloats(y, 1024, 7);
  CALL(batches, ARRAY(f32_3d, twos, 3, 40, 50),
       ARRAY(f32_3d, sevens, 3, 50, 60), ARRAY(f32_3d, y, 3, 40, 60));
  expectFloats(y, 3 * 40 * 60, 700);
  CALL(relu_matmul, ARRAY(f16_2d, halves, 200, 128),
       ARRAY(f16_2d, halves, 128, 136), ARRAY(f32_2d, y, 200, 136));
  expectFloats(y, 200 * 136, 32);
  CALL(bytes, ARRAY(i8_2d, threes, 130, 256), ARRAY(i8_2d, threes, 72, 256),
       ARRAY(i32_2d, y, 130, 72));
  expectIntegers(y, 130 * 72, 9 * 256);
  // The corner sees four pixels.
  CALL(convolution, ARRAY(f16_4d, halves, 1, 14, 14, 16),
       ARRAY(f16_4d, halves, 3, 3, 16, 32), ARRAY(f32_4d, y, 1, 14, 14, 32));
  expectFloats(y, 32, 16);
  CALL(attention, ARRAY(f16_2d, halves, 140, 64),
       ARRAY(f16_2d, halves, 200, 64), ARRAY(f16_2d, halves, 200, 64),
       ARRAY(f32_2d, y, 140, 64));
  expectFloats(y, 140 * 64, 0.5f);
  kernels_unload(module);
}
