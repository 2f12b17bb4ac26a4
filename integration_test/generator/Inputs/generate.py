"""Runs random tensor programs on each of Raddle's routes, and checks the results."""

import argparse
import functools
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from program import Program, commas, joined
from recipe import MAKERS, Recipe, random_program
from shrink import Shrinker
from transforms.interpreter import complete
from transforms.transformed import STEPS, Transformed, draw_transformed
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
    add("--chip", choices=CHIPS, help="the chip to simulate, in place of a random one")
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
    add(
        "--transformed",
        action="store_true",
        help="apply a random schedule of upstream's transform dialect to each program",
    )
    add(
        "--emit",
        type=Path,
        metavar="FOLDER",
        help="write each program with its inputs and results, and run nothing",
    )
    add("--print", action="store_true", help="print the programs and run nothing")
    parser.add_argument(
        "--check", action="store_true", help="also test `raddle run --check`"
    )
    options = parser.parse_args()
    if options.transformed and (options.sparse or set(options.steps) - set(STEPS)):
        parser.error(f"--transformed takes only the steps {commas(sorted(set(STEPS)))}")
    return options


@dataclass
class Case:
    seed: int
    origin: Recipe | Transformed
    program: Program


def make_cases(options: argparse.Namespace, seeds: list[int]) -> list[Case]:
    if not options.transformed:
        return [
            Case(seed, *random_program(seed, options.sparse, options.steps))
            for seed in seeds
        ]
    drawings = [draw_transformed(seed, options.steps) for seed in seeds]
    origins = complete(f"{options.raddle}-opt", drawings)
    return [
        Case(seed, origin, origin.program)
        for seed, origin in zip(seeds, origins, strict=True)
    ]


def settings_for(options: argparse.Namespace, case: Case) -> list[Setting]:
    """The seeds of one batch share their chip, routes and order of warps."""
    rng = random.Random(f"chip {case.seed // BATCH}")
    chip, drawn_route = rng.choice(CHIPS), rng.choice(MIXED_ROUTES)
    chip = options.chip or chip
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

    folder = options.faults / f"{case.seed}-{setting.route}"
    if isinstance(case.origin, Transformed):
        shorter = itertools.islice(case.origin.beginnings(), options.shrink)
        least = next((each for each in shorter if fails(each.program)), case.origin)
        keep(least.program, folder, setting, failures[-1])
        least.write_schedule(folder)
        steps = "; ".join(least.steps)
    else:
        shrinker = Shrinker(case.origin, case.program, fails, options.shrink)
        keep(shrinker.shrink(), folder, setting, failures[-1])
        steps = commas([step.maker for step in shrinker.recipe.steps])
    report(folder, steps, failures[-1])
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


def run_cases(options: argparse.Namespace, cases: list[Case]) -> int:
    """Returns how many programs failed."""
    modules: dict[tuple[bool, Setting], list[Case]] = {}
    failed: set[int] = set()
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            # One TOSA op sends the whole module through upstream's folds.
            has_tosa = "tosa." in case.program.text
            for setting in settings_for(options, case):
                # A module with a schedule in it cannot be joined to another.
                if "transform.named_sequence" not in case.program.text:
                    modules.setdefault((has_tosa, setting), []).append(case)
                elif not passes(options, case, setting, Path(scratch)):
                    failed.add(case.seed)
        for (_, setting), members in modules.items():
            failed |= run_module(options, members, setting, Path(scratch))
    return len(failed)


def emit(options: argparse.Namespace, case: Case) -> None:
    for setting in settings_for(options, case):
        folder = options.emit / f"{case.seed}-{setting.route}"
        keep(case.program, folder, setting)
        if isinstance(case.origin, Transformed):
            case.origin.write_schedule(folder)


def run_batch(options: argparse.Namespace, seeds: list[int]) -> tuple[int, list[str]]:
    """Returns how many programs failed, and each program's distinct transforms."""
    cases = make_cases(options, seeds)
    origins = [case.origin for case in cases if isinstance(case.origin, Transformed)]
    steps = [step for origin in origins for step in set(origin.steps)]
    if not options.emit:
        return run_cases(options, cases), steps
    for case in cases:
        emit(options, case)
    return 0, steps


def main() -> int:
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    batches = [list(own) for _, own in itertools.groupby(seeds, lambda s: s // BATCH)]
    if options.print:
        for batch in batches:
            for case in make_cases(options, batch):
                print(f"// seed {case.seed}\n{case.program.text}// -----")
        return 0
    done = failed = 0
    histogram: Counter[str] = Counter()
    with multiprocessing.Pool(options.jobs) as pool:
        counts = pool.imap(functools.partial(run_batch, options), batches)
        for batch, (count, steps) in zip(batches, counts, strict=True):
            histogram.update(steps)
            done, failed = done + len(batch), failed + count
            if done % 100 < len(batch) and done < len(seeds):
                print(f"{done} so far, {failed} failed", file=sys.stderr, flush=True)
    for step, count in sorted(histogram.items()):
        print(f"{count:7} {step}")
    outcome = "written" if options.emit else f"{failed} failed"
    print(f"{len(seeds)} programs, {outcome}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
