# Long rows spread over the chip, and are read no more often than they must be.
# REQUIRES: simulator-only
# RUN: %python %s %S/../../benchmark

import json
import subprocess
import sys
import tempfile
from math import prod
from pathlib import Path

sys.path.append(sys.argv[1])
from cliff_programs import build


def run(kind, m, n, is_dynamic):
    """Gives the blocks of the busiest launch, and the bytes read over the first input's."""
    function = build(kind, m, n, is_dynamic)
    shapes = [function.shape(argument) for argument in function.arguments]
    with tempfile.TemporaryDirectory() as scratch:
        stats = Path(scratch, "stats.json")
        command = ["raddle", "run", "-", "--check", f"--stats={stats}"]
        command += [f"--input=random:{'x'.join(map(str, shape))}" for shape in shapes]
        command += [f"--output={scratch}/{i}.npy" for i in range(len(function.results))]
        subprocess.run(command, input=function.text, text=True, check=True)
        launches = json.loads(stats.read_text())["launches"]
    busiest = max(launches, key=lambda launch: launch["warp_instructions"])
    read = sum(launch["global_load_bytes"] for launch in launches)
    return busiest["grid"][0], read / (2 * prod(shapes[0]))


for is_dynamic in False, True:
    for kind, m, n, reads in [
        ("softmax", 2, 500_001, 2),
        ("log_sum_exp", 3, 400_000, 1),
        ("argmax", 1, 1_000_000, 1),
        ("residual_norm", 1, 1_000_000, 4),
        ("column_sum", 40_000, 24, 1),
        # Two walks, and each thread reads the f32 totals of its columns.
        ("column_norm", 20_000, 64, 3),
        # Nine taps, of which a thread's rows share most, and their weights.
        ("stencil", 700, 1001, 8),
    ]:
        blocks, found = run(kind, m, n, is_dynamic)
        assert blocks >= 32 and found <= 1.1 * reads, (kind, is_dynamic, blocks, found)
