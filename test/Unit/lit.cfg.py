# Runs the GoogleTest cases that the build made of this folder's sources.

from pathlib import Path

import lit.formats

default = Path(__file__).resolve().parents[2] / "build"
build = Path(lit_config.params.get("build", default)).resolve()

config.name = "Raddle-Unit"
config.test_source_root = config.test_exec_root = str(build / "test" / "Unit")
config.test_format = lit.formats.GoogleTest(".", "Tests")
