# Written memrefs are refused exactly where they overlap: by the package on the
# host, and by the library on the device.
# RUN: %python %s

import unittest

import numpy as np
import raddle
import stand_ins
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

cupy = stand_ins.install("cupy")
PROGRAM = """
!buffer = memref<?x?xf32>
func.func private @rows(%x: !buffer) -> index {
  %zero = arith.constant 0 : index
  %rows = memref.dim %x, %zero : !buffer
  return %rows : index
}
func.func @fill(%out: !buffer, %buffer: !buffer, %tensor: tensor<?x?xf32>) -> index {
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%out : !buffer)
  %rows = call @rows(%buffer) : (!buffer) -> index
  return %rows : index
}
"""
fill = raddle.compile(PROGRAM)
SIZE = 400


def view(whole, start, shape, strides):
    if isinstance(whole, cupy.ndarray):
        return cupy.ndarray(view(whole.layout, start, shape, strides))
    return as_strided(whole[start:], shape, np.multiply(strides, whole.itemsize))


class Overlap(unittest.TestCase):
    def test_random_views(self):
        rng = np.random.default_rng(0)
        outcomes = []
        for trial in range(600):
            out, other = (
                (
                    rng.integers(195, 205),
                    rng.integers(1, 6, 2),
                    rng.integers(-13, 14, 2),
                )
                for _ in range(2)
            )
            written, read = (
                view(np.arange(SIZE), *own).ravel() for own in (out, other)
            )
            host = np.zeros(SIZE, np.float32)
            whole = cupy.asarray(host) if trial % 2 else host
            # What is only read may overlap anything else that is.
            apart = view(whole, 0, (3, 3), (0, 1))
            beside = [view(whole, *other), apart][:: rng.choice([1, -1])]
            expected = np.zeros(SIZE, np.float32)
            if len(set(written)) < len(written):
                outcomes.append("argument 0 .* its elements must not overlap")
            elif set(written) & set(read):
                outcomes.append("argument 0 .* must not overlap argument [12]")
            else:
                outcomes.append(None)
                expected[written] = 1
                fill(view(whole, *out), *beside)
            if outcomes[-1]:
                with self.assertRaisesRegex(raddle.ArgumentError, outcomes[-1]):
                    fill(view(whole, *out), *beside)
            assert_array_equal(whole.get() if trial % 2 else host, expected)
        self.assertEqual(len(set(outcomes)), 3)

    def test_long_interleaved_views(self):
        host = np.zeros((1, 300_000), np.float32)
        device = cupy.asarray(host)
        for whole in host, device:
            self.assertEqual(fill(whole[:, ::6], whole[:, 1::4], whole[:, 1::2]), 1)
        for result in host, device.get():
            assert_array_equal(result[0], np.arange(300_000) % 6 == 0)


unittest.main()
