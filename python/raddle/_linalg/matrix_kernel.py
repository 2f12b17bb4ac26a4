"""A kernel that keeps each matrix of a batch in shared memory, with a team of threads.

A factorization's steps depend on each other, so as linalg ops each would be a launch.
Here a barrier parts them. Unlike the rest of the builder, this writes in program order:

    with MatrixKernel(function, batch, rows, columns) as kernel:
        a = kernel.load(x)
        with kernel.rows(1, rows) as i, kernel.columns(0, columns) as j:
            a[i, j] -= a[0, j]
        kernel.sync()
        result = kernel.save([rows, columns], x.type, a.__getitem__)
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from .blocks import enclose
from .control import open_region
from .elements import INDEX, ElementType, Unsupported
from .function import Function, Shape, Size, Tensor, format_type
from .scalars import Index, Named, Operand, Scalar, select

# What every chip from sm_80 on gives a block.
SHARED_BYTES = 96 * 1024
WARP = 32
Place = Scalar | int
Range = AbstractContextManager[Named]


def format_memref(shape: Shape, type: ElementType, space: str = "") -> str:
    return f"memref{format_type(shape, type).removeprefix('tensor')[:-1]}{space}>"


def require_room(bytes: Size) -> None:
    if bytes > SHARED_BYTES:
        raise Unsupported("its matrices are too large for shared memory")


def round_up(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


class Buffer:
    """A read happens where its value is first used, or is given to `Function.compute`.

    `lead` selects the team's part.
    """

    def __init__(
        self, function: Function, text: str, type: ElementType, lead: Index
    ) -> None:
        self.function, self.text, self.type, self.lead = function, text, type, lead
        self.name = function.create_name()

    def locate(self, at: Place | Sequence[Place]) -> Index:
        places = [*self.lead, *(at if isinstance(at, Sequence) else [at])]
        return [as_index(self.function, place) for place in places]

    def __getitem__(self, at: Place | Sequence[Place]) -> Scalar:
        places = self.locate(at)
        blanks = ", ".join(f"{{{n}}}" for n in range(len(places)))
        op = f"memref.load {self.name}[{blanks}] : {self.text}"
        return Scalar(self.type, op, places)

    def __setitem__(self, at: Place | Sequence[Place], value: Operand) -> None:
        if not isinstance(value, Scalar):
            value = self.function.get_scalar(value, self.type)
        name, *places = map(self.function.emit, [value, *self.locate(at)])
        op = f"memref.store {name}, {self.name}[{', '.join(places)}] : {self.text}"
        self.function.append(op)


def as_index(function: Function, place: Any) -> Scalar:
    return place if isinstance(place, Scalar) else function.get_scalar(place)


class MatrixKernel(ExitStack):
    """The team suits a matrix of `rows` and `columns`. `at` is its place in `batch`.

    Small teams share a block, and so must reach the same barriers, unless `is_alone`.
    """

    def __init__(
        self,
        function: Function,
        batch: Shape,
        rows: int,
        columns: int,
        is_alone: bool = False,
    ) -> None:
        super().__init__()
        self.function, self.batch = function, list(batch)
        self.width = min(round_up(columns), WARP)
        # A thread takes a few rows, as long as that leaves a team its warps.
        self.height = min(round_up(rows) // 4 or 1, 512 // self.width)
        self.teams = 1 if is_alone else max(2 * WARP // (self.width * self.height), 1)
        self.shared: list[Buffer] = []
        self.results: list[tuple[Buffer, Tensor]] = []
        self.bytes = 0

    def __enter__(self) -> "MatrixKernel":
        self.enter_context(self.launch())
        return self

    @contextmanager
    def launch(self) -> Iterator[None]:
        function = self.function
        sizes = [function.compute(function.get_scalar(size)) for size in self.batch]
        count = function.compute(math.prod(sizes, start=function.get_scalar(1)))
        extents = [(count + (self.teams - 1)) / self.teams, 1, 1]
        extents += [self.width, self.height, self.teams]
        ids = [Named(INDEX, function.create_name()) for _ in extents]
        self.x, self.y, self.team = ids[3:]
        with open_region(function) as lines:
            number = ids[0] * self.teams + self.team
            self.is_live, rest = number < count, number.min(count - 1)
            self.at: list[Scalar] = []
            for size in sizes[:0:-1]:
                self.at.insert(0, function.compute(rest.combine("rem", size)))
                rest = rest / size
            self.at[:0] = [function.compute(rest)] * bool(sizes)
            yield
            function.append("gpu.terminator")

        for buffer, tensor in self.results:
            dynamic = [size for size in tensor.shape if not isinstance(size, int)]
            op = f"memref.alloc({function.format_sizes(dynamic)}) : {buffer.text}"
            function.append(f"{buffer.name} = {op}")
        names = [x.name for x in ids]
        bounds = [
            f"{function.create_name()} = {function.emit(as_index(function, extent))}"
            for extent in extents
        ]
        head = f"gpu.launch blocks({', '.join(names[:3])}) in ({', '.join(bounds[:3])})"
        head += f" threads({', '.join(names[3:])}) in ({', '.join(bounds[3:])})"
        head += f" workgroup({', '.join(f'{x.name} : {x.text}' for x in self.shared)})"
        function.append(enclose(head, lines))
        for buffer, tensor in self.results:
            op = f"bufferization.to_tensor {buffer.name} restrict writable"
            function.append(f"{tensor.store()} = {op} : {buffer.text} to {tensor.text}")

    def allocate(self, shape: Sequence[int], type: ElementType) -> Buffer:
        # With an odd length of row, a column lies in different banks.
        padded = [self.teams, *shape[:-1], *(size | 1 for size in shape[-1:])]
        self.bytes += math.prod(padded) * type.bits // 8
        require_room(self.bytes)
        text = format_memref(padded, type, ", #gpu.address_space<workgroup>")
        self.shared.append(Buffer(self.function, text, type, [self.team]))
        return self.shared[-1]

    @contextmanager
    def steps(self, first: Place, end: Any, stride: int = 1) -> Iterator[Named]:
        """A loop that each thread runs."""
        function = self.function
        low, high, step = (
            function.emit(as_index(function, x)) for x in (first, end, stride)
        )
        i = Named(INDEX, function.create_name())
        with open_region(function) as lines:
            yield i
        function.append(
            enclose(f"scf.for {i.name} = {low} to {high} step {step}", lines)
        )

    @contextmanager
    def only_if(self, condition: Scalar) -> Iterator[None]:
        holds = self.function.emit(condition)
        with open_region(self.function) as lines:
            yield
        self.function.append(enclose(f"scf.if {holds}", lines))

    def rows(self, first: Place, end: Place) -> Range:
        """With `columns`, it deals the elements of a matrix to the team."""
        return self.steps(self.y + first, end, self.height)

    def columns(self, first: Place, end: Place) -> Range:
        return self.steps(self.x + first, end, self.width)

    def items(self, first: Place, end: Place) -> Range:
        """Deals the elements of a vector to the team."""
        own = self.y * self.width + self.x
        return self.steps(own + first, end, self.width * self.height)

    @contextmanager
    def elements(self, shape: Shape) -> Iterator[Index]:
        """Of a number, a vector or a matrix."""
        if len(shape) < 2:
            with self.items(0, math.prod(shape)) as i:
                yield [i][: len(shape)]
        else:
            with self.rows(0, shape[0]) as i, self.columns(0, shape[1]) as j:
                yield [i, j]

    def sync(self) -> None:
        self.function.append("gpu.barrier")

    def assign(
        self, buffer: Buffer, shape: Shape, rule: Callable[[Index], Scalar]
    ) -> Buffer:
        with self.elements(shape) as at:
            buffer[at] = rule(at)
        self.sync()
        return buffer

    def create(
        self, shape: Sequence[int], type: ElementType, rule: Callable[[Index], Scalar]
    ) -> Buffer:
        return self.assign(self.allocate(shape, type), shape, rule)

    def load(self, x: Tensor) -> Buffer:
        """The team's own matrix of `x`."""
        shape = list(map(int, x.shape[-2:]))
        lead = self.at[: x.rank - 2]
        return self.create(shape, x.type, lambda at: x[[*lead, *at]])

    def create_result(self, shape: Shape, type: ElementType, lead: Index) -> Buffer:
        tensor = Tensor(self.function, shape, type, self.function.create_name())
        buffer = Buffer(self.function, format_memref(tensor.shape, type), type, lead)
        self.results.append((buffer, tensor))
        return buffer

    def save(
        self, shape: Shape, type: ElementType, rule: Callable[[Index], Scalar]
    ) -> Tensor:
        """A result with that shape for each team. It has its value after the kernel."""
        buffer = self.create_result([*self.batch, *shape], type, self.at)
        with self.only_if(self.is_live), self.elements(shape) as at:
            buffer[at] = rule(at)
        return self.results[-1][1]


def transform_columns(
    x: Tensor, change: Callable[[MatrixKernel, Buffer, int], None]
) -> Tensor:
    """For what treats each column alone. A team changes as many as `change` is told."""
    *batch, rows, count = x.shape
    width = min(count, WARP) if isinstance(count, int) else WARP
    while width > 1 and int(rows) * width * x.type.bits // 8 > SHARED_BYTES // 4:
        width //= 2
    groups = [*batch, (count + width - 1) // width]
    last = x.function.compute(x.function.get_scalar(count - 1))
    with MatrixKernel(x.function, groups, int(rows), width) as kernel:
        *lead, group = kernel.at
        part = kernel.create(
            [int(rows), width],
            x.type,
            lambda at: x[[*lead, at[0], (group * width + at[1]).min(last)]],
        )
        change(kernel, part, width)
        result = kernel.create_result(x.shape, x.type, lead)
        end = select(kernel.is_live, (last + 1 - group * width).min(width), 0)
        with kernel.rows(0, int(rows)) as i, kernel.columns(0, end) as j:
            result[i, group * width + j] = part[i, j]
    return kernel.results[0][1]
