"""A library from `raddle compile`, through gpu-runtime/library/Abi.h."""

import json
import os
import weakref
from collections import deque
from contextlib import suppress
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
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

from ._driver import Device
from ._errors import Error, RunError

ABI_VERSION = 1
BAD_ARGUMENT = 1

dlclose = CDLL(None).dlclose


class Status(Structure):
    _fields_ = [("code", c_int), ("message", c_char_p)]


class Table(Structure):
    _fields_ = [
        ("signatures", c_char_p),
        ("signatures_hash", c_uint64),
        ("load", CFUNCTYPE(Status, c_char_p, c_void_p)),
        ("unload", CFUNCTYPE(c_size_t, c_void_p)),
        ("call", CFUNCTYPE(Status, c_void_p, c_uint32, c_void_p, c_void_p)),
    ]


class Library:
    def __init__(self, file: Path) -> None:
        library = CDLL(str(file))
        # ctypes never closes one. Whoever uses `table` must keep this object.
        weakref.finalize(self, dlclose, c_void_p(library._handle)).atexit = False
        get_table = library.raddle_library_program
        get_table.restype = POINTER(Table)
        if not (table := get_table(ABI_VERSION)):
            raise Error("the compiler and the package are of different versions")
        self.table = table.contents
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

    def __init__(self, library: Library, device: Device) -> None:
        unload_unused()
        handle = c_void_p()
        with device:
            status = library.table.load(os.fsencode(device.driver.file), byref(handle))
        if status.code:
            raise RunError(status.message.decode(errors="replace"))
        self.device = device
        self.handle = handle
        self.call = library.table.call
        # At exit the driver may be gone already.
        unused = device, library, handle
        weakref.finalize(self, unload_unused, unused).atexit = False
