# REQUIRES: nvcc
# RUN: nvcc -ptx -std=c++20 -arch=sm_90a %S/Inputs/global_races.cu -o %t.ptx
# RUN: %python %s %t.ptx
# The verdicts do not depend on the order of warps and blocks.
# RUN: env RADDLE_SIM_THREADS=1 %python %s %t.ptx
# RUN: env RADDLE_SIM_SEED=1 %python %s %t.ptx
# RUN: env RADDLE_SIM_SEED=2 %python %s %t.ptx

import sys
import unittest
from pathlib import Path

import cuda_driver
import numpy as np
from conformance import TestCase

PTX = Path(sys.argv.pop()).read_text()
TWO_THREADS = {"grid": 2, "block": 1}


class GlobalRaces(TestCase):
    def check(self, kernel, *message, **shape):
        def run(bad):
            data, flags = np.arange(4096, dtype=np.int32), np.zeros(512, np.int32)
            cuda_driver.Module(PTX).run(kernel, data, flags, bad, **shape)

        with self.prints():
            run(0)
        with self.refuses("LAUNCH_FAILED", "global-memory race", kernel, *message):
            run(1)
        cuda_driver.recover()

    def test_two_writers(self):
        message = ["block (0, 0, 0)", "block (1, 0, 0)", "offset 0 of the 16384-byte"]
        self.check("twoWriters", *message, **TWO_THREADS)

    def test_overlaps_of_other_widths(self):
        self.check("readAfterWrite", "ld.global.nc", "offset 63 of", **TWO_THREADS)
        self.check("writeAfterRead", "ld.global.nc", "offset 62 of", **TWO_THREADS)
        self.check("bytesOfOneWord", grid=4, block=1)
        self.check("strided", grid=4)

    def test_within_a_block(self):
        self.check("betweenWarps", "no barrier", block=64)
        self.check("betweenLanes", "no barrier")
        self.check("incrementByAllLanes", "no barrier")

    def test_one_of_many_readers(self):
        self.check("manyReaders", "block (3, 0, 0)", grid=8, block=64)

    def test_pointer_from_memory(self):
        self.check("pointerFromMemory", **TWO_THREADS)

    def test_atomics(self):
        self.check("atomicAndPlain", "atomic or volatile write", **TWO_THREADS)
        self.check("sumReadTooEarly", grid=4, block=1)
        self.check("blockScopeAtomic", **TWO_THREADS)

    def test_message_passing(self):
        for mistake in ("NoFence", "BlockFence", "NoBarrier", "LateWrite", "NoWait"):
            with self.subTest(mistake):
                self.check(f"message{mistake}", grid=2, block=64)

    def test_two_locks(self):
        self.check("twoLocks", **TWO_THREADS)

    def test_relaxed_cluster_barrier(self):
        self.check("clusterBarrier", cluster=2, **TWO_THREADS)

    def test_asynchronous_copies(self):
        self.check("asyncCopy", "cp.async", grid=2)
        self.check("bulkLoad", "cp.async.bulk", grid=2, block=64)
        self.check("bulkStore", "cp.async.bulk", **TWO_THREADS)
        self.check("bulkStoreReadBack", "without waiting", block=1)

    def test_a_launch_that_starts_early(self):
        def run(bad, early):
            module = cuda_driver.Module(PTX)
            buffers = [cuda_driver.Buffer(np.ones(32, np.int32)) for _ in range(2)]
            for _ in range(2):
                module.launch("afterEarlierLaunch", *buffers, bad, early=early)
            np.testing.assert_array_equal(buffers[0].read(), 3)

        run(0, early=True)
        run(1, early=False)
        with self.refuses("LAUNCH_FAILED", "without griddepcontrol.wait"):
            run(1, early=True)
        cuda_driver.recover()

    def test_managed_and_registered_memory(self):
        for kind in ("managed allocation", "registered host range"):
            host = np.zeros(1024, np.int32)
            address = host.ctypes.data
            if kind.startswith("managed"):
                address = cuda_driver.query("cuMemAllocManaged", host.nbytes, 1)
            else:
                cuda_driver.call("cuMemHostRegister_v2", address, host.nbytes, 0)
            with self.refuses("LAUNCH_FAILED", "global-memory race", kind):
                module = cuda_driver.Module(PTX)
                module.run("twoWriters", address, address + 64, 1, **TWO_THREADS)
            cuda_driver.recover()


unittest.main()
