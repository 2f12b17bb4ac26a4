# NVRTC calls into whatever it finds as libcuda.so.1.
# REQUIRES: nvrtc
# RUN: env LD_LIBRARY_PATH=%lib/sim RADDLE_TEST_DRIVER=libcuda.so.1 %python %s %nvrtc

import ctypes
import sys

import numpy as np
from cuda_driver import Module

SOURCE = b'extern "C" __global__ void k(int *p) { p[threadIdx.x] = 2 * threadIdx.x; }'

nvrtc = ctypes.CDLL(sys.argv[1])
program, size = ctypes.c_void_p(), ctypes.c_size_t()
assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE, None, 0, None, None)
options = (ctypes.c_char_p * 1)(b"-arch=compute_80")
assert not nvrtc.nvrtcCompileProgram(program, 1, options)
assert not nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
ptx = ctypes.create_string_buffer(size.value)
assert not nvrtc.nvrtcGetPTX(program, ptx)

values = np.zeros(32, np.int32)
Module(ptx.value).run("k", values)
np.testing.assert_array_equal(values, 2 * np.arange(32))
