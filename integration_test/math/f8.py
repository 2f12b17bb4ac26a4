# Conversions of the f8 types agree with ml_dtypes.
# REQUIRES: ml_dtypes
# RUN: %python %s

import ml_dtypes
import numpy as np
from elementwise import apply, assert_same

np.seterr(all="ignore")
FORMATS = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}

# The f32 numbers with eight leading digits hold every tie. Add their neighbours.
ties = np.arange(1 << 16, dtype=np.uint32) << 16
x = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
bits = np.arange(len(x)).astype(np.uint8)

for name, dtype in FORMATS.items():
    extend = f"\n%result = arith.extf %small : {name} to f32"
    decode = f"%small = arith.bitcast %bits : i8 to {name}"
    narrow = f"%small = arith.truncf %x : f32 to {name}"
    from_double = f"%small = arith.truncf %wide : f64 to {name}"
    decoded, rounded, rounded_double = apply(
        {"x": ("f32", x), "wide": ("f64", x.astype(np.float64)), "bits": ("i8", bits)},
        [("f32", op + extend) for op in (decode, narrow, from_double)],
    )
    assert_same(decoded, bits.view(dtype), f"decoding {name}")
    assert_same(rounded, x.astype(dtype), f"rounding f32 to {name}")
    assert_same(rounded_double, x.astype(dtype), f"rounding f64 to {name}")
