# A memref with dynamic strides is used in place where it is dense, and else copied.
# RUN: %python %s

import itertools

import numpy as np
import raddle
import stand_ins

cupy = stand_ins.install("cupy")
update = raddle.compile("""
!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
func.func @update(%x: !any, %y: !any) {
  linalg.add ins(%x, %y : !any, !any) outs(%y : !any)
  linalg.mul ins(%y, %x : !any, !any) outs(%y : !any)
  return
}
""")
VIEWS = {
    "dense": lambda whole: whole[:48].reshape((6, 8)),
    "unaligned": lambda whole: whole[1:49].reshape((6, 8)),
    "transposed": lambda whole: whole[:48].reshape((8, 6)).T,
    "with gaps": lambda whole: whole.reshape((6, 10))[:, :8],
}
for (left, view_x), (right, view_y) in itertools.product(VIEWS.items(), repeat=2):
    x, y = np.arange(120, dtype=np.float32).reshape(2, 60)
    on_device = cupy.asarray(x), cupy.asarray(y)
    update(view_x(on_device[0]), view_y(on_device[1]))
    view_y(y)[...] = (view_x(x) + view_y(y)) * view_x(x)
    for got, want in zip(on_device, (x, y), strict=True):
        np.testing.assert_array_equal(got.get(), want, f"{left}, {right}")
