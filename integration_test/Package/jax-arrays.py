# RUN: %python %s %examples/softmax.mlir

import sys

import jax
import numpy as np
import raddle

x = jax.numpy.arange(6.0).reshape(2, 3)
y = raddle.compile(sys.argv[1])(x, 2)
assert isinstance(y, jax.Array) and y.device == x.device
np.testing.assert_allclose(y, jax.nn.softmax(2 * x), rtol=1e-5)
