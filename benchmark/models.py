"""Times three published models under torch.compile, with Raddle and with its default back end.

Their weights are random, so no network is needed. Each measurement is a line of models.csv.
"""

import importlib.util
import warnings
from pathlib import Path
from typing import Any

import records
from deadline import Deadline, Verdict, Worker
from records import Record, Records
from report import format_table
from targets import COMPILED, RADDLE

FILE_NAME = "models.csv"
COLUMNS = ["device", "model", "batch", "who", "verdict", "time_us", "note"]
MODELS = ["resnet18", "all-MiniLM-L6-v2", "distilgpt2"]
BATCHES = [32, 1]
SECONDS = 180
NOTE = (
    "Whole calls in bf16, on 224x224 images and 128 tokens. The ratio is the default "
    "back end's time over Raddle's, and its target is 1.1."
)


def create(name: str, batch: int, is_small: bool) -> tuple[Any, dict[str, Any]]:
    """The published architecture, and its inputs."""
    import torch

    if name == "resnet18":
        import timm

        side = 32 if is_small else 224
        return timm.create_model(name), {"x": torch.randn(batch, 3, side, side)}

    import transformers

    sizes = {"num_hidden_layers": 1 if is_small else 6, "use_cache": False}
    if name == "distilgpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    else:
        config = transformers.BertConfig(
            hidden_size=384, intermediate_size=1536, **sizes
        )
        model = transformers.BertModel(config)
    tokens = torch.randint(1000, (batch, 8 if is_small else 128))
    return model, {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def measure(name: str, batch: int, who: str, is_rehearsal: bool) -> Record:
    import torch
    from raddle._torch.backend import backend
    from torch.utils.benchmark import Timer

    def run(model: Any) -> Any:
        output = model(**inputs)
        return output if isinstance(output, torch.Tensor) else output[0]

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    place = "cpu" if is_rehearsal else "cuda"
    model, inputs = create(name, batch, is_rehearsal)
    inputs = {key: x.to(place) for key, x in inputs.items()}
    exact = run(model.eval().to(place))
    inputs |= {key: x.bfloat16() for key, x in inputs.items() if x.is_floating_point()}
    allowed = 2 * (run(model.bfloat16()) - exact).norm()

    peer = "eager" if is_rehearsal else "inductor"
    compiled = torch.compile(
        model, backend=backend if who == RADDLE else peer, dynamic=False
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        is_right = (run(compiled) - exact).norm() <= allowed
    texts = (str(warning.message) for warning in caught)
    # With another number of threads, Dynamo would compile again.
    timer = Timer(
        "run(model)",
        globals={"run": run, "model": compiled},
        num_threads=torch.get_num_threads(),
    )
    times = timer.timeit(1) if is_rehearsal else timer.blocked_autorange(min_run_time=1)
    return {
        "device": "a REHEARSAL" if is_rehearsal else torch.cuda.get_device_name(),
        "verdict": Verdict.PASSED if is_right else records.WRONG,
        "time_us": times.median * 1e6,
        "note": "; ".join(text for text in texts if text.startswith("Raddle leaves")),
    }


def format_file(file: Path) -> str:
    lines, is_rehearsal = records.read(file)
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for line in lines:
        row = {"Model": line["model"], "Batch": line["batch"]}
        row = rows.setdefault((line["model"], line["batch"]), row)
        is_timed = line["verdict"] == Verdict.PASSED and not is_rehearsal
        row[f"{line['who']} (µs)"] = line["time_us" if is_timed else "verdict"]
    for row in rows.values():
        ours, theirs = (row.get(f"{who} (µs)", "") for who in (RADDLE, COMPILED))
        if ours[:1].isdigit() and theirs[:1].isdigit():
            row["Ratio"] = f"{float(theirs) / float(ours):.2f}"
    note = "A REHEARSAL of the models, with no times." if is_rehearsal else NOTE
    return f"{note}\n\n{format_table(list(rows.values()))}"


def time_models(output: Path, deadline: Deadline, is_rehearsal: bool) -> bool:
    if absent := [
        x for x in ("timm", "transformers") if not importlib.util.find_spec(x)
    ]:
        print(f"The published models are unmeasured: they need {' and '.join(absent)}.")
        return True
    file = Records(output / FILE_NAME, COLUMNS, is_rehearsal)
    passed = True
    with Worker(measure, deadline) as worker:
        for batch in [1] if is_rehearsal else BATCHES:
            for name in MODELS:
                for who in RADDLE, COMPILED:
                    outcome = worker.call(name, batch, who, is_rehearsal, limit=SECONDS)
                    record = outcome.value or records.record_failure(outcome)
                    file.add({"model": name, "batch": batch, "who": who} | record)
                    if who == RADDLE or is_rehearsal:
                        passed &= record["verdict"] in records.HARMLESS
    print(format_file(file.file))
    return passed
