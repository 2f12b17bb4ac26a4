"""What a schedule knows about an op of the program, and about its current tile."""

import re
from dataclasses import dataclass, field
from math import prod

from contractions import LetteredLoops
from program import Op, Program, Value

from .script import Script, annotate, call, match

# The named ops whose loops are not in the order of the generic that they stand for.
LOOP_ORDERS = {
    "linalg.batch_reduce_matmul": "bmnk",
    "linalg.conv_1d_nwc_wcf": "nwfxc",
    "linalg.conv_2d_nhwc_fhwc": "nhwfyxc",
    "linalg.conv_2d_nhwc_hwcf": "nhwfyxc",
    "linalg.depthwise_conv_2d_nchw_chw": "nhwcyx",
}


@dataclass
class Operand:
    value: Value
    # The loops that each subscript names.
    subscripts: list[list[int]]


@dataclass(eq=False)
class Target:
    op: Op
    name: str
    # The inputs, then the outputs.
    operands: list[Operand]
    reduced: list[int]
    # The most trips of each loop at run time, and whether the IR shows that bound.
    bounds: list[int]
    is_bounded: list[bool]
    label: str = ""
    # What runs the tile: the host, an unmapped forall, a block, a warp or a thread.
    level: str = "host"
    # How many scf.for loops lie around the tile, within its level.
    depth: int = 0
    # Whether a tile may have no elements.
    may_be_empty: bool = False
    # The ops that give its operands, by operand, and those that were fused into it.
    producers: dict[int, "Target"] = field(default_factory=dict)
    fused: list["Target"] = field(default_factory=list)
    has_one_use: bool = False
    is_scheduled: bool = False

    @property
    def find(self) -> str:
        return match("op", f"attributes {{{self.label}}}")

    @property
    def is_structured(self) -> bool:
        return self.name not in ("tensor.pad", "linalg.softmax")

    @property
    def parallel(self) -> list[int]:
        return [loop for loop in range(len(self.bounds)) if loop not in self.reduced]

    @property
    def sliding(self) -> set[int]:
        """The loops that share a subscript with another, as in a convolution."""
        subscripts = [s for operand in self.operands for s in operand.subscripts]
        return {loop for loops in subscripts if len(loops) > 1 for loop in loops}

    @property
    def inputs(self) -> range:
        return range(len(self.operands) - len(self.op.results))

    @property
    def points(self) -> int:
        return prod(self.bounds)

    @property
    def divides(self) -> bool:
        """Upstream lets padding and masked lanes divide by zero or by poison."""
        return bool(re.search(r"arith\.\w*(div|rem)[su]i", self.op.text))

    @property
    def has_bounded_tiles(self) -> bool:
        return all(self.is_bounded) and all(p.has_bounded_tiles for p in self.fused)

    def extents(self, operand: Operand) -> list[int]:
        """The most elements along each dimension of an operand's tile."""
        return [
            self.bounds[loops[0]] if len(loops) == 1 else size
            for loops, size in zip(operand.subscripts, operand.value.shape, strict=True)
        ]

    def narrow(self, sizes: list[int]) -> None:
        for loop, size in enumerate(sizes):
            if size:
                self.bounds[loop], self.is_bounded[loop] = size, True


def describe(op: Op) -> Target | None:
    found = re.search(r"= (linalg\.\w+|tensor\.pad)", op.text)
    if not found:
        return None
    result, name = op.results[0], found[1]
    sizes, reduced = list(result.shape), []
    whole = Operand(result, [[loop] for loop in range(result.rank)])
    # Of a fill, a pad or a softmax, the result stands for each operand.
    operands = [Operand(result, []) if name == "linalg.fill" else whole, whole]
    if op.loops:
        order = list(range(len(op.loops.sizes)))
        if isinstance(op.loops, LetteredLoops) and name in LOOP_ORDERS:
            order = [op.loops.letters.index(letter) for letter in LOOP_ORDERS[name]]
        sizes = op.loops.shape(order)
        reduced = sorted(order.index(loop) for loop in op.loops.reduced)
        operands = []
        values = op.loops.inputs + op.loops.outputs
        for value, text in zip(values, op.loops.maps, strict=True):
            parts = text.partition("->")[2].split(",")[: value.rank]
            dims = [re.findall(r"d(\d+)", part) for part in parts]
            loops = [[order.index(int(d)) for d in named] for named in dims]
            operands.append(Operand(value, loops))
    elif axis := re.search(r"dimension\((\d+)\)", op.text):
        reduced = [int(axis[1])]
    is_bounded = [True] * len(sizes)
    for operand in operands:
        for i, named in enumerate(operand.subscripts):
            for loop in named:
                is_bounded[loop] &= not operand.value.is_dynamic(i)
    return Target(op, name, operands, reduced, sizes, is_bounded)


def find_targets(program: Program) -> list[Target]:
    targets = [target for op in program.ops if (target := describe(op))]
    makers = {value: target for target in targets for value in target.op.results}
    for target in targets:
        uses = re.findall(rf"{target.op.results[0]}\b", program.text)
        target.has_one_use = len(uses) == 2 and len(target.op.results) == 1
        if target.op.loops:
            values = [operand.value for operand in target.operands]
        else:
            source = re.search(r"(?:ins\(|pad )(%\w+)", target.op.text)
            values = [value for value in makers if source and value.name == source[1]]
        target.producers = {i: makers[v] for i, v in enumerate(values) if v in makers}
    return targets


def label(script: Script, targets: list[Target]) -> str:
    names = ", ".join(sorted({f'"{target.name}"' for target in targets}))
    text = match("all", f"ops{{[{names}]}}")
    text += call("each", "split_handle %all", len(targets))
    for i, target in enumerate(targets):
        target.label = script.new_label()
        text += annotate(f"each#{i}", target.label)
    return text
