# Arrays in device memory pass through DLPack with no copy, on their framework's
# stream. The framework is a stand-in for CuPy, so that this needs no GPU.
# RUN: %python %s

import contextlib
import ctypes
import sys
import types
import unittest
import weakref

import numpy as np
import raddle
from numpy.testing import assert_array_equal
from raddle import _dlpack
from raddle._driver import get_device

device = get_device(0)
device.__enter__()
stream = ctypes.c_void_p()
device.driver.call("cuStreamCreate", ctypes.byref(stream), 1)
allocations = []


class Array:
    """A view of managed memory."""

    def __init__(self, host):
        self.host = host
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)

    def __dlpack_device__(self):
        return _dlpack.CUDA, 0

    def __dlpack__(self, *, stream):
        self.asked_stream = stream
        return self.host.__dlpack__()

    def view(self, dtype):
        return Array(self.host.view(dtype))

    def reshape(self, shape):
        return Array(self.host.reshape(shape))

    def get(self):
        device.driver.call("cuStreamSynchronize", stream)
        return self.host.copy()


def empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size > 4096:
        raise MemoryError("the framework's own error")
    address = ctypes.c_uint64()
    device.driver.call(
        "cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(size or 1), 1
    )
    memory = (ctypes.c_char * size).from_address(address.value)
    allocations.append(weakref.ref(memory))
    return Array(np.ndarray(shape, dtype, memory))


def upload(host):
    array = empty(host.shape, host.dtype)
    array.host[...] = host
    return array


cuda = types.SimpleNamespace(
    get_current_stream=lambda device: types.SimpleNamespace(ptr=stream.value),
    Device=contextlib.nullcontext,
)
sys.modules["cupy"] = types.SimpleNamespace(ndarray=Array, empty=empty, cuda=cuda)

PROGRAM = """
func.func @cube(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %square = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>)
      outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %cube = linalg.matmul ins(%square, %x : tensor<4x4xf32>, tensor<4x4xf32>)
      outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %cube : tensor<4x4xf32>
}
func.func @spread(%out: memref<?xf32>, %x: f32, %size: index) -> (tensor<?x2xf32>, f32) {
  linalg.fill ins(%x : f32) outs(%out : memref<?xf32>)
  %y = tensor.splat %x[%size] : tensor<?x2xf32>
  return %y, %x : tensor<?x2xf32>, f32
}
func.func @pair(%a: tensor<4x4xf32>, %b: tensor<4x4xf32>) { return }
"""
x = np.arange(16, dtype=np.float32).reshape(4, 4)


class DeviceArrays(unittest.TestCase):
    def test_static(self):
        cube = raddle.compile(PROGRAM, entry="cube")
        given = upload(x)
        # The later calls have a workspace, and the last must repack its argument.
        for view in given.host, given.host, given.host.T:
            allocations.clear()
            argument = Array(view)
            result = cube(argument)
            assert_array_equal(result.get(), view @ view @ view)
            self.assertEqual(argument.asked_stream, stream.value)
            self.assertEqual(sum(kept() is not None for kept in allocations), 1)

    def test_dynamic(self):
        spread = raddle.compile(PROGRAM, entry="spread")
        out = upload(np.zeros(3, np.float32))
        for size in 3, 0:
            result, number = spread(out, 1.5, size)
            assert_array_equal(
                result.get(), np.full((size, 2), 1.5, np.float32), strict=True
            )
            assert_array_equal(out.get(), [number] * 3)
        self.assertRaisesRegex(MemoryError, "own error", spread, out, 1.5, 9999)
        self.assertEqual(spread(out, 2, 1)[0].get().tolist(), [[2, 2]])

    def test_mixed_places(self):
        pattern = "argument 1 .* NumPy array on the host, but argument 0 .* CuPy array on GPU 0"
        with self.assertRaisesRegex(raddle.ArgumentError, pattern):
            raddle.compile(PROGRAM, entry="pair")(upload(x), x)


unittest.main()
