"""The CPU time of a language model's first three steps under torch.compile.

The model is SmolLM2-135M with random weights. Each step compiles a graph: the prompt,
a static step, and one with a dynamic length. Each row is a new process. Its ratios are
to Dynamo's time in that process, since a shared machine's speed drifts between them.
"""

import importlib.util
import os
import sys
import tempfile
from typing import Any

from raddle_tool import PREFIX, call
from report import format_table

SIZES = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
ROWS = {"None": "eager", "Raddle, cold": "raddle", "Raddle, with its cache": "raddle"}


def get_seconds() -> float:
    """Of all threads, and of the compiler's processes."""
    return sum(os.times()[:4])


def generate(name: str) -> None:
    import torch
    import transformers

    seconds = dict.fromkeys(["total", "compiling", "running"], 0.0)

    def count(kind: str, function: Any, *arguments: Any, **options: Any) -> Any:
        start = get_seconds()
        result = function(*arguments, **options)
        seconds[kind] += get_seconds() - start
        return result

    def backend(module: Any, inputs: list[Any]) -> Any:
        compiled = count(
            "compiling", torch._dynamo.lookup_backend(name), module, inputs
        )
        return lambda *arguments: count("running", compiled, *arguments)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))
    model = model.eval().bfloat16()
    model.forward = torch.compile(model.forward, backend=backend)
    prompt = torch.tensor([[504, 39621, 314]])
    count("total", model.generate, prompt, min_new_tokens=3, max_new_tokens=3)
    print("\nseconds", *seconds.values())


def main() -> None:
    if absent := [
        x for x in ("torch", "transformers") if not importlib.util.find_spec(x)
    ]:
        print(f"Compiling a model is unmeasured: it needs {' and '.join(absent)}.")
        return
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(RADDLE_CACHE_DIR=cache, PYTHONPATH=str(PREFIX / "python"))
        for label, name in ROWS.items():
            output = call(sys.executable, __file__, name).split("\nseconds")[1]
            total, compiling, running = map(float, output.split()[:3])
            dynamo = total - compiling - running
            rows.append(
                {
                    "Back end": label,
                    "Dynamo (s)": f"{dynamo:.1f}",
                    "Back end (s)": f"{compiling:.1f}",
                    "Running (s)": f"{running:.1f}",
                    "Compiling over Dynamo": f"{(dynamo + compiling) / dynamo:.2f}",
                    "All over Dynamo": f"{total / dynamo:.2f}",
                }
            )
    print(format_table(rows), end="")


if __name__ == "__main__":
    generate(sys.argv[1]) if sys.argv[1:] else main()
