# A crash gives status 1 and a reproducer, and leaves no output behind.
# RUN: rm -rf %t && mkdir %t && %python %s %t

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

folder = Path(sys.argv[1])
os.chdir(folder)
# More than a pipe holds, so the compiler is still printing when it is hit.
source = "".join(f"func.func @f{n}() {{ return }}\n" for n in range(20000))
Path("many.mlir").write_text(source)

with subprocess.Popen(
    ["raddle", "compile", "many.mlir", "--emit", "input", "-o", "-"],
    stdout=subprocess.PIPE,
    stderr=subprocess.PIPE,
    text=True,
    env=os.environ | {"TMPDIR": str(folder)},
) as compiler:
    compiler.stdout.read(1)
    compiler.send_signal(signal.SIGSEGV)
    message = compiler.stderr.read()

assert compiler.returncode == 1, compiler.returncode
assert "internal failure while" in message, message
assert "raddle compile many.mlir --emit input" in message, message
assert Path(re.search("reproducer to (.*)", message)[1]).read_text() == source
