"""Sweeps the length of a row from 1 to a million, and looks for cliffs in the floor.

The rows are as many as keep the matrix at one size, so a copy's floor stays level.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from math import log10
from pathlib import Path

from cliff_programs import KINDS, build
from floors import find_floor

ELEMENTS = 1 << 24
# Each but the first is followed by the next size up.
ROUND_SIZES = (*(1 << power for power in range(15)), 1 << 16, 1 << 18, 10**6)
MOST_GROWTH = 1.1
LAUNCH_US = 2

# By whether the sizes are dynamic, then by the length: a copy's floor over the kernel's.
Curves = dict[bool, dict[int, float]]


def measure(kind: str, n: int, is_dynamic: bool, arch: str) -> float:
    rows = ELEMENTS // (n if n in ROUND_SIZES else n - 1)
    function = build(kind, rows, n, is_dynamic)
    found = find_floor(function.text, [*map(function.shape, function.arguments)], arch)
    copy = LAUNCH_US + function.ideal_bytes / found["roofs"]["dram_tb_per_s"] / 1e6
    return float(copy / found["floor_us"])


def list_cliffs(kind: str, curves: Curves) -> list[str]:
    return [
        f"{kind}, {'dynamic' if is_dynamic else 'static'}: from {n} to {n + 1} "
        f"the floor grows {shares[n] / shares[n + 1] - 1:.0%} beyond the work"
        for is_dynamic, shares in curves.items()
        for n in shares
        if n + 1 in shares and shares[n] > MOST_GROWTH * shares[n + 1]
    ]


def draw_panel(kind: str, curves: Curves) -> str:
    def x(n: float) -> float:
        return round(30 + 28 * log10(n), 1)

    def y(share: float) -> float:
        return round(130 - 100 * share, 1)

    parts = [f'<text x="30" y="18">{kind.replace("_", " ")}</text>']
    for share in (0, 0.5, 1):
        parts.append(f'<path d="M30 {y(share)}H198" stroke="#ddd"/>')
        parts.append(
            f'<text x="26" y="{y(share) + 4}" text-anchor="end">{share}</text>'
        )
    for n, label in ((1, "1"), (1e3, "1k"), (1e6, "1M")):
        parts.append(f'<text x="{x(n)}" y="144" text-anchor="middle">{label}</text>')
    for is_dynamic, shares in curves.items():
        points = " ".join(f"{x(n)},{y(share)}" for n, share in shares.items())
        style = (
            'stroke="#c33" stroke-dasharray="4 2"' if is_dynamic else 'stroke="#26a"'
        )
        parts.append(f'<polyline points="{points}" fill="none" {style}/>')
    return "".join(parts)


def draw(found: dict[str, Curves], arch: str) -> str:
    panels = [
        f'<g transform="translate({210 * (i % 5)} {30 + 150 * (i // 5)})">'
        f"{draw_panel(kind, curves)}</g>\n"
        for i, (kind, curves) in enumerate(found.items())
    ]
    title = (
        f"A copy's floor over the kernel's on {arch}, by the length of a row. "
        "Solid: static sizes. Dashed: dynamic. Nothing here was timed."
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1060 340" '
        'font-family="sans-serif" font-size="12">\n'
        '<rect width="1060" height="340" fill="#fff"/>\n'
        f'<text x="30" y="20">{title}</text>\n{"".join(panels)}</svg>\n'
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"default: {', '.join(KINDS)}")
    add("--arch", default="sm_90a", help="default: %(default)s")
    add("--sizes", type=int, nargs="+", choices=ROUND_SIZES, default=ROUND_SIZES)
    add("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(sorted(unknown))}")
    sizes = sorted({n + step for n in options.sizes for step in (0, 1)})

    found: dict[str, Curves] = {}
    with ThreadPoolExecutor(2) as pool:
        for kind in options.kinds or KINDS:
            found[kind] = {}
            for is_dynamic in (False, True):
                jobs = [
                    pool.submit(measure, kind, n, is_dynamic, options.arch)
                    for n in sizes
                ]
                shares = {n: job.result() for n, job in zip(sizes, jobs, strict=True)}
                found[kind][is_dynamic] = shares
                cells = " ".join(f"{n}:{share:.2f}" for n, share in shares.items())
                print(f"{kind}{'?' * is_dynamic} {cells}", flush=True)
    if options.plot:
        options.plot.write_text(draw(found, options.arch), encoding="utf-8")
    cliffs = [line for kind in found for line in list_cliffs(kind, found[kind])]
    print(*cliffs, f"{len(cliffs)} cliffs", sep="\n")
    return bool(cliffs)


if __name__ == "__main__":
    sys.exit(main())
