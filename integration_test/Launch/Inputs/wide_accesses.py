"""Fails unless the counters in a file show wide accesses and few parted warps."""

import json
import sys
from pathlib import Path

path, most_branches = sys.argv[1:]
(launch,) = json.loads(Path(path).read_text())["launches"]
assert launch["divergent_branches"] <= int(most_branches), launch
assert launch["local_bytes"] == 0, launch
for access in ("ld.global", "st.global"):
    counts = {op: n for op, n in launch["opcodes"].items() if op.startswith(access)}
    assert any(op.endswith(".v4.b32") for op in counts), counts
    # A scalar result, and the elements of the one run that is cut.
    single = sum(n for op, n in counts.items() if ".v" not in op)
    assert single <= 1 + 3 * int(most_branches), counts
