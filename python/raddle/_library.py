"""A library from `raddle compile`, through gpu-runtime/library/Abi.h."""

import atexit
import json
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from ctypes import (
    CDLL,
    CFUNCTYPE,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._driver import THREADS_OWN_STREAM, Device
from ._errors import ArgumentError, Error, RunError

ABI_VERSION = 1
CHECKS_VERSION = 0x10001
BAD_ARGUMENT, CHECK_FAILED = 1, 2

dlclose = CDLL(None).dlclose


class Status(Structure):
    _fields_ = [("code", c_int), ("message", c_char_p)]


CALL = CFUNCTYPE(Status, c_void_p, c_uint32, c_void_p, c_void_p)


class Table(Structure):
    _fields_ = [
        ("signatures", c_char_p),
        ("signatures_hash", c_uint64),
        ("load", CFUNCTYPE(Status, c_char_p, c_void_p)),
        ("unload", CFUNCTYPE(c_size_t, c_void_p)),
        ("call", CALL),
    ]


class Checks(Structure):
    _fields_ = [("wait", CFUNCTYPE(Status, c_void_p, c_void_p)), ("call_trusted", CALL)]


class Library:
    def __init__(self, file: Path) -> None:
        library = CDLL(str(file))
        # ctypes never closes one. Whoever uses `table` must keep this object.
        weakref.finalize(self, dlclose, c_void_p(library._handle)).atexit = False
        get_table = library.raddle_library_program
        get_table.restype = c_void_p
        table, checks = get_table(ABI_VERSION), get_table(CHECKS_VERSION)
        if not table or not checks:
            raise Error("the compiler and the package are of different versions")
        self.table = Table.from_address(table)
        self.checks = Checks.from_address(checks)
        self.signatures: list[dict[str, Any]] = json.loads(self.table.signatures)


# Modules that nothing refers to, each with its library. One with no handle is
# unloaded, but a captured graph still needs it.
Unused = tuple[Device, Library, c_void_p | None]
unused_modules: deque[Unused] = deque()


def unload_unused(*more: Unused) -> None:
    """The collector may run at any time, and unloading waits, which a capture forbids."""
    unused_modules.extend(more)
    # Another thread took the rest, or this is a child that has no driver.
    with suppress(IndexError, RunError):
        for _ in range(len(unused_modules)):
            device, library, handle = unused_modules.popleft()
            if device.is_capturing():
                unused_modules.append((device, library, handle))
            elif library.table.unload(handle):
                unused_modules.append((device, library, None))


class Module:
    """A library's kernels and weights on one device."""

    def __init__(
        self, library: Library, device: Device, restore_name: Callable[[str], str]
    ) -> None:
        unload_unused()
        handle = c_void_p()
        with device:
            status = library.table.load(os.fsencode(device.driver.file), byref(handle))
        if status.code:
            raise RunError(status.message.decode(errors="replace"))
        self.device = device
        self.handle = handle
        # A sparse argument is SciPy's, and has been checked on the host.
        self.call = library.checks.call_trusted
        self._wait = library.checks.wait
        self._restore_name = restore_name
        # Of each framework whose calls here did not wait.
        self.stream_getters: set[Callable[[int], int]] = set()
        # At exit the driver may be gone already.
        unused = device, library, handle
        weakref.finalize(self, unload_unused, unused).atexit = False
        loaded_modules[id(self)] = self

    def get_error(self, status: Status) -> Error:
        message = self._restore_name(status.message.decode(errors="replace"))
        return (ArgumentError if status.code == BAD_ARGUMENT else RunError)(message)

    def wait(self, stream: int) -> None:
        if (status := self._wait(self.handle, stream)).code:
            raise self.get_error(status)

    def report_at_exit(self) -> None:
        """It waits for no framework's stream, which may never finish."""
        status = self._wait(self.handle, THREADS_OWN_STREAM)
        if status.code == CHECK_FAILED:
            error = self.get_error(status)
            print(f"raddle: a check failed, and nobody asked: {error}", file=sys.stderr)


loaded_modules: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()


def list_asynchronous() -> list[Module]:
    """Other threads may load and unload meanwhile."""
    modules = [reference() for reference in loaded_modules.valuerefs()]
    return [module for module in modules if module and module.stream_getters]


def wait() -> None:
    """Waits for the calls on the current stream, and raises a check that one failed.

    A call with PyTorch's or CuPy's arrays on a GPU returns before its kernels have run.
    """
    for module in list_asynchronous():
        for get_stream in list(module.stream_getters):
            module.wait(get_stream(module.device.ordinal))


@atexit.register
def report_at_exit() -> None:
    for module in list_asynchronous():
        if module.device.driver.process == os.getpid():
            module.report_at_exit()
