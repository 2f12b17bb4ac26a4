"""Times Raddle beside its peers, with one line in time.csv for each measurement."""

from collections import Counter
from typing import Any

import summary
from builds import Build, build_raddle
from case import Case
from contenders import Contender, enter_raddle, list_quick_peers, list_slow_peers
from deadline import Verdict
from floors import find_floor, format_floors
from part import Part, order_by_breadth
from records import HARMLESS, OFF_PATH, Record, record_failure
from targets import RADDLE


def describe_build(build: Build) -> Record:
    routes = Counter(build.routes).most_common()
    return {
        "routes": ", ".join(f"{count} {route}" for route, count in routes),
        "instructions": ", ".join(build.instructions),
    }


class Race(Part):
    file_name = "time.csv"
    own_columns = ["who", "way", "routes", "instructions"]

    def add(self, case: Case, contender: Contender, record: Record) -> None:
        self.write(case, {"who": contender.who, "way": contender.way} | record)
        # A peer's failure is not Raddle's, but a rehearsal is there to find it.
        if contender.who == RADDLE or self.is_rehearsal:
            self.faults += record["verdict"] not in HARMLESS
        words = [f"{case.label}, {contender.who} {contender.way}".strip() + ":"]
        words += [record["verdict"], record.get("note", "")]
        if "time_us" in record and not self.is_rehearsal:
            words.append(f"{record['time_us']:.1f} us")
        if record["verdict"] != Verdict.NOT_REACHED:
            print(*filter(None, words), flush=True)

    def time_raddle(self, case: Case, job: Any) -> None:
        ours = enter_raddle(case.program())
        built = self.builders.wait(job)
        if built.verdict != Verdict.PASSED:
            self.add(case, ours, record_failure(built))
            return
        needs_wgmma = case.needs_wgmma and self.machine["chip"] == "sm_90a"
        is_off_path = needs_wgmma and not built.value.is_on_wgmma
        for record in self.session.measure_baseline(case):
            if is_off_path and record["verdict"] == Verdict.PASSED:
                record["verdict"] = OFF_PATH
            self.add(case, ours, record | describe_build(built.value))
            if record["verdict"] in (Verdict.PASSED, OFF_PATH):
                self.times[case.label] = record["time_us"]

    def report_floors(self, cases: list[Case]) -> None:
        """Comes last, since the simulator would disturb the times."""
        jobs = {
            case.label: self.builders.submit(
                find_floor,
                case.program(),
                list(case.inputs.values()),
                self.machine["chip"],
                case.index_limits,
                case.given_by_number,
            )
            for case in cases
            # A sparse case's floor depends on a pattern that only the GPU holds.
            if case.label in self.times and not case.pattern
        }
        outcomes = {label: self.builders.wait(job) for label, job in jobs.items()}
        floors = {
            label: outcome.value["floor_us"]
            for label, outcome in outcomes.items()
            if outcome.verdict == Verdict.PASSED
        }
        if self.is_rehearsal:
            print(f"{len(floors)} floors were found, and have no times to meet.")
            self.faults += sum(o.verdict not in HARMLESS for o in outcomes.values())
            return
        text = format_floors(floors, self.times)
        self.records.file.with_name("floors.md").write_text(text, encoding="utf-8")
        print(text)

    def time_peer(self, case: Case, peer: Contender, job: Any = None) -> None:
        if case.label not in self.session.baselines:
            return
        if job and (built := self.builders.wait(job)).verdict != Verdict.PASSED:
            self.add(case, peer, record_failure(built))
            return
        for record in self.session.measure_rival(case, peer):
            self.add(case, peer, record)

    def run(self, programs: list[list[Case]]) -> bool:
        """The peers that must compile come last."""
        self.times: dict[str, float] = {}
        cases = order_by_breadth(programs)
        submit = self.builders.submit
        jobs = [submit(build_raddle, case.program(), case.entry) for case in cases]
        self.machine = self.session.describe()
        if self.is_rehearsal:
            for case in cases:
                del case.tunings[1:]
        slow = [
            (case, peer, submit(*peer.job) if peer.job else None)
            for case in cases
            for peer in list_slow_peers(case, self.machine["chip"])
        ]
        for case, job in zip(cases, jobs, strict=True):
            self.time_raddle(case, job)
            for peer in list_quick_peers(case):
                self.time_peer(case, peer)
        for entry in slow:
            self.time_peer(*entry)
        print(f"\n{summary.format_race(self.records.file)}\n{self.records.count()}")
        self.report_floors(cases)
        return bool(self.session.baselines) and not self.faults
