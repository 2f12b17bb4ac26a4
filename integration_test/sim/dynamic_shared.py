# MLIR declares dynamic shared memory as one static byte.
# RUN: %python %s

import unittest

import numpy as np
from conformance import TestCase, ptx_kernel
from cuda_driver import Module, recover

DECLARATIONS = """
.shared .align 16 .b8 window;
.shared .align 4 .b8 words[128];
.shared .align 4 .b8 same_window;
.shared .align 16 .b8 array[1];
.shared .align 16 .u8 number;
.shared .b8 unaligned;
"""


def run(body, shared):
    """What the threads leave in %r2. %r1 is four times a thread's index."""
    kernel = ptx_kernel(
        f"""shl.b32 %r1, %r0, 2; {body}
        mad.wide.u32 %rd0, %r0, 4, %rd0; st.u32 [%rd0], %r2;""",
        declarations=DECLARATIONS,
    )
    results = np.zeros(32, np.int32)
    Module(kernel).run("k", results, shared=shared)
    return results


def own_word(name):
    return f"mov.u32 %r3, {name}; add.u32 %r3, %r3, %r1;"


FILL_WINDOW = own_word("window") + "st.shared.u32 [%r3], %r0;"


class DynamicShared(TestCase):
    def test_all_name_one_window_apart_from_static_buffers(self):
        body = FILL_WINDOW + own_word("words") + "st.shared.u32 [%r3], 7;"
        body += own_word("same_window") + "ld.shared.u32 %r2, [%r3];"
        self.assert_exact(run(body, 128), np.arange(32))

    def test_it_is_aligned_for_swizzles(self):
        body = own_word("words") + "mov.u32 %r2, window; and.b32 %r2, %r2, 1023;"
        self.assert_exact(run(body, 128), 0)

    def test_it_ends_where_the_launch_says(self):
        for shared in 0, 124:
            with self.refuses("ILLEGAL_ADDRESS", "out-of-bounds shared store"):
                run(FILL_WINDOW, shared)
            recover()

    def test_real_bytes_are_still_one_byte(self):
        for name in "array", "number", "unaligned":
            with self.refuses("LAUNCH_FAILED", f"of {name}, which has 1 bytes"):
                run(FILL_WINDOW + own_word(name) + "st.shared.u8 [%r3], 1;", 128)
            recover()


unittest.main()
