# Large vectors stay in memory, and a sparse literal stays a list.
# RUN: %python %s %t

import numpy as np
from programs import check, integers, tensor

V = "vector<64x1024xi32>"
x, y = integers(2, 64, 1024)
swap = f"""func.func @main(%x: {V}, %y: {V}, %n: index, %c: i1) -> ({V}, {V}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> ({V}, {V}) {{
    scf.yield %b, %a : {V}, {V}
  }}
  %chosen = arith.select %c, %r#1, %y : {V}
  return %r#0, %chosen : {V}, {V}
}}"""
check([swap], [x, y, 3, 1], y, x)

MASK = "vector<64x1024xi1>"
select = f"""func.func @main(%x: {V}, %y: {V}, %m: {MASK}) -> ({V}, {MASK}) {{
  %chosen = arith.select %m, %x, %y : {MASK}, {V}
  %less = arith.cmpi slt, %x, %y : {V}
  return %chosen, %less : {V}, {MASK}
}}"""
check([select], [x, y, x > 0], np.where(x > 0, x, y), x < y)

LINE = "vector<65536xindex>"
made = f"""func.func @main(%s: i32, %c: i1) -> ({V}, {V}, {LINE}) {{
  %ones = arith.constant dense<1> : {V}
  %all = vector.broadcast %s : i32 to {V}
  %a, %b = scf.if %c -> ({V}, {V}) {{ scf.yield %ones, %all : {V}, {V} }}
    else {{ scf.yield %all, %ones : {V}, {V} }}
  %steps = vector.step : {LINE}
  return %a, %b, %steps : {V}, {V}, {LINE}
}}"""
check([made], [7, 0], np.full_like(x, 7), np.ones_like(x), np.arange(65536))

# Its entries lie on both sides of the first megabyte, which is uploaded alone.
T = tensor(300, 1024)
literal = f"""func.func @main() -> ({T}, {tensor(3)}) {{
  %a = arith.constant
    sparse<[[299, 1023], [0, 0], [256, 0], [255, 1023]], [1, 2, 3, 4]> : {T}
  %none = arith.constant sparse<> : {tensor(3)}
  return %a, %none : {T}, {tensor(3)}
}}"""
want = np.zeros((300, 1024), np.int32)
want[[299, 0, 256, 255], [1023, 0, 0, 1023]] = [1, 2, 3, 4]
check([literal], [], want, np.zeros(3, np.int32))
