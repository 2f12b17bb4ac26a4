"""A CSV file that is whole after each line."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any

from deadline import Outcome, Verdict

Record = dict[str, Any]

# Verdicts besides those of deadline.py.
WRONG = "wrong"
UNCHECKED = "unchecked"
UNAVAILABLE = "unavailable"
OFF_PATH = "off its tuned path"
HARMLESS = (Verdict.PASSED, Verdict.NOT_REACHED, UNAVAILABLE)

# A rehearsal's columns have other names, so that nobody takes them for a GPU's times.
ON_GPU, ON_HOST = "_us", "_on_host_not_gpu_us"


def record_failure(outcome: Outcome) -> Record:
    return {"verdict": outcome.verdict, "note": " ".join(outcome.output.split())[:500]}


class Records:
    """Adds to the file, if it has the same columns."""

    def __init__(self, file: Path, columns: list[str], is_rehearsal: bool) -> None:
        self.file, self.columns = file, columns
        self.verdicts: Counter[str] = Counter()
        header = ",".join(columns).replace(ON_GPU, ON_HOST if is_rehearsal else ON_GPU)
        if not file.exists() or not file.stat().st_size:
            file.write_text(header + "\n", encoding="utf-8")
        elif file.read_text(encoding="utf-8").partition("\n")[0] != header:
            raise SystemExit(f"error: {file} is of another kind of run; move it away")

    def add(self, record: Record) -> None:
        self.verdicts[record["verdict"]] += 1
        cells = {
            name: f"{value:.6g}" if isinstance(value, float) else value
            for name, value in record.items()
        }
        with self.file.open("a", encoding="utf-8", newline="") as stream:
            csv.DictWriter(stream, self.columns, lineterminator="\n").writerow(cells)

    def count(self) -> str:
        return ", ".join(f"{n} {verdict}" for verdict, n in self.verdicts.most_common())


def read(file: Path) -> tuple[list[dict[str, str]], bool]:
    """The lines, and whether they are a rehearsal's."""
    header, *lines = file.read_text(encoding="utf-8").split("\n")
    # The last is empty, or was cut short.
    reader = csv.DictReader([header.replace(ON_HOST, ON_GPU), *lines[:-1]])
    return list(reader), ON_HOST in header
