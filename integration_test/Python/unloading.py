# The collector may drop a function during a capture.
# REQUIRES: simulator-only
# RUN: env RADDLE_DEVICE=sim %python %s

import ctypes
import unittest
from pathlib import Path

import numpy as np
import raddle
from raddle._driver import get_device

device = get_device(0)
device.__enter__()
call = device.driver.call
WEIGHTS = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %y = arith.addf %x, %w : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def load():
    function = raddle.compile(WEIGHTS)
    function(np.zeros(4, np.float32))
    return function


def count_bytes():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


class Unloading(unittest.TestCase):
    def setUp(self):
        self.stream, self.graph = ctypes.c_void_p(), ctypes.c_void_p()
        call("cuStreamCreate", ctypes.byref(self.stream), 1)

    def drop_during_a_capture(self):
        function = load()
        self.assertEqual(count_bytes(), 16)
        call("cuStreamBeginCapture_v2", self.stream, 0)
        del function
        call("cuStreamEndCapture", self.stream, ctypes.byref(self.graph))

    def test_the_library_goes_with_its_function(self):
        def count_mappings():
            return Path("/proc/self/maps").read_text().count("/libraries-")

        first, second = load(), load()
        self.assertGreater(count_mappings(), 0)
        del first
        self.assertEqual(second(np.ones(4, np.float32)).tolist(), [2, 3, 4, 5])
        del second
        self.assertEqual(count_mappings(), 0)

    def test_a_capture_that_raddle_has_not_seen(self):
        self.drop_during_a_capture()
        self.assertEqual(count_bytes(), 0)

    def test_a_frameworks_capture(self):
        device.stream_getters.add(lambda _: self.stream.value)
        self.addCleanup(device.stream_getters.clear)
        self.drop_during_a_capture()
        self.assertEqual(count_bytes(), 16)
        load()
        self.assertEqual(count_bytes(), 0)


unittest.main()
