"""What the tests of torch.compile share."""

import contextlib
import ctypes
import json
import types
import unittest
import warnings
from unittest import mock

import raddle
import torch
from raddle._driver import get_driver
from raddle._torch import backend
from torch.utils._pytree import tree_map_only

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False


def copy(arguments):
    def clone(x):
        return x.clone().to(DEVICE)

    return tree_map_only(torch.Tensor, clone, arguments)


def read_counters():
    text = ctypes.create_string_buffer(1 << 24)
    get_driver().library.raddleSimStats(text, ctypes.c_size_t(len(text)))
    return json.loads(text.value)


@contextlib.contextmanager
def count():
    """Gives what the simulator counts in the block, or None on a GPU."""
    if not get_driver().is_simulator:
        yield None
        return
    counted, before = types.SimpleNamespace(), read_counters()
    yield counted
    after = read_counters()
    launches = after["launches"][len(before["launches"]) :]
    counted.launches = len(launches)
    counted.stored = sum(launch["global_store_bytes"] for launch in launches)
    counted.instructions = sum(launch["warp_instructions"] for launch in launches)
    counted.longest = max([0] + [x["longest_warp_instructions"] for x in launches])
    counted.copied = after["device_to_device_bytes"] - before["device_to_device_bytes"]


class TestCase(unittest.TestCase):
    """`parts` sees each program that is compiled."""

    def setUp(self):
        torch.manual_seed(0)
        torch._dynamo.reset()
        self.enterContext(torch.no_grad())
        self.parts = self.enterContext(
            mock.patch.object(backend, "Function", wraps=raddle.Function)
        )
        self.warnings = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")

    def list_left(self):
        texts = (str(caught.message) for caught in self.warnings)
        return [text.split()[2] for text in texts if text.startswith("Raddle leaves")]

    def compare(self, function, *calls, left=(), tolerance=1e-4, **options):
        """The results, their strides, and the arguments after each call."""
        torch._dynamo.reset()
        self.warnings.clear()
        compiled = torch.compile(function, backend="raddle", fullgraph=True, **options)
        for arguments in calls:
            both = []
            for run in compiled, function:
                torch.manual_seed(1)
                own = copy(arguments)
                results = run(*own)
                both.append([results, [x for x in own if torch.is_tensor(x)]])
            torch.testing.assert_close(
                *both, rtol=tolerance, atol=tolerance, equal_nan=True, check_stride=True
            )
        self.assertEqual(set(self.list_left()), set(left))
        return compiled

    def assert_both_raise(self, function, *arguments):
        """On the host, since PyTorch's own checks on a GPU spoil the process."""
        torch._dynamo.reset()
        for run in function, torch.compile(function, backend="raddle"):
            with self.assertRaises((IndexError, RuntimeError)):
                run(*arguments)
