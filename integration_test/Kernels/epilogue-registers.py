# No epilogue spills, or makes ptxas serialise `wgmma`.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import re
import subprocess

import numpy as np
from products import Program, small


def build(body, x, w, other, result="bf16"):
    p = Program()
    sums = p.contract("mk,nk->mn", p.argument(x, "bf16"), p.argument(w, "bf16"))
    return p, p.generic("mn,mn->mn", [sums, p.argument(other, "bf16")], result, body)


def in_f32(op, result="bf16"):
    return f"""%e = arith.extf %b : bf16 to f32; %s = arith.addf %a, %e : f32
        %y = {op} : f32; %r = arith.truncf %y : f32 to {result}"""


POWER = in_f32("math.powf %s, %e")
for body, result in (
    (in_f32("math.erf %s"), "bf16"),
    (in_f32("math.erf %s", "f8E4M3FN"), "f8E4M3FN"),
    (in_f32("math.sin %s"), "bf16"),
    (POWER, "bf16"),
    ("%h = arith.truncf %a : f32 to bf16; %r = arith.addf %h, %b : bf16", "bf16"),
):
    for arch, m, n, k in (
        ("sm_90a", 8192, 3072, 768),
        ("sm_90a", 1025, 4096, 4096),
        ("sm_80", 4096, 4096, 4096),
    ):
        arrays = (np.broadcast_to(0, shape) for shape in ((m, k), (n, k), (m, n)))
        p, y = build(body, *arrays, result)
        command = ["raddle", "explain", "-", f"--arch={arch}"]
        text = subprocess.check_output(
            command, input=p.finish(y, np.zeros(1)).source, text=True
        )
        assert re.findall(r"(\d+) spilled", text) == ["0"] and "ptxas" not in text, text

# A long formula runs in a loop over the slices. Each power here is exact.
x, w, other = small(150, 72), small(200, 72), abs(small(150, 200))
p, y = build(POWER, x, w, other)
p.finish(y, (x @ w.T + other) ** other).check("sm_90a", "wgmma.mma_async", sms=2)
