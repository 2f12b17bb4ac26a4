"""Measures Raddle beside its peers, and checks every result.

With a GPU: times beside PyTorch (cuBLAS, cuDNN), torch.compile and Triton, as a
table and a plot. Without one: counters, registers, spills and compile times
beside Triton's.
"""

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import without_gpu
from raddle_tool import PREFIX
from report import Row, format_plot, format_table
from workloads import Case, list_cases


def has_gpu() -> bool:
    try:
        return not ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return False


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(case.name for case in list_cases(on_gpu=False)))
    parser = argparse.ArgumentParser(
        prog="benchmark/run",
        description=__doc__,
        epilog="example: benchmark/run --device sim softmax matmul",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("programs", nargs="*", help=f"any of {', '.join(names)} (default: all)")
    add("--device", choices=["auto", "gpu", "sim"], default="auto")
    add("--arch", default="sm_80", help="the simulated chip (default: %(default)s)")
    add("--output", type=Path, default=PREFIX / "results", help="default: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(names):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    options.programs = options.programs or names
    if options.device == "auto":
        options.device = "gpu" if has_gpu() else "sim"
    elif options.device == "gpu" and not has_gpu():
        parser.exit(1, "error: --device gpu, but the CUDA driver finds no GPU\n")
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
    print(f"Wrote {file}", file=sys.stderr)
    return not any("Failed" in row for row in rows)


def main() -> int:
    options = parse_arguments()
    cases = list_cases(on_gpu=options.device == "gpu")
    cases = [case for case in cases if case.name in options.programs]
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if options.device == "sim":
            comparison = without_gpu.Comparison(
                options.arch, Path(scratch), options.output
            )
            heading = f"Simulated {options.arch}. {without_gpu.NOTE}"
            table = options.output / "counters.md"
            return int(not measure_all(cases, comparison.measure, heading, table))

        import on_gpu  # Only this needs PyTorch.

        race = on_gpu.Race(Path(scratch))
        heading = f"{race.name}. {on_gpu.NOTE}"
        passed = measure_all(cases, race.measure, heading, options.output / "times.md")
        plot = options.output / "times.svg"
        plot.write_text(format_plot(race.name, race.times), encoding="utf-8")
        print(f"Wrote {plot}", file=sys.stderr)
        return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
