"""Writes networks as linalg, one op for each step, as an exporter does."""

from dataclasses import dataclass
from math import prod, sqrt

Shape = tuple[int, ...]


@dataclass
class Tensor:
    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>"


def name_rows(queries: Tensor) -> str:
    """Queries of rank 5 come in groups of heads, which share their keys."""
    return "bhgi" if len(queries.shape) == 5 else "bhi"


class Network:
    """Tensors are stored as `element`, and computed in f32."""

    def __init__(self, element: str) -> None:
        self.element = element
        self.arguments: list[Tensor] = []
        # The standard deviation to draw each argument with.
        self.scales: list[float] = []
        self.flops = 0
        # The number of terms in each contraction's sums.
        self.depths: list[int] = []
        self.lines: list[str] = []

    def argument(self, *shape: int, scale: float = 1, element: str = "") -> Tensor:
        name = f"%x{len(self.arguments)}"
        self.arguments.append(Tensor(name, shape, element or self.element))
        self.scales.append(scale)
        return self.arguments[-1]

    def weights(self, *shape: int) -> Tensor:
        return self.argument(*shape, scale=prod(shape[1:]) ** -0.5)

    def define(self, shape: Shape, element: str, op: str) -> Tensor:
        """In `op`, $ stands for the result's type."""
        result = Tensor(f"%v{len(self.lines)}", shape, element)
        self.lines.append(f"{result.name} = {op.replace('$', result.type)}")
        return result

    def text(self, *results: Tensor) -> str:
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        body = "\n".join(self.lines)
        names = ", ".join(x.name for x in results)
        types = ", ".join(x.type for x in results)
        return (
            f"func.func @main({arguments}) -> ({types}) {{\n{body}\n"
            f"return {names} : {types}\n}}\n"
        )

    def filled(self, shape: Shape, value: str = "0.0") -> Tensor:
        return self.define(shape, "f32", f"arith.constant dense<{value}> : $")

    def cast(self, x: Tensor, element: str) -> Tensor:
        if x.element == element:
            return x
        op = "extf" if element == "f32" else "truncf"
        return self.define(x.shape, element, f"arith.{op} {x.name} : {x.type} to $")

    def store(self, x: Tensor) -> Tensor:
        return self.cast(x, self.element)

    def apply(self, op: str, *operands: Tensor) -> Tensor:
        names = ", ".join(self.cast(x, "f32").name for x in operands)
        return self.define(operands[0].shape, "f32", f"{op} {names} : $")

    def with_number(self, op: str, x: Tensor, number: float) -> Tensor:
        return self.apply(op, x, self.filled(x.shape, f"{number:.9e}"))

    def into(self, op: str, init: Tensor, *ins: Tensor, tail: str = "-> $") -> Tensor:
        names, types = ", ".join(x.name for x in ins), ", ".join(x.type for x in ins)
        text = f"linalg.{op} ins({names} : {types}) outs({init.name} : $) {tail}"
        return self.define(init.shape, init.element, text)

    def empty(self, shape: Shape, element: str) -> Tensor:
        return self.define(shape, element, "tensor.empty() : $")

    def spread(self, x: Tensor, shape: Shape, axes: range) -> Tensor:
        init = self.empty(shape, x.element)
        return self.into("broadcast", init, x, tail=f"dimensions = {list(axes)}")

    def by_column(self, op: str, x: Tensor, scale: float = 1) -> Tensor:
        vector = self.argument(x.shape[-1], scale=scale)
        return self.apply(op, x, self.spread(vector, x.shape, range(len(x.shape) - 1)))

    def sum(self, x: Tensor, axes: list[int]) -> Tensor:
        kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        init, wide = self.filled(kept), self.cast(x, "f32")
        return self.into(
            "reduce { arith.addf }", init, wide, tail=f"dimensions = {axes}"
        )

    def mean(self, x: Tensor, axes: list[int]) -> Tensor:
        sums = self.sum(x, axes)
        return self.with_number("arith.mulf", sums, prod(sums.shape) / prod(x.shape))

    def einsum(self, spec: str, a: Tensor, b: Tensor) -> Tensor:
        left, right, result = spec.replace("->", ",").split(",")
        sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
        self.flops += 2 * prod(sizes.values())
        self.depths.append(prod(sizes[loop] for loop in sizes if loop not in result))
        loops = ", ".join(dict.fromkeys(result + left + right))
        maps = ", ".join(
            f"affine_map<({loops}) -> ({', '.join(one)})>"
            for one in (left, right, result)
        )
        init = self.filled(tuple(sizes[loop] for loop in result))
        return self.into(f"contract indexing_maps = [{maps}]", init, a, b)

    def linear(self, x: Tensor, outputs: int) -> Tensor:
        rows = "abc"[: len(x.shape) - 1]
        weights = self.weights(outputs, x.shape[-1])
        sums = self.einsum(f"{rows}k,nk->{rows}n", x, weights)
        return self.by_column("arith.addf", sums, 0.1)

    def relu(self, x: Tensor) -> Tensor:
        return self.with_number("arith.maximumf", x, 0)

    def gelu(self, x: Tensor) -> Tensor:
        erf = self.apply("math.erf", self.with_number("arith.mulf", x, sqrt(0.5)))
        half = self.with_number("arith.mulf", x, 0.5)
        return self.apply("arith.mulf", half, self.with_number("arith.addf", erf, 1))

    def silu(self, x: Tensor) -> Tensor:
        decay = self.apply("math.exp", self.apply("arith.negf", x))
        return self.apply("arith.divf", x, self.with_number("arith.addf", decay, 1))

    def pad(self, x: Tensor, border: int) -> Tensor:
        n, h, w, c = x.shape
        if border == 0:
            return x
        sides = [0, border, border, 0]
        return self.define(
            (n, h + 2 * border, w + 2 * border, c),
            x.element,
            f"""tensor.pad {x.name} low{sides} high{sides} {{
            ^bb0(%n: index, %h: index, %w: index, %c: index):
              %zero = arith.constant 0.0 : {x.element}
              tensor.yield %zero : {x.element}
            }} : {x.type} to $""",
        )

    def slide(
        self, op: str, x: Tensor, window: Tensor, outputs: int, stride: int
    ) -> Tensor:
        n, h, w, _ = x.shape
        init = self.filled((n, (h - 1) // stride + 1, (w - 1) // stride + 1, outputs))
        steps = f"strides = dense<{stride}> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>"
        return self.into(
            f"{op} {{{steps}}}", init, self.pad(x, window.shape[1] // 2), window
        )

    def conv(self, x: Tensor, outputs: int, size: int, stride: int = 1) -> Tensor:
        weights = self.weights(outputs, size, size, x.shape[-1])
        sums = self.slide("conv_2d_nhwc_fhwc", x, weights, outputs, stride)
        self.depths.append(prod(weights.shape[1:]))
        self.flops += 2 * prod(sums.shape) * self.depths[-1]
        return self.by_column("arith.addf", sums, 0.1)

    def layer_norm(self, x: Tensor) -> Tensor:
        last = len(x.shape) - 1

        def per_row(values: Tensor) -> Tensor:
            return self.spread(values, x.shape, range(last, last + 1))

        centred = self.apply("arith.subf", x, per_row(self.mean(x, [last])))
        variance = self.mean(self.apply("arith.mulf", centred, centred), [last])
        scale = self.apply("math.rsqrt", self.with_number("arith.addf", variance, 1e-5))
        normal = self.apply("arith.mulf", centred, per_row(scale))
        return self.by_column("arith.addf", self.by_column("arith.mulf", normal), 0.1)

    def softmax(self, x: Tensor) -> Tensor:
        op = f"softmax dimension({len(x.shape) - 1})"
        return self.store(
            self.into(op, self.empty(x.shape, "f32"), self.cast(x, "f32"))
        )

    def transpose(self, x: Tensor) -> Tensor:
        init = self.empty(x.shape[::-1], x.element)
        return self.into("transpose", init, x, tail="permutation = [1, 0]")

    def each(self, init: Tensor, ins: dict[str, Tensor], body: str) -> Tensor:
        """The loops are a, b, c..., and `ins` has each operand by those that index it."""
        loops = "abcde"[: len(init.shape)]
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(one)})>"
            for one in (*ins, loops)
        )
        kinds = ", ".join(['"parallel"'] * len(loops))
        op = f"generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        return self.into(op, init, *ins.values(), tail=f"{{\n{body}\n}} -> $")

    def hide_the_future(self, scores: Tensor) -> Tensor:
        rank = len(scores.shape)
        return self.each(
            self.empty(scores.shape, "f32"),
            {"abcde"[:rank]: scores},
            f"""^bb0(%score: f32, %unused: f32):
              %query = linalg.index {rank - 2} : index
              %key = linalg.index {rank - 1} : index
              %visible = arith.cmpi sle, %key, %query : index
              %hidden = arith.constant 0xFF800000 : f32
              %masked = arith.select %visible, %score, %hidden : f32
              linalg.yield %masked : f32""",
        )

    def hide_the_unused(self, scores: Tensor, lengths: Tensor) -> Tensor:
        rank = len(scores.shape)
        return self.each(
            self.empty(scores.shape, "f32"),
            {"abcde"[:rank]: scores, "a": lengths},
            f"""^bb0(%score: f32, %length: i32, %unused: f32):
              %key = linalg.index {rank - 1} : index
              %end = arith.index_cast %length : i32 to index
              %visible = arith.cmpi slt, %key, %end : index
              %hidden = arith.constant 0xFF800000 : f32
              %masked = arith.select %visible, %score, %hidden : f32
              linalg.yield %masked : f32""",
        )

    def merge(self, x: Tensor, axis: int) -> Tensor:
        """Makes one axis of this one and the next."""
        groups = [[one] for one in range(len(x.shape))]
        groups[axis] += groups.pop(axis + 1)
        shape = tuple(prod(x.shape[one] for one in group) for group in groups)
        op = f"tensor.collapse_shape {x.name} {groups} : {x.type} into $"
        return self.define(shape, x.element, op)

    def repeat_heads(self, x: Tensor, heads: int) -> Tensor:
        batch, own, *rest = x.shape
        copies = self.spread(x, (batch, own, heads // own, *rest), range(2, 3))
        return self.merge(copies, 1)

    def gather_pages(self, pool: Tensor, table: Tensor) -> Tensor:
        """From pages x keys x heads x d, to sequences x heads x keys x d."""
        (batch, pages), (_, page, heads, d) = table.shape, pool.shape
        gathered = self.each(
            self.empty((batch, heads, pages, page, d), pool.element),
            {"ac": table},
            f"""^bb0(%entry: i32, %unused: {pool.element}):
              %page = arith.index_cast %entry : i32 to index
              %head = linalg.index 1 : index
              %key = linalg.index 3 : index
              %d = linalg.index 4 : index
              %found = tensor.extract {pool.name}[%page, %key, %head, %d] : {pool.type}
              linalg.yield %found : {pool.element}""",
        )
        return self.merge(gathered, 2)

    def score(self, q: Tensor, k: Tensor, causal: bool) -> Tensor:
        rows = name_rows(q)
        scores = self.einsum(f"{rows}d,bhjd->{rows}j", q, k)
        scores = self.with_number("arith.mulf", scores, q.shape[-1] ** -0.5)
        return self.hide_the_future(scores) if causal else scores

    def attention(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        causal: bool = False,
        lengths: Tensor | None = None,
    ) -> Tensor:
        before, rows = self.flops, name_rows(q)
        scores = self.score(q, k, causal)
        if lengths:
            scores = self.hide_the_unused(scores, lengths)
        mixed = self.store(
            self.einsum(f"{rows}j,bhjd->{rows}d", self.softmax(scores), v)
        )
        self.flops -= causal * (self.flops - before) // 2
        return mixed

    def resnet18(self, image: Tensor) -> Tensor:
        """With each batch norm folded into its convolution."""
        x = self.store(self.relu(self.conv(image, 64, 7, 2)))
        # After a ReLU, zero is neutral for the maximum.
        x = self.store(
            self.slide("pooling_nhwc_max", x, self.empty((3, 3), "f32"), 64, 2)
        )
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = width // x.shape[-1]
            y = self.store(self.relu(self.conv(x, width, 3, stride)))
            y = self.conv(y, width, 3)
            skip = x if stride == 1 else self.store(self.conv(x, width, 1, stride))
            x = self.store(self.relu(self.apply("arith.addf", y, skip)))
        return self.store(self.linear(self.store(self.mean(x, [1, 2])), 1000))

    def transformer_block(self, x: Tensor, head: int) -> Tensor:
        """Pre-norm and causal, with a hidden layer four times as wide."""
        width = x.shape[-1]
        heads = width // head
        normal = self.store(self.layer_norm(x))
        q, k, v = (
            self.store(
                self.einsum(
                    "bik,hdk->bhid",
                    normal,
                    self.argument(heads, head, width, scale=width**-0.5),
                )
            )
            for _ in range(3)
        )
        mixed = self.attention(q, k, v, causal=True)
        merged = self.einsum("bhid,nhd->bin", mixed, self.weights(width, heads, head))
        x = self.store(self.apply("arith.addf", x, merged))
        hidden = self.gelu(self.linear(self.store(self.layer_norm(x)), 4 * width))
        return self.store(
            self.apply("arith.addf", x, self.linear(self.store(hidden), width))
        )
