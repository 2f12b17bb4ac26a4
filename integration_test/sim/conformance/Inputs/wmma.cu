// D = A B + C through the wmma API, for each shape, type and layout.

#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <int M, int N, int K, typename Input, typename Sum, typename LayoutA,
          typename LayoutB, typename Stored>
static __device__ void multiply(const Stored *a, const Stored *b, Sum *c) {
  // Every matrix lies in a 32x32 array. C is read by row and D written by
  // column.
  fragment<matrix_a, M, N, K, Input, LayoutA> left;
  fragment<matrix_b, M, N, K, Input, LayoutB> right;
  fragment<accumulator, M, N, K, Sum> sum;
  load_matrix_sync(left, a, 32);
  load_matrix_sync(right, b, 32);
  load_matrix_sync(sum, c, 32, mem_row_major);
  mma_sync(sum, left, right, sum);
  for (auto &element : sum.x)
    element += element;
  store_matrix_sync(c, sum, 32, mem_col_major);
}

#define KERNELS(name, M, N, K, Input, Stored, Sum)                             \
  extern "C" __global__ void name##_row_col(Stored *a, Stored *b, Sum *c) {    \
    multiply<M, N, K, Input, Sum, row_major, col_major>(a, b, c);              \
  }                                                                            \
  extern "C" __global__ void name##_col_row(Stored *a, Stored *b, Sum *c) {    \
    multiply<M, N, K, Input, Sum, col_major, row_major>(a, b, c);              \
  }

#define SHAPES(name, Input, Sum)                                               \
  KERNELS(name##_16_16_16, 16, 16, 16, Input, Input, Sum)                      \
  KERNELS(name##_32_8_16, 32, 8, 16, Input, Input, Sum)                        \
  KERNELS(name##_8_32_16, 8, 32, 16, Input, Input, Sum)

SHAPES(f16_f16, half, half)
SHAPES(f16_f32, half, float)
SHAPES(bf16_f32, __nv_bfloat16, float)
SHAPES(s8_s32, signed char, int)
SHAPES(u8_s32, unsigned char, int)
KERNELS(f32_f32_16_16_8, 16, 16, 8, precision::tf32, float, float)
KERNELS(f64_f64_8_8_4, 8, 8, 4, double, double, double)
