# What test/ and integration_test/ share. `lit test` works on build/;
# `--param build=FOLDER` names another build.

import importlib.util
import os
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
for name in ("HOME", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "RADDLE_DEVICE"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions += [
    ("%python", f'"{sys.executable}"'),
    ("%sim", str(build / "lib" / "libraddle_sim.so")),
    ("%lib", str(build / "lib")),
    ("%examples", str(source.parent / "examples")),
]

# The archive has neither raddle-opt nor raddle-runner, which need LLVM.
for tool in ("nvcc", "nvdisasm", "ptxas", "raddle-opt", "raddle-runner"):
    if shutil.which(tool, path=path):
        config.available_features.add(tool)
for module in ("ml_dtypes", "scipy", "torch_mlir", "triton"):
    if importlib.util.find_spec(module):
        config.available_features.add(module)

# In a process of its own, since lit forks and a started driver does not survive
# that.
HAS_GPU = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
probe = subprocess.run(
    [sys.executable, "-c", HAS_GPU], capture_output=True, check=False
)
if probe.returncode == 0 and os.environ.get("RADDLE_DEVICE") != "sim":
    config.available_features.add("gpu")

# The simulator presents any chip, and a GPU runs sm_90a code only if it is one.
IS_HOPPER = (
    "import ctypes as c, sys; d = c.CDLL('libcuda.so.1'); d.cuInit(0); n = c.c_int();"
    "d.cuDeviceGetAttribute(c.byref(n), 75, 0); sys.exit(n.value != 9)"
)
if (
    "gpu" not in config.available_features
    or subprocess.run([sys.executable, "-c", IS_HOPPER], check=False).returncode == 0
):
    config.available_features.add("sm_90a")
