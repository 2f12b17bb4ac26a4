"""Ops that draw random numbers. Each call of one has a seed of its own."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ..._linalg import shapes
from ..._linalg.elements import BOOL, F32, F64, I64, ElementType, Unsupported
from ..._linalg.function import Shape, Tensor
from ..._linalg.random import U64, draw, split, to_normal, to_open_uniform, to_uniform
from ..._linalg.reductions import find_best
from ..._linalg.scalars import Checked, Index, Scalar, select
from ..._linalg.scans import scan
from ..._linalg.shapes import ZERO
from ..._linalg.sorts import count_leading, sort
from ..seeds import seeded_uniform
from .registry import Result, aten, lowers


def get_bits(out: Result, shape: Shape | None = None) -> Tensor:
    return draw(out.function.get_seed(), out.shape if shape is None else shape)


def transform(out: Result, rule: Callable[..., Scalar], *parameters: Any) -> Tensor:
    """`rule` takes 64 random bits, and the parameters in the result's wide type."""
    if not out.type.is_float:
        raise Unsupported(f"it is not compiled for {out.type.name}")
    operands = [get_bits(out), *(out.fill(x, out.type.wide) for x in parameters)]
    return out.generate(lambda at: rule(*(x[at] for x in operands)))


def require(holds: Any, message: str) -> None:
    if not holds:
        raise Unsupported(message)


@lowers(aten.rand.default, aten.rand_like.default)
def rand(out: Result, like: Any, **options: Any) -> Tensor:
    return transform(out, lambda bits: to_uniform(bits, out.type))


@lowers(seeded_uniform)
def rand_from_seed(out: Result, seed: Tensor, shape: Shape) -> Tensor:
    return draw(seed, out.shape).map(lambda bits: to_uniform(bits, F32))


@lowers(aten.uniform.default)
def uniform(out: Result, like: Any, low: Any = 0, high: Any = 1) -> Tensor:
    require(out.check(low) <= out.check(high), "its range is empty")
    out.check(high - low)

    def rule(bits: Scalar, low: Scalar, high: Scalar) -> Scalar:
        x = (to_uniform(bits, out.type) * (high - low) + low).to(out.type)
        return select(x < high.to(out.type), x, low.to(out.type))

    return transform(out, rule, low, high)


@lowers(aten.randn.default, aten.randn_like.default)
def randn(out: Result, like: Any, **options: Any) -> Tensor:
    return transform(out, lambda bits: to_normal(bits, out.type))


@lowers(aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.Tensor_Tensor)
@lowers(aten.normal.float_float)
def normal(out: Result, mean: Any, std: Any = 1, *size: Any, **options: Any) -> Tensor:
    if isinstance(std, Tensor):
        std = std.map(lambda x: Checked(x, x >= 0, "a standard deviation is negative"))
    else:
        require(std >= 0, "its standard deviation is negative")
    return transform(
        out, lambda bits, m, s: to_normal(bits, out.type) * s + m, mean, std
    )


@lowers(aten.normal_functional)
def normal_like(out: Result, like: Any, mean: Any = 0, std: Any = 1) -> Tensor:
    return normal(out, mean, std)


@lowers(aten.log_normal)
def log_normal(out: Result, like: Any, mean: Any = 1, std: Any = 2) -> Tensor:
    require(std > 0, "its standard deviation is not positive")
    return normal(out, mean, std).map(lambda x: x.apply("exp"))


def to_exponential(bits: Scalar, type: ElementType) -> Scalar:
    """It is never 0, since samplers divide by it."""
    x = -to_open_uniform(bits, type).apply("log")
    return x.max(2.0**-54 if type == F64 else 2.0**-24)


@lowers(aten.exponential)
def exponential(out: Result, like: Any, rate: Any = 1) -> Tensor:
    require(rate > 0, "its rate is not positive")
    return transform(out, lambda bits, r: to_exponential(bits, out.type) / r, rate)


@lowers(aten.cauchy)
def cauchy(out: Result, like: Any, median: Any = 0, scale: Any = 1) -> Tensor:
    require(scale > 0, "its scale is not positive")

    def rule(bits: Scalar, median: Scalar, scale: Scalar) -> Scalar:
        angle = (to_uniform(bits, out.type.wide) - 0.5) * math.pi
        return angle.apply("tan") * scale + median

    return transform(out, rule, median, scale)


@lowers(aten.geometric)
def geometric(out: Result, like: Any, p: float) -> Tensor:
    require(0 < p < 1 and out.type.kind in "fiu", "its probability or type is wrong")
    rate = -math.log1p(-p)
    return get_bits(out).map(lambda x: (to_exponential(x, F64) / rate).apply("ceil"))


@lowers(aten.randint.default, aten.randint_like.default)
def randint_below(out: Result, *arguments: Any, **options: Any) -> Tensor:
    high = next(x for x in arguments if not isinstance(x, Tensor))
    return draw_integers(out, 0, high)


@lowers(aten.randint.low, aten.randint_like.low_dtype)
def randint(out: Result, *arguments: Any, **options: Any) -> Tensor:
    low, high, *_ = (x for x in arguments if not isinstance(x, Tensor))
    return draw_integers(out, low, high)


def draw_integers(out: Result, low: Any, high: Any) -> Tensor:
    type, scalar = out.type, out.function.get_scalar
    if type == I64 and not out.shape and (low, high) == (I64.lowest, I64.highest):
        return out.function.get_seed()
    least, most = (type.lowest, type.highest) if type.is_exact else (-256, 256)
    if type in (F32, F64):
        least, most = -(2**24), 2**24
    is_size = type == I64 and isinstance(high, torch.SymInt)
    require(
        low < high and (is_size or least <= low and high - 1 <= most),
        "its range is empty, or does not fit its type",
    )
    first, count = scalar(low, I64), scalar(high - low, I64).to(U64)

    def rule(bits: Scalar) -> Scalar:
        if isinstance(high - low, int) and high - low < 2**32:
            # The top of a product of 96 bits, which takes no division.
            upper, lower = (half.to(U64) * count for half in split(bits))
            return (upper + lower.combine("shr", 32)).combine("shr", 32).to(I64) + first
        return bits.combine("rem", count).to(I64) + first

    return get_bits(out).map(rule)


def toss(out: Result, chance: Any) -> Tensor:
    """True with that probability."""
    if isinstance(chance, Tensor):
        require(chance.type.is_float, "its probabilities are no floats")
        message = "a probability is not between 0 and 1"
        chance = chance.map(lambda p: Checked(p, (p >= 0) & (p <= 1), message))
    else:
        require(0 <= chance <= 1, "its probability is not between 0 and 1")
    bits, chances = get_bits(out), out.fill(chance, F32)
    return out.generate(lambda at: to_uniform(bits[at], F32) < chances[at])


lowers(aten.bernoulli.default)(toss)


@lowers(aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli(out: Result, like: Any, chance: Any = 0.5) -> Tensor:
    return toss(out, chance)


@lowers(aten.native_dropout)
def dropout(out: Result, x: Tensor, p: float, train: bool | None) -> list[Tensor]:
    if train is False:
        return [x, out.fill(True, BOOL)]
    require(x.type.is_float, "its operand is not of floats")
    keeps, wide = toss(out, 1 - p), x.type.wide
    scale = out.function.get_scalar(0 if p == 1 else 1 / (1 - p), wide)
    return [out.generate(lambda at: x[at].to(wide) * keeps[at].to(wide) * scale), keeps]


@lowers(aten.randperm.default)
def randperm(out: Result, count: Any, **options: Any) -> Tensor:
    require(
        out.type == I64 or out.type.is_exact and count - 1 <= out.type.highest,
        "its type is too narrow",
    )
    return sort(get_bits(out), 0)[1]


@lowers(aten.multinomial)
def multinomial(
    out: Result, weights: Tensor, count: Any, replacement: bool = False
) -> Tensor:
    *rows, length = weights.shape
    require(
        weights.type.is_float and count > 0 and length > 0, "it has nothing to draw"
    )
    require(replacement or count <= length, "it draws more than there are")
    function, dim, wide = out.function, len(rows), weights.type.wide
    message = "a probability is infinite, NaN or negative"
    weights = weights.to(wide).map(
        lambda p: Checked(p, (p >= 0) & (p < math.inf), message)
    )

    def check_total(total: Scalar) -> Scalar:
        return Checked(total, total > 0, "the probabilities add up to 0")

    if replacement and count != 1:
        sums = scan(weights, dim, "add")
        sums.store()
        bits, size = get_bits(out), function.get_scalar(length)

        def search(at: Index) -> Scalar:
            mark = to_open_uniform(bits[at], wide) * check_total(
                sums[[*at[:-1], size - 1]]
            )
            return count_leading(size, lambda place: sums[[*at[:-1], place]] < mark)

        return out.generate(search)

    # Each waits for an exponential time with its weight as the rate, and the first win.
    bits = get_bits(out, weights.shape)
    speeds = function.generate(
        weights.shape, lambda at: weights[at] / to_exponential(bits[at], wide)
    )
    if count == 1:
        best, places = (
            shapes.reshape(x, out.shape) for x in find_best(speeds, [dim], "max")
        )
    else:
        best, places = sort(speeds, dim, descending=True, count=count)
    top = function.generate(rows, lambda at: check_total(best[[*at, ZERO]]))
    top.store()
    return places
