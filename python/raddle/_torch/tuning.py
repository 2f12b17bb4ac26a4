"""Runs `raddle tune` on a part at its first call, for `mode="max-autotune"`."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch

from .._cache import Record
from .._driver import get_driver
from .._errors import CompileError
from .._tool import Source, identify_tools, scratch_folder

SECONDS = 60


def format_input(value: Any, file: Path) -> str:
    """Integers may be indices or divisors, so they keep their values."""
    if not torch.is_tensor(value):
        if isinstance(value, complex):
            return f"({value.real},{value.imag})"
        return str(value).lower()
    if value.is_floating_point() or value.is_complex():
        return f"random:{'x'.join(map(str, value.shape))}" if value.dim() else "random"
    numpy.save(file, value.cpu().numpy())
    return str(file)


def search(source: Source, options: list[str], arguments: Any, ordinal: int) -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    own = visible.split(",")[ordinal] if visible else str(ordinal)
    with scratch_folder() as folder:
        inputs = [
            f"--input={format_input(value, folder / f'{position}.npy')}"
            for position, value in enumerate(arguments)
        ]
        file = folder / "tuning.json"
        budget = f"--budget={SECONDS}"
        source.run(
            "tune", *options, *inputs, budget, "-o", str(file), CUDA_VISIBLE_DEVICES=own
        )
        return file.read_text(encoding="utf-8") if file.exists() else ""


def tune(source: Source, options: list[str], arguments: Any, ordinal: int) -> Source:
    chip = get_driver().get_chip(ordinal)
    record = Record(source.contents, ("tuning", options, chip, identify_tools()))
    if (tuning := record.read()) is None:
        try:
            record.write(tuning := search(source, options, arguments, ordinal))
        except CompileError as error:
            warnings.warn(f"Raddle runs a graph untuned: {error}", stacklevel=1)
    return source._replace(tuning=tuning or "")
