# What a tensor map may claim.
# RUN: env RADDLE_SIM_ARCH=sm_90a %python %s

import unittest

import numpy as np
from conformance import TestCase
from cuda_driver import Buffer, call, host_pointer, tensor_map

FLOAT16 = 6


def encode(address, sizes, strides):
    """Sizes run from the innermost out. The strides are the others' bytes."""
    encoded = np.zeros(128 + 64, np.uint8)
    encoded = encoded[-encoded.ctypes.data % 64 :]
    steps = np.ones(len(sizes), np.uint32)
    box = np.array([8, *steps[1:]], np.uint32)
    arrays = (np.array(sizes, np.uint64), np.array(strides, np.uint64), box, steps)
    pointers = map(host_pointer, arrays)
    head = (host_pointer(encoded), FLOAT16, len(sizes), address)
    call("cuTensorMapEncodeTiled", *head, *pointers, 0, 0, 0, 0)


class Extents(TestCase):
    def setUp(self):
        super().setUp()
        self.address = Buffer(np.zeros((2, 10, 3, 64), np.float16)).address

    def test_dimensions_that_overlap(self):
        for sizes, strides, message in (
            ([64, 60, 2**30], [128, 16], "globalStrides[1] is 16"),
            ([64, 8], [64], "does not cover the 64 steps of 2 bytes"),
            ([64, 10, 2], [128, 1024], "globalStrides[1] is 1024"),
        ):
            with self.refuses("INVALID_VALUE", message):
                encode(self.address, sizes, strides)

    def test_past_the_allocation(self):
        for offset, sizes, strides in (
            (0, [64, 61], [128]),
            (16, [64, 60], [128]),
            (0, [64, 60, 2**32], [128, 2**39]),
        ):
            with self.refuses("INVALID_VALUE", "reaches past the end"):
                encode(self.address + offset, sizes, strides)

    def test_corners_for_im2col(self):
        images = Buffer(np.zeros((2, 5, 6, 8), np.float16))
        for corners, message in (
            (((0, -129), (0, 0)), "not from -128 to 127"),
            (((3, 0), (-2, 0)), "no pixel lies between"),
        ):
            with self.refuses("INVALID_VALUE", message):
                tensor_map(images, (16, 8), corners=corners)

    def test_what_other_libraries_encode(self):
        # Heads after the sequence, one batch or a broadcast with no stride, the
        # last columns of each line, and an address that is replaced later.
        encode(self.address, [64, 10, 3, 2], [384, 128, 3840])
        encode(self.address, [64, 60, 1], [128, 0])
        encode(self.address, [64, 60, 5], [128, 0])
        encode(self.address + 96, [16, 60], [128])
        encode(0, [128, 128], [256])


unittest.main()
