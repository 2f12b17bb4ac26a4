"""Expressions on single elements. Each op is chosen by its operands' type."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from .elements import BOOL, C64, C128, F32, I32, I64, INDEX, ElementType, Unsupported

# For each kind of element: floats, signed, unsigned, booleans and complex numbers.
KINDS = "fiubc"
BINARY = {
    "add": "arith.addf arith.addi arith.addi arith.ori complex.add",
    "sub": "arith.subf arith.subi arith.subi - complex.sub",
    "mul": "arith.mulf arith.muli arith.muli arith.andi complex.mul",
    "div": "arith.divf arith.divsi arith.divui - complex.div",
    "rem": "arith.remf arith.remsi arith.remui - -",
    "max": "arith.maximumf arith.maxsi arith.maxui arith.ori -",
    "min": "arith.minimumf arith.minsi arith.minui arith.andi -",
    "maxnum": "arith.maxnumf arith.maxsi arith.maxui arith.ori -",
    "minnum": "arith.minnumf arith.minsi arith.minui arith.andi -",
    "and": "- arith.andi arith.andi arith.andi -",
    "or": "- arith.ori arith.ori arith.ori -",
    "xor": "- arith.xori arith.xori arith.xori -",
    "shl": "- arith.shli arith.shli - -",
    "shr": "- arith.shrsi arith.shrui - -",
    "pow": "math.powf math.ipowi - - -",
    "atan2": "math.atan2 - - - -",
    "copysign": "math.copysign - - - -",
}
COMPLEX_FUNCTIONS = {"cos", "exp", "log", "sin", "sqrt", "tanh"}


class Scalar:
    """`op` is MLIR text with `{0}` for the first operand, and so on.

    `affine` spells an index in terms of the loops `d0`, `d1`..., where that is
    possible. A Python number beside a Scalar takes its type.
    """

    def __init__(
        self,
        type: ElementType,
        op: str = "",
        operands: Sequence["Scalar"] = (),
        affine: str | None = None,
        number: Any = None,
    ) -> None:
        self.type, self.op, self.operands = type, op, operands
        self.affine, self.number = affine, number

    def lift(self, other: "Operand") -> "Scalar":
        lifted = other if isinstance(other, Scalar) else constant(other, self.type)
        assert lifted.type == self.type, (self.type, lifted.type)
        return lifted

    def combine(self, name: str, other: "Operand") -> "Scalar":
        """Division and remainder of integers round toward zero."""
        other = self.lift(other)
        op = BINARY[name].split()[KINDS.index(self.type.kind)]
        if op == "-":
            raise Unsupported(f"there is no {name} of {self.type.name}")
        neutral = {"add": 0, "sub": 0, "mul": 1}.get(name)
        if self.type.kind == "i" and neutral is not None and other.number == neutral:
            return self
        affine = None
        if self.affine and other.affine and neutral is not None:
            if name != "mul":
                affine = (
                    f"{self.affine} {'+' if name == 'add' else '-'} ({other.affine})"
                )
            elif self.number is not None or other.number is not None:
                affine = f"({self.affine}) * ({other.affine})"
        text = f"{op} {{0}}, {{1}} : {self.type.name}"
        return Scalar(self.type, text, [self, other], affine)

    def compare(self, relation: str, other: "Operand") -> "Scalar":
        """Only `ne` holds for a NaN."""
        other, is_order = self.lift(other), relation not in ("eq", "ne")
        if self.type.is_complex and not is_order:
            same = self.real.equals(other.real) & self.imag.equals(other.imag)
            return same if relation == "eq" else ~same
        if self.type.is_complex:
            raise Unsupported("complex numbers have no order")
        if self.type.is_float:
            op = f"arith.cmpf {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            sign = "s" if self.type.kind == "i" else "u"
            op = f"arith.cmpi {sign * is_order}{relation}"
        return Scalar(BOOL, f"{op}, {{0}}, {{1}} : {self.type.name}", [self, other])

    def apply(self, function: str) -> "Scalar":
        """A function of the `math` dialect."""
        is_complex = self.type.is_complex and function in COMPLEX_FUNCTIONS
        if not (self.type.is_float or is_complex):
            raise Unsupported(f"there is no {function} of {self.type.name}")
        dialect = "complex" if is_complex else "math"
        return self.build(f"{dialect}.{function}", self.type)

    def build(self, op: str, type: ElementType) -> "Scalar":
        return Scalar(type, f"{op} {{0}} : {self.type.name}", [self])

    def cast(self, op: str, type: ElementType) -> "Scalar":
        text = f"arith.{op} {{0}} : {self.type.name} to {type.name}"
        return Scalar(type, text, [self])

    def reinterpret(self, type: ElementType) -> "Scalar":
        """The same bits, as another type of that width."""
        return self.cast("bitcast", type)

    def to(self, type: ElementType) -> "Scalar":
        """As C converts, and to a narrow float by way of f32."""
        own = self.type
        if own == type:
            return self
        if type == BOOL:
            return self.compare("ne", 0)
        if type.is_complex:
            return create_complex(self.real.to(type.real), self.imag.to(type.real))
        if own.is_complex:
            return self.real.to(type)
        if INDEX in (own, type):
            is_direct = I64 in (own, type)
            return self.cast("index_cast", type) if is_direct else self.to(I64).to(type)
        if F32 not in (own, type) and (own.wide != own or type.wide != type):
            return self.to(F32).to(type)
        if own.is_float and type.is_float:
            return self.cast("extf" if own.bits < type.bits else "truncf", type)
        if type.is_float:
            return self.cast("sitofp" if own.kind == "i" else "uitofp", type)
        if own.is_float and type.kind == "u" and type.bits == 64:
            return self.cast("fptoui", type)
        if own.is_float:
            # So that what is too large for a narrow type wraps.
            whole = I32 if type.kind == "i" and type.bits <= 32 else I64
            return self.cast("fptosi", whole).to(type)
        if own.bits == type.bits:
            return self.reinterpret(type)
        widen = "extsi" if own.kind == "i" else "extui"
        return self.cast(widen if own.bits < type.bits else "trunci", type)

    @property
    def real(self) -> "Scalar":
        return (
            self.build("complex.re", self.type.real) if self.type.is_complex else self
        )

    @property
    def imag(self) -> "Scalar":
        if self.type.is_complex:
            return self.build("complex.im", self.type.real)
        return self.lift(0)

    def equals(self, other: "Operand") -> "Scalar":
        return self.compare("eq", other)

    def is_nan(self) -> "Scalar":
        return self.compare("ne", self)

    def max(self, other: "Operand") -> "Scalar":
        return self.combine("max", other)

    def min(self, other: "Operand") -> "Scalar":
        return self.combine("min", other)

    def __add__(self, other: "Operand") -> "Scalar":
        return self.combine("add", other)

    def __sub__(self, other: "Operand") -> "Scalar":
        return self.combine("sub", other)

    def __rsub__(self, other: "Operand") -> "Scalar":
        return self.lift(other) - self

    def __mul__(self, other: "Operand") -> "Scalar":
        return self.combine("mul", other)

    def __truediv__(self, other: "Operand") -> "Scalar":
        return self.combine("div", other)

    def __rtruediv__(self, other: "Operand") -> "Scalar":
        return self.lift(other) / self

    def __and__(self, other: "Operand") -> "Scalar":
        return self.combine("and", other)

    def __or__(self, other: "Operand") -> "Scalar":
        return self.combine("or", other)

    def __xor__(self, other: "Operand") -> "Scalar":
        return self.combine("xor", other)

    def __invert__(self) -> "Scalar":
        return self ^ -1

    def __neg__(self) -> "Scalar":
        if self.type.is_exact:
            return 0 - self
        op = "arith.negf" if self.type.is_float else "complex.neg"
        return self.build(op, self.type)

    def __abs__(self) -> "Scalar":
        if self.type.is_complex:
            return self.build("complex.abs", self.type.real)
        if self.type.kind == "i":
            return self.max(-self)
        return self.apply("absf") if self.type.is_float else self

    def __lt__(self, other: "Operand") -> "Scalar":
        return self.compare("lt", other)

    def __le__(self, other: "Operand") -> "Scalar":
        return self.compare("le", other)

    def __gt__(self, other: "Operand") -> "Scalar":
        return self.compare("gt", other)

    def __ge__(self, other: "Operand") -> "Scalar":
        return self.compare("ge", other)

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no value yet; use `select`")


Operand = Scalar | complex
Index = Sequence[Scalar]


class Named(Scalar):
    """A value that the text already has."""

    def __init__(self, type: ElementType, name: str) -> None:
        super().__init__(type)
        self.name = name


class Element(Scalar):
    """Of the tensor with this name, sizes and MLIR type."""

    def __init__(
        self, type: ElementType, name: str, shape: Sequence[Any], text: str, at: Index
    ) -> None:
        super().__init__(type, operands=at)
        self.name, self.shape, self.text = name, shape, text


class Loop(Scalar):
    """Applies `step(i, value)` to `start`, for each i from `first` to before `end`.

    With `others`, the step also takes and gives those values, after its own.
    """

    def __init__(
        self,
        first: Scalar,
        end: Scalar,
        start: Scalar,
        step: Callable[..., Scalar | Sequence[Scalar]],
        *others: Scalar,
    ) -> None:
        operands = [first, end, first.lift(1), start, *others]
        super().__init__(start.type, operands=operands)
        self.step = step


class While(Scalar):
    """Applies `step` to the values while `test` holds. Only its `results` are values."""

    def __init__(
        self,
        starts: Sequence[Scalar],
        test: Callable[[Sequence[Scalar]], Scalar],
        step: Callable[[Sequence[Scalar]], Sequence[Scalar]],
    ) -> None:
        super().__init__(BOOL, operands=starts)
        self.test, self.step = test, step
        self.results = [Picked(self, number) for number in range(len(starts))]


class Picked(Scalar):
    def __init__(self, loop: While, position: int) -> None:
        super().__init__(loop.operands[position].type, operands=[loop])
        self.position = position


class Checked(Scalar):
    """`value`, but the call fails with `message` unless `holds`."""

    def __init__(self, value: Scalar, holds: Scalar, message: str) -> None:
        super().__init__(value.type, operands=[value, holds])
        self.message = message


@cache
def get_loop(number: int) -> Scalar:
    return Scalar(INDEX, f"linalg.index {number} : index", affine=f"d{number}")


def list_loops(count: int) -> list[Scalar]:
    return [get_loop(number) for number in range(count)]


def constant(number: Any, type: ElementType) -> Scalar:
    if type.is_complex:
        parts = (constant(part, type.real) for part in (number.real, number.imag))
        return create_complex(*parts)
    text = type.format(number)
    op = f"arith.constant {text}" + f" : {type.name}" * (type != BOOL)
    return Scalar(type, op, affine=text if type == INDEX else None, number=number)


def create_complex(real: Scalar, imag: Scalar) -> Scalar:
    type = C64 if real.type.wide == F32 else C128
    parts = [real.to(type.real), imag.to(type.real)]
    return Scalar(type, f"complex.create {{0}}, {{1}} : {type.name}", parts)


def select(condition: Scalar, chosen: Operand, other: Operand) -> Scalar:
    """Both sides are evaluated."""
    typed = chosen if isinstance(chosen, Scalar) else other
    assert isinstance(typed, Scalar)
    operands = [condition, typed.lift(chosen), typed.lift(other)]
    return Scalar(
        typed.type, f"arith.select {{0}}, {{1}}, {{2}} : {typed.type.name}", operands
    )


def divide(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """The quotient toward zero and its remainder. The lowest integer over -1 wraps."""
    if a.type.kind != "i":
        return a / b, a.combine("rem", b)
    negates = b.equals(-1)
    b = select(negates, 1, b)
    return select(negates, -a, a / b), a.combine("rem", b)


def divide_down(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Python's `divmod`."""
    quotient, rest = divide(a, b)
    if a.type.kind == "u":
        return quotient, rest
    overshot = rest.compare("ne", 0) & ((rest < 0) ^ (b < 0))
    modulus = select(overshot, rest + b, rest)
    if a.type.is_exact:
        return select(overshot, quotient - 1, quotient), modulus
    # The rounded a / b may lie on the wrong side of a whole number.
    near = (a - rest) / b
    near = select(overshot, near - 1, near)
    floor = near.apply("floor")
    floor = select(near - floor > 0.5, floor + 1, floor)
    floor = select(near.equals(0), a.lift(0).combine("copysign", quotient), floor)
    return select(b.equals(0), quotient, floor), modulus
