# No epilogue spills, or makes ptxas serialise `wgmma`.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import re
import subprocess

import numpy as np
from products import Program, small


def build(op, x, w, other):
    p = Program()
    sums = p.contract("mk,nk->mn", p.argument(x, "bf16"), p.argument(w, "bf16"))
    operands = "%s, %b" if op == "math.powf" else "%s"
    body = f"%s = arith.addf %a, %b : f32; %r = {op} {operands} : f32"
    y = p.generic("mn,mn->mn", [sums, p.argument(other, "f32")], "f32", body)
    return p, p.narrow(y, "bf16")


for op in "math.erf", "math.sin", "math.powf":
    for m, n, k in (8192, 3072, 768), (1025, 4096, 4096):
        p, y = build(
            op, *(np.broadcast_to(0, shape) for shape in ((m, k), (n, k), (m, n)))
        )
        command = ["raddle", "explain", "-", "--arch=sm_90a"]
        text = subprocess.check_output(
            command, input=p.finish(y, np.zeros(1)).source, text=True
        )
        assert re.findall(r"(\d+) spilled", text) == ["0"] and "ptxas" not in text, text

# A long formula runs in a loop over the slices. Each power here is exact.
x, w, other = small(150, 72), small(200, 72), abs(small(150, 200))
p, y = build("math.powf", x, w, other)
p.finish(y, (x @ w.T + other) ** other).check("sm_90a", "wgmma.mma_async", sms=2)
