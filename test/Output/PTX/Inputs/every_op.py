"""Prints one launch that applies each scalar op to each type that it takes."""

import itertools

FLOATS = {"f8E4M3FN": 8, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
WIDTHS = FLOATS | {"f8E5M2": 8}
INTEGERS = {"i1": 1, "i4": 4, "i8": 8, "i24": 24, "i32": 32, "i64": 64}
FLOAT_UNARY = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp
    exp2 expm1 floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh
    trunc"""
FLOAT_BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
INTEGER_BINARY = """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui
    andi ori xori shli shrsi shrui maxsi maxui minsi minui"""
COMPLEX_UNARY = "conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh"
MODES = "downward upward toward_zero to_nearest_away"


def cases():
    """Yields an op with {} for each operand, its operand types and its result type."""
    for t in FLOATS:
        yield f"arith.negf {{}} : {t}", [t], t
        yield f"arith.cmpf ult, {{}}, {{}} : {t}", [t, t], "i1"
        yield f"arith.select {{}}, {{}}, {{}} : {t}", ["i1", t, t], t
        yield f"arith.constant 1.5 : {t}", [], t
        yield f"math.fma {{}}, {{}}, {{}} : {t}", [t, t, t], t
        yield f"math.clampf {{}} to [{{}}, {{}}] : {t}", [t, t, t], t
        yield f"math.fpowi {{}}, {{}} : {t}, i64", [t, "i64"], t
        for name in FLOAT_BINARY.split():
            yield f"arith.{name} {{}}, {{}} : {t}", [t, t], t
        for name in ("atan2", "copysign", "powf"):
            yield f"math.{name} {{}}, {{}} : {t}", [t, t], t
        for name in ("isfinite", "isinf", "isnan", "isnormal"):
            yield f"math.{name} {{}} : {t}", [t], "i1"
        for name in FLOAT_UNARY.split() if t in ("bf16", "f64") else ("exp", "round"):
            yield f"math.{name} {{}} : {t}", [t], t
    for t in INTEGERS:
        yield f"math.ipowi {{}}, {{}} : {t}", [t, t], t
        for name in INTEGER_BINARY.split():
            yield f"arith.{name} {{}}, {{}} : {t}", [t, t], t
        for name in ("absi", "ctlz", "cttz", "ctpop"):
            yield f"math.{name} {{}} : {t}", [t], t
    for name in ("addi", "muli", "shrsi", "maxui"):
        yield f"arith.{name} {{}}, {{}} : i128", ["i128", "i128"], "i128"
    for f, i, sign in itertools.product(FLOATS, INTEGERS, "su"):
        yield f"arith.{sign}itofp {{}} : {i} to {f}", [i], f
        yield f"arith.fpto{sign}i {{}} : {f} to {i}", [f], i
    for small, large in itertools.product(WIDTHS, FLOATS):
        if WIDTHS[small] < FLOATS[large]:
            yield f"arith.extf {{}} : {small} to {large}", [small], large
            yield f"arith.truncf {{}} : {large} to {small}", [large], small
    for mode in MODES.split():
        yield f"arith.truncf {{}} {mode} : f32 to f16", ["f32"], "f16"
    c = "complex<f32>"
    for name in COMPLEX_UNARY.split():
        yield f"complex.{name} {{}} : {c}", [c], c
    for name in ("add", "sub", "mul", "div", "pow", "atan2"):
        yield f"complex.{name} {{}}, {{}} : {c}", [c, c], c
    for name in ("abs", "angle", "re", "im"):
        yield f"complex.{name} {{}} : {c}", [c], "f32"
    yield f"complex.eq {{}}, {{}} : {c}", [c, c], "i1"
    yield f"complex.powi {{}}, {{}} : {c}, i32", [c, "i32"], c


names = (f"%v{i}" for i in itertools.count())


def emit(text):
    name = next(names)
    print(f"{name} = {text}")
    return name


def load(t):
    if t.startswith("complex"):
        return emit(f"complex.create {load('f32')}, {load('f32')} : {t}")
    if t in WIDTHS:
        return emit(f"arith.bitcast {load(f'i{WIDTHS[t]}')} : i{WIDTHS[t]} to {t}")
    return emit(f"llvm.load volatile %p : !llvm.ptr<1> -> {t}")


def store(value, t):
    if t.startswith("complex"):
        for part in ("re", "im"):
            store(emit(f"complex.{part} {value} : {t}"), "f32")
    elif t in WIDTHS:
        store(emit(f"arith.bitcast {value} : {t} to i{WIDTHS[t]}"), f"i{WIDTHS[t]}")
    else:
        print(f"llvm.store volatile {value}, %p : {t}, !llvm.ptr<1>")


print("func.func @main(%p: !llvm.ptr<1>) {\n%c1 = arith.constant 1 : index")
every = list(cases())
# In small kernels, since the time of ptxas grows faster than a kernel's length.
for start in range(0, len(every), 25):
    print("gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)")
    print("threads(%g, %h, %i) in (%j = %c1, %k = %c1, %l = %c1) {")
    for op, operands, result in every[start : start + 25]:
        store(emit(op.format(*map(load, operands))), result)
    print("gpu.terminator\n}")
print("return\n}")
