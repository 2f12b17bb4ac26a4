# What test/ and integration_test/ share. `lit test` works on build/;
# `--param build=FOLDER` names another build.

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import lit.formats

source = Path(config.test_source_root)
build = Path(lit_config.params.get("build", source.parent / "build")).resolve()
if not (build / "bin").is_dir():
    lit_config.fatal(f"{build} holds no build; run scripts/build")

# The scripts do not quote paths, so `rm -rf %t` would remove another folder.
for folder in source, build:
    if re.search(r"[^\w/.,:@+=~-]", str(folder)):
        lit_config.fatal(f"move '{folder}' to a path with no spaces or shell syntax")

config.test_format = lit.formats.ShTest()
config.test_exec_root = str(build / "test-output" / source.name)
config.suffixes = [".mlir", ".test", ".py", ".ptx"]
config.excludes = ["Inputs", "lit.cfg.py", "lit.common.py"]

path = os.pathsep.join(
    [str(build / "bin"), str(build / "test-tools"), os.environ["PATH"]]
    + [str(build / "cuda" / "bin"), sysconfig.get_path("purelib") + "/nvidia/cu13/bin"]
)
config.environment["PATH"] = path
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
config.environment["PYTHONPATH"] = str(build / "python")
config.environment["RADDLE_CACHE_DIR"] = str(build / "test-output" / "cache")
config.environment["TRITON_CACHE_DIR"] = str(build / "triton-cache")
for name, value in os.environ.items():
    if name in ("HOME", "RADDLE_DEVICE", "RADDLE_SIM_SEED") or name.startswith(
        ("CUDA_", "CUPY_", "JAX_", "TRITON_", "XLA_")
    ):
        config.environment.setdefault(name, value)

config.substitutions += [
    ("%python", f'"{sys.executable}"'),
    ("%sim", str(build / "lib" / "libraddle_sim.so")),
    ("%lib", str(build / "lib")),
    ("%examples", str(source.parent / "examples")),
]

for tool in ("nvcc", "nvdisasm", "ptxas"):
    if shutil.which(tool, path=path):
        config.available_features.add(tool)
for module in (
    "cupy",
    "expecttest",
    "jax",
    "ml_dtypes",
    "scipy",
    "timm",
    "torch",
    "transformers",
    "triton",
):
    if importlib.util.find_spec(module):
        config.available_features.add(module)
# The archive is no build tree, and has no LLVM to build against.
if (build / "build.ninja").exists():
    config.available_features.add("build-tree")
# It marks the tests that `on-gpu` leaves out.
config.available_features.add("simulator-only")

# `gpu` is also true of the simulator where it poses as one, and `hardware` is not.
probe = [sys.executable, source.parent / "scripts/gpu_parts/probe.py"]
choice = os.environ.get("RADDLE_DEVICE")
found = choice != "sim" and subprocess.run(probe, stdout=subprocess.PIPE).stdout
config.gpu = json.loads(found or "null")
if config.gpu:
    config.available_features.add("gpu")
    config.environment["RADDLE_TEST_CAPABILITY"] = str(config.gpu["capability"])
    if not config.gpu["is_simulator"]:
        config.available_features.add("hardware")
elif choice == "gpu":
    lit_config.fatal("RADDLE_DEVICE is gpu, but no GPU is available")

# The simulator presents any chip, and a GPU runs sm_90a code only if it is one.
if not config.gpu or config.gpu["capability"] == 90:
    config.available_features.add("sm_90a")
