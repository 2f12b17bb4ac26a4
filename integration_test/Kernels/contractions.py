# Contractions on mma.sync and FMAs against NumPy. Small integers make each sum
# exact.
# RUN: %python %s %t

import sys
from pathlib import Path

import numpy as np
from counted import run_counted

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
rng = np.random.default_rng(0)
DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4"}


def check(m, n, k, narrow, wide, uses, *flags, transposed=False, launches=1):
    a, b = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (k, n))
    c = rng.integers(-9, 9, (m, n))
    arrays = (
        [(a.T, narrow), (b.T, narrow)] if transposed else [(a, narrow), (b, narrow)]
    )
    arrays.append((c, wide))
    x, y, z = (f"tensor<{v.shape[0]}x{v.shape[1]}x{type_}>" for v, type_ in arrays)
    maps = ("k, m", "n, k", "m, n") if transposed else ("m, k", "k, n", "m, n")
    spelt = ", ".join(f"affine_map<(m, n, k) -> ({one})>" for one in maps)
    (folder / "main.mlir").write_text(f"""
        func.func @main(%a: {x}, %b: {y}, %c: {z}) -> {z} {{
          %d = linalg.contract indexing_maps = [{spelt}]
              ins(%a, %b : {x}, {y}) outs(%c : {z}) -> {z}
          return %d : {z}
        }}""")
    command = ["raddle", "run", "main.mlir", "--output", "d.npy"]
    for number, (array, type_) in enumerate(arrays):
        np.save(folder / f"{number}.npy", array.astype(DTYPES[type_]))
        command += ["--input", f"{number}.npy"]
    if "--arch" not in flags:
        command += ["--arch", "sm_80"]
    stats = run_counted([*command, *flags], folder)

    np.testing.assert_array_equal(np.load(folder / "d.npy"), a @ b + c)
    assert len(stats["launches"]) == launches, stats["launches"]
    last = stats["launches"][-1]
    assert any(name.startswith(uses) for name in last["opcodes"]), last
    assert last["local_bytes"] == 0


MMA = "mma.sync.aligned.m16n8"
check(70, 88, 136, "f16", "f32", MMA + "k16")
check(72, 88, 136, "f16", "f16", MMA + "k16", transposed=True)
check(67, 45, 59, "f16", "f32", MMA + "k16")
check(70, 96, 160, "i8", "i32", MMA + "k32")
check(80, 33, 96, "i8", "i32", MMA + "k32", transposed=True)
check(50, 70, 36, "f32", "f32", MMA + "k8", "--tf32")
check(52, 70, 37, "f32", "f32", "fma.rn.f32", transposed=True)
check(33, 47, 29, "f64", "f64", "mma.sync.aligned.m8n8k4")
check(33, 47, 29, "f64", "f64", MMA + "k4", "--arch", "sm_90", transposed=True)
check(33, 47, 29, "f64", "f64", "fma.rn.f64", "--arch", "sm_86")
check(19, 21, 23, "i32", "i32", "mad.lo")
# A long depth is split, and the last launch adds the parts.
check(20, 70, 4100, "f16", "f32", "add", launches=2)
check(20, 70, 4099, "i32", "i32", "add", launches=2)
# Large enough for the big tiles, bands of blocks, and repacking odd rows.
check(1300, 2184, 40, "f16", "f16", MMA + "k16")
check(1301, 2183, 35, "f16", "f32", "cp.async.cg", launches=3)
check(1400, 1604, 9, "f32", "f32", "fma.rn.f32")
check(70, 88, 136, "f16", "f32", MMA + "k8", "--arch", "sm_75")
check(70, 96, 160, "i8", "i32", "mad", "--arch", "sm_75")
check(3584, 4096, 72, "f16", "f32", MMA + "k16")
