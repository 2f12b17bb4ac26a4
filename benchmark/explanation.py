"""Reads what `raddle explain` says of each kernel's launches."""

import re
from dataclasses import dataclass

SCHEDULE_DEFAULTS = {
    "stages": "1",
    "split": "1",
    "resident": "false",
    "repack": "false",
    "index_bits": "32",
    "cluster": "1",
    "swap": "false",
    "parts": "1",
    "turns": "1",
    "prefetch": "true",
    "early": "true",
    "overlap": "true",
    "ping_pong": "true",
    "persistent": "true",
}
FIGURES = {
    "blocks": r"^(\d+) x \S+ threads",
    "threads": r"(\d+) threads",
    "registers": r"(\d+) registers",
    "shared_bytes": r"(\d+) bytes of shared memory",
    "spilled_bytes": r"(\d+) (?:bytes )?spilled",
}


def read_schedule(schedule: str) -> dict[str, str]:
    match = re.fullmatch(r"#raddle.schedule<(\w+), tile = \[(.*)\], (.*)>", schedule)
    if not match:
        raise ValueError(f"this is no schedule: {schedule}")
    route, tile, rest = match.groups()
    sizes = {f"tile_{axis}": size for axis, size in enumerate(tile.split(", "))}
    given = dict(re.findall(r"(\w+) = (\w+)", rest))
    return {"route": route} | sizes | SCHEDULE_DEFAULTS | given


@dataclass
class Launched:
    schedule: str
    # By the names of FIGURES, less those that only the host code knows.
    figures: dict[str, str]

    @property
    def route(self) -> str:
        return read_schedule(self.schedule)["route"]


@dataclass
class Kernel:
    name: str
    launches: list[Launched]
    # The places in the program that call it.
    calls: int = 1

    def find(self, schedule: str) -> Launched | None:
        """The first launch with that schedule, whose positions the compiler may widen."""
        for launch in self.launches:
            if launch.schedule.replace(", index_bits = 64", "") == schedule:
                return launch
        return None


def read_launch(text: str) -> Launched | None:
    schedule = re.search(r"#raddle.schedule<.*>", text)
    found = {name: re.search(pattern, text) for name, pattern in FIGURES.items()}
    figures = {name: match[1] for name, match in found.items() if match}
    return Launched(schedule[0], figures) if schedule else None


def read_explanation(text: str) -> list[Kernel]:
    kernels: dict[str, Kernel] = {}
    for name, facts in re.findall(r"^(\w+) at .*\n((?:  .*\n)*)", text, re.MULTILINE):
        if name in kernels:
            kernels[name].calls += 1
            continue
        launches = map(read_launch, re.split(r": (?=\S+ x \S+ threads)", facts)[1:])
        kernels[name] = Kernel(name, list(filter(None, launches)))
    return list(kernels.values())
