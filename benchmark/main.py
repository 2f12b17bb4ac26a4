"""Measures Raddle beside its peers, and checks every result.

With a GPU: times beside PyTorch (cuBLAS, cuDNN, cuSPARSE), torch.compile and Triton,
as tables and a plot. Without one: counters, registers, spills and compile times beside
Triton's. Then the speed of the tools.

A first word runs one part alone, within a deadline:
  time      appends times beside the peers to time.csv, and the models' to models.csv
  sweep     appends the times of the tuner's candidates to sweep.csv
  summary   prints the tables of those files in --output, even while they grow
"""

import argparse
import subprocess
import sys
import time
from math import inf
from pathlib import Path

import models
import summary
from case import Case
from deadline import Deadline, Verdict, exit_on_termination
from raddle_tool import PREFIX

START = time.monotonic()
PARTS = ("time", "sweep", "summary")
DEFAULT_DEADLINE = 540
MODELS = "models"
# Of a deadline, what the kernels leave to the models.
MODELS_SHARE = 0.4
# Measurements that need a process of their own, and print Markdown. Each comes
# with the file of the build that it needs, since the archive lacks some.
SCRIPTS = {
    "calls": ("call_time.py", "python/raddle"),
    "compile": ("compile_time.py", "python/raddle"),
    "model_floors": ("model_floors.py", "python/raddle"),
    "runner": ("runner.py", "bin/raddle-runner"),
    "scheduled": ("scheduled.py", "bin/raddle-runner"),
    "sparse": ("sparse.py", "bin/raddle"),
    "simulator": ("simulator_speed.py", "lib/libraddle_sim.so"),
}


def has_gpu() -> bool:
    """It asks another process, since a started driver does not survive a fork."""
    probe = "import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return (
        Deadline(inf).run([sys.executable, "-c", probe], 60).verdict == Verdict.PASSED
    )


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benchmark/run",
        description=__doc__,
        epilog="example: benchmark/run --device sim softmax matmul",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="a part, then programs or families (default: all)")
    add("--device", choices=["auto", "gpu", "sim"], default="auto")
    add("--arch", default="sm_90a", help="the simulated chip (default: %(default)s)")
    add("--output", type=Path, default=PREFIX / "results", help="default: %(default)s")
    add("--sweep", action="store_true", help="the same as the part `sweep`")
    seconds = f"seconds (default: {DEFAULT_DEADLINE} for a part, else none)"
    add("--deadline", type=float, help=seconds)
    add(
        "--rehearse", action="store_true", help="run a part with no GPU, at small sizes"
    )
    return parser


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds `part`, and `is_timed`: whether kernels are timed, or else counted."""
    options = parser.parse_intermixed_args()
    options.part = "sweep" if options.sweep else None
    if options.names and options.names[0] in PARTS:
        options.part = options.names.pop(0)
    if options.deadline is None:
        options.deadline = DEFAULT_DEADLINE if options.part else inf
    if options.rehearse and not options.part:
        parser.error("--rehearse needs the part `time` or `sweep`")
    if options.part != "summary":
        options.is_timed = options.rehearse or (options.device != "sim" and has_gpu())
        if not options.is_timed and (options.part or options.device == "gpu"):
            parser.exit(1, f"error: {options.part or '--device gpu'} needs a GPU\n")
    return options


def select(
    parser: argparse.ArgumentParser, options: argparse.Namespace
) -> tuple[list[list[Case]], list[str]]:
    """The cases of each program that was asked for, and the scripts and models."""
    import catalogue  # It needs Triton, which a summary does not.

    programs = catalogue.list_counted()
    if options.is_timed:
        programs = catalogue.list_timed(options.rehearse)
    scripts = [name for name, (_, file) in SCRIPTS.items() if (PREFIX / file).exists()]
    scripts = [] if options.part else scripts
    if options.is_timed and options.part != "sweep":
        scripts += [MODELS, *models.GROUPS]
    known = [name for first, *_ in programs for name in (first.family, first.name)]
    known = list(dict.fromkeys(known + scripts))
    wanted = set(options.names or known)
    if unknown := ", ".join(sorted(wanted - set(known))):
        parser.error(f"no such program here: {unknown}; there are {', '.join(known)}")
    programs = [
        cases for cases in programs if wanted & {cases[0].family, cases[0].name}
    ]
    return programs, [name for name in scripts if name in wanted]


def measure(
    programs: list[list[Case]], groups: list[str], options: argparse.Namespace
) -> bool:
    if not options.is_timed:
        from without_gpu import count_all

        return count_all(sum(programs, []), options.arch, options.output)
    sys.path.insert(1, str(PREFIX / "python"))
    from processes import run_part, set_environment

    times = options.output / "time.csv"
    if programs and not options.part:
        times.unlink(missing_ok=True)
    deadline = Deadline(options.deadline - (time.monotonic() - START))
    part = options.part or "time"
    passed = True
    if programs:
        own = Deadline(deadline.left * (1 - MODELS_SHARE * bool(groups)))
        passed = run_part(part, programs, options.output, own, options.rehearse)
    if programs and not options.part:
        summary.write_files(times)
    if groups:
        with set_environment(options.rehearse):
            passed &= models.time_models(
                groups, options.output, deadline, options.rehearse
            )
    return passed


def run_script(name: str, output: Path) -> bool:
    script = Path(__file__).with_name(SCRIPTS[name][0])
    done = subprocess.run([sys.executable, script], stdout=subprocess.PIPE)
    (output / f"{name}.md").write_bytes(done.stdout)
    print(done.stdout.decode())
    return done.returncode == 0


def main() -> int:
    exit_on_termination()
    parser = create_parser()
    options = parse_arguments(parser)
    if options.part == "summary":
        if not (text := summary.format_folder(options.output)):
            parser.error(f"{options.output} has neither time.csv nor sweep.csv")
        print(text, end="")
        return 0
    programs, scripts = select(parser, options)
    options.output.mkdir(parents=True, exist_ok=True)
    groups = [name for name in models.GROUPS if {name, MODELS} & set(scripts)]
    passed = [not (programs or groups) or measure(programs, groups, options)]
    passed += [run_script(name, options.output) for name in scripts if name in SCRIPTS]
    print(f"The results are in {options.output}", file=sys.stderr)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
