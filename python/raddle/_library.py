"""A library from `raddle compile`, through gpu-runtime/library/Abi.h."""

import json
import os
import weakref
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_int,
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


class Status(Structure):
    _fields_ = [("code", c_int), ("message", c_char_p)]


class Table(Structure):
    _fields_ = [
        ("signatures", c_char_p),
        ("signatures_hash", c_uint64),
        ("load", CFUNCTYPE(Status, c_char_p, c_void_p)),
        ("unload", CFUNCTYPE(None, c_void_p)),
        ("call", CFUNCTYPE(Status, c_void_p, c_uint32, c_void_p, c_void_p)),
    ]


class Library:
    def __init__(self, file: Path) -> None:
        get_table = CDLL(str(file)).raddle_library_program
        get_table.restype = POINTER(Table)
        if not (table := get_table(ABI_VERSION)):
            raise Error("the compiler and the package are of different versions")
        self.table = table.contents
        self.signatures: list[dict[str, Any]] = json.loads(self.table.signatures)


class Module:
    """A library's kernels and weights on one device."""

    def __init__(self, library: Library, device: Device) -> None:
        handle = c_void_p()
        with device:
            status = library.table.load(os.fsencode(device.driver.file), byref(handle))
        if status.code:
            raise RunError(status.message.decode(errors="replace"))
        self.device = device
        self.handle = handle
        self.call = library.table.call
        # At exit the driver may be gone already.
        weakref.finalize(self, library.table.unload, handle).atexit = False
