"""Times a small test under raddle-runner, beside stock mlir-runner on the CPU."""

import resource
import statistics
import tempfile
from pathlib import Path

from raddle_tool import PREFIX, call
from report import format_table

RUNS = 11
TEST = """
func.func private @printMemrefF32(tensor<*xf32>)
func.func @main() {
  %a = arith.constant dense<1.5> : tensor<8x8xf32>
  %c = linalg.matmul ins(%a, %a : tensor<8x8xf32>, tensor<8x8xf32>)
      outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  %unranked = tensor.cast %c : tensor<8x8xf32> to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}
"""
TO_CPU = (
    "--pass-pipeline=builtin.module(one-shot-bufferize{bufferize-function-boundaries},"
    "convert-linalg-to-loops,convert-scf-to-cf,convert-to-llvm,"
    "reconcile-unrealized-casts)"
)


def median_cpu_seconds(*command: str | Path) -> float:
    """CPU time, which other work on the machine disturbs less than the clock's."""
    seconds = []
    for _ in range(RUNS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        call(*command)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return statistics.median(seconds)


def main() -> None:
    llvm = Path(call("llvm-config-22", "--prefix").strip())
    utilities = (
        llvm / f"lib/libmlir_{name}.so" for name in ("runner_utils", "c_runner_utils")
    )
    flags = ["--entry-point-result=void", *(f"--shared-libs={u}" for u in utilities)]
    with tempfile.TemporaryDirectory() as folder:
        source, lowered = Path(folder, "test.mlir"), Path(folder, "lowered.mlir")
        source.write_text(TEST)
        call(llvm / "bin/mlir-opt", source, TO_CPU, "-o", lowered)
        rows = {
            "mlir-runner, lowered for the CPU": (llvm / "bin/mlir-runner", lowered),
            "raddle-runner, from the source": (PREFIX / "bin/raddle-runner", source),
        }
        table = [
            {
                "Runner": label,
                "CPU seconds": f"{median_cpu_seconds(*command, *flags):.3f}",
            }
            for label, command in rows.items()
        ]
    print(f"An 8x8 matmul test. Medians of {RUNS} runs.\n\n{format_table(table)}")


if __name__ == "__main__":
    main()
