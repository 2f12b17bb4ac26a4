# Tests of IR and PTX. They need no GPU and run no kernel.

from pathlib import Path

here = Path(__file__).resolve().parent
config.name = "Raddle"
config.test_source_root = str(here)
lit_config.load_config(config, str(here / "lit.common.py"))
