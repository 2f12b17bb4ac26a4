"""Draws a case's inputs on the device."""

from typing import Any

import torch
from attention_peers import run_forward
from case import Case
from sparse import MEAN_ROW


def draw_matrix(case: Case, place: str) -> tuple[Any, ...]:
    """The patterns of sparse.py, as the arrays and sizes that a compiled function takes."""
    entries = case.sizes["entries"]
    size, order = entries // MEAN_ROW, torch.arange(entries, device=place)
    rows, columns = order // MEAN_ROW, torch.randint_like(order, size)
    if case.pattern == "banded":
        columns = (rows + order % MEAN_ROW - MEAN_ROW // 2) % size
    elif case.pattern == "power law":
        ranks = size * torch.rand_like(order, dtype=torch.float64) ** 4
        rows = torch.randperm(size, device=place)[ranks.long()]
    places = torch.unique(rows * size + columns)
    starts = torch.searchsorted(places, order[: size + 1] * size)
    # cuSPARSE's sampled product takes no account of the values.
    low, high = (1, 2) if case.name == "sddmm" else (-2, 3)
    values = torch.randint_like(places, low, high)
    return starts.int(), (places % size).int(), values.float(), size, size


def draw_tensor(case: Case, name: str, place: str) -> Any:
    shape = case.inputs[name]
    if name in case.given:
        numbers = torch.tensor(case.given[name], device=place).view(shape)
    elif span := case.ranges.get(name):
        numbers = torch.randint(span.start, span.stop, shape, device=place)
    else:
        numbers = torch.randn(shape, device=place) * case.scales.get(name, 1)
    return numbers.to(getattr(torch, case.get_dtype(name)))


def draw_inputs(case: Case, place: str) -> dict[str, Any]:
    torch.manual_seed(0)
    matrix = {"a": draw_matrix(case, place)} if case.pattern else {}
    inputs = {name: draw_tensor(case, name, place) for name in case.inputs}
    if case.family == "backward":
        q, k, v, _, y, log_sums = case.inputs
        forward = run_forward(inputs[q], inputs[k], inputs[v], case.is_causal)
        inputs[y], inputs[log_sums] = forward
    return matrix | inputs
