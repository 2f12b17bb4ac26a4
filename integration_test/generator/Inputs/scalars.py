"""The scalar ops of a region. Each value holds its data at every loop point."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from elements import ELEMENTS, F32, I1, I32, INDEX, Array, Element, Unfit, require
from program import Builder, Value, commas

Binary = Callable[[Any, Any], Any]


def truncated_quotient(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


FLOAT_OPS: dict[str, Binary] = {
    "addf": np.add,
    "mulf": np.multiply,
    "subf": np.subtract,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
}
INTEGER_OPS: dict[str, Binary] = {
    "addi": np.add,
    "muli": np.multiply,
    "subi": np.subtract,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "maxui": np.maximum,
    "minui": np.minimum,
}
DIVISIONS: dict[str, Binary] = {
    "divsi": truncated_quotient,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: a // b + (a % b != 0),
    "divui": np.floor_divide,
    "remui": np.remainder,
    "ceildivui": lambda a, b: a // b + (a % b != 0),
}
SHIFTS: dict[str, Binary] = {
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": np.right_shift,
}
BINARY_OPS = FLOAT_OPS | INTEGER_OPS | DIVISIONS | SHIFTS
FLOAT_UNARY_OPS: dict[str, Callable[[Any], Any]] = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.roundeven": np.round,
}
RELATIONS: dict[str, Binary] = {
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}


def evaluate(op: str, element: Element, a: Array, b: Array) -> Array:
    if op.endswith("ui"):
        a, b = element.unsigned(a), element.unsigned(b)
    return element.exact(BINARY_OPS[op](a, b))


def compared(relation: str, other: bool, element: Element, x: Array, y: Array) -> Array:
    if other and not element.is_float:
        x, y = element.unsigned(x), element.unsigned(y)
    holds = RELATIONS[relation](x, y)
    if element.is_float:
        holds = np.where(np.isnan(x) | np.isnan(y), other, holds)
    return I1.convert(holds)


def cast_data(source: Element, to: Element, unsigned: bool, data: Array) -> Array:
    if source.is_float and not to.is_float:
        require((abs(data) < 2 ** (to.bits - 1)).all())
    elif unsigned and not source.is_float:
        data = source.unsigned(data)
    result = to.exact(to.convert(data))
    # An integer that overflows a float type is left to the tests of conversions.
    require(source.is_float or np.isfinite(result).all())
    return result


class Body:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.choose = builder.choose
        self.parameters: list[Value] = []
        self.lines: list[str] = []
        # How each result follows from its operands, so that a loop can run it again.
        self.tape: list[tuple[Value, Callable[..., Any], Sequence[Value]]] = []

    def parameter(self, element: Element, data: Array) -> Value:
        self.parameters.append(Value(self.builder.name(), element, data))
        return self.parameters[-1]

    def emit(self, element: Element, data: Any, text: str) -> Value:
        value = Value(self.builder.name(), element, np.asarray(data))
        self.lines.append(f"{value} = {text}")
        return value

    def apply(
        self,
        element: Element,
        function: Callable[..., Any],
        operands: Sequence[Value],
        text: str,
    ) -> Value:
        result = self.emit(element, function(*(v.data for v in operands)), text)
        self.tape.append((result, function, operands))
        return result

    def extract(self, tensor: Value, at: Sequence[Value]) -> Value:
        data = tensor.data[tuple(index.data for index in at)]
        text = f"tensor.extract {tensor}[{commas(at)}] : {tensor.type}"
        return self.emit(tensor.element, data, text)

    def region(self, terminator: str) -> str:
        parameters = commas([f"{value}: {value.type}" for value in self.parameters])
        lines = "".join(f"    {line}\n" for line in [*self.lines, terminator])
        return f"{{\n  ^bb0({parameters}):\n{lines}  }}"

    def binary(self, op: str, a: Value, b: Value) -> Value:
        text = f"arith.{op} {a}, {b} : {a.type}"
        return self.apply(a.element, partial(evaluate, op, a.element), (a, b), text)

    def arithmetic(self, op: str, a: Value, b: Value) -> Value:
        """`add`, `sub` or `mul`, of either kind of type."""
        return self.binary(op + ("f" if a.element.is_float else "i"), a, b)

    def cast(self, value: Value, to: Element, unsigned: bool = False) -> Value:
        source, sign = value.element, "u" if unsigned else "s"
        if source is to:
            return value
        if INDEX in (source, to):
            if source.is_float or to.is_float:
                return self.cast(self.cast(value, I32), to)
            op, unsigned = "index_cast", False
        elif source.is_float and to.is_float:
            if to.bits == source.bits:
                return self.cast(self.cast(value, F32), to)
            op = "extf" if to.bits > source.bits else "truncf"
        elif source.is_float or to.is_float:
            op = "fptosi" if source.is_float else f"{sign}itofp"
        else:
            op = f"ext{sign}i" if to.bits > source.bits else "trunci"
        function = partial(cast_data, source, to, unsigned)
        text = f"arith.{op} {value} : {source} to {to}"
        return self.apply(to, function, (value,), text)

    def coerce(self, value: Value, to: Element) -> Value:
        """A cast, or where that is unfit, a comparison that is cast."""
        with contextlib.suppress(Unfit):
            return self.cast(value, to, self.choose.chance(30))
        zero = self.builder.scalar(value.element, 0)
        return self.cast(self.compare("gt", value, zero), to, unsigned=True)

    def compare(self, relation: str, a: Value, b: Value, other: bool = False) -> Value:
        """Ordered or signed; with `other`, unordered or unsigned."""
        element = a.element
        if element.is_float:
            op = f"cmpf {'u' if other else 'o'}{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "u" if other else "s"
            op = f"cmpi {sign}{relation}"
        function = partial(compared, relation, other, element)
        return self.apply(I1, function, (a, b), f"arith.{op}, {a}, {b} : {element}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        text = f"arith.select {condition}, {a}, {b} : {a.type}"
        result = self.apply(a.element, np.where, (condition, a, b), text)
        if a.error is not None or b.error is not None:
            errors = [0.0 if v.error is None else v.error for v in (a, b)]
            result.error = np.where(condition.data, *errors)
        return result

    def small_scalar(self, element: Element) -> Value:
        return self.builder.scalar(element, self.choose.pick((1, 0, 2, -1, 3, -7)))

    def random_op(self, a: Value, b: Value) -> Value:
        choose, element = self.choose, a.element
        kind = choose.pick(("binary",) * 4 + ("select", "cast", "special", "special"))
        if kind == "binary":
            ops = FLOAT_OPS if element.is_float else INTEGER_OPS
            return self.binary(choose.pick(list(ops)), a, b)
        if kind == "select":
            test = self.compare(choose.pick(list(RELATIONS)), a, b, choose.chance(30))
            return self.select(test, a, self.small_scalar(element))
        if kind == "cast":
            return self.arithmetic(
                "add", b, self.coerce(self.coerce(a, choose.pick(ELEMENTS)), element)
            )
        if element.is_float:
            op = choose.pick(list(FLOAT_UNARY_OPS))
            result = self.emit(
                element, FLOAT_UNARY_OPS[op](a.data), f"{op} {a} : {element}"
            )
            return self.binary("addf", result, b)
        require(element is not I1)
        if choose.chance(30):
            count = self.builder.scalar(element, choose.below(element.bits))
            return self.binary(
                "xori", self.binary(choose.pick(list(SHIFTS)), a, count), b
            )
        if not b.data.all():
            b = self.binary("ori", b, self.builder.scalar(element, 1))
        require(not (a.data == element.lowest).any())
        return self.binary(choose.pick(list(DIVISIONS)), a, b)

    def random_expression(self, leaves: Sequence[Value], to: Element) -> Value:
        """Combines all the leaves, and sometimes a scalar."""
        result, *others = leaves
        if self.choose.chance(40):
            others.append(self.small_scalar(result.element))
        for other in others:
            other = self.coerce(other, result.element)
            for _ in range(3):
                with contextlib.suppress(Unfit):
                    result = self.random_op(result, other)
                    break
        return self.coerce(result, to)
