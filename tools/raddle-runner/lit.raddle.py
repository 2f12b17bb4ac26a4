# Runs a lit suite's CUDA tests through Raddle: on the GPU where there is one,
# and else on the simulator. Load it from the suite's own lit.cfg.py:
#
#     lit_config.load_config(config, "/path/to/raddle/build/lib/lit.raddle.py")

# mypy: disable-error-code="name-defined"

import os
from pathlib import Path

libraries = Path(__file__).resolve().parent
# These two are relative in the archive.
llvm = libraries / "@RADDLE_LLVM_PREFIX@"
toolkit = libraries / "@RADDLE_CUDA_HOME@"

config.environment["PATH"] = os.pathsep.join(
    [str(libraries.parent / "bin"), config.environment["PATH"]]
    + [str(llvm / "bin"), str(toolkit / "bin")]
)
for name, value in os.environ.items():
    if name.startswith(("RADDLE_", "CUDA_")):
        config.environment.setdefault(name, value)

# Upstream's default format needs ptxas, and ptxas 13 refuses every chip before
# sm_75, upstream's default among them. So a test that names no format is asked
# for PTX, unless its pipeline names a newer chip. The lone pass never names one.
unless_chosen = r"(?![^\"']*cubin-(format=|chip=sm_(7[5-9]|[89]\d|\d{3})))"

# These come first, so that they win over the suite's own.
config.substitutions[:0] = [
    ("%gpu_compilation_format", "isa"),
    (r"(?<=-gpu-lower-to-nvvm-pipeline)(?=\s|$)", "=cubin-format=isa"),
    (r"(?<=-gpu-lower-to-nvvm-pipeline=[\"'])" + unless_chosen, "cubin-format=isa "),
    (r"(?<=-gpu-module-to-binary)(?=\s|$)", "=format=isa"),
    ("%mlir_cuda_runtime", str(libraries / "libraddle_runtime.so")),
] + [
    (f"%mlir_{name}", str(llvm / "lib" / f"libmlir_{name}.so"))
    for name in ("runner_utils", "c_runner_utils", "async_runtime", "float16_utils")
]
config.available_features.add("raddle")
