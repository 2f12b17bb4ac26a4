"""The time of whole calls, host code included."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

SECONDS = 1
LEAST_BLOCKS = 5
CALLS = 20


def time_calls(
    call: Callable[[], Any],
    wait: Callable[[Any], Any],
    is_rehearsal: bool,
    prepare: Callable[[], Any] = lambda: None,
) -> float:
    """Microseconds for each call, as the median over blocks of calls.

    A block waits only for its last result, so a host that can run ahead of the device does.
    """

    def time_block(calls: int) -> float:
        wait(prepare())
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / calls * 1e6

    if is_rehearsal:
        return time_block(1)
    # It compiles, and captures its graphs.
    time_block(CALLS)
    times: list[float] = []
    end = time.monotonic() + SECONDS
    while len(times) < LEAST_BLOCKS or time.monotonic() < end:
        times.append(time_block(CALLS))
    return median(times)
