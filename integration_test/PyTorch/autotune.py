# mode="max-autotune" tunes each part once. Without a GPU it runs on a copy of the
# simulator that does not say what it is, and whose times mean nothing.
# RUN: rm -rf %t && mkdir %t && sed s/raddleSimStats/raddleSimHides/ %sim > %t/gpu.so
# RUN: env RADDLE_CACHE_DIR=%t %if !hardware %{ RADDLE_DEVICE=sim RADDLE_SIM=%t/gpu.so %} %python %s

import json
import unittest
from unittest import mock

import torch
import torch.nn.functional as F
from compiled import TestCase
from raddle._torch import tuning


class Autotune(TestCase):
    def test_it_tunes_once(self):
        def function(tokens, table, scale):
            return F.embedding(tokens, table).softmax(1) * scale

        # Random indices would be outside this table.
        calls = [
            [torch.randint(2, (n,)), torch.randn(2, 300), torch.tensor(0.5)]
            for n in (5, 9)
        ]
        self.enterContext(mock.patch.object(tuning, "SECONDS", 1))
        search = self.enterContext(
            mock.patch.object(tuning, "search", wraps=tuning.search)
        )
        for mode in "max-autotune", "max-autotune-no-cudagraphs":
            self.compare(function, *calls, mode=mode, dynamic=True)
            self.assertEqual([str(caught.message) for caught in self.warnings], [])
            source = self.parts.call_args.args[0]
            self.assertEqual(json.loads(source.tuning)["format"], "raddle-tuning")
        search.assert_called_once()


unittest.main()
