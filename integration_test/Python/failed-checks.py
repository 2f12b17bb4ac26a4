# A kernel that fails a check leaves the rows beside it alone, and the next call works.
# RUN: %python %s

import numpy as np
import raddle
import stand_ins
from numpy.testing import assert_array_equal, assert_raises_regex

cupy = stand_ins.install("cupy")
PROGRAM = """
func.func @main(%x: memref<4x8xi32>, %at: memref<4xi32>) {
  %v = arith.constant dense<VALUE> : vector<4xi32>
  scf.forall (%i) in (4) {
    %a = memref.load %at[%i] : memref<4xi32>
    %j = arith.index_cast %a : i32 to index
    vector.store %v, %x[%i, %j] : memref<4x8xi32>, vector<4xi32>
  }
  return
}
"""

# A splat takes the tile route, and any other constant the scalar one.
for value in 1, [1, 2, 3, 4]:
    store = raddle.compile(PROGRAM.replace("VALUE", str(value)))
    for bad in 5, -4, 8:
        x = cupy.asarray(np.zeros((4, 8), np.int32))
        with assert_raises_regex(raddle.RunError, "outside dimension 1"):
            store(x, cupy.asarray(np.array([0, bad, 4, 0], np.int32)))
            raddle.wait()
        assert not x.get()[0, 4:].any() and not x.get()[2, :4].any()
        store(x, cupy.asarray(np.array([0, 4, 4, 0], np.int32)))
        assert_array_equal(x.get()[1, 4:], value)
