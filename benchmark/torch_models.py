"""Checks and times one model under torch.compile. It lives in a worker's process."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import llama
import torch
from bounds import UNITS
from deadline import Verdict
from devices import Gpu, keep_results
from models import ONE_GRAPH, REDUCE_OVERHEAD, Entry
from raddle._torch.backend import backend
from records import WRONG, Record
from targets import RADDLE
from timing import time_calls

# Whether its results are right, and its time.
Finding = tuple[bool, float]


def wait(_: object = None) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_close(got: Any, eager: Any, exact: Any) -> bool:
    """A scalar's eager result can be near the exact one by chance."""
    rounding = UNITS["bfloat16"] / 2 * exact.norm()
    return bool((got - exact).norm() <= 2 * max((eager - exact).norm(), rounding))


def create(name: str, batch: int, is_small: bool) -> tuple[Any, dict[str, Any]]:
    """The published architecture, and its inputs."""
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


def measure_published(
    entry: Entry, compile: llama.Compile, place: str, is_rehearsal: bool
) -> Finding:
    def run(model: Any) -> Any:
        with torch.no_grad():
            output = model(**inputs)
        return output if isinstance(output, torch.Tensor) else output[0]

    torch.manual_seed(0)
    model, inputs = create(entry.model, int(entry.batch), is_rehearsal)
    inputs = {key: x.to(place) for key, x in inputs.items()}
    exact = run(model.eval().to(place))
    inputs |= {key: x.bfloat16() for key, x in inputs.items() if x.is_floating_point()}
    eager = run(model.bfloat16())
    call = partial(run, compile(model))
    return is_close(call(), eager, exact), time_calls(call, wait, is_rehearsal)


def follow(step: llama.Step, call: Callable[[], Any]) -> list[Any]:
    """The second step's result depends on what the first wrote in place."""
    step.rewind()
    # A graph's next replay may overwrite its result.
    return [call().float().clone() for _ in range(2)] + step.list_state()


def measure_step(
    entry: Entry, compile: llama.Compile, place: str, is_rehearsal: bool
) -> Finding:
    def create_step(compile: llama.Compile, is_exact: bool = False) -> llama.Step:
        model = llama.create_model(is_rehearsal, place, is_exact)
        return llama.STEPS[entry.model](model, int(entry.batch), is_rehearsal, compile)

    def call() -> Any:
        # Otherwise the default back end frees the gradients when the optimiser starts.
        torch.compiler.cudagraph_mark_step_begin()
        return step()

    references = [create_step(lambda x: x, is_exact) for is_exact in (False, True)]
    expected = [follow(x, x) for x in references]
    step = create_step(compile)
    run: Callable[[], Any] = call
    if entry.way == ONE_GRAPH:
        run = capture_whole(step, is_rehearsal)
    time = time_calls(run, wait, is_rehearsal, step.rewind)
    # What is checked comes from the graphs that were timed.
    return all(map(is_close, follow(step, run), *expected)), time


def capture_whole(step: llama.Step, is_rehearsal: bool) -> Callable[[], Any]:
    wait()
    capture = keep_results if is_rehearsal else Gpu().capture
    # Compiling, tuning and the optimiser's first state must precede a capture.
    for _ in range(1 if is_rehearsal else 3):
        step()
    replay, results = capture(lambda: [step()])

    def run() -> Any:
        replay()
        return results[0]

    return run


def measure(entry: Entry, who: str, is_rehearsal: bool) -> Record:
    torch.compiler.reset()
    options: dict[str, Any] = {"dynamic": False}
    if who == RADDLE or not is_rehearsal:
        options["backend"] = backend if who == RADDLE else "inductor"
        options["mode"] = REDUCE_OVERHEAD if entry.way == REDUCE_OVERHEAD else None
    else:
        options["backend"] = "eager"
    find = measure_step if entry.model in llama.STEPS else measure_published
    place = "cpu" if is_rehearsal else "cuda"
    counters = torch._dynamo.utils.counters["inductor"]
    counters["cudagraph_skips"] = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compile = partial(torch.compile, **options)
        is_right, time = find(entry, compile, place, is_rehearsal)
    texts = dict.fromkeys(str(warning.message) for warning in caught)
    notes = [text for text in texts if text.startswith("Raddle leaves")]
    if skips := counters["cudagraph_skips"]:
        notes.append(f"{skips} of its graphs are not CUDA graphs")
    return {
        "device": "a REHEARSAL" if is_rehearsal else torch.cuda.get_device_name(),
        "verdict": Verdict.PASSED if is_right else WRONG,
        "time_us": time,
        "note": "; ".join(notes),
    }
