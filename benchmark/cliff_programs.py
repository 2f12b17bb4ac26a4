"""Ten kinds of memory-bound kernel, each for an m by n matrix of bf16."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

LOWEST = "0xFF800000"
WIDE = "%x = arith.extf %a : bf16 to f32"
NARROW = "%r = arith.truncf %y : f32 to bf16"
BYTES = {"bf16": 2, "f32": 4, "i32": 4}


@dataclass
class Tensor:
    """Each letter is a dimension. `M` and `N` are two longer than `m` and `n`."""

    name: str
    letters: str
    element: str


@dataclass
class Function:
    sizes: dict[str, int]
    is_dynamic: bool
    arguments: list[Tensor] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def shape(self, tensor: Tensor) -> list[int]:
        return [self.sizes[letter] for letter in tensor.letters]

    def type(self, tensor: Tensor) -> str:
        sizes = [
            "?" if self.is_dynamic and letter in "mnMN" else self.sizes[letter]
            for letter in tensor.letters
        ]
        return f"tensor<{''.join(f'{n}x' for n in sizes)}{tensor.element}>"

    def typed(self, tensors: list[Tensor]) -> str:
        names, types = [t.name for t in tensors], map(self.type, tensors)
        return f"{', '.join(names)} : {', '.join(types)}"

    def argument(self, letters: str, element: str = "bf16") -> Tensor:
        self.arguments.append(Tensor(f"%in{len(self.arguments)}", letters, element))
        return self.arguments[-1]

    def define(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def size(self, letter: str) -> str:
        first = self.arguments[0]
        axis = first.letters.lower().index(letter)
        index = self.define(f"arith.constant {axis} : index")
        size = self.define(f"tensor.dim {first.name}, {index} : {self.type(first)}")
        halo = self.define(
            f"arith.constant {2 * first.letters[axis].isupper()} : index"
        )
        return self.define(f"arith.subi {size}, {halo} : index")

    def empty(self, letters: str, element: str, start: str = "") -> Tensor:
        tensor = Tensor("", letters, element)
        sizes = ", ".join(map(self.size, letters)) if self.is_dynamic else ""
        kind = self.type(tensor)
        tensor.name = self.define(f"tensor.empty({sizes}) : {kind}")
        if start:
            value = self.define(f"arith.constant {start} : {element}")
            operands = f"ins({value} : {element}) outs({tensor.name} : {kind})"
            tensor.name = self.define(f"linalg.fill {operands} -> {kind}")
        return tensor

    def generic(self, ins: list[Tensor], outs: list[Tensor], body: str) -> list[Tensor]:
        """The body's inputs are %a to %c, its outputs %o and %p, its results %r and %s."""
        letters = "".join(tensor.letters for tensor in ins + outs)
        loops = [letter for letter in "mnij" if letter in letters]
        halos = {"M": "m + i", "N": "n + j"}
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> "
            f"({', '.join(halos.get(x, x) for x in tensor.letters)})>"
            for tensor in ins + outs
        )
        kinds = ", ".join(
            '"parallel"' if x in outs[0].letters else '"reduction"' for x in loops
        )
        named = [*zip("abc", ins, strict=False), *zip("op", outs, strict=False)]
        parameters = ", ".join(f"%{x}: {tensor.element}" for x, tensor in named)
        yielded = ", ".join(["%r", "%s"][: len(outs)]) if body else "%a"
        name = f"%v{len(self.lines)}"
        self.lines.append(
            f"{name}:{len(outs)} = linalg.generic "
            f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({self.typed(ins)}) outs({self.typed(outs)}) {{\n^bb0({parameters}):\n"
            f"{body}\nlinalg.yield {yielded} : {', '.join(t.element for t in outs)}\n"
            f"}} -> ({', '.join(map(self.type, outs))})"
        )
        return [Tensor(f"{name}#{i}", t.letters, t.element) for i, t in enumerate(outs)]

    def map(self, body: str, *ins: Tensor) -> Tensor:
        """`body` makes %y, of f32, from %x, which is the first input widened."""
        out = self.empty(ins[0].letters, "bf16")
        return self.generic([*ins], [out], f"{WIDE} {body} {NARROW}")[0]

    def sum(self, letters: str, body: str, *ins: Tensor) -> Tensor:
        body = f"{WIDE} {body} %r = arith.addf %o, %{'y' if body else 'x'} : f32"
        return self.generic([*ins], [self.empty(letters, "f32", "0.0")], body)[0]

    def row_maximum(self, x: Tensor) -> Tensor:
        body = f"{WIDE} %r = arith.maximumf %o, %x : f32"
        return self.generic([x], [self.empty("m", "f32", LOWEST)], body)[0]

    @property
    def ideal_bytes(self) -> int:
        tensors = self.arguments + self.results
        return sum(prod(self.shape(t)) * BYTES[t.element] for t in tensors)

    @property
    def text(self) -> str:
        parameters = ", ".join(f"{t.name}: {self.type(t)}" for t in self.arguments)
        head = f"@main({parameters}) -> ({', '.join(map(self.type, self.results))})"
        body = "\n".join([*self.lines, f"return {self.typed(self.results)}"])
        return f"func.func {head} {{\n{body}\n}}\n"


SHIFTED = "%d = arith.subf %x, %b : f32 %y = math.exp %d : f32"
SQUARED = "%y = arith.mulf %x, %x : f32"
SCALED = "%scale = math.rsqrt %b : f32 %y = arith.mulf %x, %scale : f32"


def bias(f: Function) -> list[Tensor]:
    return [
        f.map("%y = arith.addf %x, %b : f32", f.argument("mn"), f.argument("n", "f32"))
    ]


def transpose(f: Function) -> list[Tensor]:
    return f.generic([f.argument("mn")], [f.empty("nm", "bf16")], "")


def row_sum(f: Function) -> list[Tensor]:
    return [f.sum("m", "", f.argument("mn"))]


def column_sum(f: Function) -> list[Tensor]:
    return [f.sum("n", "", f.argument("mn"))]


def softmax(f: Function) -> list[Tensor]:
    x = f.argument("mn")
    top = f.row_maximum(x)
    total = f.sum("m", SHIFTED, x, top)
    body = SHIFTED.replace("%y", "%e") + " %y = arith.divf %e, %c : f32"
    return [f.map(body, x, top, total)]


def residual_norm(f: Function) -> list[Tensor]:
    x, skip = f.argument("mn"), f.argument("mn")
    body = "%r = arith.addf %a, %b : bf16"
    (total,) = f.generic([x, skip], [f.empty("mn", "bf16")], body)
    return [total, f.map(SCALED, total, f.sum("m", SQUARED, total))]


def log_sum_exp(f: Function) -> list[Tensor]:
    x = f.argument("mn")
    top = f.row_maximum(x)
    total = f.sum("m", SHIFTED, x, top)
    body = "%l = math.log %a : f32 %r = arith.addf %l, %b : f32"
    return f.generic([total, top], [f.empty("m", "f32")], body)


def argmax(f: Function) -> list[Tensor]:
    x = f.argument("mn")
    outs = [f.empty("m", "f32", LOWEST), f.empty("m", "i32", "0")]
    body = (
        f"{WIDE} %at = linalg.index 1 : index %n = arith.index_cast %at : index to i32 "
        "%wins = arith.cmpf ogt, %x, %o : f32 "
        "%r = arith.select %wins, %x, %o : f32 %s = arith.select %wins, %n, %p : i32"
    )
    return f.generic([x], outs, body)[1:]


def column_norm(f: Function) -> list[Tensor]:
    x = f.argument("mn")
    return [f.map(SCALED, x, f.sum("n", SQUARED, x))]


def stencil(f: Function) -> list[Tensor]:
    x, weights = f.argument("MN"), f.argument("ij", "f32")
    return [
        f.generic(
            [f.sum("mn", "%y = arith.mulf %x, %b : f32", x, weights)],
            [f.empty("mn", "bf16")],
            NARROW.replace("%y", "%a"),
        )[0]
    ]


KINDS: dict[str, Callable[[Function], list[Tensor]]] = {
    kind.__name__: kind
    for kind in (
        *(bias, transpose, row_sum, column_sum, softmax),
        *(residual_norm, log_sum_exp, argmax, column_norm, stencil),
    )
}


def build(kind: str, m: int, n: int, is_dynamic: bool) -> Function:
    sizes = {"m": m, "n": n, "M": m + 2, "N": n + 2, "i": 3, "j": 3}
    function = Function(sizes, is_dynamic)
    function.results = KINDS[kind](function)
    return function
