"""Describes the device, then runs a racy kernel for the target in argv."""

import ctypes
import sys

import numpy as np
from conformance import ptx_kernel
from cuda_driver import DriverError, Module, call, query, start

BODY = """.shared .b32 word; st.shared.u32 [word], %r0;
  ld.shared.u32 %r1, [word]; st.u32 [%rd0], %r1;"""
MULTIPROCESSORS, MAX_SHARED = 16, 97

try:
    start()
    name = ctypes.create_string_buffer(64)
    call("cuDeviceGetName", name, len(name), 0)
    limits = [
        query("cuDeviceGetAttribute", a, 0) for a in (MULTIPROCESSORS, MAX_SHARED)
    ]
    print(name.value.decode(), *limits, flush=True)
    Module(ptx_kernel(BODY, sys.argv[1])).run("k", np.zeros(1, np.int32), grid=4)
    print("finished")
except DriverError as error:
    print(error)
