"""Programs around contractions, with NumPy's results.

Small integers and powers of two make each sum exact, in any order.
"""

import re
from dataclasses import dataclass

import numpy as np
from harness import DTYPES, expect_opcodes, maps, run, tensor

rng = np.random.default_rng(0)


@dataclass
class Value:
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        return tensor(self.shape, self.element)


class Program:
    def __init__(self, schedule=""):
        self.schedule = schedule
        self.inputs, self.arguments, self.lines = [], [], []

    def argument(self, array, element, dynamic=False):
        """With `dynamic`, the type does not tell the first size."""
        shape = ("?", *array.shape[1:]) if dynamic else array.shape
        value = Value(f"%arg{len(self.inputs)}", shape, element)
        self.inputs.append((array, element))
        self.arguments.append(value)
        return value

    def define(self, text, shape, element):
        value = Value(f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{value.name} = {text} {value.type}")
        return value

    def empty(self, shape, element, init=None):
        sizes = ""
        if "?" in shape:
            first, sizes = self.arguments[0], f"%rows{len(self.lines)}"
            self.lines.append(f"{sizes} = tensor.dim {first.name}, %c0 : {first.type}")
        out = self.define(f"tensor.empty({sizes}) :", shape, element)
        if init is None:
            return out
        fill = f"%init{len(self.lines)}"
        self.lines.append(f"{fill} = arith.constant {init} : {element}")
        text = f"linalg.fill ins({fill} : {element}) outs({out.name} : {out.type}) ->"
        return self.define(text, shape, element)

    def take_schedule(self):
        schedule, self.schedule = self.schedule, ""
        return f"raddle.schedule = #raddle.schedule<{schedule}>" if schedule else ""

    def operands(self, spec, values, element, sizes):
        """`spec` is as for einsum. Loops that no operand has get `sizes`."""
        *names, result = re.split(",|->", spec)
        for name, value in zip(names, values, strict=True):
            sizes |= dict(zip(name, value.shape, strict=True))
        loops = [*result, *(d for d in sizes if d not in result)]
        zero = "0" if element[0] == "i" else "0.0"
        init = zero if len(loops) > len(result) else None
        out = self.empty([sizes[d] for d in result], element, init)
        spelt = maps(", ".join(loops), *map(", ".join, [*names, result]))
        ins = ", ".join(v.name for v in values), ", ".join(v.type for v in values)
        return (
            spelt,
            f"ins({ins[0]} : {ins[1]}) outs({out.name} : {out.type})",
            out,
            loops,
        )

    def contract(self, spec, *values, element="f32"):
        spelt, operands, out, _ = self.operands(spec, values, element, {})
        text = f"linalg.contract {spelt} {{{self.take_schedule()}}} {operands} ->"
        return self.define(text, out.shape, element)

    def generic(self, spec, values, element, body, **sizes):
        """`body` computes %r from %a, %b, ... and %o. Semicolons part its lines."""
        spelt, operands, out, loops = self.operands(spec, values, element, sizes)
        kinds = ["parallel"] * len(out.shape)
        kinds += ["reduction"] * (len(loops) - len(kinds))
        scalars = [f"%{n}: {v.element}" for n, v in zip("abcde", values, strict=False)]
        lines = body.replace(";", "\n")
        text = f"""linalg.generic {{{spelt}, iterator_types = {kinds}}} {operands} {{
            ^bb0({", ".join(scalars)}, %o: {element}):
              {lines}
              linalg.yield %r : {element}
            }} ->"""
        return self.define(text.replace("'", '"'), out.shape, element)

    def narrow(self, value, element):
        if element == value.element:
            return value
        dims = "pqstu"[: len(value.shape)]
        body = f"%r = arith.truncf %a : f32 to {element}"
        return self.generic(f"{dims}->{dims}", [value], element, body)

    def finish(self, result, want):
        arguments = ", ".join(f"{v.name}: {v.type}" for v in self.arguments)
        body = "\n".join(self.lines)
        self.source = f"""func.func @main({arguments}) -> {result.type} {{
            %c0 = arith.constant 0 : index
            {body}
            return {result.name} : {result.type}
        }}"""
        self.element = result.element
        self.want = want.astype(DTYPES[result.element]).astype(np.float64)
        return self

    def check(self, arch, *uses, launches=1, **settings):
        got, ran = run(
            self.source, self.inputs, self.element, "--arch", arch, **settings
        )
        np.testing.assert_array_equal(got, self.want)
        assert len(ran) == launches, [launch["kernel"] for launch in ran]
        expect_opcodes(max(ran, key=lambda one: one["shared_bytes"]), *uses)
        return ran


def small(*shape):
    return rng.integers(-2, 3, shape) * 1.0


def powers(*shape):
    return 2.0 ** rng.integers(-1, 2, shape)


def einsum(spec, *arrays):
    return np.einsum(spec, *arrays, optimize=True)


def linear(m, n, k, schedule="", *, of="bf16", out="bf16", spec="mk,nk", dynamic=False):
    """With a bias and a residual."""
    p = Program(schedule)
    size = {"m": m, "n": n, "k": k}
    x, w = (small(*(size[d] for d in name)) for name in spec.split(","))
    bias, residual = small(n), small(m, n)
    factors = p.argument(x, of, dynamic), p.argument(w, of)
    wide = "f64" if of == "f64" else "f32"
    sums = p.contract(spec + "->mn", *factors, element=wide)
    body = f"%s = arith.addf %a, %b : {wide};"
    body += f"%e = arith.extf %c : {out} to {wide};" * (out != wide)
    body += f"%r = arith.addf %s, {'%c' if out == wide else '%e'} : {wide}"
    others = p.argument(bias, wide), p.argument(residual, out, dynamic)
    y = p.generic("mn,n,mn->mn", [sums, *others], wide, body)
    return p.finish(p.narrow(y, out), einsum(spec + "->mn", x, w) + bias + residual)


def gated(m, n, k, schedule="", *, of="bf16", dynamic=False):
    p = Program(schedule)
    x, gate, up = small(m, k), small(n, k), small(n, k)
    shared = p.argument(x, of, dynamic)
    pair = [p.contract("mk,nk->mn", shared, p.argument(w, of)) for w in (gate, up)]
    body = "%z = arith.constant 0.0 : f32; %g = arith.maximumf %a, %z : f32; %r = arith.mulf %g, %b : f32"
    y = p.narrow(p.generic("mn,mn->mn", pair, "f32", body), of)
    return p.finish(y, np.maximum(x @ gate.T, 0) * (x @ up.T))


def merged_gate(m, n, k, *, interleaved=False, dynamic=False, stored="bf16"):
    """One matrix has both sides' weights. The product is rounded before it is cut."""
    p = Program()
    x, w = small(m, k), small(2 * n, k)
    tokens, weights = p.argument(x, "bf16", dynamic), p.argument(w, stored)
    if stored != "bf16":
        body = f"%r = arith.sitofp %a : {stored} to bf16"
        weights = p.generic("nk->nk", [weights], "bf16", body)
    both = p.narrow(p.contract("mk,nk->mn", tokens, weights), "bf16")
    p.lines.append(f"%m = tensor.dim {tokens.name}, %c0 : {tokens.type}")
    step, rows = 1 + interleaved, "%m" if dynamic else m
    starts = 0, 1 if interleaved else n
    text = "tensor.extract_slice {}[0, {}] [{}, {}] [1, {}] : {} to"
    halves = [
        p.define(
            text.format(both.name, start, rows, n, step, both.type),
            (both.shape[0], n),
            "bf16",
        )
        for start in starts
    ]
    y = p.generic("mn,mn->mn", halves, "bf16", "%r = arith.mulf %a, %b : bf16")
    sums = (x @ w.T).astype(DTYPES["bf16"]).astype(float)
    gate, up = (sums[:, start::step][:, :n] for start in starts)
    return p.finish(y, gate * up)


def experts(blocks, m, n, k, schedule="", *, of="bf16"):
    p = Program(schedule)
    x, w, chosen = small(blocks, m, k), small(3, n, k), rng.integers(0, 3, blocks)
    tokens, weights = p.argument(x, of), p.argument(w, of)
    body = f"""%e = arith.index_cast %a : i32 to index; %n = linalg.index 1 : index
        %k = linalg.index 2 : index; %r = tensor.extract {weights.name}[%e, %n, %k] : {weights.type}"""
    own = p.generic("b->bnk", [p.argument(chosen, "i32")], of, body, n=n, k=k)
    y = p.narrow(p.contract("bmk,bnk->bmn", tokens, own), of)
    return p.finish(y, x @ w[chosen].swapaxes(1, 2))


def block_scaled(
    m, blocks, groups, schedule="", *, of="f8E4M3FN", n=128, k=128, dynamic=False
):
    """A scale for each `k` of a row of x, and for each `n` by `k` of the weights."""
    p = Program(schedule)
    x, w = small(m, groups, k), small(blocks, n, groups, k)
    rows, tiles = powers(m, groups), powers(blocks, groups)
    factors = p.argument(x, of, dynamic), p.argument(w, of)
    parts = p.contract(
        "mgk,jngk->mjng", *factors, element="i32" if of == "i8" else "f32"
    )
    body = "%f = arith.sitofp %a : i32 to f32;" * (of == "i8")
    body += f"""%s = arith.mulf %b, %c : f32; %p = arith.mulf {"%f" if of == "i8" else "%a"}, %s : f32
        %r = arith.addf %o, %p : f32"""
    scales = p.argument(rows, "f32", dynamic), p.argument(tiles, "f32")
    y = p.narrow(p.generic("mjng,mg,jg->mjn", [parts, *scales], "f32", body), "bf16")
    return p.finish(
        y, einsum("mgk,jngk->mjn", x * rows[..., None], w * tiles[:, None, :, None])
    )


def packed(
    m, n, groups, schedule="", *, bits=4, word=32, group=128, zero="middle",
    of="bf16", through=None, spec="ngw", dynamic=False,
):  # fmt: skip
    """Weights of `bits` in each `word`, with a scale for each `group` along K.

    `zero` is "middle", "signed", or "points" that are stored. They are widened to
    `through`, and then rounded. `spec` is the order of the words' dimensions.
    """
    p = Program(schedule)
    each, through = word // bits, through or of
    x = small(m, groups, group // each, each)
    words = rng.integers(
        -(2 ** (word - 1)), 2 ** (word - 1), (n, groups, group // each)
    )
    scale = powers(n, groups)
    q = (words[..., None] >> bits * np.arange(each)) & 2**bits - 1
    t = f"i{word}"
    tokens = p.argument(x, of, dynamic)
    stored = [p.argument(einsum("ngw->" + spec, words), t), p.argument(scale, of)]
    body = f"""%j = linalg.index 3 : index; %i = arith.index_cast %j : index to {t}
        %bits = arith.constant {bits} : {t}; %by = arith.muli %i, %bits : {t};"""
    if zero == "signed":
        q -= q >> bits - 1 << bits
        body += f"""%top = arith.constant {word - bits} : {t}; %up = arith.subi %top, %by : {t}
            %high = arith.shli %a, %up : {t}; %q = arith.shrsi %high, %top : {t};"""
    else:
        body += f"""%low = arith.shrsi %a, %by : {t}; %mask = arith.constant {2**bits - 1} : {t}
            %u = arith.andi %low, %mask : {t};"""
    if zero == "middle":
        q -= 2 ** (bits - 1)
        body += f"%z = arith.constant {2 ** (bits - 1)} : {t}; %q = arith.subi %u, %z : {t};"
    elif zero == "points":
        points = rng.integers(0, 2**bits, (n, groups))
        q -= points[..., None, None]
        stored.append(p.argument(points, "i8"))
        z = "%c" if word == 8 else "%z"
        body += f"%z = arith.extui %c : i8 to {t};" * (word > 8)
        body += f"%q = arith.subi %u, {z} : {t};"
    body += f"%f = arith.sitofp %q : {t} to {through};"
    if through == of:
        body += f"%r = arith.mulf %f, %b : {of}"
    else:
        body += f"""%s = arith.extf %b : {of} to f32; %p = arith.mulf %f, %s : f32
            %r = arith.truncf %p : f32 to {of}"""
    inputs = ",".join([spec, "ng", "ng"][: len(stored)])
    w = p.generic(inputs + "->ngwj", stored, of, body, j=each)
    y = p.contract("mgwj,ngwj->mn", tokens, w)
    return p.finish(y, einsum("mgwj,ngwj->mn", x, q * scale[..., None, None]))


def widened(x, w, stored, of, cast, schedule=""):
    """Weights of one byte each, which `cast` widens."""
    p = Program(schedule)
    tokens = p.argument(x, of)
    body = f"%r = arith.{cast} %a : {stored} to {of}"
    wide = p.generic("nk->nk", [p.argument(w, stored)], of, body)
    with np.errstate(invalid="ignore"):
        want = (x[:, None] * w.astype(float)).sum(-1)
    return p.finish(p.contract("mk,nk->mn", tokens, wide), want)


def convolution(
    batch,
    pixels,
    channels,
    filters,
    taps,
    schedule="",
    *,
    pads=(1, 1),
    stride=1,
    dilation=1,
):
    """Of channels-last images with one to three dimensions of pixels."""
    p = Program(schedule)
    rank = len(pixels)
    x, w = small(batch, *pixels, channels), small(*[taps] * rank, channels, filters)
    widths = [(0, 0), *[pads] * rank, (0, 0)]
    padded = np.pad(x, widths)
    reach = (taps - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(
        padded, [reach] * rank, range(1, rank + 1)
    )
    every = slice(None)
    windows = windows[
        (
            every,
            *[slice(None, None, stride)] * rank,
            every,
            *[slice(None, None, dilation)] * rank,
        )
    ]
    where, which = "dhw"[-rank:], "rst"[-rank:]
    want = einsum(f"n{where}c{which},{which}cf->n{where}f", windows, w)

    image, weights = p.argument(x, "f16"), p.argument(w, "f16")
    low, high = map(list, zip(*widths, strict=True))
    indices = ", ".join(f"%i{dim}: index" for dim in range(x.ndim))
    image = p.define(
        f"""tensor.pad {image.name} low{low} high{high} {{
          ^bb0({indices}):
            %zero = arith.constant 0.0 : f16
            tensor.yield %zero : f16
          }} : {image.type} to""",
        padded.shape,
        "f16",
    )
    out = p.empty(want.shape, "f32", "0.0")
    steps = [
        f"{name} = dense<{step}> : vector<{rank}xi64>"
        for name, step in (("strides", stride), ("dilations", dilation))
    ]
    attributes = ", ".join(filter(None, [*steps, p.take_schedule()]))
    text = f"""linalg.conv_{rank}d_n{where}c_{where}cf {{{attributes}}}
        ins({image.name}, {weights.name} : {image.type}, {weights.type})
        outs({out.name} : {out.type}) ->"""
    return p.finish(p.narrow(p.define(text, want.shape, "f32"), "f16"), want)
