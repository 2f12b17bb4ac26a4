# What keeps the tensor cores busy and the chip full, on sizes that cut every tile.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from harness import run
from products import convolution, experts, gated, linear, merged_gate, rng


def wgmma(tile, warps, rest):
    return f"wgmma, tile = {tile}, warps = {warps}, stages = 3, {rest}"


# With two multiprocessors a block has an even and an odd number of tiles, or one.
for seed, (m, n) in enumerate([(200, 264), (130, 328), (60, 64)], 1):
    for rest in "turns = 2", "turns = 2, cluster = 2", "turns = 2, swap = true":
        program = linear(m, n, 200, wgmma([64, 64, 64], 4, rest))
        program.check("sm_90a", "bar.arrive", "prefetch.global.L2", sms=2, seed=seed)

ALONE = wgmma([64, 64, 64], 4, "prefetch = false, early = false")
linear(70, 72, 200, ALONE).check(
    "sm_90a", "!bar.arrive", "!prefetch", "!griddepcontrol"
)
linear(70, 72, 400).check("sm_90a", "prefetch.tensormap", "griddepcontrol.wait")

# Of 8 parts of a narrow tile, some have no K and most have no columns.
for parts, width in (2, 176), (4, 64), (8, 16):
    schedule = wgmma([width, 128, 64], 8, f"swap = true, parts = {parts}")
    for seed in 1, 2:
        linear(187, 136, 328, schedule).check("sm_90a", "ld.shared::cluster", seed=seed)

# The parts are added in one order, whichever block comes first.
program = linear(
    16, 128, 1024, wgmma([16, 64, 64], 4, "swap = true, parts = 4"), out="f32"
)
inputs = [(rng.normal(size=array.shape), element) for array, element in program.inputs]
first, *others = (
    run(program.source, inputs, "f32", "--arch=sm_90a", seed=seed)[0]
    for seed in range(4)
)
for other in others:
    np.testing.assert_array_equal(other, first)

for arch, product in ("sm_80", "mma.sync"), ("sm_90a", "wgmma.mma_async"):
    gated(139, 200, 136).check(arch, product, sms=2)
    gated(3, 136, 520, dynamic=True).check(arch, product)
    merged_gate(70, 136, 200, dynamic=True).check(arch, product)
    merged_gate(70, 75, 200, interleaved=True).check(arch, product)
    merged_gate(9, 128, 256, stored="i8").check(arch, product)
    experts(5, 70, 136, 200).check(arch, product, sms=2, seed=1)

WINDOWS = "im2col", "!cp.async.cg", "!cp.async.ca"
convolution(3, [13, 11], 64, 72, 3).check("sm_90a", *WINDOWS, sms=2)
convolution(2, [19, 23], 96, 64, 3, pads=(2, 0), stride=2).check("sm_90a", *WINDOWS)
convolution(2, [12, 17], 32, 64, 3, pads=(0, 3), dilation=2).check("sm_90a", *WINDOWS)
convolution(3, [150], 64, 64, 5, stride=3).check("sm_90a", *WINDOWS, seed=1)
convolution(2, [5, 7, 6], 32, 64, 2).check("sm_90a", *WINDOWS)
# A tile of K would span two taps.
convolution(2, [13, 11], 24, 64, 3).check("sm_90a", "!im2col")
