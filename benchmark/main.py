"""Measures Raddle beside its peers, and checks every result.

With a GPU: times beside PyTorch (cuBLAS, cuDNN), torch.compile and Triton, as a
table and a plot. Without one: counters, registers, spills and compile times
beside Triton's. Then the speed of the tools.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import sweep
import targets
import without_gpu
from raddle_tool import PREFIX
from report import Row, format_plot, format_table
from workloads import Case, list_cases

# Measurements that need a process of their own, and print Markdown. Each comes
# with the file of the build that it needs, since the archive lacks some.
SCRIPTS = {
    "calls": ("call_time.py", "python/raddle"),
    "models": ("models.py", "python/raddle"),
    "runner": ("runner.py", "bin/raddle-runner"),
    "sparse": ("sparse.py", "bin/raddle"),
    "simulator": ("simulator_speed.py", "lib/libraddle_sim.so"),
}


def has_gpu() -> bool:
    try:
        return not ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return False


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(case.name for case in list_cases(on_gpu=False)))
    names += [name for name, (_, file) in SCRIPTS.items() if (PREFIX / file).exists()]
    parser = argparse.ArgumentParser(
        prog="benchmark/run",
        description=__doc__,
        epilog="example: benchmark/run --device sim softmax matmul",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("programs", nargs="*", help=f"any of {', '.join(names)} (default: all)")
    add("--device", choices=["auto", "gpu", "sim"], default="auto")
    add("--arch", default="sm_90a", help="the simulated chip (default: %(default)s)")
    add("--output", type=Path, default=PREFIX / "results", help="default: %(default)s")
    add("--sweep", action="store_true", help="time the tuner's candidates instead")
    add("--seconds", type=int, default=540, help="for the sweep (default: %(default)s)")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(names):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    options.programs = options.programs or names
    if options.device == "auto":
        options.device = "gpu" if has_gpu() else "sim"
    elif options.device == "gpu" and not has_gpu():
        parser.exit(1, "error: --device gpu, but the CUDA driver finds no GPU\n")
    if options.sweep and options.device != "gpu":
        parser.exit(1, "error: --sweep needs a GPU\n")
    return options


def measure_all(
    cases: list[Case], measure: Callable[[Case], Row], heading: str, file: Path
) -> bool:
    """Rewrites the table after each case, so that a run cut short loses nothing."""
    rows: list[Row] = []
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.label}", file=sys.stderr)
        try:
            rows.append({"Program": case.label} | measure(case))
        except Exception as error:  # One fault must not cost the other cases.
            print(f"error: {case.label}: {error}", file=sys.stderr)
            rows.append({"Program": case.label, "Failed": "yes"})
        file.write_text(f"{heading}\n\n{format_table(rows)}", encoding="utf-8")
    print(file.read_text(encoding="utf-8"))
    return not any("Failed" in row for row in rows)


def measure_cases(
    cases: list[Case], options: argparse.Namespace, scratch: Path
) -> bool:
    output = options.output
    if options.sweep:
        search = sweep.Sweep(len(cases), options.seconds, scratch, output)
        return measure_all(cases, search.measure, sweep.NOTE, output / "sweep.md")
    if options.device == "sim":
        comparison = without_gpu.Comparison(options.arch, scratch, output)
        heading = f"Simulated {options.arch}. {without_gpu.NOTE}"
        return measure_all(cases, comparison.measure, heading, output / "counters.md")

    import on_gpu  # Only this needs PyTorch.

    race = on_gpu.Race(scratch)
    passed = measure_all(
        cases, race.measure, f"{race.name}. {on_gpu.NOTE}", output / "times.md"
    )
    (output / "times.svg").write_text(
        format_plot(race.name, race.times), encoding="utf-8"
    )
    if rows := targets.summarise(race.times):
        summary = f"{race.name}. The peer's time over Raddle's.\n\n{format_table(rows)}"
        (output / "targets.md").write_text(summary, encoding="utf-8")
        print(summary)
    return passed


def run_script(name: str, output: Path) -> bool:
    script = Path(__file__).with_name(SCRIPTS[name][0])
    done = subprocess.run([sys.executable, script], stdout=subprocess.PIPE)
    (output / f"{name}.md").write_bytes(done.stdout)
    print(done.stdout.decode())
    return done.returncode == 0


def main() -> int:
    options = parse_arguments()
    cases = list_cases(on_gpu=options.device == "gpu")
    cases = [case for case in cases if case.name in options.programs]
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        passed = [not cases or measure_cases(cases, options, Path(scratch))]
    if not options.sweep:
        passed += [
            run_script(name, options.output)
            for name in SCRIPTS
            if name in options.programs
        ]
    print(f"The results are in {options.output}", file=sys.stderr)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
