# REQUIRES: nvcc
# RUN: nvcc -ptx -std=c++20 -arch=sm_90a %S/Inputs/shared_faults.cu -o %t.ptx
# RUN: %python %s %t.ptx
# RUN: env RADDLE_SIM_SEED=1 %python %s %t.ptx

import sys
import unittest
from pathlib import Path

import cuda_driver
import numpy as np
from conformance import TestCase

PTX = Path(sys.argv.pop()).read_text()
UNWRITTEN = "use of uninitialized shared memory"
OVERRUN = "out-of-bounds shared"
EARLY_EXIT = "the block exits, and another block's access"


def run(kernel, *arguments, **shape):
    data = np.arange(4096, dtype=np.int32)
    cuda_driver.Module(PTX).run(kernel, data, *arguments, **shape)


class SharedFaults(TestCase):
    def check(self, kernel, *message, **shape):
        with self.subTest(kernel):
            cuda_driver.recover()
            with self.prints():
                run(kernel, 0, **shape)
            with self.refuses("LAUNCH_FAILED", f"kernel {kernel}", *message):
                run(kernel, 1, **shape)

    def test_a_value_that_matters(self):
        self.check("stored", UNWRITTEN, "thread (20, 0, 0)", "+ 80)", "was read by")
        for kernel in (
            "keptOnStack",
            "selected",
            "branchedOn",
            "usedAsIndex",
            "minimum",
            "difference",
        ):
            self.check(kernel, UNWRITTEN)

    def test_memory_that_seems_written(self):
        self.check("copiedWithinShared", UNWRITTEN)
        self.check("halfOfWord", UNWRITTEN)
        self.check("leftByAnotherBlock", UNWRITTEN, grid=8, block=1)

    def test_parts_of_a_value(self):
        for kernel in ("oneBit", "halfOfPair", "raggedVectors"):
            self.check(kernel, UNWRITTEN)

    def test_padding(self):
        for kernel in ("shortRecords", "wideRecords"):
            self.check(kernel, UNWRITTEN)

    def test_atomics_beside_plain_accesses(self):
        with self.prints():
            run("guessedForSwap", block=64)
            run("zeroedWithNoBarrier", 0, block=64)
        # Under a seed, the second warp may come first and find no zeros.
        with self.refuses("LAUNCH_FAILED", "kernel zeroedWithNoBarrier"):
            run("zeroedWithNoBarrier", 1, block=64)
        cuda_driver.recover()

    def test_other_readers(self):
        for kernel in ("histogram", "bulkStored", "deadRowsOfMma", "deadMatrix"):
            self.check(kernel, UNWRITTEN)
        self.check("deadRowsOfWgmma", UNWRITTEN, "wgmma.mma_async", block=128)

    def test_overruns(self):
        # A buffer, its last index, and an index that lies in another buffer.
        cases = [(0, 31, 32), (0, 31, 2100), (1, 2047, -1), (2, 31, 40), (3, 31, -900)]
        for buffer, good, bad in cases:
            for through_call in (0, 1):
                cuda_driver.recover()
                with self.prints():
                    run("overrun", buffer, good, through_call, shared=128)
                with self.refuses("LAUNCH_FAILED", OVERRUN, f"at offset {4 * bad} of"):
                    run("overrun", buffer, bad, through_call, shared=128)
        self.check("copyOverruns", OVERRUN, "cp.async.bulk", block=1)

    def test_exit_before_a_remote_access_is_over(self):
        for kernel in ("relaxedExit", "arrivalNotAwaited", "remoteReadBeforeExit"):
            self.check(kernel, EARLY_EXIT, grid=2, cluster=2, block=1)


unittest.main()
