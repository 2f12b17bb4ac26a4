# Ten thousand calls leak nothing in the library, the package or the simulator.
# REQUIRES: simulator-only
# malloc counts what its threads' caches hold as in use, which varies by over 10 KB.
# RUN: env RADDLE_DEVICE=sim GLIBC_TUNABLES=glibc.malloc.tcache_count=0 \
# RUN:   %python %s %examples/softmax.mlir

import contextlib
import ctypes
import gc
import sys

import numpy as np
import raddle
from raddle._driver import get_device

softmax = raddle.compile(sys.argv[1])
x = np.ones((2, 3), np.float32)


class HeapState(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = HeapState


def measure(calls):
    """The device's bytes, Python's blocks and malloc's bytes that are in use."""
    for _ in range(calls):
        softmax(x, 1.0)
        with contextlib.suppress(raddle.ArgumentError):
            softmax(x, None)
    gc.collect()
    free, total, device = ctypes.c_size_t(), ctypes.c_size_t(), get_device(0)
    with device:
        device.driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return np.array(
        [total.value - free.value, sys.getallocatedblocks(), mallinfo2().counts[7]]
    )


before = measure(500)
grown = measure(10000) - before
assert (grown <= [0, 100, 10000]).all(), grown
