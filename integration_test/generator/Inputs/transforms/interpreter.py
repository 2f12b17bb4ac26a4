"""Runs upstream's transform interpreter, for many programs at once.

A schedule is drawn by a generator, which yields a request for each step and is sent
the IR after it. So one process serves the next step of a whole batch.
"""

import os
import re
import subprocess
from collections.abc import Generator, Sequence
from textwrap import indent
from typing import TypeVar

T = TypeVar("T")
# The answer is empty if upstream refuses.
Drawing = Generator[str, str, T]

TIME_LIMIT_SECONDS = 60
SEPARATOR = "// -----\n"
HANDLE = "!transform.any_op"
MODULE = "module attributes {transform.with_named_sequence}"


def named_sequence(body: str) -> str:
    head = f"@__transform_main(%root: {HANDLE} {{transform.readonly}})"
    body = indent(f"{body}transform.yield\n", "  ")
    return f"transform.named_sequence {head} {{\n{body}}}\n"


def request(payload: str, body: str) -> str:
    """The payload has a module of its own, as no pass may run on the schedule."""
    return f"{MODULE} {{\nmodule {{\n{payload}}}\n{named_sequence(body)}}}\n"


def payload_of(output: str) -> str:
    found = re.search(r"^  module \{\n(.*?)^  \}$", output, re.M | re.S)
    return re.sub(r"(?m)^    ", "", found[1]) if found else ""


def interpret(tool: str, requests: Sequence[str]) -> list[str]:
    options = ["--split-input-file", "--mlir-print-local-scope"]
    try:
        run = subprocess.run(
            [tool, "--transform-interpreter", "--mlir-disable-threading", *options],
            input=SEPARATOR.join(requests),
            # Naming the frames of a crash takes longer than a whole batch.
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
        outputs = run.stdout.split(SEPARATOR)
        if run.returncode in (0, 1) and len(outputs) == len(requests):
            return [payload_of(output) for output in outputs]
    except subprocess.TimeoutExpired:
        pass
    # A crash is one step's refusal, and must not change the other programs.
    if len(requests) == 1:
        return [""]
    half = len(requests) // 2
    return interpret(tool, requests[:half]) + interpret(tool, requests[half:])


def complete(tool: str, drawings: Sequence[Drawing[T]]) -> list[T]:
    results: dict[int, T] = {}
    waiting = {i: next(drawing) for i, drawing in enumerate(drawings)}
    while waiting:
        answers = interpret(tool, list(waiting.values()))
        for i, answer in zip(list(waiting), answers, strict=True):
            try:
                waiting[i] = drawings[i].send(answer)
            except StopIteration as end:
                results[i] = end.value
                del waiting[i]
    return [results[i] for i in range(len(drawings))]
