# Tiles that a mask hides are skipped, wherever its limits come from.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from lettered import Program, count
from softmaxes import PRODUCTS, ROUNDING, causal, hide, score, softmax, weigh

TILE = 64
SIZES = {"b": 2, "g": 1, "i": 256, "j": 384, "d": 16, "e": 16}
NARROW = (
    "%i = arith.index_cast $i : index to i32; %j = arith.index_cast $j : index to i32"
)
LARGEST = np.iinfo(np.int32).max


def lengths(*values, fill=-np.inf):
    def mask(p, logits):
        condition = "%n = arith.index_cast %b : i32 to index; %seen = arith.cmpi ult, $j, %n : index"
        limit = p.argument("b", "i32", values)
        return hide(
            p, logits, condition, lambda n, j: (j < n) | (n < 0), limit, fill=fill
        )

    return mask


def window(offset, width):
    def mask(p, logits):
        condition = f"""{NARROW}; %own = arith.addi %i, %b : i32; %end = arith.addi %j, %c : i32;
            %past = arith.cmpi sle, %j, %own : i32; %near = arith.cmpi sgt, %end, %own : i32;
            %seen = arith.andi %past, %near : i1"""
        limits = [p.argument("", "i32", value) for value in (offset, width)]
        return hide(
            p,
            logits,
            condition,
            lambda o, w, i, j: (j <= i + o) & (j + w > i + o),
            *limits,
        )

    return mask


def positions(p, logits):
    """The mask is a tensor of its own, as front ends write it."""
    own = p.argument("bi", "i32", np.arange(256) + np.array([[0], [70]]))
    body = "%j = arith.index_cast $j : index to i32; %r = arith.cmpi sle, %j, %a : i32"
    seen = p.map(body, lambda at, j: j <= at, own, letters="bij", element="i1")
    return hide(p, logits, "%seen = arith.andi %b, %b : i1", lambda x: x, seen)


def band_in_bias(p, logits):
    """The mask is merged with a bias, and only then added."""
    condition = """%far = arith.constant 40 : index; %gap = arith.subi $i, $j : index;
        %wide = arith.index_cast %gap : index to i64; %most = arith.index_cast %far : index to i64;
        %size = math.absi %wide : i64; %seen = arith.cmpi sle, %size, %most : i64"""
    bias = p.map(
        "%r = arith.negf %a : f32", np.negative, p.argument("j", "f32"), letters="ij"
    )
    bias = hide(p, bias, condition, lambda i, j: abs(i - j) <= 40)
    return p.apply("arith.addf", np.add, logits, bias)


def attend(mask, arch, options="", dynamic="", sms=None, **sizes):
    p = Program(SIZES | sizes, dynamic)
    q, k, v = map(p.argument, ("bgid", "bjd", "bje"))
    logits = mask(p, score(p, q, k))
    route = PRODUCTS[arch].split(".")[0]
    schedule = (
        f"{route}, tile = [{TILE}, 16, {TILE}, 16], warps = 4, stages = 3{options}"
    )
    launches, _ = p.run(
        [weigh(p, softmax(p, logits), v, schedule)], arch, ROUNDING, sms
    )
    return launches, logits.data > -1e6


def count_visible_tiles(seen):
    rows = seen.reshape(len(seen), -1, seen.shape[-1])
    return sum(
        batch[i : i + TILE, j : j + TILE].any()
        for batch in rows
        for i in range(0, rows.shape[1], TILE)
        for j in range(0, rows.shape[2], TILE)
    )


for arch, product in PRODUCTS.items():
    launches, seen = attend(lambda p, logits: logits, arch)
    each = count(launches, product) // count_visible_tiles(seen)
    # Unsigned, -1 is past every key. With no key, a row is NaN.
    for mask in (
        lengths(70, 129),
        lengths(0, -1),
        window(100, 50),
        window(-80, 1),
        positions,
        band_in_bias,
    ):
        launches, seen = attend(mask, arch)
        assert count(launches, product) == each * count_visible_tiles(seen)
    # Under a finite fill, a row that sees no key weighs them all.
    for fill, tiles in (-1e30, 2 + 6), (-1e9, 6 + 6):
        launches, _ = attend(lengths(70, 0, fill=fill), arch)
        assert count(launches, product) == each * 4 * tiles
    # The sum wraps, and hides all keys but the first.
    attend(window(0, LARGEST), arch)
    # Only a tile that holds the end of one head and the start of the next sees too many.
    launches, seen = attend(causal, arch, dynamic="ij", g=2, i=416, j=416)
    assert count(launches, product) == each * count_visible_tiles(seen)

# Persistent blocks get equal shares of causal work, also of an odd number of tiles.
for tiles, sms in (8, 4), (7, 7):
    (launch,), _ = attend(
        causal, "sm_90a", sms=sms, b=4, i=TILE * tiles, j=TILE * tiles
    )
    mean = launch["warp_instructions"] / (4 * sms)
    assert (
        launch["grid"][0] == sms and launch["longest_warp_instructions"] < 1.25 * mean
    )
