"""All that is taken from JAX's private modules, which any release may change."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax._src import config, core, source_info_util
from jax._src.interpreters import mlir, pxla

source_info_util.register_exclusion(str(Path(__file__).parent))

# The settings that a trace depends on, such as jax_enable_x64.
get_settings: Callable[[], object] = config.trace_context
is_eager: Callable[[], bool] = core.trace_state_clean


def find_place(equation: Any) -> tuple[str, int, int] | None:
    """The file, line and column of the user's code that made it."""
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return frame and (frame.file_name, frame.start_line, frame.start_column + 1)


def find_definition(primitive: Any) -> Callable[..., Any] | None:
    """The function of other primitives by which JAX lowers it, if it has one."""
    rule = getattr(mlir._lowerings.get(primitive), "rule", None)
    if not getattr(rule, "__qualname__", "").startswith("lower_fun."):
        return None
    definition: Callable[..., Any] = inspect.getclosurevars(rule).nonlocals["fun"]  # type: ignore[arg-type]
    return definition


def get_generator(key_dtype: Any) -> Any:
    return key_dtype._impl


def remove_references(jaxpr: Any) -> Any:
    """Turns the mutable arrays that it makes into values."""
    if any(isinstance(x, core.InternalMutableArrayEffect) for x in jaxpr.effects):
        return pxla._discharge_internal_refs(jaxpr)
    return jaxpr
