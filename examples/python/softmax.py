"""Calls a program with NumPy arrays, and shows its kernel."""

from pathlib import Path

import numpy as np
import raddle

softmax = raddle.compile(Path(__file__).parent.parent / "softmax.mlir")
x = np.array([[1, 2, 3], [0, 0, 0]], np.float32)
print(softmax(x, 0.5).round(3))
print(softmax.explain())
