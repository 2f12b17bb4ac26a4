# RUN: %python %s

import ctypes
import unittest

from conformance import TestCase
from cuda_driver import call, library


class MissingCalls(TestCase):
    def test_they_fail_by_name(self):
        for name in "cuTexObjectCreate", "cuArrayCreate_v2":
            with self.refuses("NOT_SUPPORTED", f"{name}: the simulator does not"):
                call(name, None, None, None, None)

    def test_private_tables_are_refused_quietly(self):
        table = ctypes.c_void_p(1)
        with self.refuses("NOT_SUPPORTED"):
            call("cuGetExportTable", ctypes.byref(table), bytes(16))
        self.assertIsNone(table.value)

    def test_none_hides_another_version_of_a_call(self):
        found = ctypes.c_void_p()
        call("cuGetProcAddress_v2", b"cuMemAlloc", ctypes.byref(found), 12000, 0, None)
        real = ctypes.cast(library().cuMemAlloc_v2, ctypes.c_void_p)
        self.assertEqual(found.value, real.value)


unittest.main()
