"""Runs random tensor programs on each of Raddle's routes, and checks the results."""

import argparse
import functools
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from program import Program, commas, joined
from recipe import MAKERS, Recipe, random_program
from shrink import Shrinker
from trial import Failure, Setting, attempt, keep

BATCH = 20
ROUTES = ("tiled", "plain", "drawn")
MIXED_ROUTES = ("tiled",) * 5 + ("drawn",) * 4 + ("plain",)
CHIPS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first program's seed")
    add("--count", type=int, default=100, help="how many programs to run")
    add(
        "--raddle", default="raddle", help="the compiler: a command or an absolute path"
    )
    add(
        "--route",
        choices=("all", "one", *ROUTES),
        default="all",
        help="one draws a route for each program",
    )
    add("-j", "--jobs", type=int, default=1, help="how many batches to run at once")
    add(
        "--steps",
        nargs="+",
        choices=MAKERS,
        default=(),
        metavar="STEP",
        help="make programs of these steps only",
    )
    add(
        "--device",
        choices=("sim", "gpu"),
        default="sim",
        help="sim takes a random chip",
    )
    add("--arch", default="sm_90a", help="the GPU's chip, for drawn schedules")
    add("--faults", type=Path, default=Path("faults"), help="the folder for failures")
    add(
        "--shrink",
        type=int,
        default=100,
        metavar="RUNS",
        help="runs to spend on shrinking",
    )
    add("--sparse", action="store_true", help="make programs of sparse tensors")
    add("--print", action="store_true", help="print the programs and run nothing")
    parser.add_argument(
        "--check", action="store_true", help="also test `raddle run --check`"
    )
    return parser.parse_args()


@dataclass
class Case:
    seed: int
    recipe: Recipe
    program: Program


def make_case(options: argparse.Namespace, seed: int) -> Case:
    return Case(seed, *random_program(seed, options.sparse, options.steps))


def settings_for(options: argparse.Namespace, case: Case) -> list[Setting]:
    """The seeds of one batch share their chip, routes and order of warps."""
    rng = random.Random(f"chip {case.seed // BATCH}")
    chip, drawn_route = rng.choice(CHIPS), rng.choice(MIXED_ROUTES)
    order = rng.choice((0, rng.randrange(1, 1000)))
    if options.device == "gpu" or "RADDLE_SIM_SEED" in os.environ:
        order = 0
    routes = {"all": ROUTES, "one": (drawn_route,)}.get(options.route, (options.route,))
    return [
        Setting(
            options.raddle,
            route,
            options.device,
            chip if options.device == "sim" else options.arch * (route == "drawn"),
            order,
            options.check and route == "tiled",
        )
        for route in routes
    ]


def report(folder: Path, steps: str, failure: Failure) -> None:
    print(f"{folder} ({steps}): {failure.kind}\n{failure.details[-1000:]}", flush=True)


def passes(
    options: argparse.Namespace, case: Case, setting: Setting, scratch: Path
) -> bool:
    failure = attempt(case.program, scratch, setting)
    if not failure:
        return True
    failures = [failure]

    def fails(candidate: Program) -> bool:
        other = attempt(candidate, scratch, setting)
        if not other or other.kind != failures[0].kind:
            return False
        failures.append(other)
        return True

    shrinker = Shrinker(case.recipe, case.program, fails, options.shrink)
    folder = options.faults / f"{case.seed}-{setting.route}"
    keep(shrinker.shrink(), folder, setting, failures[-1])
    report(folder, commas([step.maker for step in shrinker.recipe.steps]), failures[-1])
    return False


def run_module(
    options: argparse.Namespace, cases: list[Case], setting: Setting, scratch: Path
) -> set[int]:
    """Runs the programs together, then alone each that may have failed."""
    module = joined([case.program for case in cases])
    failure = attempt(module, scratch, setting)
    if not failure:
        return set()
    owners = [case for case in cases for _ in case.program.results]
    owners += [c for c in cases for _ in c.program.outputs[len(c.program.results) :]]
    seeds = {owners[output].seed for output in failure.wrong}
    suspects = [case for case in cases if case.seed in seeds or not seeds]
    guilty = {
        case.seed for case in suspects if not passes(options, case, setting, scratch)
    }
    # A result that was wrong counts, even if it is right without the other programs.
    if not guilty or seeds - guilty:
        folder = options.faults / f"{cases[0].seed}-to-{cases[-1].seed}-{setting.route}"
        keep(module, folder, setting, failure)
        report(folder, "only together", failure)
    return guilty | seeds or {case.seed for case in cases}


def run_batch(options: argparse.Namespace, seeds: list[int]) -> int:
    """Returns how many programs failed."""
    modules: dict[tuple[bool, Setting], list[Case]] = {}
    for seed in seeds:
        case = make_case(options, seed)
        # One TOSA op sends the whole module through upstream's folds.
        has_tosa = "tosa." in case.program.text
        for setting in settings_for(options, case):
            modules.setdefault((has_tosa, setting), []).append(case)
    failed: set[int] = set()
    with tempfile.TemporaryDirectory() as scratch:
        for (_, setting), cases in modules.items():
            failed |= run_module(options, cases, setting, Path(scratch))
    return len(failed)


def main() -> int:
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    if options.print:
        for seed in seeds:
            print(f"// seed {seed}\n{make_case(options, seed).program.text}// -----")
        return 0
    batches = [list(own) for _, own in itertools.groupby(seeds, lambda s: s // BATCH)]
    done = failed = 0
    with multiprocessing.Pool(options.jobs) as pool:
        counts = pool.imap(functools.partial(run_batch, options), batches)
        for batch, count in zip(batches, counts, strict=True):
            done, failed = done + len(batch), failed + count
            if done % 100 < len(batch) and done < len(seeds):
                print(f"{done} so far, {failed} failed", file=sys.stderr, flush=True)
    print(f"{len(seeds)} programs, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
