"""Tables and a plot of time.csv and sweep.csv, however far their runs have come."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import models
import records
import targets
from deadline import Verdict
from report import Row, format_plot, format_table
from targets import PEERS, RADDLE

Line = dict[str, str]

NOTE = (
    "Raddle's time is a median in microseconds, with a cold L2. Under each peer is its "
    "time over Raddle's, in its best way, with the two taking turns: above 1 favours "
    "Raddle. Only right results count."
)
SWEEP_NOTE = (
    "The tuned time takes the best candidate of each kernel. The target is 0.9."
)
REHEARSAL_NOTE = "It gives no GPU time and no verdict on a target."
# What a rehearsal may show of each table.
TIMELESS = ("Program", "Verdict", "Error over bound", "Routes", "Instructions")


def get_label(line: Line) -> str:
    return f"{line['program']} {line['sizes']}"


def format_heading(lines: list[Line], note: str) -> str:
    return f"On {lines[-1]['device']}, as {lines[-1]['chip']}. {note}\n"


def is_timed(line: Line) -> bool:
    return line["verdict"] in (Verdict.PASSED, records.OFF_PATH)


@dataclass
class Result:
    """The last line of Raddle for one case, and of each way of each peer."""

    ours: Line = field(default_factory=dict)
    ways: dict[tuple[str, str], Line] = field(default_factory=dict)

    @property
    def speeds(self) -> dict[str, float]:
        best: dict[str, float] = {}
        for (who, _), line in self.ways.items():
            if is_timed(self.ours) and is_timed(line):
                ratio = float(line["time_us"]) / float(line["baseline_us"])
                best[who] = min(ratio, best.get(who, ratio))
        return best

    def is_just_under(self, other: "Result") -> bool:
        ours, theirs = self.ours["sizes"], other.ours["sizes"]
        if (
            self.ours["program"] != other.ours["program"]
            or " " in ours
            or ours == theirs
        ):
            return False
        pairs = zip(ours.split("x"), theirs.split("x"), strict=True)
        return all(
            0.97 * int(large) < int(small) <= int(large) for small, large in pairs
        )


def gather(lines: list[Line]) -> dict[str, Result]:
    """By label, with each program's cases together."""
    programs = [line["program"] for line in lines]
    results: dict[str, Result] = {}
    for line in sorted(lines, key=lambda line: programs.index(line["program"])):
        if line["verdict"] == Verdict.NOT_REACHED:
            continue
        result = results.setdefault(get_label(line), Result())
        if line["who"] == RADDLE:
            result.ours = line
        else:
            result.ways[line["who"], line["way"]] = line
    return results


def format_row(label: str, result: Result, results: dict[str, Result]) -> Row:
    ours, speeds = result.ours, result.speeds
    row = {"Program": label, "Verdict": ours["verdict"]}
    row["Error over bound"] = f"{float(ours['error']):.2f}" if ours["error"] else ""
    row |= {"Routes": ours["routes"], "Instructions": ours["instructions"]}
    if not is_timed(ours):
        return row
    time, flops, size = (float(ours[name]) for name in ("time_us", "flops", "bytes"))
    row[RADDLE] = f"{time:.1f}" + " by calls" * (ours["method"] != "graph")
    rate = (
        f"{flops / time / 1e6:.0f} TFLOP/s"
        if flops
        else f"{size / time / 1e3:.0f} GB/s"
    )
    row["Rate"] = rate if size else ""
    row |= {who: f"{speeds[who]:.2f}" if who in speeds else "" for who in PEERS}
    for other in results.values():
        if is_timed(other.ours) and result.is_just_under(other):
            row["Round size"] = f"{float(other.ours['time_us']) / time:.2f}"
    return row


def format_times(lines: list[Line], is_rehearsal: bool) -> str:
    results = gather(lines)
    rows = [format_row(label, result, results) for label, result in results.items()]
    note = (
        f"{NOTE} A call with next to no work takes {float(lines[-1]['empty_us']):.1f}."
    )
    if is_rehearsal:
        rows = [{name: row[name] for name in TIMELESS} for row in rows]
        note = REHEARSAL_NOTE
    faults = [
        f"- {get_label(line)}, {line['who']} {line['way']}".strip()
        + f": {line['verdict']} {line['note']}".rstrip()
        + "\n"
        for line in lines
        if line["verdict"] not in records.HARMLESS
    ]
    return "\n".join(
        filter(None, [format_heading(lines, note), format_table(rows), "".join(faults)])
    )


def format_targets(lines: list[Line], is_rehearsal: bool) -> str:
    speeds = {label: result.speeds for label, result in gather(lines).items()}
    table = format_table(targets.summarise(speeds))
    return (
        ""
        if is_rehearsal or not table
        else f"The peer's time over Raddle's.\n\n{table}"
    )


def draw(lines: list[Line]) -> str:
    times = {}
    for label, result in gather(lines).items():
        if is_timed(result.ours):
            ratios = {RADDLE: 1} | result.speeds
            times[label] = {
                who: r * float(result.ours["time_us"]) for who, r in ratios.items()
            }
    return format_plot(lines[-1]["device"], times)


def format_gains(lines: list[Line], is_rehearsal: bool) -> str:
    cases = defaultdict(list)
    for line in lines:
        cases[get_label(line)].append(line)
    rows = []
    for label, own in cases.items():
        # The share of the untuned time that each kernel's best candidate saves.
        saved: dict[str, float] = defaultdict(float)
        for line in own:
            if is_timed(line) and line["baseline_us"]:
                share = 1 - float(line["time_us"]) / float(line["baseline_us"])
                saved[line["kernel"]] = max(saved[line["kernel"]], share)
        row = {"Program": label, "Passed": str(sum(map(is_timed, own)))}
        row["Failed"] = str(
            sum(line["verdict"] not in records.HARMLESS for line in own)
        )
        row["Routes"] = ", ".join(sorted({x["route"] for x in own if is_timed(x)}))
        gain = {
            "Tuned time over untuned": f"{1 - sum(saved.values()):.2f}" if saved else ""
        }
        rows.append(row if is_rehearsal else row | gain)
    heading = format_heading(lines, REHEARSAL_NOTE if is_rehearsal else SWEEP_NOTE)
    return f"{heading}\n{format_table(rows)}"


def format_file(file: Path, *writers: Callable[[list[Line], bool], str]) -> str:
    """Runs on several machines may share a file, but no table."""
    lines, is_rehearsal = records.read(file)
    machines = defaultdict(list)
    for line in lines:
        machines[line["device"], line["chip"]].append(line)
    parts = [write(own, is_rehearsal) for own in machines.values() for write in writers]
    return "\n".join(filter(None, parts)) or "Nothing was measured.\n"


def format_race(file: Path) -> str:
    return format_file(file, format_times, format_targets)


def format_sweep(file: Path) -> str:
    return format_file(file, format_gains)


def format_folder(folder: Path) -> str:
    files = {
        folder / "time.csv": format_race,
        folder / models.FILE_NAME: models.format_file,
        folder / "sweep.csv": format_sweep,
    }
    return "\n".join(write(file) for file, write in files.items() if file.exists())


def write_files(file: Path) -> None:
    lines, is_rehearsal = records.read(file)
    if lines and not is_rehearsal:
        for name, text in [
            ("times.md", format_times(lines, False)),
            ("targets.md", format_targets(lines, False)),
            ("times.svg", draw(lines)),
        ]:
            file.with_name(name).write_text(text, encoding="utf-8")
