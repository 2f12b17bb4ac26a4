"""Checks and times contenders on the device. It lives in a worker's process.

Every contender is timed alike: as the replay of a CUDA graph, between two events, after
the L2 cache was filled with other data. It takes turns with its baseline, so that both
meet the same clocks.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import torch
from bounds import find_allowance, measure_error
from builds import get_chip
from case import Case
from contenders import Contender, Tensors, Unavailable
from devices import Action, Device, keep_results
from inputs import draw_inputs
from targets import COPY
from torch_peers import compute_exactly

# A measurement takes about this long, if its least runs fit.
MICROSECONDS = 40_000
MOST_RUNS = 100
# About what a flush adds to a run.
FLUSH_MICROSECONDS = 200


@dataclass
class Measurement:
    microseconds: float
    # The distance between the quartiles, over the median.
    spread: float
    baseline_microseconds: float | None
    # The worst error over its bound, if there is a reference.
    error: float | None


def list_results(results: Any) -> list[Any]:
    return [
        torch.atleast_1d(result)
        for result in (results if isinstance(results, tuple) else [results])
    ]


class Arena:
    def __init__(self, open_device: Callable[[], Device]) -> None:
        self.open_device = open_device
        self.case: Case | None = None
        self.inputs: Tensors = {}
        # Each exact result, with its allowance.
        self.expected: list[tuple[Any, Any]] = []
        self.calls: dict[tuple[str, str], Action] = {}

    @cached_property
    def device(self) -> Device:
        torch.backends.cudnn.benchmark = True
        # Raddle adds in f32, and so must its peers.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        return self.open_device()

    @cached_property
    def filler(self) -> Any:
        """Twelve times the L2 cache: reading it outlasts the host's work for a run."""
        return torch.ones(3 * self.device.cache_bytes, device=self.device.place)

    def describe(self) -> tuple[str, str, float]:
        """The device, its chip, and the time that this method gives next to no work."""
        one = self.filler[:1].neg()
        replay, _ = self.device.capture(lambda: [one.neg_()])
        return self.device.name, get_chip(), median(self.time([replay])[0])

    def prepare(self, case: Case) -> None:
        if case == self.case:
            return
        self.case, self.inputs, self.expected, self.calls = case, {}, [], {}
        self.inputs = draw_inputs(case, self.device.place)
        try:
            with torch.backends.cudnn.flags(enabled=False):
                exact = compute_exactly(case.name, list(self.inputs.values()))
            self.expected = [
                (result, find_allowance(result, case.dtype, case.slack))
                for result in list_results(exact)
            ]
        except RuntimeError:  # The times are still worth having.
            traceback.print_exc()
        self.device.synchronize()

    def warm_up(self, contender: Contender) -> bool:
        """Makes the first call, unless the contender is unavailable."""
        key = contender.who, contender.way
        if key not in self.calls:
            assert self.case
            try:
                call = contender.bind(self.case, self.inputs, self.device)
                call()
            except Unavailable:
                return False
            self.device.synchronize()
            self.calls[key] = lambda: list_results(call())
        return True

    def sample(self, replays: list[Action], runs: int) -> list[list[float]]:
        events = []
        for replay in replays * runs:
            start, end = self.device.create_event(), self.device.create_event()
            # Writing would leave lines in the cache that the replay must write back.
            self.filler.sum()
            start.record()
            replay()
            end.record()
            events.append((start, end))
        self.device.synchronize()
        times = [1000 * start.elapsed_time(end) for start, end in events]
        return [times[turn :: len(replays)] for turn in range(len(replays))]

    def time(self, replays: list[Action]) -> list[list[float]]:
        times = self.sample(replays, self.device.least_runs)
        turn = sum(median(one) + FLUSH_MICROSECONDS for one in times)
        runs = min(MOST_RUNS, int(MICROSECONDS / turn))
        return self.sample(replays, runs) if runs > len(times[0]) else times

    def check(self, results: list[Any]) -> float:
        errors = [
            measure_error(got.double(), exact, allowance)
            for got, (exact, allowance) in zip(results, self.expected, strict=True)
        ]
        return float(torch.tensor(errors).max())  # Python's `max` may drop a NaN.

    def measure(
        self, contender: Contender, baseline: Contender | None, as_graph: bool
    ) -> Measurement:
        capture = self.device.capture if as_graph else keep_results
        replay, results = capture(self.calls[contender.who, contender.way])
        replays = [replay]
        if baseline:
            self.warm_up(baseline)
            replays.append(capture(self.calls[baseline.who, baseline.way])[0])
        # What is checked must come from the runs that were timed.
        for result in results:
            result.fill_(torch.nan)
        times, *others = map(sorted, self.time(replays))
        is_checked = self.expected and contender.who != COPY
        return Measurement(
            median(times),
            (times[len(times) * 3 // 4] - times[len(times) // 4]) / median(times),
            median(others[0]) if others else None,
            self.check(results) if is_checked else None,
        )
