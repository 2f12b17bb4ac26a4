# mode="reduce-overhead" replays CUDA graphs. Without a GPU, the simulator captures the
# part's calls, and host tensors over its managed memory stand in for CUDA tensors.
# RUN: %python %s

import contextlib
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase
from raddle._torch import backend, calls, replay


def pose_as_cuda(test):
    sys.path.append(str(Path(__file__).parents[2] / "benchmark"))
    from posing_tensors import PosingTensors

    class InPlace(PosingTensors):
        def inspect(self, x):
            return 0, self.names[x.dtype], x.shape, x.stride(), x.data_ptr(), x

    tensors = InPlace()

    def create_like(x):
        return tensors.allocate(x.shape, tensors.names[x.dtype], 0)[0]

    @contextlib.contextmanager
    def capture(graph, pool, **options):
        tensors.begin_capture()
        yield
        executable = tensors.end_capture()
        graph.replay = lambda: (tensors.replay(executable), tensors.synchronize())

    cuda = SimpleNamespace(
        CUDAGraph=lambda: SimpleNamespace(pool=tuple),
        Stream=tuple,
        current_stream=lambda: SimpleNamespace(cuda_stream=0),
        device=contextlib.nullcontext,
        graph=capture,
        is_current_stream_capturing=bool,
    )
    posing = mock.Mock(wraps=torch, cuda=cuda, empty_like=create_like)
    test.enterContext(mock.patch.object(replay, "torch", posing))

    def join(root, plan, sources, runners, join=calls.join):
        replayers = {
            part: replay.Replayer(run, None, part.written_positions)
            for part, run in runners.items()
        }
        return join(root, plan, sources, replayers)

    test.enterContext(mock.patch.object(calls, "join", join))
    return lambda x: create_like(x).copy_(x), tensors.synchronize


class Replay(TestCase):
    def spy_on_calls(self):
        call = backend.CompiledPart.__call__
        return self.enterContext(
            mock.patch.object(
                backend.CompiledPart, "__call__", autospec=True, side_effect=call
            )
        )

    def test_replays(self):
        upload, wait = (
            (torch.Tensor.cuda, tuple) if DEVICE == "cuda" else pose_as_cuda(self)
        )
        runs = self.spy_on_calls()

        def function(x, w, scale):
            return (x @ w).relu() @ w * scale

        compiled = torch.compile(
            function, backend="raddle", mode="reduce-overhead", dynamic=True
        )
        w, kept = upload(torch.randn(8, 8)), []

        def count_runs(rows, scale):
            before = runs.call_count
            x = upload(torch.randn(rows, 8))
            kept.append((compiled(x, w, scale), function(x, w, scale), x))
            wait()
            return runs.call_count - before

        # A plain call, a capture, and then no host code. Other sizes or numbers start again.
        for rows, scale in (5, 0.5), (7, 0.5), (5, 2.0):
            self.assertEqual([count_runs(rows, scale) for _ in range(4)], [1, 1, 0, 0])
        w.mul_(0.5)
        self.assertEqual(count_runs(5, 0.5), 0)
        # A weight that moves is copied from then on.
        for expected in 1, 0:
            kept.append((w, w, w))
            w = upload(torch.randn(8, 8))
            self.assertEqual(count_runs(5, 0.5), expected)
        with mock.patch.object(replay, "MOST_GRAPHS", 3):
            self.assertEqual([count_runs(9, 0.5) for _ in range(3)], [1, 1, 1])
        for got, want, _ in kept:
            torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)

    def test_a_decoding_step_is_one_graph(self):
        upload, wait = (
            (torch.Tensor.cuda, tuple) if DEVICE == "cuda" else pose_as_cuda(self)
        )
        runs = self.spy_on_calls()

        def step(x, w, keys, at):
            keys.index_copy_(
                1, at + torch.arange(1, device=at.device), (x @ w)[:, None]
            )
            seen = torch.arange(keys.size(1), device=at.device) <= at
            at += 1
            y = F.scaled_dot_product_attention(x[:, None], keys, keys, seen[None])[:, 0]
            return y, y.topk(3).indices

        compiled = torch.compile(step, backend="raddle", mode="reduce-overhead")
        w, kept = upload(torch.randn(16, 16)), []
        # Each cache gets a graph of its own.
        for expected in 2, 4:
            keys, at = torch.zeros(2, 40, 16), torch.tensor([0])
            own, eager = ([upload(keys), upload(at)] for _ in range(2))
            for _ in range(5):
                x = upload(torch.randn(2, 16))
                got = compiled(x, w, *own)
                wait()
                torch.testing.assert_close((got, own), (step(x, w, *eager), eager))
                kept += x, own
            self.assertEqual(runs.call_count, expected)


unittest.main()
