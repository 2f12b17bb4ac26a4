"""Runs another compiler's PTX on the simulator, through the CUDA Driver API."""

import ctypes
import json
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from raddle_tool import SIMULATOR

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class Simulator:
    """The library reads its settings once, so a process has only one of these."""

    def __init__(self, arch: str, stats: Path) -> None:
        os.environ.update(RADDLE_SIM_ARCH=arch, RADDLE_SIM_STATS=str(stats))
        self.stats = stats
        self.library = ctypes.CDLL(str(SIMULATOR))
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        del os.environ["RADDLE_SIM_STATS"]

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def launch(self, compiled: Any, blocks: int, arrays: list[NDArray[Any]]) -> Any:
        """Runs a compiled Triton kernel on the arrays, and returns its counters."""
        module, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), compiled.asm["ptx"].encode())
        self.call(
            "cuModuleGetFunction", byref(function), module, compiled.name.encode()
        )
        shared = compiled.metadata.shared
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)

        buffers = [
            (c_uint64(), c_void_p(a.ctypes.data), c_size_t(a.nbytes)) for a in arrays
        ]
        for device, host, size in buffers:
            self.call("cuMemAlloc_v2", byref(device), size)
            self.call("cuMemcpyHtoD_v2", device, host, size)
        # Triton adds two pointers to scratch space, which these kernels do not use.
        values = [device for device, _, _ in buffers] + [c_uint64(), c_uint64()]
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        grid, block = (blocks, 1, 1), (32 * compiled.metadata.num_warps, 1, 1)
        self.call(
            "cuLaunchKernel", function, *grid, *block, shared, None, parameters, None
        )
        self.call("cuCtxSynchronize")
        for device, host, size in buffers:
            self.call("cuMemcpyDtoH_v2", host, device, size)
            self.call("cuMemFree_v2", device)
        self.call("cuModuleUnload", module)
        return json.loads(self.stats.read_bytes())["launches"][-1]
