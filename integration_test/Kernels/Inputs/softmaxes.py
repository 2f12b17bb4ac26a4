"""Pieces of attention, over queries i, keys j and heads d and e."""

import numpy as np

PRODUCTS = {"sm_80": "mma.sync", "sm_90a": "wgmma.mma_async"}
# Each weight is rounded once, to `f16`, and the values are at most 1.
ROUNDING = 2**-11


def score(p, q, k):
    letters = q.letters.replace("d", "") + "j"
    return p.scaled(p.contract(q, k, letters), 0.25)


def hide(p, logits, condition, function, *terms, fill=-np.inf):
    """`condition` defines %seen from %b on and from the loops."""
    body = f"""{condition}; %hidden = arith.constant 0x{np.float32(fill).view(np.uint32):X} : f32;
               %r = arith.select %seen, %a, %hidden : f32"""
    return p.map(
        body, lambda x, *rest: np.where(function(*rest), x, fill), logits, *terms
    )


def causal(p, logits):
    return hide(
        p, logits, "%seen = arith.cmpi sle, $j, $i : index", lambda i, j: j <= i
    )


def power(p, logits, shift):
    body = "%x = arith.subf %a, %b : f32; %r = math.exp %x : f32"
    return p.map(body, lambda x, by: np.exp(x - by), logits, shift)


def divide(p, term, by):
    return p.apply("arith.divf", np.divide, term, by)


def softmax(p, logits):
    powers = power(p, logits, p.fold("maximumf", logits, "j"))
    return divide(p, powers, p.fold("addf", powers, "j"))


def weigh(p, weights, v, schedule="", letters=None):
    letters = letters or weights.letters.replace("j", "e")
    return p.contract(p.narrowed(weights), v, letters, schedule)
