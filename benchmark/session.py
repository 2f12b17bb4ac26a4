"""One process at a time on the device, and what becomes of each contender in it."""

from collections.abc import Callable, Iterator
from typing import Any

from arena import Arena, Measurement
from case import Case
from contenders import Contender, enter_raddle
from deadline import Deadline, Outcome, Verdict, Worker
from devices import Device
from records import UNAVAILABLE, UNCHECKED, WRONG, Record, record_failure
from targets import COPY

SECONDS_TO_PREPARE = 90
SECONDS_TO_MEASURE = 20

Methods = tuple[str, ...]
EITHER: Methods = ("graph", "calls")
CALLS: Methods = ("calls",)


def record_measurement(found: Measurement, is_exempt: bool) -> Record:
    verdict: str = Verdict.PASSED
    if found.error is None:
        verdict = verdict if is_exempt else UNCHECKED
    elif not found.error <= 1:
        verdict = WRONG
    return {
        "verdict": verdict,
        "time_us": found.microseconds,
        "spread": found.spread,
        "baseline_us": found.baseline_microseconds,
        "error": found.error,
    }


class Session(Worker):
    """`patience` stretches every limit."""

    def __init__(
        self, open_device: Callable[[], Device], deadline: Deadline, patience: float
    ) -> None:
        arena = Arena(open_device)
        super().__init__(lambda step, *arguments: step(arena, *arguments), deadline)
        self.patience = patience
        # The methods that suit each baseline that was timed, by its case's label.
        self.baselines: dict[str, Methods] = {}
        # Each failed capture costs a new process, so a program gets one try.
        self.uncapturable: set[str] = set()

    def ask(self, limit: float, *step: Any) -> Outcome:
        return self.call(*step, limit=limit * self.patience)

    def describe(self) -> Record:
        """The columns that are the same in every line."""
        outcome = self.ask(SECONDS_TO_PREPARE, Arena.describe)
        if outcome.verdict == Verdict.NOT_REACHED:
            raise SystemExit("error: the deadline came before the first case")
        if outcome.verdict != Verdict.PASSED:
            cause = outcome.output or outcome.verdict
            raise SystemExit(f"error: PyTorch cannot time on the device: {cause}")
        return dict(zip(["device", "chip", "empty_us"], outcome.value, strict=True))

    def enter(self, case: Case, contender: Contender) -> Record | None:
        """Returns what went wrong."""
        outcome = self.ask(SECONDS_TO_PREPARE, Arena.prepare, case)
        if outcome.verdict == Verdict.PASSED:
            outcome = self.ask(contender.limit, Arena.warm_up, contender)
        if outcome.verdict != Verdict.PASSED:
            return record_failure(outcome)
        return None if outcome.value else {"verdict": UNAVAILABLE}

    def measure(
        self, case: Case, contender: Contender, methods: Methods, is_paired: bool
    ) -> Iterator[Record]:
        """What fails as a graph is timed again by plain calls, as is its baseline."""
        baseline = enter_raddle(case.program()) if is_paired else None
        for method in methods:
            if failure := self.enter(case, contender):
                yield failure
                return
            step = Arena.measure, contender, baseline, method == "graph"
            outcome = self.ask(SECONDS_TO_MEASURE, *step)
            if outcome.verdict == Verdict.PASSED:
                record = record_measurement(outcome.value, contender.who == COPY)
            else:
                record = record_failure(outcome)
            yield record | {"method": method}
            if record["verdict"] not in (WRONG, Verdict.FAILED, Verdict.CRASHED):
                return

    def measure_baseline(self, case: Case) -> Iterator[Record]:
        """Raddle's untuned program, alone."""
        methods = CALLS if case.name in self.uncapturable else EITHER
        for record in self.measure(case, enter_raddle(case.program()), methods, False):
            if record["verdict"] == Verdict.PASSED and record["method"] == "calls":
                self.uncapturable.add(case.name)
                self.baselines[case.label] = CALLS
            elif "time_us" in record:
                found = EITHER if record["method"] == "graph" else CALLS
                self.baselines.setdefault(case.label, found)
            yield record

    def measure_rival(self, case: Case, contender: Contender) -> Iterator[Record]:
        """In turns with the baseline, if that could be timed."""
        methods = self.baselines.get(case.label)
        return self.measure(case, contender, methods or EITHER, bool(methods))
