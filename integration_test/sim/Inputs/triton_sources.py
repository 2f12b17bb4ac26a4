"""Triton kernels, compiled with no GPU, whose PTX the simulator has to run."""

import numpy as np
import triton
import triton.language as tl
from cuda_driver import Module
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = index < count
    tl.store(out + index, tl.load(x + index, live) + tl.load(y + index, live), live)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * width + column
    row = tl.load(x + index, column < width, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + index, weights / tl.sum(weights), column < width)


@triton.jit
def layer_norm(x, scale, shift, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    live = column < width
    index = tl.program_id(0) * width + column
    row = tl.load(x + index, live, 0).to(tl.float32)
    centred = tl.where(live, row - tl.sum(row) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    result = normal * tl.load(scale + column, live) + tl.load(shift + column, live)
    tl.store(out + index, result, live)


@triton.jit
def matmul(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    column = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    wide: tl.constexpr = tl.int32 if a.dtype.element_ty.is_int() else tl.float32
    total = tl.zeros((M, N), wide)
    for start in range(0, k, K):
        across = start + tl.arange(0, K)[None, :]
        down = start + tl.arange(0, K)[:, None]
        left = tl.load(a + row * k + across, (row < m) & (across < k), 0.0)
        right = tl.load(b + down * n + column, (down < k) & (column < n), 0.0)
        total = tl.dot(left, right, total, out_dtype=wide)
    tl.store(c + row * n + column, total, (row < m) & (column < n))


@triton.jit
def matmul_tma(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        total = tl.dot(a.load([row, start]), b.load([start, column]), total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def double_with_own_maps(x, out, m, n, M: tl.constexpr, N: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [M, N])
    target = tl.make_tensor_descriptor(out, [m, n], [n, 1], [M, N])
    corner = [tl.program_id(0) * M, tl.program_id(1) * N]
    target.store(corner, 2 * source.load(corner))


@triton.jit
def attention(q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    head = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    rows = head + (tl.program_id(0) * M + tl.arange(0, M))[:, None] * D
    queries = tl.load(q + rows)
    peak = tl.full((M,), -float("inf"), tl.float32)
    mass = tl.zeros((M,), tl.float32)
    total = tl.zeros((M, D), tl.float32)
    for start in range(0, length, N):
        keys = head + (start + tl.arange(0, N))[:, None] * D
        scores = tl.dot(queries, tl.trans(tl.load(k + keys))) * D**-0.5
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - higher[:, None])
        decay = tl.exp(peak - higher)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(
            weights.to(tl.float16), tl.load(v + keys), total * decay[:, None]
        )
        peak = higher
    tl.store(out + rows, total / mass[:, None])


class Kernel:
    """`types` lists the arguments' types; a trailing `!` promises a multiple of 16."""

    def __init__(self, source, sm, types, warps=4, **constants):
        types = types.split()
        signature = dict(
            zip(source.arg_names, (t.rstrip("!") for t in types), strict=False)
        ) | dict.fromkeys(constants, "constexpr")
        aligned = {
            (position,): [["tt.divisibility", 16]]
            for position, name in enumerate(types)
            if name.endswith("!")
        }
        compiled = triton.compile(
            ASTSource(source, signature, constants, aligned),
            target=GPUTarget("cuda", sm, 32),
            options={"num_warps": warps, "num_stages": 3},
        )
        self.ptx = compiled.asm["ptx"]
        self.metadata = compiled.metadata
        self.module = Module(self.ptx)

    def run(self, *arguments, grid):
        # Triton appends pointers to scratch space, for tensor maps and profiling.
        scratch = self.metadata.global_scratch_size * np.prod(grid)
        self.module.run(
            self.metadata.name,
            *arguments,
            np.zeros(scratch, np.uint8) if scratch else 0,
            0,
            grid=grid,
            block=32 * self.metadata.num_warps,
            shared=self.metadata.shared,
        )
