"""The `_foreach_` ops, of which optimisers are made, as one op for each tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

PREFIX = "_foreach_"


def apply_with_value(function: Any, x: Any, a: Any, b: Any, value: Any = 1) -> Any:
    return function(x, a, b, value=value)


RULES: dict[str, Callable[..., Any]] = {
    "addcdiv": partial(apply_with_value, torch.addcdiv),
    "addcmul": partial(apply_with_value, torch.addcmul),
    "copy": torch.ops.aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def apply_to_each(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A list has an entry for each tensor, and any other argument is for all."""
    count = max(len(x) for x in args if isinstance(x, list | tuple))
    lists = [x if isinstance(x, list | tuple) else [x] * count for x in args]
    return [function(*own, **kwargs) for own in zip(*lists, strict=True)]


def split_foreach(op: Any) -> Any:
    """The decomposition of such an op, or None for any other."""
    name = op.overloadpacket.__name__
    if not name.startswith(PREFIX) or op._schema.is_mutable:
        return None
    name = name.removeprefix(PREFIX)
    # This one's numbers are in a tensor on the host.
    if name.startswith("addc") and op._overloadname == "Tensor":
        return None
    function = RULES.get(name) or getattr(torch, name, None)
    return function and partial(apply_to_each, function)
