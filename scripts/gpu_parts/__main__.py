"""Tests or times Raddle on this machine's GPU, and writes its results into DIR.

Without a GPU it rehearses: the simulator poses as one, and the sizes are small.
The exit status is 1 if anything failed.
"""

import argparse
import os
import sys
from pathlib import Path

from deadline import Deadline, exit_on_termination

from . import machine
from .cases import list_cases
from .session import Session

PARTS = {
    "test": "the tests, frameworks' arrays, conformance and compute-sanitizer",
    "time": "the benchmark, models and JAX programs beside their peers",
    "sweep": "the times of the tuner's candidates",
}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="on-gpu",
        usage="%(prog)s PART --output DIR [options] [WORD]...",
        description=__doc__,
        epilog="Words select the cases that run: for `test`, those whose names hold one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    parts = "; ".join(f"{name}: {text}" for name, text in PARTS.items())
    add("part", choices=PARTS, metavar="PART", help=parts)
    add("--output", type=Path, required=True, metavar="DIR")
    add("--deadline", type=float, default=540, metavar="SECONDS", help="default: 540")
    add("--rehearse", action="store_true", help="even if there is a GPU")
    options, words = parser.parse_known_args()
    flags = [word for word in words if word.startswith("-")]
    if flags and options.part == "test":
        parser.error(f"unrecognized arguments: {' '.join(flags)}")
    if not options.deadline > 0:
        parser.error("--deadline must be positive")
    return options, words


def run_tests(
    gpu: machine.Gpu, deadline: Deadline, output: Path, words: list[str]
) -> bool:
    cases = list_cases(gpu)
    for word in words:
        if not any(word in case.name for case in cases):
            raise machine.MachineError(f"no case has '{word}' in its name")
    if words:
        cases = [case for case in cases if any(word in case.name for word in words)]
    exit_on_termination()
    with (output / "test.txt").open("a", encoding="utf-8") as file:
        return Session(file, deadline, gpu.describe()).run(cases)


def main() -> int:
    options, words = parse_arguments()
    deadline = Deadline(options.deadline)
    options.output.mkdir(parents=True, exist_ok=True)
    gpu = machine.prepare(options.rehearse)
    if options.part == "test":
        return int(not run_tests(gpu, deadline, options.output, words))
    if lack := machine.explain_lack("numpy", "torch", "triton"):
        raise machine.MachineError(f"`{options.part}` {lack}")
    print(gpu.describe(), flush=True)
    command = [sys.executable, str(machine.ROOT / "benchmark/main.py"), options.part]
    command += [f"--output={options.output}", f"--deadline={deadline.left:.1f}"]
    os.execv(sys.executable, command + ["--rehearse"] * gpu.is_simulator + words)


try:
    sys.exit(main())
except (machine.MachineError, OSError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
