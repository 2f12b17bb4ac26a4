"""The speeds to reach on an H100, and how far measured times get."""

from dataclasses import dataclass
from statistics import geometric_mean

from report import Row

GRAPHS = "torch.compile, graphs"


@dataclass
class Target:
    work: str
    programs: list[str]
    # The fastest of these counts.
    peers: list[str]
    at_least: float


MEMORY_BOUND = ["softmax", "layer_norm", "pad", "transpose"]
TARGETS = [
    Target("bf16 matmul", ["matmul"], ["PyTorch"], 1.0),
    Target(
        "With an epilogue",
        ["linear_gelu", "conv_relu"],
        ["PyTorch", "torch.compile"],
        1.1,
    ),
    Target("Attention", ["attention", "causal_attention"], ["PyTorch"], 1.0),
    Target("Memory-bound", MEMORY_BOUND, ["torch.compile", "Triton"], 1.0),
    Target("Memory-bound", MEMORY_BOUND, ["A copy"], 0.95),
    Target("Whole models", ["resnet18", "transformer_block"], [GRAPHS], 1.1),
]


def summarise(times: dict[str, dict[str, float]]) -> list[Row]:
    """`times` is by a case's label, then by contender."""
    rows = []
    for target in TARGETS:
        ratios = {
            label: min(contenders[peer] for peer in target.peers) / contenders["Raddle"]
            for label, contenders in times.items()
            if label.split()[0] in target.programs
        }
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            rows.append(
                {
                    "Work": target.work,
                    "Peer": " or ".join(target.peers),
                    "Cases": str(len(ratios)),
                    "Target": f"{target.at_least:.2f}",
                    "Geometric mean": f"{geometric_mean(ratios.values()):.2f}",
                    "Worst": f"{ratios[worst]:.2f} ({worst})",
                }
            )
    return rows
