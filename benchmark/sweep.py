"""Times the tuner's candidates, with one line in sweep.csv for each.

A candidate is the whole program with one kernel's schedule changed. It is checked and
timed as any contender is, in turns with the untuned program.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import summary
from builds import Build, build_raddle, list_candidates
from case import Case
from contenders import enter_raddle
from deadline import Outcome, Verdict
from explanation import FIGURES, SCHEDULE_DEFAULTS, read_schedule
from part import Part, order_by_breadth
from records import HARMLESS, Record, record_failure

# Each pass takes these ranks of every kernel. It pays once for a case's reference.
PASSES = [range(1, 4), range(4, 9), range(9, 17), range(17, 1000)]
REHEARSED_PASSES = [range(1, 3), range(3, 4)]
REHEARSED = ["matmul", "attention", "conv", "resnet18", "matmul_dynamic", "softmax"]


@dataclass
class Candidate:
    case: Case
    kernel: str
    schedule: str
    text: str
    columns: Record
    job: Any = None


def set_schedule(text: str, chip: str, key: str, schedule: str) -> str:
    """Writes the attribute in which a tuning file's schedules reach their kernels.

    It is internal, and so is taken only in a module that is marked as staged.
    """
    aliases = re.match(r"(?s).*?(?=^func\.func)", text, re.MULTILINE)
    assert aliases
    attribute = f'raddle.staged, raddle.tuning.{chip} = {{"{key}" = {schedule}}}'
    return (
        f"{aliases[0]}module attributes {{{attribute}}} {{\n{text[aliases.end() :]}}}\n"
    )


def survey(case: Case) -> tuple[Build, dict[str, tuple[str, str, list[str]]]]:
    return build_raddle(case.program(), None, False), list_candidates(case.program())


def describe_launches(build: Build, candidate: Candidate) -> Record | None:
    """The figures are those of the launch that has the candidate's schedule, if any has."""
    kernel = next(k for k in build.kernels if k.name == candidate.kernel)
    if not (launch := kernel.find(candidate.schedule)):
        return None
    fields = read_schedule(launch.schedule)
    # A kernel with dynamic sizes has a second variant, for 64-bit positions.
    widths = [read_schedule(one.schedule)["index_bits"] for one in kernel.launches]
    return fields | launch.figures | {"launches": widths.count(fields["index_bits"])}


class Sweep(Part):
    file_name = "sweep.csv"
    own_columns = [
        *["kernels", "kernel", "key", "type", "calls", "rank", "heuristic"],
        *["route", *(f"tile_{dim}" for dim in range(5)), "warps", *SCHEDULE_DEFAULTS],
        *["launches", *FIGURES],
    ]

    def add(self, case: Case, record: Record) -> None:
        self.write(case, record)
        if record["verdict"] not in HARMLESS:
            self.faults += 1
            words = (record.get(name) for name in ("kernel", "rank", "verdict", "note"))
            print(f"{case.label}:", *filter(None, words), flush=True)

    def list_candidates(self, case: Case, surveyed: Outcome) -> list[Candidate]:
        if surveyed.verdict != Verdict.PASSED:
            self.add(case, record_failure(surveyed))
            return []
        build, listing = surveyed.value
        kernels = [kernel for kernel in build.kernels if kernel.name in listing]
        if self.is_rehearsal:  # One of each route.
            kernels = list({k.launches[0].route: k for k in kernels}.values())
        candidates = []
        for kernel in kernels:
            key, signature, schedules = listing[kernel.name]
            for rank, schedule in enumerate(schedules, 1):
                text = set_schedule(case.program(), self.machine["chip"], key, schedule)
                columns = read_schedule(schedule) | {
                    "kernels": sum(kernel.calls for kernel in build.kernels),
                    "kernel": kernel.name,
                    "key": key,
                    "type": signature,
                    "calls": kernel.calls,
                    "rank": rank,
                    "heuristic": "true" if kernel.find(schedule) else "false",
                }
                candidates.append(Candidate(case, kernel.name, schedule, text, columns))
        return sorted(candidates, key=lambda one: one.columns["rank"])

    def measure_untuned(self, case: Case) -> None:
        """It has a line of its own only if it fails."""
        for record in self.session.measure_baseline(case):
            if record["verdict"] not in HARMLESS:
                self.add(case, record)

    def measure(self, candidate: Candidate) -> None:
        case, built = candidate.case, self.builders.wait(candidate.job)
        launches = built.value and describe_launches(built.value, candidate)
        if built.value and not launches:
            built = Outcome(Verdict.FAILED, output="no launch has this schedule")
        if not launches:
            self.add(case, candidate.columns | record_failure(built))
            return
        columns = candidate.columns | launches
        tuned = enter_raddle(candidate.text, f"{columns['key']} {candidate.schedule}")
        for record in self.session.measure_rival(case, tuned):
            self.add(case, columns | record)

    def choose_cases(self, programs: list[list[Case]]) -> list[Case]:
        """A network takes long to compile, so it comes at one size."""
        programs = [p[:1] if p[0].family == "network" else p for p in programs]
        if self.is_rehearsal and len(programs) > len(REHEARSED):
            programs = [p for p in programs if p[0].name in REHEARSED]
        return [case for case in order_by_breadth(programs) if not case.pattern]

    def run(self, programs: list[list[Case]]) -> bool:
        cases = self.choose_cases(programs)
        jobs = [self.builders.submit(survey, case) for case in cases]
        self.machine = self.session.describe()
        candidates = [
            candidate
            for case, job in zip(cases, jobs, strict=True)
            for candidate in self.list_candidates(case, self.builders.wait(job))
        ]
        passes = REHEARSED_PASSES if self.is_rehearsal else PASSES
        queue = [
            c for ranks in passes for c in candidates if c.columns["rank"] in ranks
        ]
        for candidate in queue:
            candidate.job = self.builders.submit(
                build_raddle, candidate.text, None, False
            )
        tried, begun = 0, set()
        for candidate in takewhile(lambda _: self.session.deadline.left, queue):
            if candidate.case.label not in begun:
                begun.add(candidate.case.label)
                self.measure_untuned(candidate.case)
            self.measure(candidate)
            if (tried := tried + 1) % 100 == 0:
                print(f"{tried} of {len(queue)} candidates", flush=True)
        print(f"\n{summary.format_sweep(self.records.file)}")
        print(f"{tried} of {len(queue)} candidates: {self.records.count()}")
        return Verdict.PASSED in self.records.verdicts and not self.faults
