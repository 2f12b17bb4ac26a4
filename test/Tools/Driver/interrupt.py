# A signal while ptxas runs leaves no file behind.
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import os
import signal
import subprocess
from pathlib import Path

Path("toolkit/bin").mkdir(parents=True)
Path("scratch").mkdir()
Path("m.mlir").write_text("""
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}""")
ptxas = Path("toolkit/bin/ptxas")
ptxas.write_text("#!/bin/sh\nkill -$SIGNAL $PPID\nexec sleep 1\n")
ptxas.chmod(0o755)
for number, output in (signal.SIGINT, "libm.so"), (signal.SIGTERM, "m.cubin"):
    settings = {"CUDA_HOME": "toolkit", "TMPDIR": "scratch", "SIGNAL": str(int(number))}
    emit = "shared" if output.endswith(".so") else "cubin"
    done = subprocess.run(
        ["raddle", "compile", "m.mlir", f"--emit={emit}", "-o", f"scratch/{output}"],
        env=os.environ | settings,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.returncode == -number, done
    assert os.listdir("scratch") == []
