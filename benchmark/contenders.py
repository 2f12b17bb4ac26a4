"""Raddle and its peers, each in every way that it can run a case."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import attention_peers
import raddle
import torch
import torch_peers
from builds import build_triton, get_chip
from case import Case, Launch
from devices import Action, Device
from targets import COMPILED, COPY, MMA_SYNC, PYTORCH, RADDLE, TRITON
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.runtime.errors import OutOfResources
from triton_compiler import compile_triton

Tensors = dict[str, Any]

ATTENTION_FAMILIES = ("attention", "prefill", "decode", "encoder")
ATTENTION_BACK_ENDS = ("FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION")
# In the others, torch.compile would only call the same library again.
FUSING_FAMILIES = ("conv", "epilogue", "network", "memory")


class Unavailable(Exception):
    """This way lacks the chip or the shape, which is no fault."""


@dataclass
class Contender:
    who: str
    way: str
    # Gives a call that returns the case's results.
    bind: Callable[[Case, Tensors, Device], Action]
    # Seconds for binding and for the first call.
    limit: float = 60
    # What to compile ahead: a function and its arguments.
    job: tuple[Any, ...] = ()


def bind_raddle(text: str, case: Case, inputs: Tensors, device: Device) -> Action:
    function: Any = raddle.compile(text, entry=case.entry)
    if function._sparse:
        # The package takes only SciPy's matrices, and would copy one at each call.
        function._sparse.arguments[0][1].flatten = list
    return partial(function, *inputs.values())


def bind_pytorch(case: Case, inputs: Tensors, device: Device) -> Action:
    arguments = torch_peers.arrange(case.name, list(inputs.values()))
    return partial(torch_peers.IN_PYTORCH[case.name], *arguments)


@contextmanager
def use_back_end(back_end: str) -> Iterator[None]:
    with sdpa_kernel(getattr(SDPBackend, back_end)):
        try:
            yield
        except RuntimeError as error:
            if "No available kernel" in str(error) or "No viable" in str(error):
                raise Unavailable(error) from None
            raise


def bind_attention(
    back_end: str, as_rows: bool, case: Case, inputs: Tensors, device: Device
) -> Action:
    attend: Callable[..., Any] = bind_pytorch(case, inputs, device)
    return use_back_end(back_end)(partial(attend, as_rows=True) if as_rows else attend)


def bind_backward(back_end: str, case: Case, inputs: Tensors, device: Device) -> Action:
    q, k, v, dy, y, _ = inputs.values()
    with use_back_end(back_end):
        return attention_peers.bind_backward(q, k, v, dy, y, case.is_causal)


def bind_flash_lengths(case: Case, inputs: Tensors, device: Device) -> Action:
    return attention_peers.bind_flash_lengths(*inputs.values())


def reset_compiler(device: Device) -> Callable[..., Any]:
    torch.compiler.reset()
    return partial(
        torch.compile, fullgraph=True, dynamic=False, backend=device.compiler
    )


def bind_flex_paged(case: Case, inputs: Tensors, device: Device) -> Action:
    return attention_peers.bind_flex_paged(reset_compiler(device), *inputs.values())


def bind_compiled(case: Case, inputs: Tensors, device: Device) -> Action:
    compile_ = reset_compiler(device)
    arguments = torch_peers.arrange(case.name, list(inputs.values()))
    if case.pattern:  # torch.compile takes no sparse tensor.
        (a, x, bias), epilogue = arguments, compile_(torch_peers.bias_relu)
        return lambda: epilogue(a @ x, bias)
    return partial(compile_(torch_peers.IN_PYTORCH[case.name]), *arguments)


def bind_triton(
    launches: list[Launch], wgmma: bool, case: Case, inputs: Tensors, device: Device
) -> Action:
    kernels = [compile_triton(case, one, get_chip(), wgmma) for one in launches]
    dtype = getattr(torch, case.dtype)
    tensors = inputs | {
        name: torch.empty(shape, dtype=dtype, device=device.place)
        for name, shape in case.outputs.items()
    }

    def call() -> Any:
        for kernel, launch in zip(kernels, launches, strict=True):
            arguments = [*map(tensors.get, launch.tensors), *launch.constants.values()]
            try:
                device.launch(kernel, launch.blocks, arguments)
            except OutOfResources as error:
                raise Unavailable(error) from None
        return tensors["y"]

    return call


def bind_copy(by_kernel: bool, case: Case, inputs: Tensors, device: Device) -> Action:
    """Reads and writes as many bytes, together, as the case must."""
    source = torch.randn(case.ideal_bytes // 8, device=device.place)
    copy = torch.empty_like(source)
    if by_kernel:
        return lambda: torch.neg(source, out=copy)
    return lambda: copy.copy_(source)


def enter_raddle(text: str, way: str = "") -> Contender:
    # It was compiled ahead, so a longer wait is a hang.
    return Contender(RADDLE, way, partial(bind_raddle, text), limit=10)


def list_quick_peers(case: Case) -> list[Contender]:
    if case.family in ATTENTION_FAMILIES:
        peers = [
            Contender(
                PYTORCH,
                back_end.lower() + ", heads as rows" * as_rows,
                partial(bind_attention, back_end, as_rows),
            )
            for as_rows in ((False, True) if case.family == "decode" else (False,))
            for back_end in ATTENTION_BACK_ENDS
        ]
    elif case.family == "backward":
        peers = [
            Contender(PYTORCH, back_end.lower(), partial(bind_backward, back_end))
            for back_end in ATTENTION_BACK_ENDS
        ]
    else:
        peers = [Contender(PYTORCH, "", bind_pytorch)]
    if case.name == "decode_lengths":
        peers.append(Contender(PYTORCH, "flash_attention, lengths", bind_flash_lengths))
    if not case.flops and not case.pattern:
        peers.append(Contender(COPY, "memcpy", partial(bind_copy, False)))
        peers.append(Contender(COPY, "kernel", partial(bind_copy, True)))
    return peers


def enter_triton(case: Case, launches: list[Launch], wgmma: bool) -> Contender:
    first = launches[0]
    tile = [
        str(n)
        for name, n in first.constants.items()
        if name.startswith(("tile", "block"))
    ]
    return Contender(
        TRITON if wgmma else MMA_SYNC,
        f"{'x'.join(tile)}, {first.warps} warps, {first.stages} stages",
        partial(bind_triton, launches, wgmma),
        job=(build_triton, case, launches, wgmma),
    )


def list_slow_peers(case: Case, chip: str) -> list[Contender]:
    """Those that must compile first."""
    peers = [enter_triton(case, launches, True) for launches in case.tunings]
    if chip == "sm_90a" and case.flops and case.family != "matmul_f8_blocks":
        peers += [enter_triton(case, launches, False) for launches in case.tunings]
    if case.family in FUSING_FAMILIES or case.name == "spmm_bias_relu":
        peers.append(Contender(COMPILED, "", bind_compiled, limit=150))
    if case.name == "decode_paged":
        peers.append(Contender(COMPILED, "flex_attention", bind_flex_paged, limit=150))
    return peers
