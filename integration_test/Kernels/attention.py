# Fused attention against NumPy, on each route.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import os
from unittest import mock

import numpy as np
from harness import DTYPES, expect_opcodes, maps, run, scheduled, tensor

rng = np.random.default_rng(0)
LOOPS = "b, g, i, j"
# What each mask does to the score %x, in MLIR and in NumPy.
MASKS = {
    "none": ("%y = arith.mulf %x, %scale : f32", lambda x, i, j, bias: x / 8),
    "causal": (
        """%c = arith.cmpi ule, %j, %i : index
           %z = arith.mulf %x, %scale : f32
           %y = arith.select %c, %z, %hidden : f32""",
        lambda x, i, j, bias: np.where(j <= i, x / 8, -np.inf),
    ),
    "window": (
        """%width = arith.constant 70 : index
           %back = arith.subi %i, %j : index
           %far = arith.cmpi sge, %back, %width : index
           %ahead = arith.cmpi sge, %j, %i : index
           %c = arith.ori %far, %ahead : i1
           %y = arith.select %c, %hidden, %x : f32""",
        lambda x, i, j, bias: np.where((i - j >= 70) | (j >= i), -np.inf, x),
    ),
    "bias": (
        """%z = arith.mulf %x, %scale : f32
           %y = arith.addf %z, %bias : f32""",
        lambda x, i, j, bias: (x / 8 + bias).astype(np.float32).astype(float),
    ),
}


def write(sizes, element, mask, schedule):
    b, g, s, t, d, e = sizes
    q, k = tensor([b, g, s, d], element), tensor([b, t, d], element)
    v, bias = tensor([b, t, e], element), tensor([s, t], "f32")
    scores, weights = (tensor([b, g, s, t], one) for one in ("f32", element))
    result = tensor([b, g, s, e], "f32")
    rows, both = ("%s", "%s, %t") if s == "?" else ("", "")
    parallel = 'iterator_types = ["parallel", "parallel", "parallel", "parallel"]'
    narrow = "linalg.yield %x : f32"
    if element != "f32":
        narrow = f"%y = arith.truncf %x : f32 to {element} linalg.yield %y : {element}"
    return f"""
    func.func @main(%q: {q}, %k: {k}, %v: {v}, %m: {bias}) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %scale = arith.constant 0.125 : f32
      %hidden = arith.constant 0xFF800000 : f32
      %s = tensor.dim %m, %c0 : {bias}
      %t = tensor.dim %m, %c1 : {bias}
      %e = tensor.empty({both}) : {scores}
      %z0 = linalg.fill ins(%zero : f32) outs(%e : {scores}) -> {scores}
      %scores = linalg.contract {maps(LOOPS + ", d", "b, g, i, d", "b, j, d", LOOPS)}
          ins(%q, %k : {q}, {k}) outs(%z0 : {scores}) -> {scores}
      %logits = linalg.generic {{{maps(LOOPS, LOOPS, "i, j", LOOPS)}, {parallel}}}
          ins(%scores, %m : {scores}, {bias}) outs(%e : {scores}) {{
      ^bb0(%x: f32, %bias: f32, %out: f32):
        %i = linalg.index 2 : index
        %j = linalg.index 3 : index
        {MASKS[mask][0]}
        linalg.yield %y : f32
      }} -> {scores}
      %p = linalg.softmax dimension(3)
          ins(%logits : {scores}) outs(%e : {scores}) -> {scores}
      %ew = tensor.empty({both}) : {weights}
      %w = linalg.generic {{{maps(LOOPS, LOOPS, LOOPS)}, {parallel}}}
          ins(%p : {scores}) outs(%ew : {weights}) {{
      ^bb0(%x: f32, %out: {element}):
        {narrow}
      }} -> {weights}
      %er = tensor.empty({rows}) : {result}
      %z1 = linalg.fill ins(%zero : f32) outs(%er : {result}) -> {result}
      %r = linalg.contract {maps(LOOPS + ", e", LOOPS, "b, j, e", "b, g, i, e")}
          {scheduled(schedule)} ins(%w, %v : {weights}, {v}) outs(%z1 : {result}) -> {result}
      return %r : {result}
    }}"""


def check(sizes, element, mask, arch, *uses, schedule="", launches=1, dynamic=False):
    b, g, s, t, d, e = sizes
    q, k, v = (
        rng.uniform(-1, 1, shape).astype(DTYPES[element]).astype(float)
        for shape in ((b, g, s, d), (b, t, d), (b, t, e))
    )
    # One row is as low as a mask can make it, and one hides its first tiles.
    bias = rng.uniform(-3, 3, (s, t)).astype(np.float32)
    bias[0], bias[-1, :-1] = np.finfo(np.float32).min, -np.inf
    written = (b, g, "?", "?", d, e) if dynamic else sizes
    got, ran = run(
        write(written, element, mask, schedule),
        [(q, element), (k, element), (v, element), (bias, "f32")],
        "f32",
        f"--arch={arch}",
    )
    scores = q @ k[:, None].swapaxes(2, 3)
    logits = MASKS[mask][1](scores, *np.indices((s, t)), bias)
    with np.errstate(invalid="ignore"):
        powers = np.exp(logits - logits.max(3, keepdims=True, initial=-np.inf))
        want = powers / powers.sum(3, keepdims=True) @ v[:, None]
    # Each weight is rounded once, and the values are at most 1.
    rounding = {"f32": 2**-19, "f16": 2**-11, "bf16": 2**-8}[element]
    np.testing.assert_allclose(got, want, rtol=0, atol=rounding)
    assert len(ran) == launches, ran
    expect_opcodes(ran[0], *uses)
    return ran[0]["opcodes"]


def check_tensor_cores(arch, product):
    for head in (16, 80, 256):
        check((2, 1, 70, 150, head, head), "f16", "none", arch, product)
    check((1, 3, 50, 131, 64, 32), "bf16", "bias", arch, product)
    check((2, 2, 75, 75, 32, 32), "f16", "causal", arch, product, dynamic=True)
    # The first row sees no key, and is NaN.
    check((1, 1, 400, 400, 32, 32), "f16", "window", arch, product)
    check((1, 1, 70, 1100, 32, 32), "f16", "bias", arch, product, launches=2)
    check((2, 4, 1, 1500, 64, 64), "f16", "none", arch, "mma.sync", launches=2)
    check((1, 1, 20, 0, 32, 32), "f16", "none", arch, dynamic=True)

    sizes = (1, 2, 512, 512, 64, 64)
    route = "wgmma" if arch == "sm_90a" else "mma"
    schedule = f"{route}, tile = [128, 64, 64, 64], warps = 8, stages = 3"
    counts = []
    for mask in "none", "causal":
        opcodes = check(sizes, "f16", mask, arch, schedule=schedule)
        counts.append(sum(n for name, n in opcodes.items() if name.startswith(product)))
    assert counts[1] * 32 == counts[0] * 20, counts


check_tensor_cores("sm_80", "mma.sync")
check_tensor_cores("sm_90a", "wgmma.mma_async")
check((2, 1, 70, 150, 64, 64), "f16", "causal", "sm_75", "mma.sync")
check((2, 2, 37, 53, 16, 24), "f32", "bias", "sm_80", "fma.rn.f32")
check((1, 1, 100, 100, 200, 256), "f32", "causal", "sm_86", "fma.rn.f32")
check((1, 2, 3, 1030, 32, 32), "f32", "none", "sm_80", "fma.rn.f32", launches=2)

# TMA fetches only the values, or only the queries and keys. The producer's other
# threads may then fall any distance behind.
for seed, heads in enumerate([(36, 64), (36, 64), (36, 64), (64, 36)], 1):
    with mock.patch.dict(os.environ, RADDLE_SIM_SEED=str(seed)):
        uses = "cp.async.bulk.tensor", "cp.async.mbarrier.arrive"
        check((1, 1, 128, 768, *heads), "f16", "none", "sm_90a", *uses)

# Tiles with odd factors, and three warpgroups that compute.
for arch, schedule, product in [
    ("sm_90a", "wgmma, tile = [128, 64, 176, 64], warps = 8", "m64n176k16"),
    ("sm_90a", "wgmma, tile = [192, 64, 96, 64], warps = 12", "m64n96k16"),
    ("sm_90a", "wgmma, tile = [64, 80, 48, 80], warps = 4", "m64n80k16"),
    ("sm_80", "mma, tile = [96, 80, 48, 80], warps = 2", "mma.sync"),
]:
    for mask in "bias", "causal":
        sizes = (2, 1, 410, 400, 64, 64)
        check(sizes, "f16", mask, arch, product, schedule=schedule + ", stages = 2")
