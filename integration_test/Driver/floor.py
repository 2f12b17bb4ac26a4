# `raddle bench` on the simulator: sampling, the gate and the plot.
# REQUIRES: simulator-only
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree


def raddle(command, text, *options, **environment):
    count = text.split("->")[0].count("%")
    return subprocess.run(
        ["raddle", command, "-", "--device=sim", *["--input=random"] * count, *options],
        input=text,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


def counters(command, text, *options, **environment):
    done = raddle(command, text, "--stats=stats.json", *options, **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("stats.json").read_text())


def matmul(m, tail="return %c : !c", result="!c"):
    return f"""
    !a = tensor<{m}x1024xf16>  !b = tensor<1024x1024xf16>  !c = tensor<{m}x1024xf32>
    func.func @main(%a: !a, %b: !b) -> {result} {{
      %zeros = arith.constant dense<0.0> : !c
      %c = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
      {tail}
    }}"""


# Sampling changes no counter that it gives, and no floor. `run` never samples.
for arch in "sm_80", "sm_90a":
    sampled = counters("bench", matmul(1024), f"--arch={arch}")
    whole = counters(
        "run",
        matmul(1024),
        f"--arch={arch}",
        "--output=c.npy",
        RADDLE_SIM_STATS="sim.json",
    )
    assert sampled["sampled"] and not whole["sampled"] and "median_us" not in sampled
    (ours,), (theirs,) = sampled["launches"], whole["launches"]
    assert ours.pop("sampled") and ours.items() <= theirs.items(), (ours, theirs)
    assert sampled["floor_us"] == ours["floor_us"] > 2
    assert ours["flops"] >= 2 * 1024**3 and ours["dram_bytes"] == 8 * 1024**2

# A result that steers the host is computed after all. Left as poison, it would be NaN.
STEERED = """%i = arith.constant 7 : index
      %x = tensor.extract %c[%i, %i] : !c
      %number = arith.cmpf ord, %x, %x : f32
      cf.assert %number, "the product was not computed"
      return %c : !c"""
assert counters("bench", matmul(1024, STEERED))["sampled"]

# So is one that steers a later kernel, here to a column that must be in range.
GATHERED = """%e = tensor.empty() : tensor<8xf32>
      %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%e : tensor<8xf32>) {
      ^bb0(%o: f32):
        %i = linalg.index 0 : index
        %x = tensor.extract %c[%i, %i] : !c
        %nan = arith.cmpf uno, %x, %x : f32
        %far = arith.constant 5000 : index
        %j = arith.select %nan, %far, %i : index
        %v = tensor.extract %c[%i, %j] : !c
        linalg.yield %v : f32
      } -> tensor<8xf32>
      return %y : tensor<8xf32>"""
first, second = counters("bench", matmul(1024, GATHERED, "tensor<8xf32>"))["launches"]
# The product is a temporary that fits in L2.
assert first["dram_bytes"] == 4 * 1024**2 and second["dram_bytes"] == 32

# Blocks that contend for a word retry, but equally often in each run.
CONTENDED = """
func.func @main(%total: memref<1xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 128 : index
  %one = arith.constant 1.0 : f32
  gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %c1, %gz = %c1)
      threads(%i, %j, %k) in (%bx = %n, %by = %c1, %bz = %c1) {
    %old = memref.generic_atomic_rmw %total[%c0] : memref<1xf32> {
    ^bb0(%now: f32):
      %next = arith.subf %now, %one : f32
      memref.atomic_yield %next : f32
    }
    gpu.terminator
  }
  return
}"""
outputs = {
    subprocess.check_output(
        ["raddle", "bench", "-", "--device=sim", "--input=random", "--stats=-"],
        input=CONTENDED,
        text=True,
        env=os.environ | {"RADDLE_SIM_THREADS": threads},
    )
    for threads in ("1", "4", "8")
}
assert len({json.loads(text)["floor_us"] for text in outputs}) == 1

counters("bench", matmul(256), "--roofline=plot.svg")
Path("stats.json").rename("old.json")
assert len(ElementTree.parse("plot.svg").findall("{*}circle")) == 1
assert raddle("bench", matmul(256), "--baseline=old.json").returncode == 0
grown = raddle("bench", matmul(2048), "--baseline=old.json", "--stats=old.json")
assert grown.returncode == 1 and "the floor has grown" in grown.stderr, grown.stderr
allowed = raddle("bench", matmul(2048), "--baseline=old.json", "--tolerance=500")
assert allowed.returncode == 0, allowed.stderr
assert raddle("bench", matmul(2048), "--baseline=old.json").returncode == 1

Path("bad.json").write_text("{")
Path("endless.json").write_text('{"floor_us": 1e999}')
for option, cause in [
    (["--baseline=old.json", "--arch=sm_80"], "it is for sm_90a"),
    (["--baseline=bad.json"], "it is damaged"),
    (["--baseline=endless.json"], "it has no floor_us"),
    (["--baseline=none.json"], "No such file"),
    (["--baseline=old.json", "--roofline=old.json"], "would replace the baseline"),
    (["--roofline=plot.npy"], "name it .svg"),
]:
    refused = raddle("bench", matmul(256), *option)
    assert refused.returncode == 1 and cause in refused.stderr, refused.stderr
