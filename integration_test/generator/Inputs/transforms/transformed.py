"""A program of the ops that people schedule, and its form after each step."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

from choices import Choices
from program import Program, Value
from recipe import random_program

from .interpreter import MODULE, Drawing, named_sequence, request
from .script import Script, Stage, whole_schedule, without_labels
from .strategy import draw_schedule
from .targets import find_targets, label

# Upstream tiles `remap` and vectorizes `gather` wrongly, and tiling changes the order
# that `order_dependent` needs. The other steps are not made of structured ops.
STEPS = (
    ("product",) * 9
    + ("elementwise",) * 5
    + ("convolution", "reduction") * 4
    + ("softmax", "transpose", "normalize", "pad") * 2
    + ("pooling", "argmax", "near_product", "siblings")
)
MOST_OPS = 8
MOST_POINTS = 300_000
LEAST_POINTS = 24
MOST_TRIES = 20
# These change a program, but do not schedule it.
TIDYING = ("canonicalize", "cse", "eliminate-empty-tensors")


@dataclass(eq=False)
class Retyped(Value):
    """An argument or a result, of the type that the transformed function has."""

    spelling: str = ""

    @property
    def type(self) -> str:
        return self.spelling


def retyped(values: list[Value], text: str) -> list[Value]:
    kinds = re.findall(r"(?:tensor|memref)<(?:[^<>]|<[^<>]*>)*>|\w+", text)
    return [
        Retyped(**vars(value), spelling=kind)
        for value, kind in zip(values, kinds, strict=True)
    ]


@dataclass
class Transformed:
    source: Program
    # The first only labels the ops.
    stages: list[Stage]
    # Where the schedule stays: nowhere, beside the function, or in an inner module.
    embedding: str = ""

    @property
    def steps(self) -> list[str]:
        names = [stage.step for stage in self.stages[1:]]
        return names + [f"schedule left {self.embedding}"] * bool(self.embedding)

    @property
    def program(self) -> Program:
        """Bufferization may overwrite the arguments, so only results are compared."""
        text = without_labels(self.stages[-1].ir)
        head = re.search(r"@main\((.*)\) -> (.*) \{", text)
        assert head
        schedule = named_sequence(whole_schedule(self.stages))
        if self.embedding == "beside":
            text = f"{MODULE} {{\n{text}{schedule}}}\n"
        elif self.embedding:
            text += f"{MODULE} {{\n{schedule}}}\n"
        arguments = retyped(self.source.arguments, re.sub(r"%\w+:", "", head[1]))
        return Program(text, arguments, retyped(self.source.results, head[2]))

    def beginnings(self) -> Iterator["Transformed"]:
        """The same with fewer steps, from none on."""
        for count in range(1, len(self.stages) + bool(self.embedding)):
            yield Transformed(self.source, self.stages[:count])

    def write_schedule(self, folder: Path) -> None:
        text = request(self.source.text, whole_schedule(self.stages))
        (folder / "schedule.mlir").write_text(text)


def is_suitable(program: Program) -> bool:
    points = [target.points for target in find_targets(program)]
    values = program.arguments + [v for op in program.ops for v in op.results]
    return (
        0 < len(points) <= MOST_OPS
        and max(points) >= LEAST_POINTS
        and sum(points) <= MOST_POINTS
        # An empty tensor has no tiles.
        and all(prod(value.shape) for value in values)
    )


def draw_source(rng: random.Random, steps: Sequence[str]) -> Program:
    # Few products are a plain matmul, which is what people schedule most.
    wants_matmul = not steps and rng.random() < 0.2
    steps = steps or (("product", "product", "elementwise") if wants_matmul else STEPS)
    while True:
        _, source = random_program(rng.getrandbits(32), False, steps)
        has_matmul = re.search(r"linalg\.(batch_)?matmul", source.text)
        if is_suitable(source) and (has_matmul or not wants_matmul):
            return source


def draw_transformed(seed: int, steps: Sequence[str]) -> Drawing[Transformed]:
    rng = random.Random(f"transformed {seed}")
    for _ in range(MOST_TRIES):
        source = draw_source(rng, steps)
        script = Script(Choices(rng.getrandbits(32), ()), source.text)
        targets = find_targets(source)
        labels = label(script, targets)
        script.ir = yield request(source.text, labels)
        if not script.ir:
            raise RuntimeError(f"upstream cannot label this program:\n{source.text}")
        script.stages.append(Stage("label the ops", labels, script.ir))
        yield from draw_schedule(script, targets)
        if all(stage.step.startswith(TIDYING) for stage in script.stages[1:]):
            continue
        # Upstream can print an affine map that its parser refuses.
        if (yield request(script.ir, "")):
            embedding = rng.choice(("",) * 38 + ("beside", "in a module"))
            return Transformed(source, script.stages, embedding)
    raise RuntimeError(f"upstream accepts no schedule for seed {seed}")
