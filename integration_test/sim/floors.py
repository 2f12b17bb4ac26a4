# The floors of hand-written PTX, against sums done by hand for an H100.
# RUN: env RADDLE_SIM_ARCH=sm_90a %python %s

import unittest

import numpy as np
from conformance import TestCase, ptx_kernel
from cuda_driver import Module, library, stats

CYCLES = 1980


class Floors(TestCase):
    def find(self, body, words=4096, **shape):
        module = Module(ptx_kernel(body))
        library().raddleSimFloors(0)
        module.run("k", np.zeros(words, np.int32), **shape)
        launch = stats()["launches"][-1]
        terms = [launch[f"{name}_us"] for name in ("tensor", "issue", "dram", "l2")]
        self.assertAlmostEqual(launch["floor_us"], 2 + max(terms), 2)
        return launch

    def test_the_busiest_multiprocessor_takes_two_waves(self):
        body = "mov.b32 %r1, 0;" + "ex2.approx.f32 %r1, %r1;" * 99 + "ret;"
        for blocks, waves in (132, 1), (133, 2):
            launch = self.find(body, grid=blocks, block=320)
            self.assertEqual(launch["bound"], "issue")
            self.assertAlmostEqual(launch["issue_us"], waves * 990 * 2 / CYCLES, 2)

    def test_what_ptxas_removes_is_free(self):
        copies = "mov.b32 %r1, %r0; add.s32 %r2, %r1, 4; cvt.u64.u32 %rd3, %r2;" * 500
        self.assertLess(self.find(copies + "ret;", block=1024)["issue_us"], 0.02)

    def test_tensor_cores(self):
        product = (
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r2, %r3, %r4, %r5},"
            " {%r0, %r0, %r0, %r0}, {%r0, %r0}, {%r0, %r0, %r0, %r0};"
        )
        launch = self.find(product * 100 + "ret;", block=1024)
        self.assertEqual((launch["bound"], launch["flops"]), ("tensor", 3200 * 4096))
        self.assertAlmostEqual(launch["tensor_us"], 3200 * 4096 * 132 / 790e6, 2)

    def test_sectors_count_once_in_dram_and_once_for_each_block_in_l2(self):
        body = """mov.u32 %r1, %tid.x; mad.wide.u32 %rd3, %r1, 512, %rd0;
            ld.global.u32 %r2, [%rd3]; ld.global.u32 %r3, [%rd3 + 4]; ret;"""
        launch = self.find(body, words=1 << 18, grid=1320, block=1024)
        self.assertEqual(launch["dram_bytes"], 1024 * 32)
        self.assertAlmostEqual(launch["l2_us"], 1320 * 1024 * 32 / 8.9e6, 2)


unittest.main()
