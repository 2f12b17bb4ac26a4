"""Linalg bodies with branches, loops and calls of their own."""

import numpy as np
from elements import I8, I32, I64, INDEX
from loops import Loops
from pointwise import RANKS
from program import Builder, Value
from scalars import DIVISIONS, INTEGER_OPS, evaluate


def guarded(builder: Builder) -> list[Value]:
    """A division or a lookup that is valid only under its test."""
    choose, source = builder.choose, builder.source(RANKS)
    nest, element = Loops(builder, source.shape), choose.pick((I32, I64, I8))
    key = nest.coerce(nest.read(source, nest.dims), element)
    size, divides = max(choose.size(100), 1), choose.chance(50)
    if divides:
        valid = nest.compare("gt", key, builder.scalar(element, 0))
    else:
        valid = nest.compare("lt", key, builder.scalar(element, size), other=True)
    safe = nest.select(valid, key, builder.scalar(element, int(divides)))
    # A branch needs no safe stand-in, so its ops take the key itself.
    branches, first = choose.chance(60), len(nest.lines)
    if branches:
        safe = Value(key.name, element, safe.data)
    if divides:
        value = nest.binary(
            choose.pick(list(DIVISIONS)), builder.scalar(element, -100), safe
        )
    else:
        value = nest.extract(builder.operand(element, [size]), [nest.cast(safe, INDEX)])
    if not branches:
        return [nest.store(nest.select(valid, value, key), nest.kept)]
    inside = "\n      ".join([*nest.lines[first:], f"scf.yield {value} : {element}"])
    del nest.lines[first:]
    text = f"scf.if {valid} -> {element} {{\n      {inside}\n    }} else {{\n"
    text += f"      scf.yield {key} : {element}\n    }}"
    result = nest.emit(element, np.where(valid.data, value.data, key.data), text)
    return [nest.store(result, nest.kept)]


def digits(builder: Builder) -> list[Value]:
    """Folds each element's digits, by a loop or by a function that calls itself."""
    choose, source = builder.choose, builder.source(RANKS)
    nest = Loops(builder, source.shape)
    number = nest.coerce(nest.read(source, nest.dims), I32)
    op, base = choose.pick(list(INTEGER_OPS)), choose.pick((10, 3, 16, 7))
    name, signature = f"@{builder.prefix}digits", "(i32, i32) -> i32"
    step = f"""%digit = arith.remui %n, %base : i32
    %rest = arith.divui %n, %base : i32
    %next = arith.{op} %total, %digit : i32"""
    if choose.chance(50):
        body = f"""%more = arith.cmpi ne, %n, %zero : i32
  %result = scf.if %more -> i32 {{
    {step}
    %last = func.call {name}(%rest, %next) : {signature}
    scf.yield %last : i32
  }} else {{
    scf.yield %total : i32
  }}"""
        parameters = "%n: i32, %total: i32"
    else:
        body = f"""%end, %result = scf.while (%m = %first, %t = %start) : (i32, i32) -> (i32, i32) {{
    %more = arith.cmpi ne, %m, %zero : i32
    scf.condition(%more) %m, %t : i32, i32
  }} do {{
  ^bb0(%n: i32, %total: i32):
    {step}
    scf.yield %rest, %next : i32, i32
  }}"""
        parameters = "%first: i32, %start: i32"
    start = nest.small_scalar(I32)
    left, total = I32.unsigned(number.data).astype(np.int64), start.data
    while left.any():
        total = np.where(left, evaluate(op, I32, total, left % base), total)
        left = left // base
    call = nest.emit(I32, total, f"func.call {name}({number}, {start}) : {signature}")
    result = nest.store(call, nest.kept)
    builder.ops[-1].functions = f"""func.func private {name}({parameters}) -> i32 {{
  %zero = arith.constant 0 : i32
  %base = arith.constant {base} : i32
  {body}
  return %result : i32
}}
"""
    return [result]
