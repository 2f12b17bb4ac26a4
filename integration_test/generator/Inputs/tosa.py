"""TOSA's reductions, whose lowerings each choose a start value."""

import numpy as np
from elements import BF16, F16, F32, I8, I16, I32, Array, exact_sum, require
from numpy.lib.stride_tricks import sliding_window_view
from program import Builder, Value
from specials import special_data


def extreme_source(builder: Builder, rank: int) -> Value:
    choose, element = (
        builder.choose,
        builder.choose.pick((F32, F32, F16, BF16, I32, I8, I16)),
    )
    shape = choose.shape(rank, 5000)
    require(all(shape))
    if element.is_float and not choose.chance(20):
        source = special_data(builder, element, shape)
    else:
        source = builder.fresh(element, shape)
    return builder.cast(source, [False] * rank)


def finish(builder: Builder, op: str, source: Value, result: Value) -> list[Value]:
    if result.element.is_float:
        # The sign of a zero is open, and other steps cannot take these magnitudes.
        result.error = np.where(result.data == 0, 1e-300, 0)
    text = (
        f"tosa.{op.replace(' ', f' {source} ', 1)} : ({source.type}) -> {result.type}"
    )
    return [builder.define(result, text)]


def tosa_reduction(builder: Builder) -> list[Value]:
    choose = builder.choose
    source = extreme_source(builder, choose.pick((2, 1, 3)))
    element, axis = source.element, choose.below(source.rank)
    kind = choose.pick(("max", "min", "max", "min", "argmax", "sum"))
    attributes, data = f"axis = {axis} : i32", source.data
    if kind == "argmax":
        require(not np.isnan(data).any())
        places = builder.tensor(
            I32, np.asarray(data.argmax(axis)), [False] * (source.rank - 1)
        )
        return finish(builder, f"argmax {{{attributes}}}", source, places)
    if kind == "sum":
        require(element is I32 or element.is_float)
        require((abs(data[np.isfinite(data)].astype(float)) <= 100).all())
        data = np.expand_dims(
            exact_sum(element, np.moveaxis(element.exact(data), axis, -1)), axis
        )
    else:
        ignores = element.is_float and choose.chance(30)
        attributes += ", nan_mode = IGNORE" * ignores
        ops = {"max": (np.maximum, np.fmax), "min": (np.minimum, np.fmin)}
        data = ops[kind][ignores].reduce(data, axis, keepdims=True)
    result = builder.tensor(element, data, source.dynamic)
    return finish(builder, f"reduce_{kind} {{{attributes}}}", source, result)


def tosa_pooling(builder: Builder) -> list[Value]:
    choose, source = builder.choose, extreme_source(builder, 4)
    element = source.element
    require(element is not I32)
    kernel = [choose.pick((2, 3, 1)) for _ in range(2)]
    pads = [choose.below(size) for size in kernel for _ in range(2)]
    border = -np.inf if element.is_float else element.lowest
    data: Array = np.pad(
        source.data, [(0, 0), pads[:2], pads[2:], (0, 0)], constant_values=border
    )
    require(data.shape[1] >= kernel[0] and data.shape[2] >= kernel[1])
    data = sliding_window_view(data, kernel, (1, 2)).max((-2, -1))
    arrays = {"kernel": kernel, "pad": pads, "stride": [1, 1]}
    attributes = ", ".join(
        f"{name} = array<i64: {str(v)[1:-1]}>" for name, v in arrays.items()
    )
    result = builder.tensor(element, data, source.dynamic)
    return finish(builder, f"max_pool2d {{{attributes}}}", source, result)
