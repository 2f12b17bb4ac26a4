from pathlib import Path

import lit.formats

config.name = "AnotherProject"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params["scratch"]
lit_config.load_config(config, lit_config.params["raddle"] + "/lit.raddle.py")
