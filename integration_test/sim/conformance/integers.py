# REQUIRES: nvcc, ml_dtypes
# RUN: %python %s

import operator
import unittest

import numpy as np
from conformance import needs
from probes import Probe, ProbeTest, dtype_of

SCALARS = ["u16", "s16", "u32", "s32", "u64", "s64"]
WORDS = SCALARS[2:]


def bits(name):
    return int(name[1:])


def field(value, start, length, signed=False):
    value = value >> start & (1 << length) - 1
    return value - (1 << length) if signed and length and value >> length - 1 else value


def clamp(value, name="s32"):
    limits = np.iinfo(dtype_of(name))
    return min(max(value, limits.min), limits.max)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def same(text, name, operands, expected):
    return Probe(text, " ".join([name] * (operands + 1)), expected)


def arithmetic(name):
    n = bits(name)
    for opcode, operation in {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> n,
        "min": min,
        "max": max,
    }.items():
        yield same(f"{opcode}.{name}", name, 2, operation)
    yield same(f"mad.lo.{name}", name, 3, lambda a, b, c: a * b + c)
    yield same(f"mad.hi.{name}", name, 3, lambda a, b, c: (a * b >> n) + c)
    yield same(f"sad.{name}", name, 3, lambda a, b, c: abs(a - b) + c)
    # A divisor of 0 or -1 may give anything, so 3 takes their place.
    safe = f".reg .{name} d; add.{name} d, %2, 1; setp.le.u{n} p, d, 1; "
    safe += f"selp.{name} d, 3, %2, p;"

    def divisor(b):
        return 3 if (b + 1) % 2**n <= 1 else b

    yield same(
        f"{safe} div.{name} %0, %1, d;", name, 2, lambda a, b: quotient(a, divisor(b))
    )
    yield same(
        f"{safe} rem.{name} %0, %1, d;",
        name,
        2,
        lambda a, b: a - divisor(b) * quotient(a, divisor(b)),
    )
    if name[0] == "s":
        yield same(f"neg.{name}", name, 1, operator.neg)
        yield same(f"abs.{name}", name, 1, abs)
    if n < 64:
        wide = f"{name[0]}{2 * n}"
        yield Probe(f"mul.wide.{name}", f"{wide} {name} {name}", operator.mul)
        yield Probe(
            f"mad.wide.{name}",
            f"{wide} {name} {name} {wide}",
            lambda a, b, c: a * b + c,
        )


def shifts_and_comparisons(name):
    yield Probe(f"shr.{name}", f"{name} {name} u32", lambda a, n: a >> min(n, 64))
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield Probe(
            f"setp.{relation}.{name} p, %1, %2; selp.u32 %0, 1, 0, p;",
            f"u32 {name} {name}",
            getattr(operator, relation),
        )


def logic(name):
    for opcode in ("and", "or", "xor"):
        yield same(f"{opcode}.{name}", name, 2, getattr(operator, f"__{opcode}__"))
    yield same(f"not.{name}", name, 1, operator.invert)
    yield same(f"cnot.{name}", name, 1, operator.not_)
    yield Probe(f"shl.{name}", f"{name} {name} u32", lambda a, n: a << min(n, 64))


def bit_fields(name):
    n, signed, raw = bits(name), name[0] == "s", f"b{bits(name)}"
    yield Probe(
        f"bfe.{name}",
        f"{name} {name} u32 u32",
        lambda a, start, length: field(a, start & 255, length & 255, signed),
    )
    yield Probe(f"bfind.{name}", f"u32 {name}", lambda a: max(a, ~a).bit_length() - 1)
    if signed:
        return

    def insert(a, b, start, length):
        mask = (1 << (length & 255)) - 1 << (start & 255)
        return b & ~mask | a << (start & 255) & mask

    yield Probe(f"bfi.{raw}", f"{name} {name} {name} u32 u32", insert)
    yield Probe(f"popc.{raw}", f"u32 {name}", int.bit_count)
    yield Probe(f"clz.{raw}", f"u32 {name}", lambda a: n - a.bit_length())
    yield same(f"brev.{raw}", name, 1, lambda a: int(f"{a:0{n}b}"[::-1], 2))
    yield Probe(
        f"bfind.shiftamt.{name}",
        f"u32 {name}",
        lambda a: n - a.bit_length() if a else -1,
    )


def permute(a, b, selectors):
    result = 0
    for index in range(4):
        selector = field(selectors, 4 * index, 4)
        byte = field(b << 32 | a, 8 * (selector & 7), 8)
        result |= (255 * (byte >> 7) if selector & 8 else byte) << 8 * index
    return result


def dot(a, b, count, signed, start=0):
    size = 32 // count
    return sum(
        field(a, size * i, size, signed) * field(b, start + 8 * i, 8, signed)
        for i in range(count)
    )


def on_words():
    for text, expected in {
        "prmt.b32": permute,
        "prmt.b32.f4e": lambda a, b, c: (b << 32 | a) >> 8 * (c & 3),
        "prmt.b32.rc8": lambda a, b, c: field(a, 8 * (c & 3), 8) * 0x01010101,
        "shf.l.wrap.b32": lambda a, b, c: (b << 32 | a) << (c & 31) >> 32,
        "shf.l.clamp.b32": lambda a, b, c: (b << 32 | a) << min(c, 32) >> 32,
        "shf.r.wrap.b32": lambda a, b, c: (b << 32 | a) >> (c & 31),
        "shf.r.clamp.b32": lambda a, b, c: (b << 32 | a) >> min(c, 32),
        "lop3.b32 %0, %1, %2, %3, 0xca;": lambda a, b, c: a & b | ~a & c,
        "lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) ^ 0xaa;": lambda a, b, c: a & b ^ c,
        "dp4a.u32.u32": lambda a, b, c: dot(a, b, 4, False) + c,
        "dp4a.s32.s32": lambda a, b, c: dot(a, b, 4, True) + c,
        "dp2a.hi.s32.s32": lambda a, b, c: dot(a, b, 2, True, 16) + c,
        "mad24.lo.u32": lambda a, b, c: field(a, 0, 24) * field(b, 0, 24) + c,
        "slct.u32.s32": lambda a, b, c: b if c >> 31 else a,
        "setp.lt.u32 q, %1, %2; setp.gt.xor.u32 p|q, %2, %3, !q; "
        "selp.u32 %0, 2, 0, p; @q add.u32 %0, %0, 1;": lambda a, b, c: (
            2 if (b > c) ^ (a >= b) else 1
        ),
    }.items():
        yield same(text, "u32", 3, expected)
    for text, expected in {
        "add.sat.s32": lambda a, b: clamp(a + b),
        "sub.sat.s32": lambda a, b: clamp(a - b),
        "mul24.hi.s32": lambda a, b: (
            field(a, 0, 24, True) * field(b, 0, 24, True) >> 16
        ),
        "szext.wrap.s32": lambda a, b: field(a, 0, b & 31, True),
        "bmsk.wrap.b32": lambda a, b: (1 << (b & 31)) - 1 << (a & 31),
        "set.lt.u32.s32": lambda a, b: -(a < b),
        "cvt.pack.sat.s16.s32": lambda a, b: (
            clamp(a, "s16") << 16 | clamp(b, "s16") & 0xFFFF
        ),
    }.items():
        yield same(text, "s32", 2, expected)


def with_carries():
    halves = ".reg .u32 a, b, c, d; mov.b64 {a, b}, %1; mov.b64 {c, d}, %2;"
    for steps, expected in {
        "add.cc.u32 a, a, c; addc.u32 b, b, d;": operator.add,
        "sub.cc.u32 a, a, c; subc.u32 b, b, d;": operator.sub,
        "mad.lo.cc.u32 a, c, d, a; madc.hi.u32 b, c, d, b;": lambda x, y: (
            x + field(y, 0, 32) * (y >> 32)
        ),
    }.items():
        yield same(f"{halves} {steps} mov.b64 %0, {{a, b}};", "u64", 2, expected)


class Integers(ProbeTest):
    def test_arithmetic(self):
        self.check([probe for name in SCALARS for probe in arithmetic(name)])

    def test_bits(self):
        self.check(
            [probe for name in SCALARS for probe in shifts_and_comparisons(name)]
            + [probe for name in ("b16", "b32", "b64") for probe in logic(name)]
            + [probe for name in WORDS for probe in bit_fields(name)]
            + [*on_words(), *with_carries()]
        )

    def test_conversions(self):
        probes = []
        for to in ["u8", "s8", *SCALARS]:
            for source in ["u8", "s8", *SCALARS]:
                probes.append(Probe(f"cvt.{to}.{source}", f"{to} {source}", int))
                if bits(to) < bits(source) or (to[0], source[0]) == ("u", "s"):
                    probes.append(
                        Probe(
                            f"cvt.sat.{to}.{source}",
                            f"{to} {source}",
                            lambda a, to=to: clamp(a, to),
                        )
                    )
        # A result in a wider register is extended as its type says.
        probes.append(Probe("cvt.s8.s32", "s64 s32", lambda a: field(a, 0, 8, True)))
        probes.append(Probe("cvt.u8.s32", "s64 s32", lambda a: field(a, 0, 8)))
        self.check(probes)

    @needs(90)
    def test_packed(self):
        self.check(
            [
                same("add.s16x2", "s16x2", 2, operator.add),
                same("min.u16x2", "u16x2", 2, min),
                same("max.s16x2", "s16x2", 2, max),
                same("min.relu.s32", "s32", 2, lambda a, b: max(min(a, b), 0)),
            ],
            "sm_90",
        )


unittest.main()
