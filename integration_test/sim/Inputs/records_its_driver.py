"""A stand-in for the conformance suite, whose NaN depends on the driver's name."""

import os
import unittest

import numpy as np
from conformance import TestCase


class Recorded(TestCase):
    def test_nan(self):
        payload = os.environ["RADDLE_TEST_DRIVER"].endswith("libcuda.so.1")
        self.assert_exact(np.uint32([0x7FC00000 + payload]).view("f4"), np.nan)

    def test_number(self):
        self.assert_exact(np.float32([1.5]), 1.5)


unittest.main()
