"""The cases of `on-gpu test`, with the most informative first."""

import itertools
import re
import sys
from collections.abc import Iterable, Iterator

from .lit_cases import SUITE, list_lit_cases
from .machine import PREFIX, Gpu, explain_lack
from .sanitizer import TOOLS, sanitize
from .session import Case

# A function for each route, with its inputs.
SAMPLE = SUITE / "Kernels/Inputs/ragged.mlir"
ENTRIES = {
    "aligned": ["random"] * 3,
    "attention": ["random"] * 3,
    "conv": ["random"] * 3,
    "reductions": ["random"] * 2,
    "skinny": ["random:5x2056", "random", "random:5x136"],
    "odd": ["random"] * 6,
    "maps": ["random", "random:4099"],
}
# These start first, in this order. The other folders follow.
FOLDERS = [
    "Python/frameworks",
    "Kernels/",
    "PyTorch/",
    "Library/",
    "Runner/",
    "Host/",
    "Sparse/",
]
GENERATOR_BATCHES = 24


def call_raddle(command: str, entry: str, arch: str, *options: str) -> list[str]:
    inputs = [f"--input={value}" for value in ENTRIES[entry]]
    program = [str(SAMPLE), f"--entry={entry}", f"--arch={arch}"]
    return ["raddle", command, *program, *inputs, "--check", *options]


def list_archs(gpu: Gpu) -> list[str]:
    """Hopper also runs the kernels that have no wgmma or TMA."""
    return list(dict.fromkeys([gpu.arch, gpu.arch.removesuffix("a")]))


def list_candidates(gpu: Gpu) -> Iterator[Case]:
    for arch, entry in itertools.product(list_archs(gpu), ENTRIES):
        command = call_raddle("tune", entry, arch, "--verify")
        yield Case(f"candidates {entry} {arch}", command, summary=r"\d+ right, .*")


def list_sanitized(gpu: Gpu) -> Iterator[Case]:
    for entry, tool in itertools.product(ENTRIES, TOOLS):
        # initcheck may not see what TMA stores.
        arch = list_archs(gpu)[-1 if tool == "initcheck" else 0]
        yield sanitize(tool, f"{entry} {arch}", call_raddle("run", entry, arch))


def list_comparisons() -> Iterator[Case]:
    compare = [sys.executable, str(SUITE / "sim/compare.py")]
    compare.append(f"--simulator={PREFIX / 'lib/libraddle_sim.so'}")
    for test in sorted(SUITE.glob("sim/conformance/*.py")):
        needs = ", ".join(re.findall(r"REQUIRES: (.*)", test.read_text()))
        yield Case(
            f"bit for bit {test.stem}",
            [*compare, str(test)],
            skip=explain_lack(*re.findall(r"\w+", needs)),
            summary=r"^\d+ of \d+ checks differ.*",
        )


def list_generated(gpu: Gpu) -> Iterator[Case]:
    generate = [sys.executable, str(SUITE / "generator/Inputs/generate.py")]
    generate += ["--device=gpu", f"--arch={gpu.arch}", "--shrink=0"]
    count = 4 if gpu.is_simulator else 20
    for batch in range(GENERATOR_BATCHES):
        options = ["--sparse"] * (batch % 4 == 1)
        options += [f"--seed={batch * count}", f"--count={count}"]
        yield Case(
            f"generator {' '.join(options)}",
            generate + options,
            skip=explain_lack("scipy") if "--sparse" in options else "",
            summary=r"^\d+ programs, .*",
        )


def rank(case: Case) -> int:
    found = (at for at, start in enumerate(FOLDERS) if case.name.startswith(start))
    return next(found, len(FOLDERS))


def interleave(*kinds: Iterable[Case]) -> list[Case]:
    """Takes a case of each kind in turn, so that a short run has some of each."""
    return [case for turn in itertools.zip_longest(*kinds) for case in turn if case]


def list_cases(gpu: Gpu) -> list[Case]:
    tests = sorted(list_lit_cases(), key=rank)
    comparisons = list(list_comparisons())
    candidates = list(list_candidates(gpu))
    sanitized = list(list_sanitized(gpu))
    generated = list(list_generated(gpu))
    if gpu.is_simulator:
        quick = [case for case in comparisons if case.name.endswith("hopper")]
        for case in *comparisons, *candidates[1:], *generated[2:]:
            if case not in quick:
                case.skip = "a rehearsal runs only a few cases of its kind"
    # What is left of the long kinds fills the time that remains.
    first = interleave(tests, comparisons, candidates, sanitized[:12], generated[:2])
    return first + interleave(sanitized[12:], generated[2:])
