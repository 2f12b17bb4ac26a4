# Keys hash the printed IR, yet each entry of a release's tuning file must reach
# its kernel. The keys and schedules are from 0554e11's `raddle tune --list`.
# RUN: %python %s

import json
import re
import subprocess
from pathlib import Path

inputs = Path(__file__).parent / "Inputs"
source = inputs / "kernels.mlir"
functions = re.findall(r"func\.func @(\w+)\((.*)\) ->", source.read_text())


def raddle(*arguments):
    done = subprocess.run(["raddle", *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done
    return done.stdout


for arch in "sm_80", "sm_90a":
    tuning = inputs / "0554e11" / f"{arch}.json"
    entries = json.loads(tuning.read_text())["kernels"]
    for (function, arguments), entry in zip(functions, entries, strict=True):
        program = source, "--entry", function, "--arch", arch
        assert entry["schedule"] not in raddle("explain", *program), function
        program += "--tuning", tuning
        assert entry["schedule"] in raddle("explain", *program), function
        value = "random:37x53" if "?" in arguments else "random"
        values = ["--input", value] * arguments.count("%")
        raddle("run", *program, *values, "--check", "--device", "sim")
