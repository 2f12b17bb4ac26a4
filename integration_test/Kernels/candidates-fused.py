# As candidates-sm_80.test, for what is fused into a contraction's operands.
# REQUIRES: ml_dtypes, simulator-only
# RUN: %python %s %t

import os
import subprocess

from harness import folder, save
from products import block_scaled, convolution, experts, gated, packed

PROGRAMS = [
    packed(19, 136, 3, zero="points"),
    block_scaled(77, 2, 3),
    gated(75, 136, 136),
    experts(3, 70, 72, 136),
    convolution(2, [9, 7], 64, 72, 3),
]
for seed, program in enumerate(PROGRAMS, 1):
    for arch in "sm_80", "sm_90a":
        command = ["raddle", "tune", *save(program.source, program.inputs)]
        command += ["--verify", "--check", "--device=sim", f"--arch={arch}"]
        settings = {"RADDLE_SIM_SMS": "2", "RADDLE_SIM_SEED": str(seed)}
        subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)
