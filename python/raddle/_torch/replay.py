"""Runs a part as a CUDA graph, for `mode="reduce-overhead"`.

A graph fixes its sizes, its numbers and its addresses. So there is one for each set of
sizes and numbers that comes a second time. An input is read where it lies, as weights
are, until its address changes. From then on it is copied to the graph's own buffer. One that
is written, such as a cache, is never copied: each of its addresses has a graph.
"""

import threading
from typing import Any

import torch

from .calls import Runner

MOST_GRAPHS = 64
MOST_SIGHTINGS = 1024
# Copying more, as of the activations that training saves, would cost what a replay gains.
MOST_COPIED_BYTES = 32 << 20


class Capture:
    def __init__(
        self, run: Runner, arguments: Any, moving: set[int], pool: Any
    ) -> None:
        self.moving = sorted(moving)
        self.buffers = [torch.empty_like(arguments[at]) for at in self.moving]
        own = dict(enumerate(arguments)) | dict(
            zip(self.moving, self.buffers, strict=True)
        )
        self.graph = torch.cuda.CUDAGraph()
        # The default stream of a capture is on the first device that made one.
        options = {"stream": torch.cuda.Stream(), "capture_error_mode": "thread_local"}
        with torch.cuda.graph(self.graph, pool, **options):
            self.results = run(*own.values())

    def replay(self, arguments: Any) -> list[Any]:
        if self.moving:
            torch._foreach_copy_(self.buffers, [arguments[at] for at in self.moving])
        self.graph.replay()
        # The next replay overwrites the graph's own.
        results = [torch.empty_like(result) for result in self.results]
        if results:
            torch._foreach_copy_(results, self.results)
        return results


class Replayer:
    def __init__(self, run: Runner, device: Any, written: list[int]) -> None:
        self.run, self.device, self.lock = run, device, threading.Lock()
        self.written = written
        # Of the last plain call.
        self.result_bytes = 0
        self.moving: set[int] = set()
        # By the stream, the written addresses, the sizes and the numbers of a call.
        self.addresses: dict[tuple[Any, ...], list[int]] = {}
        self.captures: dict[tuple[Any, ...], Capture] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        with torch.cuda.device(self.device), self.lock:
            is_captured = torch.cuda.is_current_stream_capturing()
            if is_captured:
                return self.run(*arguments)
            if capture := self.find_capture(arguments):
                return capture.replay(arguments)
            results = self.run(*arguments)
            self.result_bytes = sum(result.nbytes for result in results)
            return results

    def find_capture(self, arguments: Any) -> Capture | None:
        stream, is_tensor = torch.cuda.current_stream().cuda_stream, torch.is_tensor
        key = (
            stream,
            *(arguments[at].data_ptr() for at in self.written),
            *((x.shape, x.stride()) if is_tensor(x) else repr(x) for x in arguments),
        )
        addresses = [x.data_ptr() if is_tensor(x) else 0 for x in arguments]
        if key not in self.addresses:
            if len(self.addresses) > MOST_SIGHTINGS:
                self.addresses = {old: self.addresses[old] for old in self.captures}
            self.addresses[key] = addresses
            return None

        pairs = enumerate(zip(addresses, self.addresses[key], strict=True))
        moved = {at for at, (new, old) in pairs if new != old}
        capture = self.captures.get(key)
        if capture and moved.issubset(capture.moving):
            return capture
        copied = sum(arguments[at].nbytes for at in self.moving | moved)
        if copied + self.result_bytes > MOST_COPIED_BYTES or (
            not capture and len(self.captures) == MOST_GRAPHS
        ):
            return None
        self.moving |= moved
        # Graphs on one stream run in turn, and so can share their temporaries.
        pools = (
            old.graph.pool() for at, old in self.captures.items() if at[0] == stream
        )
        self.captures[key] = Capture(
            self.run, arguments, self.moving, next(pools, None)
        )
        return self.captures[key]
