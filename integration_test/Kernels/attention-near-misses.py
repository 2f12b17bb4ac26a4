# Softmaxes between two matmuls that are almost, or barely, attention.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from harness import DTYPES, maps, run, tensor

rng = np.random.default_rng(0)


def literal(number):
    return f"0x{np.float32(number).view(np.uint32):08X}"


def write(m, n, d, e, element, scale, floor, start, gain):
    q, k, v = (tensor(shape, element) for shape in ([m, d], [d, n], [n, e]))
    s, p = tensor([m, n], "f32"), tensor([m, n], element)
    row, out = tensor([m], "f32"), tensor([m, e], "f32")
    by_row = f'{maps("i, j", "i, j", "i", "i, j")}, iterator_types = ["parallel", "parallel"]'
    narrow = "arith.bitcast" if element == "f32" else "arith.truncf"
    return f"""
    func.func @main(%q: {q}, %k: {k}, %v: {v}) -> {out} {{
      %zeros = arith.constant dense<0.0> : {s}
      %hidden = arith.constant {literal(-np.inf)} : f32
      %scale = arith.constant {literal(scale)} : f32
      %gain = arith.constant dense<{literal(gain)}> : {row}
      %scores = linalg.matmul ins(%q, %k : {q}, {k}) outs(%zeros : {s}) -> {s}
      %logits = linalg.map ins(%scores : {s}) outs(%zeros : {s}) (%x: f32, %o: f32) {{
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %seen = arith.cmpi sgt, %i, %j : index
        %scaled = arith.mulf %x, %scale : f32
        %y = arith.select %seen, %scaled, %hidden : f32
        linalg.yield %y : f32
      }}
      %floor = arith.constant dense<{literal(floor)}> : {row}
      %top = linalg.reduce {{ arith.maximumf }} ins(%logits : {s}) outs(%floor : {row})
          dimensions = [1]
      %powers = linalg.generic {{{by_row}}} ins(%logits, %top : {s}, {row}) outs(%zeros : {s}) {{
      ^bb0(%x: f32, %t: f32, %o: f32):
        %gap = arith.subf %x, %t : f32
        %y = math.exp %gap : f32
        linalg.yield %y : f32
      }} -> {s}
      %start = arith.constant dense<{literal(start)}> : {row}
      %sum = linalg.reduce {{ arith.addf }} ins(%powers : {s}) outs(%start : {row})
          dimensions = [1]
      %by = arith.mulf %sum, %gain : {row}
      %e = tensor.empty() : {p}
      %weights = linalg.generic {{{by_row}}} ins(%powers, %by : {s}, {row}) outs(%e : {p}) {{
      ^bb0(%x: f32, %t: f32, %o: {element}):
        %y = arith.divf %x, %t : f32
        %w = {narrow} %y : f32 to {element}
        linalg.yield %w : {element}
      }} -> {p}
      %none = arith.constant dense<0.0> : {out}
      %r = linalg.matmul ins(%weights, %v : {p}, {v}) outs(%none : {out}) -> {out}
      return %r : {out}
    }}"""


def check(arch, element="f16", heads=(16, 16), *, fuses=True, shift=0, **softmax):
    softmax = {"scale": 1, "floor": -np.inf, "start": 0, "gain": 1} | softmax
    m, n, (d, e) = 70, 80, heads
    q, k, v = (rng.integers(-4, 5, shape) / 8 for shape in ((m, d), (d, n), (n, e)))
    q[:, 0], k[0] = 1, shift
    got, ran = run(
        write(m, n, d, e, element, **softmax),
        [(q, element), (k, element), (v, element)],
        "f32",
        f"--arch={arch}",
    )
    logits = np.where(np.tri(m, n, -1), q @ k * softmax["scale"], -np.inf)
    with np.errstate(all="ignore"):
        top = logits.max(1, keepdims=True, initial=softmax["floor"])
        powers = np.exp(logits - top).astype(np.float32)
        total = (powers.sum(1, keepdims=True) + softmax["start"]) * softmax["gain"]
        want = (powers / total).astype(DTYPES[element]).astype(float) @ v
    # Each weight is rounded once on either side, and the values are at most 1/2.
    rounding = 2**-11 if element == "f16" else 2**-18
    np.testing.assert_allclose(got, want, rtol=0, atol=rounding)
    assert (len(ran) == 1) == fuses, [one["kernel"] for one in ran]


for arch in "sm_80", "sm_90a":
    # The first row sees no key in any of these.
    check(arch, floor=0, shift=-40)
    check(arch, floor=0, start=1, scale=0.25)
    check(arch, floor=0, shift=-200)
    check(arch, floor=-1e30, start=1e-6)
    check(arch, start=1e-6)
    check(arch, scale=-3, shift=30)
    # The weights underflow or overflow as written.
    check(arch, gain=1e9, fuses=False)
    check(arch, start=1e9, fuses=False)

# The longest heads fit in each chip's shared memory, or are not fused.
for arch in "sm_75", "sm_86", "sm_90a":
    for heads in (192, 128), (256, 256), (16, 256):
        check(arch, heads=heads)
    check(arch, "f32", (256, 256), fuses=arch != "sm_75")
