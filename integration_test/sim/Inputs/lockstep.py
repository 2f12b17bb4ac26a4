"""Two warps swap values with no barrier, read a word that nobody wrote, and shuffle
under a wrong mask."""

import numpy as np
from conformance import ptx_kernel
from cuda_driver import Module

BODY = f""".shared .b32 words[65];
  mad.lo.u32 %r1, %r0, 4, words; st.shared.u32 [%r1], %r0;
  {"add.u32 %r3, %r0, 0;" * 32}
  xor.b32 %r2, %r0, 32; mad.lo.u32 %r1, %r2, 4, words; ld.shared.u32 %r2, [%r1];
  mad.wide.u32 %rd1, %r0, 4, %rd0; st.u32 [%rd1], %r2;
  ld.shared.u32 %r2, [words+256]; st.u32 [%rd0+256], %r2;
  shfl.sync.idx.b32 %r2, %r0, 1, 31, 32;
  mad.wide.u32 %rd1, %r0, 4, %rd0; st.u32 [%rd1+260], %r2;"""

out = np.ones(129, np.int32)
Module(ptx_kernel(BODY)).run("k", out, block=64)
print(out[:3].tolist(), out[32:35].tolist(), out[64], out[[65, 128]].tolist())
