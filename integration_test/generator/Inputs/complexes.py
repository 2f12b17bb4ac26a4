"""Complex numbers on and around their branch cuts, through ops that invite a fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from elements import F32, F64, Array, Element, require
from loops import Loops
from program import Builder, Value, commas

COMPLEX = {
    F32: Element("complex<f32>", 64, "complex64"),
    F64: Element("complex<f64>", 128, "complex128"),
}
PARTS = (0.0, -0.0, 1, -1, -4, 2.5, 5, -8)
CONSTANTS = (
    (0.0, 0.0),
    (0.0, 0.0),
    (-0.0, -0.0),
    (0.0, -0.0),
    (1, 0.0),
    (2**60, 0.0),
    (-3, 2),
)
OPS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    "conj": np.conj,
    "mul": np.multiply,
    "div": np.divide,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "angle": np.angle,
    "abs": np.abs,
    "re": np.real,
    "im": np.imag,
}
# Only the first of these inexact ops meets a cut, or else no result lies near one.
ENDINGS = (
    "angle",
    "angle",
    "log",
    "sqrt",
    "exp log",
    "log exp",
    "abs",
    "exp",
    "mul",
    "div",
    "",
)


def paired(real: Any, imaginary: Any) -> Array:
    """Keeps the signs of zeros, which `real + 1j * imaginary` would lose."""
    data = np.empty(np.broadcast(real, imaginary).shape, complex)
    data.real, data.imag = real, imaginary
    return data


def complex_ops(builder: Builder) -> list[Value]:
    choose, element = builder.choose, builder.choose.pick((F32, F32, F64))
    kind = COMPLEX[element]
    parts = [p for p in PARTS if p] if choose.chance(70) else PARTS
    nest = Loops(builder, [len(parts), len(PARTS)])
    x, y = (
        nest.read(builder.argument(element, np.array(numbers)), [dim])
        for numbers, dim in zip((parts, PARTS), nest.dims, strict=True)
    )
    value = nest.emit(kind, paired(x.data, y.data), f"complex.create {x}, {y} : {kind}")
    if choose.chance(30):
        stored, nest = nest.store(value, nest.kept), Loops(builder, nest.sizes)
        value = nest.read(stored, nest.dims)

    def apply(op: str, *operands: Value) -> Value:
        data = np.asarray(OPS[op](*(operand.data for operand in operands)))
        result = kind if np.iscomplexobj(data) else element
        text = f"complex.{op} {commas(operands)} : {kind}"
        return nest.emit(result, data.astype(result.dtype).astype(data.dtype), text)

    real, imaginary = choose.pick(CONSTANTS)
    text = commas([f"{element.literal(n)} : {element}" for n in (real, imaginary)])
    constant = nest.emit(
        kind, paired(real, imaginary), f"complex.constant [{text}] : {kind}"
    )
    for _ in range(choose.pick((1, 0, 2, 2))):
        op = choose.pick(("add", "sub", "add", "sub", "neg", "conj"))
        value = (
            apply(op, *choose.shuffled([value, constant]))
            if op in ("add", "sub")
            else apply(op, value)
        )
    ending = choose.pick(ENDINGS).split()
    for op in ending:
        require((abs(value.data) < 20).all() or op == "log")
        require(op != "log" or value.data.all())
        require(op != "div" or constant.data)
        value = apply(op, value, constant) if op in ("mul", "div") else apply(op, value)
    size = abs(value.data) + (ending not in (["mul"], ["div"]))
    error = (
        64 * element.epsilon * size + element.tiny if ending else np.zeros(size.shape)
    )
    results = (
        [value]
        if value.element is element
        else [apply("re", value), apply("im", value)]
    )
    for _ in results:
        nest.write_empty(element, nest.kept)
    tensors = nest.finish(results, [nest.rows(v, nest.kept)[..., 0] for v in results])
    for tensor in tensors:
        tensor.error = np.broadcast_to(error, tensor.shape)
    return tensors
