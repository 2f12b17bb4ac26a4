"""The CPU time of compiling a language model under torch.compile.

The model is SmolLM2-135M with random weights. `generate` takes three steps, each of which
compiles a graph: the prompt, a static step, and one with a dynamic length. `train` compiles
a forward and a backward graph. An argument chooses one of the two.

Each row is a new process. Its ratios are to PyTorch's own time in that process, since a
shared machine's speed drifts between them.
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

from models import report_lack
from raddle_tool import PREFIX, call
from report import Row, format_table

SIZES = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
PROMPT = [504, 39621, 314]
MOST_OVER_TRACING = 2
# It precedes a row, among whatever else the process prints.
MARK = "\nrow: "


def get_seconds() -> float:
    """Of all threads, and of the compiler's processes."""
    return sum(os.times()[:4])


class Clock:
    """Seconds by kind of work. What a nested count takes is left out of the outer one."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def count(self, kind: str, function: Any, *arguments: Any, **options: Any) -> Any:
        start, counted = get_seconds(), sum(self.seconds.values())
        result = function(*arguments, **options)
        nested = sum(self.seconds.values()) - counted
        self.seconds[kind] += get_seconds() - start - nested
        return result


def create_model() -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    torch.set_num_threads(1)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).bfloat16()


def generate(name: str) -> Row:
    import torch

    clock, model = Clock(), create_model().eval()

    def backend(module: Any, inputs: list[Any]) -> Any:
        compile = torch._dynamo.lookup_backend(name)
        compiled = clock.count("compiling", compile, module, inputs)
        return partial(clock.count, "running", compiled)

    model.forward = torch.compile(model.forward, backend=backend)
    prompt = torch.tensor([PROMPT])
    clock.count("dynamo", model.generate, prompt, min_new_tokens=3, max_new_tokens=3)
    dynamo, compiling, running = (
        clock.seconds[kind] for kind in ("dynamo", "compiling", "running")
    )
    return {
        "Dynamo (s)": f"{dynamo:.1f}",
        "Back end (s)": f"{compiling:.1f}",
        "Running (s)": f"{running:.1f}",
        "Compiling over Dynamo": f"{(dynamo + compiling) / dynamo:.2f}",
        "All over Dynamo": f"{(dynamo + compiling + running) / dynamo:.2f}",
    }


def train(name: str) -> Row:
    """All of Raddle's own steps count as compiling, also those between PyTorch's."""
    import torch
    from raddle._torch import backend, training

    clock, model = Clock(), create_model().train()
    compiled = torch.compile(model, backend=name)
    tokens = torch.tensor([PROMPT])
    with ExitStack() as patches:
        for owner, function, kind in [
            (backend, "screen", "compiling"),
            (backend, "spell_out_attention", "compiling"),
            (backend, "trace_directly", "compiling"),
            (backend, "compile_graph", "compiling"),
            (training, "partition", "compiling"),
            (training, "min_cut_rematerialization_partition", "tracing"),
            (backend.CompiledPart, "__call__", "running"),
        ]:
            counted = partial(clock.count, kind, getattr(owner, function))
            # `autospec` lets it be a method.
            patch = mock.patch.object(
                owner, function, autospec=True, side_effect=counted
            )
            patches.enter_context(patch)
        step = partial(compiled, tokens, labels=tokens, use_cache=False)
        clock.count("tracing", lambda: step().loss.backward())
    tracing, compiling = clock.seconds["tracing"], clock.seconds["compiling"]
    return {
        "Tracing (s)": f"{tracing:.1f}",
        "Back end (s)": f"{compiling:.1f}",
        "Both over tracing": f"{(tracing + compiling) / tracing:.2f}",
        "Target": f"at most {MOST_OVER_TRACING}",
    }


RADDLE_ROWS = {"Raddle, cold": "raddle", "Raddle, with its cache": "raddle"}
TABLES = {
    "generate": (generate, {"None": "eager"} | RADDLE_ROWS),
    "train": (train, RADDLE_ROWS),
}


def print_table(work: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(RADDLE_CACHE_DIR=cache, PYTHONPATH=str(PREFIX / "python"))
        for label, name in TABLES[work][1].items():
            output = call(sys.executable, __file__, work, name).split(MARK)[1]
            rows.append({"Back end": label} | json.loads(output.splitlines()[0]))
    print(format_table(rows), flush=True)


def main() -> None:
    if len(sys.argv) == 3:
        print(MARK + json.dumps(TABLES[sys.argv[1]][0](sys.argv[2])))
    elif not report_lack("compiling a model", ["torch", "transformers"]):
        for work in sys.argv[1:] or TABLES:
            print_table(work)


if __name__ == "__main__":
    main()
