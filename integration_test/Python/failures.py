# Checks that fail in kernels. The framework is a stand-in for CuPy.
# RUN: %python %s 2>&1 | FileCheck %s
# CHECK: OK
# CHECK-NEXT: raddle: a check failed, and nobody asked: <string>:3:8: integer division by zero

import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import raddle
import stand_ins
from numpy.testing import assert_array_equal

cupy, jax = stand_ins.install("cupy"), stand_ins.install("jax")
divide = raddle.compile("""
func.func @f(%x: tensor<4xi32>, %copy: memref<4xi32>) -> tensor<4xi32> {
  %y = arith.divui %x, %x : tensor<4xi32>
  bufferization.materialize_in_destination %y in writable %copy
      : (tensor<4xi32>, memref<4xi32>) -> ()
  return %y : tensor<4xi32>
}""")
good, bad = np.int32([1, 2, 3, 4]), np.int32([1, 0, 3, 4])
BY_ZERO = "<string>:3:8: integer division by zero"


def divide_on_device(x):
    return divide(cupy.asarray(x), cupy.asarray(good))


class Failures(unittest.TestCase):
    def fails(self, end=""):
        return self.assertRaisesRegex(raddle.RunError, f"^{BY_ZERO}{end}$")

    def test_host_arrays(self):
        copy = good.copy()
        with self.fails() as caught:
            divide(bad, copy)
        self.assertEqual(caught.exception.location, ("<string>", 3, 8))
        assert_array_equal(copy, good)
        assert_array_equal(divide(good, copy), 1)

    def test_each_thread_gets_its_own(self):
        def call(x):
            for _ in range(50):
                if x is good:
                    assert_array_equal(divide(x, good.copy()), 1)
                    continue
                with self.fails():
                    divide(x, good.copy())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(call, [good, bad] * 2))

    def test_asking(self):
        with cupy.cuda.Stream():
            divide_on_device(bad)
            with self.fails():
                raddle.wait()
            assert_array_equal(divide_on_device(good).get(), 1)
            raddle.wait()

    def test_the_next_call(self):
        divide_on_device(bad).get()
        with self.fails(r" \(in an earlier call; this call did not run\)"):
            divide(good, good.copy())
        assert_array_equal(divide_on_device(good).get(), 1)

    def test_a_framework_with_no_stream(self):
        remainder = raddle.compile("""

func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
  %y = arith.remui %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}""")
        with self.assertRaisesRegex(raddle.RunError, "4:8: integer division by zero$"):
            remainder(jax.device_put(bad, None))
        assert_array_equal(remainder(jax.device_put(good, None)).get(), 0)


unittest.main(exit=False)
divide_on_device(bad).get()
