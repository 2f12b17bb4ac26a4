"""Products over groups of rows whose lengths are data.

Each group is padded to whole blocks of rows, so that a block has one matrix. That gives
a batched product with static sizes, whose matrices Raddle gathers as it goes.
"""

from .elements import I64, INDEX
from .function import Size, Tensor
from .reductions import multiply
from .scalars import Checked, Index, Scalar, select
from .scans import scan
from .scatters import scatter
from .shapes import ZERO, transpose
from .sorts import count_leading

LARGEST_BLOCK, SMALLEST_BLOCK = 128, 16


class Groups:
    """Group `g` ends before row `ends[g]`. Rows past the last group give zeros."""

    def __init__(self, ends: Tensor, rows: Size) -> None:
        self.function = function = ends.function
        self.rows, (self.count,) = rows, ends.shape
        # On average, half a block of each group is padding.
        self.block = LARGEST_BLOCK if isinstance(rows // self.count, int) else 64
        while isinstance(rows // self.count, int) and self.block > max(
            rows // self.count, SMALLEST_BLOCK
        ):
            self.block //= 2
        self.blocks = (rows + self.count * (self.block - 1)) // self.block
        if isinstance(self.blocks, int):
            self.blocks = min(self.blocks, rows)

        def check_end(at: Index) -> Scalar:
            end = ends[at].min(function.get_scalar(rows))
            is_ordered = ends[at] >= self.get_before(ends, at[0])
            return Checked(end, is_ordered, "the offsets of the groups decrease").to(
                I64
            )

        self.ends = function.generate([self.count], check_end)
        self.ends.store()

        def count_blocks(at: Index) -> Scalar:
            length = self.ends[at] - self.get_before(self.ends, at[0])
            return (length + (self.block - 1)) / self.block

        self.block_ends = scan(function.generate([self.count], count_blocks), 0, "add")
        self.block_ends.store()
        self.owners = function.generate(
            [self.blocks], lambda at: self.find(self.block_ends, at[0]).to(I64)
        )
        self.owners.store()

    @staticmethod
    def get_before(ends: Tensor, group: Scalar) -> Scalar:
        return select(group > 0, ends[[(group - 1).max(0)]], 0)

    def find(self, ends: Tensor, place: Scalar) -> Scalar:
        """The group that has the place, or else the last one."""
        count = self.function.get_scalar(self.count)
        return count_leading(count, lambda group: ends[[group]].to(INDEX) <= place).min(
            count - 1
        )

    def get_shift(self, group: Scalar) -> Scalar:
        """How far padding moves the group's rows."""
        first_block, first_row = (
            self.get_before(x, group) for x in (self.block_ends, self.ends)
        )
        return (first_block * self.block - first_row).to(INDEX)

    def get_owner(self, block: Scalar) -> Scalar:
        last = self.function.get_scalar(self.count - 1)
        return self.owners[[block]].to(INDEX).max(0).min(last)

    def spread(self, x: Tensor) -> Tensor:
        """As blocks of rows, with zeros for padding."""
        x.store()

        def read(at: Index) -> Scalar:
            group = self.get_owner(at[0])
            row = at[0] * self.block + at[1] - self.get_shift(group)
            is_own = row < self.ends[[group]].to(INDEX)
            return select(is_own, x[[select(is_own, row, ZERO), at[2]]], 0)

        blocks = self.function.generate([self.blocks, self.block, x.shape[1]], read)
        blocks.store()
        return blocks

    def multiply(self, x: Tensor, matrices: Tensor) -> Tensor:
        """Each row times its group's matrix."""
        function, last = self.function, self.function.get_scalar(self.count - 1)
        matrices.store()
        gathered = function.generate(
            [self.blocks, *matrices.shape[1:]],
            lambda at: matrices[[self.get_owner(at[0]), *at[1:]]],
        )
        gathered.store()
        product = multiply(self.spread(x), gathered).to(x.type)
        product.store()

        def locate(at: Index) -> Scalar:
            place = at[0] + self.get_shift(self.find(self.ends, at[0]))
            return select(at[0] < self.ends[[last]].to(INDEX), place, -1).to(I64)

        places = function.generate([self.rows], locate)
        places.store()

        def read(at: Index) -> Scalar:
            place = places[at[:1]].to(INDEX)
            block, row = (place.max(0).combine(op, self.block) for op in ("div", "rem"))
            return select(place < 0, 0, product[[block, row, at[1]]])

        return function.generate([self.rows, matrices.shape[2]], read)

    def correlate(self, x: Tensor, y: Tensor) -> Tensor:
        """For each group, the transpose of its rows of `x` times its rows of `y`."""
        parts = multiply(transpose(self.spread(x), [0, 2, 1]), self.spread(y))
        shape = [self.count, *parts.shape[1:]]
        return scatter(
            self.function.fill(shape, self.function.get_scalar(0, parts.type)),
            parts.shape,
            lambda at: [self.get_owner(at[0]), *at[1:]],
            lambda at, old: old + parts[at],
        )
