# Each way to write attention is one launch, unless the scores are needed.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import numpy as np
from lettered import Program, Term, count
from softmaxes import PRODUCTS, ROUNDING, causal, divide, power, score, softmax, weigh


def take_statistics(p, logits, top=None):
    top = top or p.fold("maximumf", logits, "j")
    powers = power(p, logits, top)
    total = p.fold("addf", powers, "j")
    body = "%log = math.log %b : f32; %r = arith.addf %a, %log : f32"
    return powers, total, p.map(body, lambda m, s: m + np.log(s), top, total)


def with_log_sum_exp(p, logits, v):
    powers, total, lse = take_statistics(p, logits)
    return [weigh(p, divide(p, powers, total), v), lse]


def from_log_sum_exp(p, logits, v):
    return [weigh(p, power(p, logits, take_statistics(p, logits)[2]), v)]


def dividing_last(p, logits, v):
    top = p.fold("maximumf", logits, "j")
    powers = power(p, logits, top)
    weighted = weigh(p, powers, v)
    return [top, divide(p, weighted, p.fold("addf", powers, "j"))]


def clamped(p, logits, v):
    body = "%low = arith.constant -1.0e30 : f32; %r = arith.maximumf %a, %low : f32"
    top = p.map(body, lambda m: m, p.fold("maximumf", logits, "j"))
    powers, total, _ = take_statistics(p, logits, top)
    return [divide(p, weigh(p, powers, v), total)]


def with_sink(p, logits, v):
    sink = p.argument("h", "f32", [3, -1])
    top = p.apply("arith.maximumf", np.maximum, p.fold("maximumf", logits, "j"), sink)
    powers, total, _ = take_statistics(p, logits, top)
    body = "%x = arith.subf %c, %b : f32; %y = math.exp %x : f32; %r = arith.addf %a, %y : f32"
    total = p.map(body, lambda s, m, x: s + np.exp(x - m), total, top, sink)
    return [weigh(p, divide(p, powers, total), v)]


def with_joined_sink(p, logits, v):
    h, i, j = logits.data.shape
    p.sizes |= {"u": 1, "w": j + 1}
    sink, wide = p.argument("hiu", "f32"), p.type("hiw", "f32")
    kinds = p.type("hij", "f32"), p.type("hiu", "f32")
    name = p.emit(
        f"tensor.concat dim(2) {logits.name}, {sink.name} : ({', '.join(kinds)}) -> {wide}"
    )
    joined = Term(name, "hiw", "f32", np.concatenate([logits.data, sink.data], 2))
    # The maximum is subtracted twice, once for the softmax and once before it.
    joined = p.apply("arith.subf", np.subtract, joined, p.fold("maximumf", joined, "w"))
    powers = power(p, joined, p.fold("maximumf", joined, "w"))
    weights = divide(p, powers, p.fold("addf", powers, "w"))
    name = p.emit(
        f"tensor.extract_slice {weights.name}[0, 0, 0] [{h}, {i}, {j}] [1, 1, 1] : {wide} to {kinds[0]}"
    )
    return [weigh(p, Term(name, "hij", "f32", weights.data[..., :-1]), v)]


def capped_and_biased(p, logits, v):
    logits = p.scaled(p.apply("math.tanh", np.tanh, logits), 3)
    logits = p.apply("arith.addf", np.add, logits, p.argument("ij", "f32"))
    return [weigh(p, softmax(p, causal(p, logits)), v)]


def scaled_after_maximum(p, logits, v):
    top = p.fold("maximumf", logits, "j")
    powers = power(p, p.scaled(logits, 0.5), p.scaled(top, 0.5))
    return [top, divide(p, weigh(p, powers, v), p.fold("addf", powers, "j"))]


def with_second_product(p, logits, v):
    p.sizes["r"] = 16
    rotary = p.contract(p.argument("hir"), p.argument("jr"), "hij")
    return [weigh(p, softmax(p, p.apply("arith.addf", np.add, logits, rotary)), v)]


def with_dropout(p, logits, v):
    noise = p.argument("hij", "f32")
    body = """%zero = arith.constant 0.0 : f32; %kept = arith.cmpf ogt, %b, %zero : f32;
        %factor = arith.uitofp %kept : i1 to f32; %r = arith.mulf %a, %factor : f32"""
    return [
        weigh(p, p.map(body, lambda x, by: x * (by > 0), softmax(p, logits), noise), v)
    ]


def transposed(p, logits, v):
    return [weigh(p, softmax(p, logits), v, letters="hei")]


def returning_weights(p, logits, v):
    weights = softmax(p, logits)
    return [weigh(p, weights, v), weights]


def dividing_by_another_row(p, logits, v):
    powers, total, _ = take_statistics(p, logits)
    other = Term(total.name, "hj", "f32", total.data)
    return [weigh(p, divide(p, powers, other), v)]


def check(spelling, arch, dynamic="", **sizes):
    p = Program({"h": 2, "i": 150, "j": 150, "d": 32, "e": 48} | sizes, dynamic)
    q, k, v = map(p.argument, ("hid", "hjd", "hje"))
    launches, _ = p.run(spelling(p, causal(p, score(p, q, k)), v), arch, ROUNDING)
    return [launch["kernel"].split("_")[0] for launch in launches]


for arch in PRODUCTS:
    for spelling in (
        *(with_log_sum_exp, from_log_sum_exp, dividing_last, clamped),
        *(with_sink, with_joined_sink, capped_and_biased, transposed),
        *(scaled_after_maximum, with_second_product, with_dropout),
    ):
        assert check(spelling, arch) == ["attention"], spelling
    assert check(with_log_sum_exp, arch, i=5, j=1100) == ["attention"] * 2
    assert "attention" not in check(returning_weights, arch)

for arch in PRODUCTS:
    p = Program({"i": 70, "j": 150, "d": 32, "e": 32})
    q, k, v = p.argument("id"), p.argument("jd", "f8E4M3FN"), p.argument("je", "f8E5M2")
    launches, _ = p.run([weigh(p, softmax(p, score(p, q, k)), v)], arch, ROUNDING)
    assert len(launches) == 1 and count(launches, "mma.sync")

for head in 40, 100, 256, 264:
    kernels = check(with_log_sum_exp, "sm_90a", "hijde", d=head, e=24)
    assert (kernels == ["attention"]) == (head <= 256), kernels
# The sums are at least 1, so the weights are still at most that.
assert "attention" not in check(dividing_by_another_row, "sm_80", i=4, j=4)
