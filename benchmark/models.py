"""Times models under torch.compile, and JAX programs, with Raddle and with the default compiler.

Their weights are random, so no network is needed. Each measurement is a line of models.csv.
"""

import importlib.util
from collections.abc import Collection
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import records
from deadline import Deadline, Verdict, Worker
from records import Record, Records
from report import Row, format_table
from targets import COMPILED, JITTED, MODEL_TARGETS, RADDLE

FILE_NAME = "models.csv"
COLUMNS = ["device", "model", "batch", "way", "who", "verdict", "time_us", "note"]
SECONDS = 180
NOTE = (
    "Whole calls, host code included, in microseconds. The ratio is the peer's time "
    "over Raddle's."
)

REDUCE_OVERHEAD = "reduce-overhead"
# The caller captures the whole step, so that no host code is left.
ONE_GRAPH = "one graph"
LLAMA_BATCHES = {"llama_decoding": 1, "llama_training": 4}
PUBLISHED = ["resnet18", "all-MiniLM-L6-v2", "distilgpt2"]
# Functions of jax_programs.py, which only a worker may import.
JAX_PROGRAMS = [
    "mlp_gradient",
    "stencil",
    "adam",
    "attention",
    "n_body",
    "scatter_add",
    "cumsum",
    "sort",
]


class Group(NamedTuple):
    needs: list[str]
    # It has `measure`.
    module: str
    peer: str


GROUPS = {
    "llama": Group(["torch", "transformers"], "torch_models", COMPILED),
    "jax": Group(["jax"], "jax_models", JITTED),
    "published": Group(["timm", "transformers"], "torch_models", COMPILED),
}


class Entry(NamedTuple):
    group: str
    model: str
    batch: str = ""
    way: str = ""


def list_entries(is_rehearsal: bool) -> list[Entry]:
    """The most informative come first."""

    def list_steps(way: str) -> list[Entry]:
        return [Entry("llama", x, str(n), way) for x, n in LLAMA_BATCHES.items()]

    entries = list_steps(REDUCE_OVERHEAD)
    entries += [Entry("jax", name) for name in JAX_PROGRAMS]
    for batch in ["1"] if is_rehearsal else ["32", "1"]:
        entries += [Entry("published", name, batch) for name in PUBLISHED]
    return entries + list_steps(ONE_GRAPH)


def measure(entry: Entry, who: str, is_rehearsal: bool) -> Record:
    module = importlib.import_module(GROUPS[entry.group].module)
    record: Record = module.measure(entry, who, is_rehearsal)
    return record


def format_file(file: Path) -> str:
    lines, is_rehearsal = records.read(file)
    rows: dict[tuple[str, ...], Row] = {}
    for line in lines:
        row = {name.title(): line[name] for name in ("model", "batch", "way")}
        row = rows.setdefault(tuple(row.values()), row | {RADDLE: "", "Peer": ""})
        is_timed = line["verdict"] == Verdict.PASSED and not is_rehearsal
        cell = f"{float(line['time_us']):.1f}" if is_timed else line["verdict"]
        if line["who"] == RADDLE:
            row[RADDLE] = cell
        else:
            row |= {"Peer": line["who"], "The peer's": cell}
    for row in rows.values():
        ours, theirs = row[RADDLE], row.get("The peer's", "")
        if ours[:1].isdigit() and theirs[:1].isdigit():
            row["Ratio"] = f"{float(theirs) / float(ours):.2f}"
            row["Target"] = f"{MODEL_TARGETS[row['Peer']]:.2f}"
    note = "A REHEARSAL of the models, with no times." if is_rehearsal else NOTE
    remarks = "".join(
        f"- {line['model']} {line['way']}".strip()
        + f", {line['who']}: {line['note']}\n"
        for line in lines
        if line["note"]
    )
    parts = [f"{note}\n", format_table(list(rows.values())), remarks]
    return "\n".join(filter(None, parts))


def report_lack(subject: str, needs: list[str]) -> bool:
    """Whether a package is absent."""
    if absent := [x for x in needs if not importlib.util.find_spec(x)]:
        print(f"Unmeasured, for lack of {' and '.join(absent)}: {subject}.")
    return bool(absent)


def time_models(
    groups: Collection[str], output: Path, deadline: Deadline, is_rehearsal: bool
) -> bool:
    groups = [x for x in groups if not report_lack(x, GROUPS[x].needs)]
    entries = [x for x in list_entries(is_rehearsal) if x.group in groups]
    if not entries:
        return True
    file = Records(output / FILE_NAME, COLUMNS, is_rehearsal)
    passed = True
    # Each framework keeps the GPU's memory until its process ends.
    for _, run in groupby(entries, lambda entry: GROUPS[entry.group].module):
        with Worker(measure, deadline) as worker:
            for entry in run:
                for who in RADDLE, GROUPS[entry.group].peer:
                    outcome = worker.call(entry, who, is_rehearsal, limit=SECONDS)
                    record = outcome.value or records.record_failure(outcome)
                    names = {"model": entry.model, "batch": entry.batch}
                    file.add(names | {"way": entry.way, "who": who} | record)
                    if who == RADDLE or is_rehearsal:
                        passed &= record["verdict"] in records.HARMLESS
    print(format_file(file.file))
    return passed
