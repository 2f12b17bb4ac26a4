"""A schedule that grows by the steps that upstream accepts, and the IR after each."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from textwrap import indent

from choices import Choices
from program import commas

from .interpreter import HANDLE, Drawing, request

# Some patterns unroll a vector, to thousands of ops.
MOST_LINES = 600


def signature(operands: int, results: int) -> str:
    outputs = HANDLE if results == 1 else f"({commas([HANDLE] * results)})"
    return f": ({commas([HANDLE] * operands)}) -> {outputs}"


def call(name: str, op: str, results: int = 1) -> str:
    """A transform op that takes one handle."""
    count = f":{results}" * (results > 1)
    return f"%{name}{count} = transform.{op} {signature(1, results)}\n"


def match(name: str, what: str) -> str:
    return call(name, f"structured.match {what} in %root")


def parent(name: str, child: str, kind: str) -> str:
    options = f'{{op_name = "{kind}", deduplicate}}'
    return call(name, f"get_parent_op %{child} {options}")


def annotate(handle: str, label: str) -> str:
    return f'transform.annotate %{handle} "{label}" : {HANDLE}\n'


FUNCTION = match("function", 'ops{["func.func"]}')


def patterns(*names: str) -> str:
    body = "".join(f"  transform.apply_patterns.{name}\n" for name in names)
    return f"{FUNCTION}transform.apply_patterns to %function {{\n{body}}} : {HANDLE}\n"


def passes(*names: str) -> str:
    text = FUNCTION + parent("m0", "function", "builtin.module")
    for i, name in enumerate(names):
        text += call(f"m{i + 1}", f'apply_registered_pass "{name}" to %m{i}')
    return text


def without_labels(ir: str) -> str:
    """Labels are the attributes by which one step finds the ops of another."""
    ir = re.sub(r"\blabel\d+, |, label\d+\b", "", ir)
    return re.sub(r"(?: attrs = )? \{label\d+\}", "", ir)


@dataclass(frozen=True)
class Stage:
    step: str
    transforms: str
    ir: str


class Script:
    def __init__(self, choose: Choices, source: str) -> None:
        self.choose, self.ir = choose, source
        self.stages: list[Stage] = []
        self.labels = 0
        # Whether the end is a gpu.launch, which takes only some schedules.
        self.launches = False

    @property
    def on_buffers(self) -> bool:
        return "memref<" in self.ir.partition("@main(")[2].partition("\n")[0]

    def new_label(self) -> str:
        self.labels += 1
        return f"label{self.labels}"

    def apply(
        self, step: str, transforms: str, is_sound: Callable[[str], bool] = bool
    ) -> Drawing[bool]:
        """Drops a step that is refused, changes nothing, or gives unsound IR."""
        ir = yield request(self.ir, transforms)
        if not ir or without_labels(ir) == without_labels(self.ir) or not is_sound(ir):
            return False
        if ir.count("\n") > MOST_LINES:
            return False
        # Upstream drops the memory space of an alloc_tensor when it makes it static.
        if re.search(r"alloc_tensor\((?!.*memory_space)", ir):
            return False
        self.ir = ir
        self.stages.append(Stage(step, transforms, ir))
        return True


def whole_schedule(stages: list[Stage]) -> str:
    head = f"transform.sequence %root : {HANDLE} failures(propagate)"
    return "".join(
        f"// {stage.step}\n{head} {{\n^bb0(%top: {HANDLE}):\n"
        f"{indent(stage.transforms.replace('%root', '%top'), '  ')}}}\n"
        for stage in stages
    )
