"""The CUDA driver, or the simulator in its place."""

import os
import sys
from collections.abc import Callable
from ctypes import CDLL, byref, c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

from ._errors import RunError
from ._tool import PACKAGE, SIMULATOR

# The compiler's chips, by the least capability that takes each. Of two, the later counts.
CHIPS = {
    int(name.strip("sm_a")): name
    for name in (PACKAGE / "chips.txt").read_text(encoding="ascii").split()
}
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
# It is ordered with the default stream, but shares no failed check with other threads.
THREADS_OWN_STREAM = 2


class Driver:
    def __init__(self, file: str) -> None:
        self.file = file
        self.process = os.getpid()
        self.library = CDLL(file)
        self.is_simulator = hasattr(self.library, "raddleSimStats")
        self.primary_ordinals: dict[int | None, int] = {None: 0}
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(c_int()), 0)

    def fail(self, name: str, code: int) -> RunError:
        text = c_char_p()
        self.library.cuGetErrorName(code, byref(text))
        is_child = os.getpid() != self.process
        return RunError(
            f"{name.partition('_')[0]} failed with {(text.value or b'').decode() or code}"
            + ", in a child that was forked after the driver started" * is_child
        )

    def call(self, name: str, *arguments: object) -> None:
        if code := getattr(self.library, name)(*arguments):
            raise self.fail(name, code)

    def bind(self, name: str, count: int) -> Callable[..., int]:
        """A call whose arguments are all addresses or sizes."""
        function: Any = self.library[name]
        function.argtypes = [c_void_p] * count
        return function  # type: ignore[no-any-return]

    def get_current_ordinal(self) -> int:
        context = c_void_p()
        self.library.cuCtxGetCurrent(byref(context))
        if context.value in self.primary_ordinals:
            return self.primary_ordinals[context.value]
        ordinal = c_int()
        self.call("cuCtxGetDevice", byref(ordinal))
        return ordinal.value

    def get_chip(self, ordinal: int) -> str:
        major, minor = c_int(), c_int()
        self.call("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, ordinal)
        self.call("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, ordinal)
        capability = 10 * major.value + minor.value
        if self.is_simulator and os.environ.get("RADDLE_SIM_ARCH") == "sm_90":
            return "sm_90"
        if capability < min(CHIPS):
            raise RunError(f"GPU {ordinal} is older than {CHIPS[min(CHIPS)]}")
        return CHIPS[max(least for least in CHIPS if least <= capability)]


@cache
def get_driver() -> Driver:
    choice = os.environ.get("RADDLE_DEVICE") or "auto"
    if choice not in ("auto", "gpu", "sim"):
        raise RunError(f"RADDLE_DEVICE is {choice!r}; expected 'gpu' or 'sim'")
    if choice != "sim":
        try:
            return Driver("libcuda.so.1")
        except (OSError, RunError) as error:
            if choice == "gpu":
                raise RunError(f"no GPU is available: {error}") from None
        print("raddle: running on the simulator", file=sys.stderr)
    try:
        return Driver(os.environ.get("RADDLE_SIM") or str(SIMULATOR))
    except OSError as error:
        raise RunError(f"cannot start the simulator: {error}") from None


class Device:
    """A device's primary context, which frameworks use too. `with` enters it.

    Its copies and allocations are ordered by the default stream.
    """

    def __init__(self, ordinal: int) -> None:
        self.driver = driver = get_driver()
        self.context = c_void_p()
        # Of each framework that has made a call here: its current stream on a device.
        self.stream_getters: set[Callable[[int], int]] = set()
        driver.call("cuDevicePrimaryCtxRetain", byref(self.context), ordinal)
        self.ordinal = driver.primary_ordinals[self.context.value] = ordinal
        self._push = driver.library.cuCtxPushCurrent_v2
        self._pop = driver.library.cuCtxPopCurrent_v2
        self._popped = byref(c_void_p())
        self._allocate = driver.bind("cuMemAllocAsync", 3)
        self._upload = driver.bind("cuMemcpyHtoD_v2", 3)
        self._download = driver.bind("cuMemcpyDtoH_v2", 3)
        self._free = driver.bind("cuMemFreeAsync", 2)

    def __enter__(self) -> None:
        if code := self._push(self.context):
            raise self.driver.fail("cuCtxPushCurrent", code)

    def __exit__(self, *exception: object) -> None:
        self._pop(self._popped)

    def is_capturing(self) -> bool:
        """Whether a framework is capturing a graph on this thread."""
        status = c_int()
        query = self.driver.library.cuStreamIsCapturing
        with self:
            return any(
                query(c_void_p(get_stream(self.ordinal)), byref(status)) or status.value
                for get_stream in list(self.stream_getters)
            )

    def allocate(self, size: int) -> int:
        address = c_uint64()
        if code := self._allocate(byref(address), size, 0):
            raise self.driver.fail("cuMemAllocAsync", code)
        return address.value

    def free(self, address: int) -> None:
        self._free(address, 0)  # It fails only after a fault, which was reported.

    def upload(self, to: int, source: int, size: int) -> None:
        if code := self._upload(to, source, size):
            raise self.driver.fail("cuMemcpyHtoD", code)

    def download(self, to: int, source: int, size: int) -> None:
        if code := self._download(to, source, size):
            raise self.driver.fail("cuMemcpyDtoH", code)


@cache
def get_device(ordinal: int) -> Device:
    return Device(ordinal)
