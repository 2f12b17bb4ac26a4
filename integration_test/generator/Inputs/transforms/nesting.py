"""Finds the foralls in printed IR, by its indentation."""

import re
from dataclasses import dataclass


@dataclass
class Forall:
    text: str
    is_outermost: bool
    # Empty if it is not mapped.
    level: str
    dimensions: list[str]
    # Empty unless they are constants.
    trips: list[int]


def foralls(ir: str) -> list[Forall]:
    """In the order of their ends, which is how the transform dialect finds them."""
    found = []
    heads = re.finditer(r"(?m)^( +)(?:%\S+ = )?scf\.forall \(.*", ir)
    for head in heads:
        tail = re.compile(rf"(?m)^{head[1]}\}}.*").search(ir, head.end())
        assert tail
        found.append((head, tail))
    loops = []
    for head, tail in sorted(found, key=lambda ends: ends[1].end()):
        mapping = re.findall(r"#gpu\.(\w+)<(\w+)>", tail[0])
        trips = re.search(r"\) in \(([\d, ]+)\)", head[0])
        loops.append(
            Forall(
                ir[head.start() : tail.end()],
                not any(a.start() < head.start() < b.end() for a, b in found),
                mapping[0][0] if mapping else "",
                [name for _, name in mapping],
                [int(n) for n in trips[1].split(",")] if trips else [],
            )
        )
    return loops
