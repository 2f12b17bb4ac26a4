"""A lowering takes a `Result`, its primitive's operands as Tensors, and its parameters.

It may return a wider type, which is then rounded. JAX has checked the shapes. A rule
does the same for single elements, and takes only its operands and parameters. A
definition is a JAX function that is traced in the primitive's place.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from .._linalg.elements import INDEX, ElementType
from .._linalg.function import Function, Tensor
from .._linalg.scalars import Index, Scalar, constant
from .nodes import Step

# Takes the operands' types and the parameters.
Condition = Callable[..., Any]

# Where a lowering does not apply, JAX's own definition is used.
CONDITIONS: dict[str, Condition] = {}
LOWERINGS: dict[str, Callable[..., Any]] = {}
RULES: dict[str, Callable[..., Any]] = {}
DEFINITIONS: dict[str, "Definition"] = {}
Lowering = TypeVar("Lowering", bound=Callable[..., Any])

# The host computes a tensor of indices that is no larger.
HOST_ELEMENTS = 8


class Main(Function):
    """The whole program. Its sizes are static, but an offset may be a Scalar."""

    def __init__(self) -> None:
        super().__init__("jax")
        # The tensors that read no memory, with the number of steps in each.
        self.formulas: dict[Tensor, int] = {}
        # The constants that are arguments, by their identity.
        self.constants: dict[int, tuple[Any, Tensor]] = {}
        # For each product of f32, whether it may use TF32.
        self.allows_tf32: list[bool] = []

    def get_scalar(self, number: Any, type: ElementType = INDEX) -> Scalar:
        return number if isinstance(number, Scalar) else constant(number, type)

    def hold(self, scalar: Scalar, shape: Sequence[int] = ()) -> Tensor:
        """A tensor that is filled with a scalar of the host."""
        tensor = self.fill(shape, scalar)
        self.formulas[tensor] = 0
        return tensor

    def is_formula(self, x: Tensor) -> bool:
        return x in self.formulas and not x.is_stored

    def is_on_host(self, x: Tensor) -> bool:
        """Whether the host can read it without waiting for the device."""
        return self.is_formula(x) and math.prod(x.shape) <= HOST_ELEMENTS


class Result:
    """What a step's first result is to be. `all` has the shape and type of each."""

    def __init__(self, function: Main, step: Step) -> None:
        self.function, self.step, self.place = function, step, step.place
        self.all = [(x.shape, x.type) for x in step.outputs]
        self.shape, self.type = self.all[0]

    def generate(self, rule: Callable[[Index], Scalar]) -> Tensor:
        return self.function.generate(self.shape, rule)


def ignore_other_parameters(function: Callable[..., Any]) -> Callable[..., Any]:
    """It gets only those that it names, so none needs to list shardings and hints."""
    parameters = inspect.signature(function).parameters.values()
    if any(x.kind == x.VAR_KEYWORD for x in parameters):
        return function
    names = {x.name for x in parameters if x.kind == x.KEYWORD_ONLY}
    return lambda *operands, **params: function(
        *operands, **{name: x for name, x in params.items() if name in names}
    )


def always(*_: Any, **__: Any) -> bool:
    return True


def lowers(*names: str, when: Condition = always) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        CONDITIONS.update(dict.fromkeys(names, when))
        LOWERINGS.update(dict.fromkeys(names, ignore_other_parameters(lowering)))
        return lowering

    return register


class Definition(NamedTuple):
    function: Callable[..., Any]
    applies: Condition


def defines(name: str, when: Condition = always) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        DEFINITIONS[name] = Definition(function, when)
        return function

    return register
