# REQUIRES: nvcc
# RUN: %python %s

import ctypes
import functools
import mmap
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from conformance import TestCase, ptx_kernel
from cuda_driver import Module, query

INCREMENT = ptx_kernel("red.add.u32 [%rd0], 1;")
# The offset and the type of fields in a fat binary with one entry.
ENTRIES_BYTES = 8, "<Q"
HEADER_BYTES = 20, "<I"
PAYLOAD_BYTES = 24, "<Q"
COMPRESSED_BYTES = 32, "<I"
FLAGS = 56, "<Q"
DECOMPRESSED_BYTES = 72, "<Q"
LZ4, ZSTD = 0x2000, 0x8000


@functools.cache
def build(*options):
    with tempfile.TemporaryDirectory() as folder:
        source, image = Path(folder, "k.ptx"), Path(folder, "image")
        source.write_text(INCREMENT)
        subprocess.run(["nvcc", *options, source, "-o", image], check=True)
        return image.read_bytes()


def only_ptx(mode):
    return build("-fatbin", "-arch=compute_80", f"--compress-mode={mode}")


def get(image, field):
    return struct.unpack_from(field[1], image, field[0])[0]


def changed(image, field, value):
    image = bytearray(image)
    struct.pack_into(field[1], image, field[0], value)
    return bytes(image)


class Images(TestCase):
    def assert_runs(self, image):
        count = np.zeros(1, np.int32)
        Module(image).run("k", count)
        self.assertEqual(count[0], 32)

    def test_compress_modes(self):
        modes = "none", "speed", "balance", "size", "default"
        for mode in modes:
            self.assert_runs(only_ptx(mode))
        codecs = {get(only_ptx(mode), FLAGS) & (LZ4 | ZSTD) for mode in modes}
        self.assertEqual(codecs, {0, LZ4, ZSTD})

    def test_ptx_beside_a_cubin(self):
        for option in "--no-compress", "-Xfatbin=-compress-all":
            self.assert_runs(build("-fatbin", option, "-arch=sm_80"))

    def test_no_ptx(self):
        for options, message in (
            (["-cubin", "-arch=sm_90"], "is a cubin"),
            (["-fatbin", "-gencode=arch=compute_90,code=sm_90"], "has no PTX"),
        ):
            with self.refuses("NO_BINARY_FOR_GPU", message, "nvcc -ptx"):
                Module(build(*options))

    def test_false_headers(self):
        for image in only_ptx("speed"), only_ptx("size"):
            size = get(image, DECOMPRESSED_BYTES)
            for field, values in (
                (ENTRIES_BYTES, [8, 2**40, 2**64 - 1]),
                (HEADER_BYTES, [0, 2**32 - 1]),
                (PAYLOAD_BYTES, [8, 2**64 - 1]),
                (COMPRESSED_BYTES, [0, 20, 2**32 - 1]),
                (FLAGS, [0, get(image, FLAGS) ^ LZ4 ^ ZSTD]),
                (DECOMPRESSED_BYTES, [0, size - 1, size + 1, 2**28, 2**64 - 1]),
            ):
                for value in values:
                    with self.refuses("INVALID_IMAGE", "the fat binary"):
                        Module(changed(image, field, value))

    def test_damaged_payload(self):
        for image in only_ptx("speed"), only_ptx("size"):
            kept = len(image) - get(image, PAYLOAD_BYTES) + 4
            with self.refuses("INVALID_IMAGE", "compressed with zstd or LZ4"):
                Module(image[:kept].ljust(len(image), b"\xff"))

    def test_cut_off_where_memory_ends(self):
        image, page = only_ptx("size"), mmap.PAGESIZE
        memory = mmap.mmap(-1, 2 * page)
        end = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + page
        self.assertEqual(ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), page, 0), 0)
        for length in range(4, len(image)):
            memory[page - length : page] = image[:length]
            with self.refuses("INVALID_IMAGE", "cut off"):
                query("cuModuleLoadData", end - length)
        memory[page - len(image) : page] = image
        self.assert_runs(ctypes.c_void_p(end - len(image)))


unittest.main()
