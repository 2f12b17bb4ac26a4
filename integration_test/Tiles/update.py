# A store into a destination that already exists moves only what changes.
# RUN: %python %s %t

import numpy as np
from staged import read, run

rng = np.random.default_rng(0)
cache, rows = rng.random((1000, 64), np.float32), rng.random((3, 64), np.float32)
new, (launch,) = run(
    read("update.mlir"), "scheduled", "sm_80", [cache, rows, np.int64(901)]
)
cache[901:907:2] = -rows
np.testing.assert_array_equal(new, cache)
assert launch["global_store_bytes"] == rows.nbytes, launch
