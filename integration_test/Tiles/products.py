# Several products and warp roles in one kernel. Small integers make sums exact.
# RUN: %python %s %t

import numpy as np
from staged import read, run

rng = np.random.default_rng(0)


def draw(*shape):
    return rng.integers(-2, 3, shape).astype(np.float16)


def gated(arch, choice, depth):
    x, gate, up = draw(300, depth), draw(depth, 200), draw(depth, 200)
    source = read("gated.mlir", CHOICE=choice, DEPTH=depth)
    y, launches = run(source, "tiled", arch, [x, gate, up], RADDLE_SIM_SMS="2")
    x = x.astype(np.float32)
    np.testing.assert_array_equal(y, np.maximum(x @ gate, 0) * (x @ up))
    return launches


for depth in 328, 77:
    for arch, choice in [
        ("sm_90a", "wgmma, tile = [128, 64, 64], warps = 8, stages = 3"),
        ("sm_90a", "wgmma, tile = [192, 48, 32], warps = 12, stages = 2, cluster = 2"),
        ("sm_80", "mma, tile = [64, 64, 32], warps = 4, stages = 3"),
        ("sm_75", "fma, tile = [32, 32, 8], warps = 4, stages = 2"),
    ]:
        assert len(gated(arch, choice, depth)) == 1
assert (
    len(
        gated(
            "sm_80", "mma, tile = [64, 64, 16], warps = 4, stages = 3, split = 80", 328
        )
    )
    == 2
)

a = draw(128, 640)
x, w = a.astype(np.float32).reshape(2, 64, 10, 64).transpose(0, 2, 1, 3)
for seed, (buffers, pending) in enumerate([(1, 0), (2, 0), (2, 1), (3, 1), (1, 1)], 1):
    source = read("two-readers.mlir", BUFFERS=buffers, PENDING=pending)
    y, _ = run(source, "bufferized", "sm_90a", [a.ravel()], RADDLE_SIM_SEED=str(seed))
    np.testing.assert_array_equal(y.reshape(64, 64), (x @ w + x @ x).sum(0))

a = draw(64, 448)
x = a.astype(np.float32).reshape(64, 7, 64).transpose(1, 0, 2)
for seed in "123":
    arrays = [draw(4096), draw(4096), a.ravel()]
    squares, greatest, *_ = run(
        read("roles.mlir"), "distributed", "sm_90a", arrays, 3, RADDLE_SIM_SEED=seed
    )
    np.testing.assert_array_equal(squares.reshape(64, 64), (x @ x).sum(0))
    np.testing.assert_array_equal(greatest.reshape(64, 64), x.max(0))
