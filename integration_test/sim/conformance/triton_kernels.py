# REQUIRES: triton, ml_dtypes
# RUN: %python %s

import unittest

import ml_dtypes
import numpy as np
import triton_sources as sources
from conformance import TestCase, needs
from cuda_driver import Buffer, tensor_map
from numpy.testing import assert_allclose
from triton_sources import Kernel

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "i8": np.int8,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True), dtype=float)
    return weights / weights.sum(-1, keepdims=True)


class Triton(TestCase):
    def normal(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def test_masked_add(self):
        for types, count in (
            ("*fp32! " * 3 + "i32!", 3008),
            ("*fp32 " * 3 + "i32", 3001),
        ):
            x, y, out = self.normal(3, count)
            Kernel(sources.add, 80, types, BLOCK=1024).run(x, y, out, count, grid=3)
            self.assert_exact(out, x + y)

    def test_softmax(self):
        x, out = self.normal(2, 9, 1000)
        kernel = Kernel(sources.softmax, 80, "*fp32! *fp32! i32", BLOCK=1024)
        kernel.run(x, out, 1000, grid=9)
        assert_allclose(out, softmax(x), rtol=2e-6)

    def test_layer_norm(self):
        x, out = self.normal(5, 1008, dtype=np.float16), self.normal(5, 1008)
        scale, shift = self.normal(2, 1008)
        types = "*fp16! *fp32! *fp32! *fp32! i32!"
        kernel = Kernel(sources.layer_norm, 80, types, BLOCK=1024)
        kernel.run(x, scale, shift, out, 1008, grid=5)
        centred = x - x.mean(1, float, keepdims=True)
        normal = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
        assert_allclose(out, normal * scale + shift, atol=1e-5)

    def check_matmul(self, sm, name, instruction, warps=4, **tile):
        m, n, k = 208, 144, 272
        a = self.small_integers((m, k), TYPES[name])
        b = self.small_integers((k, n), TYPES[name])
        c = np.zeros((m, n), np.int32 if name == "i8" else np.float32)
        types = (
            f"*{name}! *{name}! *{'i32' if name == 'i8' else 'fp32'}! i32! i32! i32!"
        )
        kernel = Kernel(sources.matmul, sm, types, warps, **tile)
        self.assertIn(instruction, kernel.ptx)
        kernel.run(a, b, c, m, n, k, grid=(-(-m // tile["M"]), -(-n // tile["N"])))
        self.assert_exact(c, a.astype(float) @ b.astype(float) + 0, name)

    def test_matmul_on_mma(self):
        self.check_matmul(80, "fp16", "m16n8k16.row.col.f32.f16", M=128, N=128, K=32)
        self.check_matmul(80, "bf16", "m16n8k16.row.col.f32.bf16", M=64, N=64, K=64)
        self.check_matmul(80, "fp32", "m16n8k8.row.col.f32.tf32", M=64, N=32, K=32)
        self.check_matmul(80, "i8", "m16n8k32.row.col", M=64, N=64, K=64)

    @needs(89)
    def test_matmul_in_f8(self):
        self.check_matmul(89, "fp8e4nv", "e4m3.e4m3", M=64, N=64, K=64)

    @needs(90, exactly=True)
    def test_matmul_on_wgmma(self):
        self.check_matmul(90, "bf16", "m64n128k16.f32.bf16", 8, M=128, N=128, K=64)
        # Narrower tiles take the 64- and 32-byte swizzles.
        self.check_matmul(90, "fp16", "m64n32k16.f32.f16", M=64, N=32, K=32)
        self.check_matmul(90, "fp16", "m64n16k16.f32.f16", M=64, N=16, K=16)
        self.check_matmul(90, "fp32", "m64n64k8.f32.tf32", M=64, N=64, K=32)
        self.check_matmul(90, "i8", "m64n64k32.s32.s8", M=64, N=64, K=64)
        self.check_matmul(90, "fp8e4nv", "m64n64k32.f32.e4m3", M=64, N=64, K=128)

    @needs(90, exactly=True)
    def test_matmul_with_tma(self):
        m, n, k = 200, 136, 328
        a = self.small_integers((m, k), TYPES["bf16"])
        b = self.small_integers((k, n), TYPES["bf16"])
        buffers = [Buffer(a), Buffer(b), Buffer(np.zeros((m, n), np.float32))]
        tiles = ["bf16[128,64]", "bf16[64,128]", "fp32[128,128]"]
        types = " ".join(f"tensordesc<{tile}>" for tile in tiles) + " i32"
        kernel = Kernel(sources.matmul_tma, 90, types, 8, M=128, N=128, K=64)
        arguments = []
        for buffer, meta in zip(buffers, kernel.metadata.tensordesc_meta, strict=True):
            encoded = tensor_map(buffer, meta["block_size"], 16 << meta["swizzle"])
            arguments += [encoded, *buffer.shape, buffer.shape[1], 1]
        kernel.run(*arguments, k, grid=(2, 2))
        self.assert_exact(buffers[2].read(), a.astype(float) @ b.astype(float) + 0)

    @needs(90, exactly=True)
    def test_tensor_maps_built_on_the_device(self):
        x, out = self.normal(2, 50, 72, dtype=np.float16)
        types = "*fp16! *fp16! i32 i32"
        kernel = Kernel(sources.double_with_own_maps, 90, types, M=32, N=32)
        self.assertIn("tensormap.replace", kernel.ptx)
        kernel.run(x, out, 50, 72, grid=(2, 3))
        self.assert_exact(out, 2 * x)

    def check_attention(self, sm):
        q, k, v = self.normal(3, 2, 256, 64, dtype=np.float16)
        out = np.zeros(q.shape, np.float32)
        types = "*fp16! " * 3 + "*fp32! i32!"
        kernel = Kernel(sources.attention, sm, types, 8, M=128, N=64, D=64)
        kernel.run(q, k, v, out, 256, grid=(2, 2))
        scores = q.astype(float) @ k.astype(float).swapaxes(1, 2) / 8
        # The weights are rounded to f16 before the second product.
        assert_allclose(out, softmax(scores) @ v, atol=2**-11)

    def test_attention_on_mma(self):
        self.check_attention(80)

    @needs(90, exactly=True)
    def test_attention_on_wgmma(self):
        self.check_attention(90)


unittest.main()
