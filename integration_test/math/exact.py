# The ops that have one right answer and no single instruction.
# RUN: %python %s

import numpy as np
from elementwise import apply, assert_same

np.seterr(all="ignore")
rng = np.random.default_rng(2)


def check(inputs, cases):
    results = apply(inputs, [(t, body) for t, body, _ in cases])
    for got, (_, body, expected) in zip(results, cases, strict=True):
        assert_same(got, np.asarray(expected), body)


def power(base, exponent):
    if exponent < 0:
        return base ** (exponent % 2) if abs(base) == 1 else 0
    return (base**exponent + 2**31) % 2**32 - 2**31


a, b = (
    v.ravel().astype(np.int32)
    for v in np.meshgrid(np.r_[-9:0, 1:10], np.r_[-4:0, 1:34])
)
check(
    {"a": ("i32", a), "b": ("i32", b)},
    [
        ("i32", "%result = arith.floordivsi %a, %b : i32", a // b),
        ("i32", "%result = arith.ceildivsi %a, %b : i32", -(-a // b)),
        (
            "i32",
            "%result = math.ipowi %a, %b : i32",
            list(map(power, a.tolist(), b.tolist())),
        ),
        (
            "i32",
            """%u = arith.trunci %a : i32 to i5
               %v = arith.trunci %b : i32 to i5
               %product = arith.muli %u, %v : i5
               %result = arith.extsi %product : i5 to i32""",
            (a * b + 16) % 32 - 16,
        ),
    ],
)

edges = [0.0, -0.0, 0.5, -0.5, 2.5, 0.49999997, 1e-40, 1e30, np.inf, -np.inf, np.nan]
x, y = (
    np.concatenate(
        [edge.ravel(), rng.normal(size=999) * 10 ** rng.uniform(-9, 6, 999)]
    ).astype(np.float32)
    for edge in np.meshgrid(edges, edges)
)
x[-4:] = [2049, -2049, 2051, 65520]  # Halfway between two f16 numbers.
nearest = x.astype(np.float16)
down = np.where(nearest > x, np.nextafter(nearest, np.float16(-np.inf)), nearest)
up = np.where(nearest < x, np.nextafter(nearest, np.float16(np.inf)), nearest)
away = np.where(x - down == up - x, np.where(x < 0, down, up), nearest)
rounded = np.copysign(np.floor(abs(x).astype(np.float64) + 0.5), x)
normal = np.isfinite(x) & (abs(x) >= np.finfo(np.float32).smallest_normal)
check(
    {"x": ("f32", x), "y": ("f32", y)},
    [
        ("f32", "%result = arith.remf %x, %y : f32", np.fmod(x, y)),
        ("f32", "%result = math.round %x : f32", rounded),
        ("i1", "%result = math.isnormal %x : f32", normal),
        ("i1", "%result = math.isinf %x : f32", np.isinf(x)),
        ("f16", "%result = arith.truncf %x downward : f32 to f16", down),
        ("f16", "%result = arith.truncf %x upward : f32 to f16", up),
        (
            "f16",
            "%result = arith.truncf %x toward_zero : f32 to f16",
            np.where(x < 0, up, down),
        ),
        ("f16", "%result = arith.truncf %x to_nearest_away : f32 to f16", away),
    ],
)

flags = np.array([0, 1, 0.5, 1.5, -0.0], np.float32)
check(
    {"x": ("f32", flags)},
    [
        ("i1", "%result = arith.fptoui %x : f32 to i1", flags >= 1),
        (
            "i1",
            "%y = arith.negf %x : f32\n%result = arith.fptosi %y : f32 to i1",
            flags >= 1,
        ),
    ],
)

# A true i1 is -1, also when it is widened first.
truths = np.array([False, True])
check(
    {"x": ("i1", truths)},
    [
        (
            "i16",
            f"""%wide = arith.extsi %x : i1 to i32
                %y = arith.sitofp {source} to bf16
                %result = arith.bitcast %y : bf16 to i16""",
            np.array([0, 0xBF80], np.uint16).view(np.int16),
        )
        for source in ("%x : i1", "%wide : i32")
    ],
)
