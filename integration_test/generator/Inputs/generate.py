"""Runs random tensor programs on both of Raddle's routes, and checks the results."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from program import Program
from recipe import build, random_recipe
from shrink import Shrinker
from trial import attempt, keep

CHIPS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first program's seed")
    add("--count", type=int, default=100, help="how many programs to run")
    add(
        "--raddle", default="raddle", help="the compiler: a command or an absolute path"
    )
    add("--route", choices=("both", "tiled", "plain"), default="both")
    add(
        "--device",
        choices=("sim", "gpu"),
        default="sim",
        help="sim takes a random chip",
    )
    add("--faults", type=Path, default=Path("faults"), help="the folder for failures")
    add(
        "--shrink",
        type=int,
        default=100,
        metavar="RUNS",
        help="runs to spend on shrinking",
    )
    add("--print", action="store_true", help="print the programs and run nothing")
    return parser.parse_args()


def passes(options: argparse.Namespace, seed: int, route: str, scratch: Path) -> bool:
    recipe = random_recipe(seed)
    program = build(recipe)
    assert program
    command = [options.raddle, "run", "--device", options.device]
    if options.device == "sim":
        command += ["--arch", random.Random(f"chip {seed}").choice(CHIPS)]
    if route == "plain":
        command.append("--plain")
    failure = attempt(program, scratch, command)
    if not failure:
        return True
    failures = [failure]

    def fails(candidate: Program) -> bool:
        other = attempt(candidate, scratch, command)
        if not other or other.kind != failures[0].kind:
            return False
        failures.append(other)
        return True

    program = Shrinker(recipe, program, fails, options.shrink).shrink()
    folder = options.faults / f"{seed}-{route}"
    keep(program, folder, command, failures[-1])
    print(f"seed {seed}, {route} route: {failure.kind} ({folder})", flush=True)
    return False


def main() -> int:
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    if options.print:
        for seed in seeds:
            program = build(random_recipe(seed))
            assert program
            print(f"// seed {seed}\n{program.text}// -----")
        return 0
    routes = ("tiled", "plain") if options.route == "both" else (options.route,)
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            failed += not all([passes(options, seed, r, Path(scratch)) for r in routes])
    print(f"{len(seeds)} programs, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
