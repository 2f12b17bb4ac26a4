# The backward pass stores no scores, and gives the same bits in any order of blocks.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from lettered import Program, count
from softmaxes import PRODUCTS, ROUNDING, causal, power, score, softmax, weigh


def differentiate(arch, mask, dynamic="", schedule="", sms=None, seed=None, **sizes):
    p = Program({"g": 2, "i": 256, "j": 256, "d": 32} | sizes, dynamic)
    q, k, v, dy = map(p.argument, ("gid", "jd", "jd", "gid"))
    logits = mask(p, score(p, q, k))
    lse = p.argument("gi", "f32", np.log(np.exp(logits.data).sum(-1)))
    weights = power(p, logits, lse)
    dv = p.contract(p.narrowed(weights), dy, "jd", schedule)
    dp = p.contract(dy, v, "gij")
    delta = p.argument("gi", "f32", (weights.data * dp.data).sum(-1))
    ds = p.apply(
        "arith.mulf",
        np.multiply,
        weights,
        p.apply("arith.subf", np.subtract, dp, delta),
    )
    ds = p.narrowed(p.scaled(ds, 0.25))
    results = [p.contract(ds, k, "gid"), p.contract(ds, q, "jd"), dv]
    # Each term is rounded once, and the other operands are at most 1.
    most = max(
        abs(x.data).sum(axes).max() for x in (weights, ds) for axes in (2, (0, 1))
    )
    launches, bits = p.run(results, arch, ROUNDING * most, sms, seed)
    assert [launch["kernel"].split("_")[0] for launch in launches] == ["attention"] * 2
    assert not any(launch["local_bytes"] for launch in launches)
    return launches, bits


def unmasked(p, logits):
    return logits


for arch, product in PRODUCTS.items():
    whole, _ = differentiate(arch, unmasked)
    half, bits = differentiate(arch, causal)
    for one, other in zip(whole, half, strict=True):
        assert 0 < count([other], product) <= 0.75 * count([one], product)
    for sms, seed in (2, 1), (3, 2):
        assert differentiate(arch, causal, sms=sms, seed=seed)[1] == bits
    differentiate(arch, causal, i=150, j=170, d=80)
    ragged, _ = differentiate(arch, causal, "ij", i=250, j=250)
    assert count(ragged, product) < count(whole, product)
differentiate("sm_75", causal, i=70, j=70)


# No overlap changes a bit.
def attend(options):
    p = Program({"h": 3, "i": 300, "j": 300, "d": 32, "e": 32})
    q, k, v = map(p.argument, ("hid", "hjd", "hje"))
    schedule = "wgmma, tile = [128, 32, 64, 32], warps = 8, stages = 2" + options
    y = weigh(p, softmax(p, causal(p, score(p, q, k))), v, schedule)
    return p.run([y], "sm_90a", ROUNDING, sms=2, seed=3)


(launch,), bits = attend("")
assert launch["grid"][0] == 2 and count([launch], "bar.arrive")
for field in "overlap", "ping_pong", "persistent":
    (other,), own = attend(f", {field} = false")
    assert own == bits and other["opcodes"] != launch["opcodes"]
    assert (other["grid"][0] == 9) == (field == "persistent")
    assert (count([other], "bar.arrive") == 0) == (field == "ping_pong")
