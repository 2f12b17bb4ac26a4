"""The launches and floors of the Llama's steps and the JAX programs, at their timed sizes.

No step runs. Each call of a compiled part goes to `raddle bench`, and its results are ones.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from floors import run_bench, spell_random
from models import GROUPS, JAX_PROGRAMS, LLAMA_BATCHES, report_lack
from raddle_tool import PREFIX
from report import Row, format_table

NOTE = (
    "Simulated sm_90a. A floor is not a time. A sum has a term for each compiled part. "
    "The last two columns add up one term of each launch's floor."
)


def spell_input(value: Any) -> Any:
    """Indices and masks keep their values, since they steer the kernels."""
    if isinstance(value, int | float):
        return str(value).lower()
    if "float" in str(value.dtype) and value.shape:
        return spell_random(value.shape)
    return np.asarray(value)


def find_floors(call: Callable[[], Any]) -> Row:
    from raddle import Function
    from raddle._arrays import FRAMEWORKS
    from raddle._values import ArrayValue, get_numpy_dtype

    parts = []

    def bench(function: Function, *arguments: Any) -> Any:
        text, inputs = function._source.contents.decode(), map(spell_input, arguments)
        parts.append(run_bench(text, list(inputs), *function._options))
        first = next(x for x in arguments if not isinstance(x, int | float))
        results = []
        for entry in function._signature["results"]:
            value = ArrayValue("result", entry, 0)
            ones = np.ones(value.shape, get_numpy_dtype(value.dtype))
            results.append(FRAMEWORKS.find(first).from_host(ones, value.dtype))
        return results[0] if len(results) == 1 else tuple(results) or None

    with mock.patch.object(Function, "__call__", bench):
        call()
    launches = [launch for part in parts for launch in part["launches"]]
    return {
        "Launches": " + ".join(str(len(part["launches"])) for part in parts),
        "Floor (µs)": " + ".join(f"{part['floor_us']:.0f}" for part in parts),
        "Tensor cores alone (µs)": f"{sum(x['tensor_us'] for x in launches):.0f}",
        "DRAM alone (µs)": f"{sum(x['dram_us'] for x in launches):.0f}",
    }


def embed_first(embed: Any, forward: Any, tokens: Any) -> Any:
    return forward(tokens, embed(tokens))


def list_steps() -> Iterator[tuple[str, Callable[[], Any]]]:
    import llama
    import torch
    from raddle._torch.backend import backend

    compile = torch.compile(backend=backend, dynamic=False)
    for name, create in llama.STEPS.items():
        model = llama.create_model(is_small=False, place="cpu", is_exact=False)
        step = create(model, LLAMA_BATCHES[name], False, compile)
        if isinstance(step, llama.Training):
            # Its gradient has atomics, so all before it in a part would run in earnest.
            embed = compile(model.get_input_embeddings())
            step.forward = partial(embed_first, embed, step.forward)
        yield name, step


def list_programs() -> Iterator[tuple[str, Callable[[], Any]]]:
    import jax_programs
    import raddle.jax

    for name in JAX_PROGRAMS:
        program = getattr(jax_programs, name)(is_small=False)
        yield name, partial(raddle.jax.jit(program.function), *program.inputs)


def main() -> None:
    sys.path.insert(1, str(PREFIX / "python"))
    os.environ.update(RADDLE_DEVICE="sim", JAX_PLATFORMS="cpu")
    rows = []
    for group, list_calls in ("llama", list_steps), ("jax", list_programs):
        if not report_lack(group, GROUPS[group].needs):
            rows += [{"Model": name} | find_floors(call) for name, call in list_calls()]
    print(f"{NOTE}\n\n{format_table(rows)}", end="")


if __name__ == "__main__":
    main()
