"""Times the ranked candidates of each case on the GPU, to see what the heuristics miss."""

import time
from pathlib import Path

from raddle_tool import Program
from report import Row
from workloads import Case

NOTE = (
    "Times are medians in microseconds, summed over the kernels, each launch timed "
    "alone. Rank 1 is the heuristic's own choice."
)


class Sweep:
    def __init__(self, cases: int, seconds: int, scratch: Path, output: Path) -> None:
        self.cases_left = cases
        self.deadline = time.monotonic() + seconds
        self.scratch = scratch
        self.output = output

    def measure(self, case: Case) -> Row:
        """Takes an even share of the time that is left."""
        share = (self.deadline - time.monotonic()) / self.cases_left
        self.cases_left -= 1
        if share <= 0:
            return {"Tried": "0"}
        program = Program(
            case.program(), list(case.draw_inputs().values()), self.scratch
        )
        stats = program.execute(
            "tune",
            "--device=gpu",
            f"--budget={max(1, round(share))}",
            f"--output={self.output / 'tuning.json'}",
        )
        (self.output / "sweep").mkdir(exist_ok=True)
        kept = self.output / "sweep" / f"{case.label.replace(' ', '-')}.json"
        kept.write_bytes((self.scratch / "stats.json").read_bytes())

        untuned = sum(kernel["untuned_us"] for kernel in stats["kernels"])
        # For each kernel: the time saved, and the candidate that saves it.
        gains = [
            max(
                (kernel["untuned_us"] - one["time_us"], rank, one["schedule"])
                for rank, one in enumerate(kernel["candidates"], 1)
            )
            for kernel in stats["kernels"]
            if kernel["candidates"]
        ]
        tuned = untuned - sum(max(0, gain) for gain, _, _ in gains)
        _, rank, schedule = max(gains, default=(0, "", ""))
        return {
            "Tried": str(sum(len(kernel["candidates"]) for kernel in stats["kernels"])),
            "Untuned": f"{untuned:.1f}",
            "Tuned": f"{tuned:.1f}",
            "Untuned over tuned": f"{untuned / tuned:.2f}",
            "Rank": str(rank),
            "Schedule that gains most": schedule,
        }
