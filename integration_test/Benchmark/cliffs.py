# The sweep draws its plot, and tells a cliff from a slope.
# REQUIRES: simulator-only
# RUN: %python %S/../../benchmark/cliffs.py row_sum --sizes 4096 --plot %t.svg | FileCheck %s
# RUN: %python %s %t.svg
# CHECK: row_sum 4096:
# CHECK: row_sum? 4096:
# CHECK: 0 cliffs

import sys
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmark"))
from cliffs import list_cliffs
from floors import format_floors

assert len(ElementTree.parse(sys.argv[1]).findall(".//{*}polyline")) == 2
assert not list_cliffs("sum", {False: {4: 1.0, 5: 0.95, 16: 0.5, 17: 0.9}})
assert (
    "from 4 to 5 the floor grows 25%" in list_cliffs("sum", {True: {4: 1, 5: 0.8}})[0]
)

report = format_floors({"a": 5, "b": 9}, {"a": 6, "b": 8, "c": 1})
assert report.startswith("1 of 2 floors") and "| b " in report and "| a " not in report
