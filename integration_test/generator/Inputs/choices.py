"""Random choices that can be replayed. A smaller number is a simpler choice."""

import random
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from elements import require

T = TypeVar("T")

SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 15, 16, 16, 17, 24, 31)
SIZES = SMALL_SIZES + (
    32,
    32,
    33,
    37,
    48,
    63,
    64,
    64,
    65,
    96,
    127,
    128,
    129,
    255,
    256,
    257,
)
LONG_SIZES = (511, 768, 1000, 1024, 1025, 2047, 2048, 3001, 4096, 4099, 8200, 20011)


class Choices:
    def __init__(self, seed: int, replay: Sequence[int]) -> None:
        self.random = random.Random(seed)
        self.replay = replay
        self.made: list[int] = []

    def below(self, count: int) -> int:
        require(count > 0)
        choice = int(self.random.random() * count)
        if len(self.made) < len(self.replay):
            choice = min(self.replay[len(self.made)], count - 1)
        self.made.append(choice)
        return choice

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def chance(self, percent: int) -> bool:
        happens = self.below(100) >= 100 - percent
        self.made[-1] = 99 * happens
        return happens

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]

    def generator(self) -> np.random.Generator:
        """For data, which shrinking leaves alone."""
        return np.random.default_rng(self.random.getrandbits(32))

    def size(self, limit: int) -> int:
        empty, long = self.chance(1), self.chance(10)
        sizes = LONG_SIZES if long and limit >= LONG_SIZES[0] else SIZES
        size = self.pick([size for size in sizes if size <= max(limit, 1)])
        return 0 if empty else size

    def shape(self, rank: int, limit: int) -> tuple[int, ...]:
        """Awkward sizes whose product is at most `limit`."""
        sizes: list[int] = []
        for left in reversed(range(rank)):
            sizes.append(self.size(limit >> left))
            limit //= max(sizes[-1], 1)
        return tuple(self.shuffled(sizes))

    def square_shape(self, rank: int, limit: int) -> tuple[int, ...]:
        """Mostly equal sizes, so that one dimension can pass for another."""
        side = int(limit ** (1 / rank))
        usual = max(self.size(side), 1)
        return tuple(
            max(self.size(side), 1) if self.chance(30) else usual for _ in range(rank)
        )
