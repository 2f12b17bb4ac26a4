# On CUDA tensors a call neither copies from the host nor reads the device. PyTorch's
# fake tensors stand in for them, and the compiled function only sees its arguments.
# REQUIRES: !hardware
# RUN: %python %s

import unittest
from unittest import mock

import raddle
import torch
import torch.nn.functional as F
from compiled import TestCase
from raddle._torch import backend, replay
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Transfers(TorchDispatchMode):
    """The ops that move data between the host and the device."""

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        places = {
            x.device.type for x in tree_leaves((args, result)) if torch.is_tensor(x)
        }
        is_read = op is torch.ops.aten._local_scalar_dense.default
        if len(places) > 1 or (is_read and places == {"cuda"}):
            self.ops.append(op)
        return result


class FakeCuda(TestCase):
    def setUp(self):
        super().setUp()
        self.mode, self.calls = FakeTensorMode(allow_non_fake_inputs=True), []
        self.enterContext(
            mock.patch.object(raddle.Function, "__call__", self.pretend())
        )

    def pretend(self):
        def call(function, *arguments):
            self.calls.append(arguments)
            results = function._signature["results"]
            shapes = ([size or 5 for size in result["shape"]] for result in results)
            return tuple(map(self.create, shapes))

        return call

    def create(self, shape, dtype=torch.float32):
        with self.mode:
            return torch.empty(shape, dtype=dtype, device="cuda:0")

    def run_compiled(self, function, *calls, **options):
        transfers = Transfers()

        def watch(module, inputs, **settings):
            compiled = backend.backend(module, inputs, **settings)

            def run(*arguments):
                with transfers:
                    return compiled(*arguments)

            return run

        compiled = torch.compile(function, backend=watch, fullgraph=True, **options)
        for arguments in calls:
            self.assertEqual(compiled(*arguments).device.type, "cuda")
        self.assertEqual((transfers.ops, self.list_left()), ([], []))
        self.assertEqual((self.parts.call_count, len(self.calls)), (1, len(calls)))
        tensors = [x for call in self.calls for x in call if torch.is_tensor(x)]
        self.assertEqual({x.device.type for x in tensors}, {"cuda"})
        return [[x for x in call if not torch.is_tensor(x)] for call in self.calls]

    def test_floats_are_scalars(self):
        x = self.create((5, 5))
        numbers = self.run_compiled(
            lambda x, scale, shift: x * scale + shift,
            [x, 0.5, 3.0],
            [x, 1.5, -7.0],
            dynamic=True,
        )
        self.assertEqual(numbers, [[0.5, 3.0], [1.5, -7.0]])

    def test_a_number_on_the_host_is_a_scalar(self):
        calls = [[self.create((3,)), torch.tensor(n)] for n in (2, 7)]
        self.assertEqual(self.run_compiled(torch.mul, *calls), [[2], [7]])

    def test_constants_are_in_the_program(self):
        def function(x):
            return x[[2, 0]] * torch.tensor(
                [1.0, 2, 3], device=x.device
            ) + torch.tensor(0.5)

        self.assertEqual(self.run_compiled(function, [self.create((3, 3))]), [[]])

    def test_layers(self):
        def function(x, w, tokens):
            x = F.batch_norm(F.conv2d(x, w), w[:, 0, 0, 0], w[:, 1, 0, 0])
            x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
            return F.layer_norm(x + F.embedding(tokens, x[0, 0]), [8]).relu_()

        given = self.create((2, 4, 8, 8)), self.create((4, 4, 1, 1))
        self.run_compiled(function, [*given, self.create((8,), torch.int64)])

    def test_modes_replay(self):
        with mock.patch.object(replay.Replayer, "__call__", autospec=True) as replays:
            replays.side_effect = lambda replayer, *arguments: replayer.run(*arguments)
            self.run_compiled(torch.sin, [self.create((3,))], mode="reduce-overhead")
        replays.assert_called_once()


unittest.main()
