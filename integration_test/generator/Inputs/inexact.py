"""Float ops that round, with a running bound on how far the device may differ.

The bound is zero for as long as every op is one that must be rounded correctly.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from contractions import LetteredLoops
from elements import Array, Element
from program import Builder, Value, commas


def maximum(a: Array, b: Array) -> Array:
    """Unlike NumPy's, it puts -0 below +0."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


OPS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": maximum,
    "arith.minimumf": lambda a, b: -maximum(-a, -b),
    "math.absf": np.abs,
    "math.copysign": np.copysign,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.round,
    "math.sqrt": np.sqrt,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.tanh": np.tanh,
}

# A tensor, with a letter for each of its dimensions.
Lettered = tuple[Value, str]


def error_of(value: Value) -> Array:
    return np.zeros(value.shape) if value.error is None else value.error


def finite(data: Array) -> Array:
    return np.where(np.isfinite(data), data, 0)


def bound(op: str, result: Value, operands: Sequence[Value]) -> Array:
    """To first order, from the accuracy that docs/math.md states."""
    element, size = result.element, abs(result.data)
    (a, da), (b, db) = ((abs(v.data), error_of(v)) for v in (operands[0], operands[-1]))
    if op == "arith.mulf":
        error = da * b + db * a
    elif op == "arith.divf":
        error = (da + db * size) / b + 4 * element.epsilon * size
    elif op.startswith("math.exp"):
        error = finite(size * (da + (6 + 2.5 * a) * element.epsilon)) + element.tiny
    elif op.startswith("math.log"):
        slope = 1 / (a * np.log(2) if op == "math.log2" else a)
        error = da * slope + 2 * element.epsilon * size + element.tiny
    elif op == "math.tanh":
        error = da * (1 - size**2) + 6 * element.epsilon * size + element.tiny
    else:
        error = da + db
    # Both sides round, and values that differ may round apart.
    return finite(np.where(error > 0, error + 2 * element.epsilon * size, 0))


class RoundingLoops(LetteredLoops):
    most_points = 4_000_000

    def __init__(
        self, builder: Builder, operands: Sequence[Lettered], result: str
    ) -> None:
        sizes = {
            letter: size
            for tensor, letters in operands
            for letter, size in zip(letters, tensor.shape, strict=True)
        }
        super().__init__(builder, sizes, result)
        self.leaves = [
            self.read(tensor, [self.dim(letter) for letter in letters])
            for tensor, letters in operands
        ]

    def rounded(self, op: str, *operands: Value, exact: bool = False) -> Value:
        """`exact` says that the program demands the correctly rounded result."""
        element = operands[0].element
        data = element.convert(OPS[op](*(value.data for value in operands)))
        result = self.emit(element, data, f"{op} {commas(operands)} : {element}")
        result.error = np.zeros(data.shape) if exact else bound(op, result, operands)
        return result

    def resized(self, value: Value, to: Element) -> Value:
        source, data, error = value.element, value.data, error_of(value)
        if source is to:
            return value
        if to.bits < source.bits and error.any():
            # Attention rounds before it divides, so no one rounding is the right one.
            error = error + finite(to.epsilon * (abs(data) + error + 2 * to.tiny))
        elif to.bits < source.bits:
            data = to.convert(data)
        op = "truncf" if to.bits < source.bits else "extf"
        result = self.emit(to, data, f"arith.{op} {value} : {source} to {to}")
        result.error = error
        return result

    def stored(self, value: Value) -> Value:
        result = self.store(value, self.kept)
        result.error = error_of(result)
        return result


def mapped(builder: Builder, op: str, result: str, *operands: Lettered) -> Value:
    nest = RoundingLoops(builder, operands, result)
    return nest.stored(nest.rounded(op, *nest.leaves))


def folded(
    builder: Builder, op: str, source: Lettered, result: str, start: float | Value
) -> Value:
    """A maximum, a minimum, or a sum in any order."""
    nest = RoundingLoops(builder, [source], result)
    (term,), element = nest.leaves, source[0].element
    if not isinstance(start, Value):
        start = builder.filled(element, nest.shape(nest.kept), start, nest.inputs)
    total = nest.write(start, nest.kept)
    rows = np.concatenate([start.data[..., None], nest.rows(term, nest.kept)], -1)
    errors = nest.rows(Value("", element, error_of(term)), nest.kept)
    if op == "addf":
        data = rows.sum(-1, initial=-0.0)
        error = errors.sum(-1) + rows.shape[-1] * element.epsilon * abs(rows).sum(-1)
    else:
        sign = 1 if op.startswith("max") else -1
        data = (np.fmax if op.endswith("numf") else np.maximum).reduce(sign * rows, -1)
        has_plus_zero = ((rows == 0) & ~np.signbit(sign * rows)).any(-1)
        data = sign * np.where((data == 0) & has_plus_zero, 0.0, data)
        error = errors.max(-1, initial=0)
    yielded = nest.emit(element, data, f"arith.{op} {total}, {term} : {element}")
    (value,) = nest.finish([yielded], [np.asarray(data)])
    value.error = finite(error)
    return value


def summing_error(nest: RoundingLoops, element: Element) -> float:
    """What a contraction may lose, relative to the sum of its terms' magnitudes."""
    # Tensor cores cut where others round, which costs twice as much.
    return 2 * (prod(nest.shape(nest.reduced)) + 8) * element.epsilon


def contracted(
    builder: Builder, left: Lettered, right: Lettered, result: str, start: Value
) -> Value:
    """Only `left` may have an error."""
    nest, element = RoundingLoops(builder, [left, right], result), start.element
    a, b = (nest.resized(leaf, element) for leaf in nest.leaves)
    total = nest.write(start, nest.kept)
    product = nest.emit(element, 0, f"arith.mulf {a}, {b} : {element}")
    yielded = nest.emit(element, 0, f"arith.addf {total}, {product} : {element}")
    formula, x, y = f"{left[1]},{right[1]}->{result}", left[0], right[0]
    (value,) = nest.finish([yielded], [np.einsum(formula, x.data, y.data) + start.data])
    each = summing_error(nest, element)
    error = np.einsum(formula, error_of(x) + each * abs(x.data), abs(y.data))
    value.error = finite(error + each * abs(start.data)) + element.tiny
    return value
