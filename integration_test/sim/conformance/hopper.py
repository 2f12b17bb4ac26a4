# REQUIRES: nvcc
# RUN: %python %s

import unittest
from pathlib import Path

import numpy as np
from conformance import TestCase, compile_cuda, needs
from cuda_driver import Buffer, Module, tensor_map


def swizzled(image, span):
    """Within each 128-byte row, 16-byte piece p moves to p ^ row, cut to the span."""
    pieces = image.reshape(-1).view("V16").reshape(-1, 8)
    rows = np.arange(len(pieces))[:, None]
    mixed = rows % max(span // 16, 1)
    return pieces[rows, np.arange(8) ^ mixed].view(image.dtype).reshape(image.shape)


def place(matrix, swizzle, leading, stride, transposed):
    """The 8 KiB of shared memory that hold an MN x 16 operand in f16."""
    mn, k = np.indices(matrix.shape)
    line = swizzle or 16
    if not transposed:
        across = leading if swizzle == 0 else 16
        offset = mn % 8 * line + mn // 8 * stride + k % 8 * 2 + k // 8 * across
    elif swizzle == 0:
        offset = mn % 8 * 2 + mn // 8 * stride + k % 8 * 16 + k // 8 * leading
    else:
        offset = (
            2 * mn % line + 2 * mn // line * leading + k % 8 * line + k // 8 * stride
        )
    image = np.full(4096, np.nan, np.float16)
    image[offset // 2] = matrix
    return swizzled(image, swizzle)


@needs(90, exactly=True)
class Hopper(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.ptx = compile_cuda(Path(__file__).parent / "Inputs" / "hopper.cu", "sm_90a")

    def setUp(self):
        super().setUp()
        self.module = Module(self.ptx)

    def show_box(self, tensor, box, corner, shape=None, **options):
        out = np.zeros(shape or box, tensor.dtype)
        encoded = tensor_map(Buffer(tensor), box, **options)
        self.module.run("showBox", encoded, *corner[::-1], out.nbytes, out)
        return out

    def test_swizzles(self):
        tensor = np.arange(40 * 80, dtype=np.uint16).reshape(40, 80)
        for span in (0, 32, 64, 128):
            width = span // 2 or 24
            out = self.show_box(tensor, (16, width), (3, 8), swizzle=span)
            expected = swizzled(tensor[3:19, 8 : 8 + width], span)
            self.assert_exact(out, expected, f"{span}")

    def test_fill_outside_the_tensor(self):
        tensor = self.random.random((5, 12), np.float32)
        for fill in (0, np.nan):
            out = self.show_box(tensor, (8, 20), (-2, -4), fills_nan=fill != 0)
            self.assert_exact(
                out, np.pad(tensor, ((2, 1), (4, 4)), constant_values=fill)
            )

    def test_element_strides(self):
        tensor = np.arange(160, dtype=np.int32).reshape(20, 8)
        out = self.show_box(tensor, (10, 8), (1, 0), shape=(4, 8), steps=(3, 1))
        self.assert_exact(out, tensor[1:11:3])

    def test_im2col(self):
        # Windows of 3x2 pixels, padded by 1 above and below and by 2 on the left.
        images = np.arange(1, 1 + 3 * 5 * 6 * 16, dtype=np.uint16).reshape(3, 5, 6, 16)
        padded = np.pad(images, ((0, 2), (1, 1), (2, 0), (0, 0)))
        for down, across in (1, 1), (2, 3):
            encoded = tensor_map(
                Buffer(images),
                (20, 8),
                steps=(1, down, across, 1),
                corners=((-1, -2), (-1, -1)),
            )
            for tap_h, tap_w in (0, 0), (2, 1):
                taps = padded[
                    :, tap_h : tap_h + 5 : down, tap_w : tap_w + 7 : across, 8:
                ]
                for start in (0, 0, 0), (0, 2, 1), (2, 1, 2):
                    n, h, w = start
                    first = np.ravel_multi_index(start, taps.shape[:3])
                    out = np.zeros((20, 8), np.uint16)
                    corner = 8, w * across - 2, h * down - 1, n
                    self.module.run(
                        "showWindows", encoded, *corner, tap_w, tap_h, out.nbytes, out
                    )
                    self.assert_exact(out, taps.reshape(-1, 8)[first : first + 20])

    def test_store_and_reduce(self):
        source, before = self.small_integers((2, 4, 7, 20), np.float32)
        target, box = Buffer(before), (2, 4, 8)
        maps = [tensor_map(buffer, box, 32) for buffer in (Buffer(source), target)]
        self.module.run("moveBox", *maps, 256, block=1)
        tile = source[2:4, 1:5, 4:12]
        before[3:, 5:, 16:] = tile[:1, :2, :4]
        before[:2, :4, :8] += tile
        self.assert_exact(target.read(), before)

    def test_descriptors(self):
        thread, i = np.indices((128, 8))
        row = thread // 32 * 16 + thread % 32 // 4 + 8 * (i // 2 % 2)
        column = thread % 4 * 2 + i % 2 + 8 * (i // 4)
        for kernel, sign, layouts in (
            (
                "multiplyAlongK",
                1,
                [(0, 128, 256), (32, 16, 256), (64, 16, 512), (128, 16, 1024)],
            ),
            (
                "subtractTransposed",
                -1,
                [(0, 2048, 128), (32, 512, 256), (64, 1024, 512), (128, 16, 2048)],
            ),
        ):
            for swizzle, leading, stride in layouts:
                a, b = (self.small_integers((n, 16), np.float16) for n in (64, 16))
                image = np.stack(
                    [place(x, swizzle, leading, stride, sign < 0) for x in (a, b)]
                )
                out = np.zeros((128, 8), np.float32)
                self.module.run(kernel, image, leading, stride, swizzle, out, block=128)
                expected = sign * (a.astype(int) @ b.astype(int).T)
                self.assert_exact(out, expected[row, column], f"{kernel} {swizzle}")

    def test_producer_and_consumers(self):
        rows, sums = self.small_integers((9, 256), np.int32), np.zeros(256, np.int32)
        self.module.run("ring", rows, 9, sums, block=384)
        self.assert_exact(sums, rows.sum(0)[::-1])

    def test_barriers_of_libcudacxx(self):
        for kernel in ("reverseByWords", "reverseInBulk"):
            values = np.arange(256, dtype=np.int32)
            self.module.run(kernel, values, block=256)
            self.assert_exact(values, np.arange(256)[::-1], kernel)

    def test_distributed_shared_memory(self):
        out, block = np.zeros((8, 32, 2), np.int32), np.arange(8)[:, None]
        self.module.run("readNeighbour", out, grid=8, cluster=4)
        neighbour = block // 4 * 4 + (block + 1) % 4
        self.assert_exact(out[..., 0], 100 * neighbour + np.arange(32))
        self.assert_exact(out[..., 1], np.where(block % 4 == 0, 128, 0))

    def test_multicast(self):
        rows, out = self.small_integers((2, 2, 32), np.int32)
        encoded = tensor_map(Buffer(rows), (1, 32))
        self.module.run("multicast", encoded, out, grid=2, cluster=2)
        self.assert_exact(out, rows[0] - rows[1] + [[1000], [0]])

    def test_stmatrix(self):
        matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
        expected = matrices.swapaxes(1, 2).copy()
        self.module.run("transposeMatrices", matrices)
        self.assert_exact(matrices, expected)


unittest.main()
