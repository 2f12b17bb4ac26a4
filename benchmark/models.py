"""Times three published models under torch.compile, with Raddle and with its default back end."""

import importlib.util
import sys
import warnings
from typing import Any

from raddle_tool import PREFIX
from report import Row, format_table

PACKAGES = ["torch", "torch_mlir", "timm", "transformers"]
MODELS = [
    "timm/resnet18.a1_in1k",
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilgpt2",
]
BATCHES = [1, 32]
NOTE = "In bf16, on 224x224 images and 128 tokens. The target is a ratio of 1.1."


def load(name: str, batch: int) -> tuple[Any, Any]:
    import timm
    import torch
    import transformers

    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True)
        return model.eval(), torch.randn(batch, 3, 224, 224)
    loader = (
        transformers.AutoModelForCausalLM if "gpt" in name else transformers.AutoModel
    )
    return loader.from_pretrained(name, use_cache=False).eval(), torch.randint(
        1000, (batch, 128)
    )


def measure(name: str, batch: int) -> Row:
    import torch
    from raddle._torch.backend import backend
    from torch.utils.benchmark import Timer

    def run(model: Any) -> Any:
        output = model(x)
        return output if isinstance(output, torch.Tensor) else output[0]

    model, x = (item.cuda() for item in load(name, batch))
    exact = run(model)
    model, x = model.bfloat16(), x.bfloat16() if x.is_floating_point() else x
    allowed = 2 * (run(model) - exact).norm()
    times = []
    for choice in backend, "inductor":
        torch._dynamo.reset()
        compiled = torch.compile(model, backend=choice, dynamic=False)
        if not (run(compiled) - exact).norm() <= allowed:
            raise RuntimeError(
                f"{name} with {choice} has over twice the error of eager bf16"
            )
        timer = Timer("model(x)", globals={"model": compiled, "x": x})
        times.append(timer.blocked_autorange(min_run_time=1).median * 1e3)
    return {
        "Model": name,
        "Batch": str(batch),
        "Raddle (ms)": f"{times[0]:.3f}",
        "Default (ms)": f"{times[1]:.3f}",
        "Ratio": f"{times[1] / times[0]:.2f}",
    }


def main() -> None:
    if missing := [name for name in PACKAGES if not importlib.util.find_spec(name)]:
        print(
            f"The published models are unmeasured: they need {', '.join(missing)} and a GPU."
        )
        return
    import torch

    if not torch.cuda.is_available():
        print("The published models are unmeasured: they need a GPU.")
        return
    sys.path.insert(0, str(PREFIX / "python"))
    warnings.filterwarnings("error", "Raddle leaves")
    with torch.no_grad():
        rows = [measure(name, batch) for name in MODELS for batch in BATCHES]
    print(f"{torch.cuda.get_device_name()}. {NOTE}\n\n{format_table(rows)}", end="")


if __name__ == "__main__":
    main()
