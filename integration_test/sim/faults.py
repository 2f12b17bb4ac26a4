# REQUIRES: nvcc
# RUN: %python %s

import unittest
from pathlib import Path

import cuda_driver
import numpy as np
from conformance import TestCase, compile_cuda

SOURCE = Path(__file__).parent / "Inputs" / "faults.cu"
HAZARD = "LAUNCH_FAILED"


class Faults(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.ptx = compile_cuda(SOURCE, "sm_90a", "-lineinfo")

    def check(self, kernel, code, *message, **shape):
        module = cuda_driver.Module(self.ptx)
        with self.prints():
            module.run(kernel, np.arange(4096, dtype=np.int32), 0, **shape)
        with self.refuses(code, f"kernel {kernel}", *message):
            module.run(kernel, np.arange(4096, dtype=np.int32), 1, **shape)

    def test_global_bounds(self):
        line = SOURCE.read_text().split("KERNEL globalBounds")[0].count("\n") + 1
        self.check(
            "globalBounds",
            "ILLEGAL_ADDRESS",
            "out-of-bounds global store of 4 bytes",
            "block (0, 0, 0), thread (31, 0, 0)",
            "st.global",
            f"faults.cu:{line}:",
            "0 bytes past the end of the 16384-byte device allocation",
        )

    def test_a_fault_is_sticky(self):
        self.check("trapping", "LAUNCH_FAILED", "trap")
        with self.refuses("LAUNCH_FAILED"):
            cuda_driver.query("cuMemAlloc_v2", 4)

    def test_global_alignment(self):
        self.check("globalAlignment", "MISALIGNED_ADDRESS", "a multiple of 16")

    def test_shared_bounds(self):
        self.check("sharedBounds", "ILLEGAL_ADDRESS", "shared store", shared=128)

    def test_local_bounds(self):
        self.check("localBounds", "ILLEGAL_ADDRESS", "16 bytes of local memory")

    def test_alloca_bounds(self):
        self.check("allocaBounds", "ILLEGAL_ADDRESS", "thread has 4 bytes of local")

    def test_read_after_write(self):
        message = [
            "race: read of",
            "earlier write by block (0, 0, 0), thread (0, 0, 0)",
        ]
        self.check("readAfterWrite", HAZARD, *message, block=64)

    def test_write_after_read(self):
        self.check("writeAfterRead", HAZARD, "race: ", "no barrier", block=64)

    def test_write_after_write(self):
        self.check("writeAfterWrite", HAZARD, "race: write of", "common", block=64)

    def test_race_within_a_warp(self):
        self.check("withinWarp", HAZARD, "race: read of")

    def test_missing_copy_wait(self):
        self.check(
            "copyWait", HAZARD, "without waiting for an asynchronous", "cp.async"
        )

    def test_copy_bounds(self):
        self.check("copyBounds", "ILLEGAL_ADDRESS", "global load of 4 bytes")

    def test_barrier_deadlock(self):
        message = [f"warp {w} waits for barrier {w + 1}, which 1 of 2" for w in (0, 1)]
        self.check("barrierDeadlock", HAZARD, "deadlock", *message, block=64)

    def test_warp_deadlock(self):
        self.check("warpDeadlock", HAZARD, "lanes 0xffff waits for lanes 0xffff0000")

    def test_thread_outside_its_member_mask(self):
        self.check("memberMask", HAZARD, "not in its member mask 0x20")

    def test_assertion(self):
        self.check("assertion", "ASSERT", "thread: [5,0,0] Assertion `!bad ||")

    def test_stack_overflow(self):
        self.check("stackOverflow", "ILLEGAL_ADDRESS", "stack overflow", block=1)

    def test_missing_mbarrier_wait(self):
        self.check("bulkWait", HAZARD, "thread (32, 0, 0)", "without waiting", block=64)

    def test_wrong_byte_count(self):
        self.check("tooManyBytes", HAZARD, "deadlock", "0 of 1 arrivals and 16 bytes")

    def test_copy_larger_than_expected(self):
        self.check("tooFewBytes", HAZARD, "a copy of 256 bytes is too large")

    def test_uninitialized_mbarrier(self):
        self.check("uninitialized", "ILLEGAL_INSTRUCTION", "no initialized mbarrier")

    def test_missing_proxy_fence(self):
        self.check("storeFence", HAZARD, "no fence.proxy.async", block=64)

    def test_missing_store_wait(self):
        self.check("storeWait", HAZARD, "for an asynchronous read", block=1)

    def test_exit_during_a_store(self):
        self.check("earlyExit", HAZARD, "exits without waiting", block=1)

    def test_block_that_has_exited(self):
        self.check("exitedBlock", HAZARD, "has exited", grid=2, cluster=2, block=1)

    def test_accumulator_read_before_its_wait(self):
        self.check("accumulatorWait", HAZARD, "accumulator is read", block=128)

    def test_stage_reused_too_early(self):
        message = ["for an asynchronous read", "wgmma.mma_async"]
        self.check("stageReuse", HAZARD, *message, block=128)

    def test_missing_wgmma_fence(self):
        self.check("wgmmaFence", HAZARD, "no wgmma.fence", block=128)

    def test_register_budget(self):
        self.check("registerBudget", HAZARD, "waits for registers", block=256)


unittest.main()
