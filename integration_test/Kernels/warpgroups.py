# Contractions on wgmma against NumPy. Small integers make each sum exact.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from harness import DTYPES, expect_opcodes, maps, run, scheduled, tensor

rng = np.random.default_rng(0)
# The tensor copies, of any rank.
LOAD = "d.shared::cluster.global"
STORE = "d.global.shared::cta.bulk_group"


def check(sizes, layout, narrow, wide, schedule, *uses, launches=1, dynamic=False):
    size = dict(zip("bmnk", sizes, strict=True))
    names = layout.split()
    a, b = (rng.integers(-2, 3, [size[d] for d in name]) for name in names[:2])
    types = narrow.split() * 2
    x, y, z = (
        tensor(["?" if dynamic else size[d] for d in name], element)
        for name, element in zip(names, [*types[:2], wide], strict=True)
    )
    c = rng.integers(-9, 9, [size[d] for d in names[2]])
    loops = ", ".join(d for d in "bmnk" if d in layout)
    source = f"""
        func.func @main(%a: {x}, %b: {y}, %c: {z}) -> {z} {{
          %d = linalg.contract {maps(loops, *map(", ".join, names))}
              {scheduled(schedule)} ins(%a, %b : {x}, {y}) outs(%c : {z}) -> {z}
          return %d : {z}
        }}"""
    inputs = [(a, types[0]), (b, types[1]), (c, wide)]
    # Two multiprocessors make each block take several tiles.
    got, ran = run(source, inputs, wide, "--arch", "sm_90a", "--tf32", sms=2)
    want = np.einsum("{},{}->{}".format(*names), a * 1.0, b * 1.0, optimize=True) + c
    np.testing.assert_array_equal(got, want.astype(DTYPES[wide]).astype(float))
    assert len(ran) == launches, ran
    product = ran[0 if "split" in schedule else -1]
    expect_opcodes(product, "wgmma.mma_async", *uses)


def wgmma(tile, rest=""):
    return f"wgmma, tile = {tile}, warps = {min(tile[0] // 16, 8)}, stages = 3{rest}"


ODD = (1, 200, 264, 328)
for layout in ("mk kn mn", "mk nk mn", "km kn nm", "km nk mn"):
    check(ODD, layout, "f16", "f16", wgmma([128, 128, 64]), LOAD, STORE, "stmatrix")
check(ODD, "mk kn mn", "bf16", "bf16", wgmma([128, 256, 64]), LOAD, "setmaxnreg")
check(ODD, "mk kn mn", "f16", "f32", wgmma([256, 16, 128]), LOAD, "!" + STORE)
check(ODD, "km kn mn", "f16", "f32", wgmma([256, 32, 32]), LOAD)
check(ODD, "mk nk mn", "f16", "f16", wgmma([64, 16, 16]), LOAD, STORE)
check((3, 72, 40, 88), "mbk bkn mbn", "f16", "f16", wgmma([64, 64, 32]), LOAD, STORE)
check((3, 72, 40, 88), "bmk bkn bmn", "f16", "f16", "", LOAD, STORE, dynamic=True)

# An odd number of rows of tiles leaves a cluster's second block with no rows.
for layout in ("mk kn mn", "mk nk mn"):
    shared = wgmma([128, 128, 64], ", cluster = 2")
    check((1, 300, 264, 328), layout, "f16", "f16", shared, "multicast")

DEEP = (1, 100, 72, 400)
check(DEEP, "mk nk mn", "f32", "f32", wgmma([64, 64, 32]), LOAD, "tf32")
check(DEEP, "mk nk mn", "i8", "i32", wgmma([128, 64, 128]), LOAD, "s32.s8.s8")
check(
    DEEP, "mk nk mn", "f8E4M3FN f8E5M2", "f32", wgmma([64, 64, 128]), LOAD, "e4m3.e5m2"
)
check(
    DEEP,
    "mk nk mn",
    "f8E4M3FN f8E5M2",
    "f32",
    wgmma([64, 64, 128], ", swap = true"),
    "e5m2.e4m3",
)

# Strides that TMA cannot take, and factors that wgmma cannot transpose.
check((1, 100, 70, 134), "mk kn mn", "f16", "f16", "", "cp.async.ca", "!" + LOAD)
check((1, 100, 72, 131), "mk kn mn", "f16", "f32", wgmma([128, 64, 64]), LOAD)
check(DEEP, "mk kn mn", "i8", "i32", wgmma([64, 64, 64]), LOAD, "st.shared")
repacked = wgmma([128, 64, 128], ", repack = true")
check((1, 101, 73, 131), "mk kn mn", "i8", "i32", repacked, LOAD, launches=3)

split = wgmma([64, 64, 32], ", split = 24")
check((1, 70, 72, 1000), "mk kn mn", "f16", "f16", split, LOAD, launches=2)

# Tiles with odd factors, and three warpgroups that compute.
WIDE = (1, 400, 376, 200)
for layout in ("mk kn mn", "mk nk mn", "km kn nm"):
    for result in "f16", "f32":
        check(WIDE, layout, "f16", result, wgmma([128, 176, 64]), LOAD, "m64n176k16")
check(WIDE, "mk nk mn", "bf16", "bf16", wgmma([128, 208, 48], ", cluster = 2"), LOAD)
check((1, 131, 181, 77), "mk kn mn", "f16", "f32", wgmma([64, 48, 80]), "!" + LOAD)
for rest in "", ", cluster = 2":
    three = f"wgmma, tile = [192, 128, 64], warps = 12, stages = 3{rest}"
    check(WIDE, "mk kn mn", "f16", "f16", three, LOAD, STORE, "setmaxnreg")
three = "wgmma, tile = [192, 176, 32], warps = 12, stages = 4"
check((1, 401, 191, 99), "mk nk mn", "f16", "f32", three, "m64n176k16", "!" + LOAD)
