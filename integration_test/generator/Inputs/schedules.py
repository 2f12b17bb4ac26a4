"""Gives each kernel of a program a random one of the tuner's candidates."""

import json
import random
import re
import subprocess
from pathlib import Path


def draw_schedules(folder: Path, raddle: str, arch: str) -> str:
    """Writes a tuning file for the program in `folder`, and returns its name.

    The kernel's own key is the seed, so that shrinking keeps its schedule.
    """
    listing = subprocess.run(
        [raddle, "tune", "program.mlir", "--list", "--arch", arch],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,  # The run that follows reports a program that fails.
    )
    kernels = [
        {"key": key, "schedule": random.Random(key).choice(lines.splitlines()).strip()}
        for key, lines in re.findall(r"^(\w+) .*\n((?:  .*\n)+)", listing.stdout, re.M)
    ]
    tuning = {"format": "raddle-tuning", "version": 1, "arch": arch, "kernels": kernels}
    (folder / "drawn.json").write_text(json.dumps(tuning, indent=2))
    return "drawn.json"
