"""Checks that tracing would drop, since they give no tensor."""

from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils._python_dispatch import _get_current_dispatch_mode

from .recorder import Recorder


def check_errors(info: Any, *_: Any, **options: Any) -> None:
    """Asks the factorization that gave `info` to raise, whoever comes to run it."""
    if isinstance(mode := _get_current_dispatch_mode(), Recorder):
        item = mode.find_nodes(info)
    else:
        item = get_proxy_slot(info, get_proxy_mode().tracer).proxy.node
    item.args[0].update_kwarg("check_errors", True)


CHECKS = {torch.ops.aten._linalg_check_errors.default: check_errors}
