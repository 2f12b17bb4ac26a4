"""The CPU time of a language model's first three steps under torch.compile.

The model is SmolLM2-135M with random weights. Each step compiles a graph: the prompt,
a static step, and one with a dynamic length. Each row is a new process.
"""

import importlib.util
import json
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
ROWS = [
    ("Dynamo alone", "eager", ""),
    ("Raddle, cold", "raddle", "2"),
    ("Raddle, with its cache", "raddle", "1.25"),
]


def get_seconds() -> float:
    """Of all threads, and of the compiler's processes."""
    return sum(os.times()[:4])


def generate(name: str) -> None:
    import torch
    import transformers

    running = 0.0

    def backend(module: Any, inputs: list[Any]) -> Any:
        function = torch._dynamo.lookup_backend(name)(module, inputs)

        def run(*arguments: Any) -> Any:
            nonlocal running
            start = get_seconds()
            results = function(*arguments)
            running += get_seconds() - start
            return results

        return run

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))
    model = model.eval().bfloat16()
    model.forward = torch.compile(model.forward, backend=backend)
    prompt, start = torch.tensor([[504, 39621, 314]]), get_seconds()
    model.generate(prompt, min_new_tokens=3, max_new_tokens=3, do_sample=False)
    print("\nseconds", json.dumps([get_seconds() - start, running]))


def main() -> None:
    if absent := [
        x for x in ("torch", "transformers") if not importlib.util.find_spec(x)
    ]:
        print(f"Compiling a model is unmeasured: it needs {' and '.join(absent)}.")
        return
    rows = []
    own: list[float] = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(RADDLE_CACHE_DIR=cache, PYTHONPATH=str(PREFIX / "python"))
        for label, name, target in ROWS:
            output = call(sys.executable, __file__, name)
            total, running = json.loads(output.split("\nseconds")[1].splitlines()[0])
            own = own or [total, running]
            rows.append(
                {
                    "Back end": label,
                    "Total (s)": f"{total:.1f}",
                    "Over Dynamo's": f"{total / own[0]:.2f}",
                    "Running the graphs (s)": f"{running:.1f}",
                    "The rest, over Dynamo's": f"{(total - running) / (own[0] - own[1]):.2f}",
                    "Target": target,
                }
            )
    print(format_table(rows), end="")


if __name__ == "__main__":
    generate(sys.argv[1]) if sys.argv[1:] else main()
