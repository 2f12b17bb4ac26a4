"""The speeds to reach on an H100, and how far measured times get."""

from dataclasses import dataclass
from statistics import geometric_mean

from report import Row

RADDLE = "Raddle"
PYTORCH = "PyTorch"
COMPILED = "torch.compile"
TRITON = "Triton"
MMA_SYNC = "Triton mma.sync"
COPY = "A copy"
PEERS = [PYTORCH, COMPILED, TRITON, MMA_SYNC, COPY]
JITTED = "jax.jit"
# For each line of models.csv, by its peer.
MODEL_TARGETS = {COMPILED: 1.1, JITTED: 1.0}


@dataclass
class Target:
    work: str
    programs: str
    # The fastest of these counts, and a case counts once it has them all.
    peers: list[str]
    at_least: float


MEMORY_BOUND = "softmax layer_norm pad transpose"
MEMORY_BOUND_BF16 = """softmax_bf16 add_rms_norm cross_entropy channel_variance
    transpose_bf16 depthwise"""
TARGETS = [
    Target("bf16 matmul", "matmul linear", [PYTORCH], 1.0),
    Target("Matmul with dynamic rows", "matmul_dynamic", [PYTORCH], 0.95),
    Target("f8 matmul with block scales", "matmul_f8_blocks", [PYTORCH, TRITON], 0.9),
    Target("Matmul with 4-bit weights", "matmul_w4", [COPY], 0.75),
    Target("The same, with many rows", "prefill_w4", [PYTORCH], 1.0),
    Target("f64 matmul", "matmul_f64", [PYTORCH], 0.9),
    Target(
        "With an epilogue or a pad",
        "linear_gelu conv conv_relu",
        [PYTORCH, COMPILED],
        1.1,
    ),
    Target("Gated pair, and experts", "swiglu experts", [PYTORCH, COMPILED], 1.1),
    Target("Attention", "attention causal_attention", [PYTORCH], 1.0),
    Target("Prefill", "prefill", [PYTORCH], 1.0),
    Target("Encoder", "encoder", [PYTORCH], 1.0),
    Target("Backward", "attention_backward causal_attention_backward", [PYTORCH], 1.0),
    Target("Decode", "decode", [PYTORCH], 0.97),
    Target("Decode, repeated heads", "decode_repeated", [PYTORCH], 0.97),
    Target("Decode, with lengths", "decode_lengths", [PYTORCH], 0.97),
    Target("Decode, in pages", "decode_paged", [PYTORCH, COMPILED], 0.97),
    Target("Memory-bound", MEMORY_BOUND, [COMPILED, TRITON], 1.0),
    Target("Memory-bound", MEMORY_BOUND, [COPY], 0.95),
    Target("Memory-bound, bf16", MEMORY_BOUND_BF16, [COPY], 0.85),
    Target("Whole models", "resnet18 transformer_block", [COMPILED], 1.1),
    Target("Sparse", "spmv spmm sddmm", [PYTORCH], 1.0),
    Target("Sparse with an epilogue", "spmm_bias_relu", [PYTORCH, COMPILED], 1.2),
]


def summarise(speeds: dict[str, dict[str, float]]) -> list[Row]:
    """`speeds` has each peer's time over Raddle's, by a case's label."""
    rows = []
    for target in TARGETS:
        ratios = {
            label: min(peers[peer] for peer in target.peers)
            for label, peers in speeds.items()
            if label.split()[0] in target.programs.split()
            and peers.keys() >= set(target.peers)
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
