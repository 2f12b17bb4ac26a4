# Quantised operands stay in one launch, on tensor cores.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import itertools

import numpy as np
from harness import DTYPES
from products import block_scaled, linear, packed, widened

PRODUCT = {"sm_80": "mma.sync", "sm_90a": "wgmma.mma_async"}

for arch, product in PRODUCT.items():
    for of in "f8E4M3FN", "i8":
        block_scaled(77, 2, 3, of=of).check(arch, product, sms=2)
    block_scaled(130, 3, 2, n=40, k=256, dynamic=True).check(arch, product)

    # No weight takes the conversion unit.
    paired = product, "!cvt.rn.bf16.s", "!cvt.rn.f16.s", "!cvt.rn.f32.s"
    for rows in 1, 19, 150:
        packed(rows, 264, 8).check(arch, *paired, sms=2)
    for zero, (bits, word) in itertools.product(
        ("middle", "signed", "points"), ((4, 32), (4, 8), (8, 32), (2, 16))
    ):
        of = "f16" if word == 16 else "bf16"
        packed(24, 136, 3, bits=bits, word=word, zero=zero, of=of).check(arch, *paired)
    packed(24, 136, 3, through="f32", zero="points").check(arch, *paired)
    packed(24, 136, 5, spec="gwn", group=32, dynamic=True).check(arch, *paired)

    # Each byte meets a one, and infinities and NaNs stay in their own column.
    ones = np.eye(64)[[0, 1, 2, 3] * 8]
    for of, (stored, cast) in itertools.product(
        ("f16", "bf16"),
        (("i8", "sitofp"), ("i8", "uitofp"), ("f8E4M3FN", "extf"), ("f8E5M2", "extf")),
    ):
        weights = np.zeros((256, 64), np.uint8)
        weights[range(256), np.arange(256) % 4] = range(256)
        weights = weights.view(np.uint8 if cast == "uitofp" else DTYPES[stored])
        widened(ones, weights, stored, of, cast).check(arch, *paired)

SWAPPED = "wgmma, tile = [32, 128, 128], warps = 8, stages = 3, swap = true, parts = 2"
packed(19, 136, 9, SWAPPED).check("sm_90a", "ld.shared::cluster", seed=1)

for arch in "sm_89", "sm_100", "sm_120":
    linear(70, 88, 208, of="f8E4M3FN").check(arch, "m16n8k32.row.col.f32.e4m3.e4m3")
    block_scaled(77, 2, 3, of="f8E5M2").check(arch, "m16n8k32.row.col.f32.e5m2.e5m2")
