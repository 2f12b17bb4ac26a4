"""Every program of the benchmark with its sizes, the most informative first."""

from collections.abc import Callable
from dataclasses import dataclass, field

import backward
import decoding
import serving
import sparse
import workloads
from case import Case


@dataclass
class Series:
    """Sizes are written as in 16x4096, with spaces between."""

    family: str
    make: Callable[..., Case]
    # These fill a GPU. The first stands for the rest.
    timed: str
    # A small one that takes the route of the first.
    rehearsed: str
    # For the simulator's counters.
    counted: str = ""
    # Whether the first must use wgmma and TMA on Hopper.
    needs_wgmma: bool = field(default=False, kw_only=True)

    def list_cases(self, sizes: str) -> list[Case]:
        cases = [self.make(*map(int, one.split("x"))) for one in sizes.split()]
        for case in cases:
            case.family = self.family
            case.needs_wgmma = self.needs_wgmma and case is cases[0]
        return cases


# Each has 16384 tokens, of width 2048.
ATTENTIONS = """64x4096x128 128x4096x64 256x1024x128 512x1024x64
    16x16384x128 32x16384x64"""
# So do these. Two have no groups, which the efficient back end does not take.
BACKWARDS = "4x4096x16x4x128 4x4096x32x8x64 4x4096x16x16x128 16x1024x32x32x64"

SERIES = [
    Series(
        "matmul",
        workloads.matmul,
        """4096x4096x4096 4093x4091x4089 8192x8192x8192 16x8192x8192 1024x1024x1024
        1021x1019x1013 2048x2048x2048 1024x8192x1024 1024x1024x8192""",
        "256x256x128",
        "2048x2048x256 2045x2043x251 16x2048x2048",
        needs_wgmma=True,
    ),
    Series(
        "attention",
        workloads.attention,
        ATTENTIONS,
        "1x256x64",
        "16x1024x64 8x1024x128",
        needs_wgmma=True,
    ),
    Series(
        "conv",
        workloads.conv,
        "128x56x128 127x55x128",
        "1x16x128",
        "8x56x128 7x55x128",
        needs_wgmma=True,
    ),
    Series(
        "network", workloads.resnet18, "64x224 1x224", "1x32", "1x32", needs_wgmma=True
    ),
    Series(
        "matmul",
        serving.linear,
        """4096x4096x4096 16x6144x4096 1025x4096x4096 256x4096x4096 8192x8192x8192
        1x4096x12288 8192x3072x768 768x3072x65536 64x6144x4096 128x6144x4096
        512x6144x4096 513x4096x4096 2049x4096x12288 2048x2048x2048 3072x3072x3072
        8192x768x3072""",
        "256x256x128",
        needs_wgmma=True,
    ),
    Series(
        "matmul_dynamic",
        serving.matmul_dynamic,
        """2049x6144x4096 16x4096x12288 256x4096x12288 512x4096x4096 1025x4096x12288
        8192x4096x4096""",
        "129x256x128",
    ),
    Series(
        "matmul_f8_blocks",
        serving.matmul_f8_blocks,
        "4096x4096x7168 64x7168x16384 512x4096x7168 4096x7168x2048",
        "64x256x512",
    ),
    Series(
        "matmul_w4",
        serving.matmul_w4,
        "16x14336x4096 1x14336x4096 32x8192x8192",
        "16x128x256",
    ),
    Series(
        "prefill",
        serving.prefill,
        """1x8192x32x8x128 2x4096x16x2x256 8x4096x32x32x64 1x16384x16x16x128
        32x1024x16x16x128 4x8192x16x16x128 8x4096x16x16x128""",
        "1x256x4x2x64",
    ),
    Series(
        "decode",
        decoding.grouped,
        """8x4096x32x8x128 1x32768x32x8x128 64x2048x32x8x128 8x4096x32x32x128
        32x4096x64x8x64""",
        "1x512x4x2x64",
    ),
    Series(
        "encoder",
        serving.encoder,
        "4x4096x16x64 4x4096x16x72 8x4096x16x128 32x576x16x64 4x4096x16x80",
        "1x192x2x64",
    ),
    Series(
        "memory", serving.softmax_bf16, "16384x4096 8191x4093 1024x131072", "8x1024"
    ),
    Series(
        "attention",
        workloads.causal_attention,
        ATTENTIONS,
        "1x256x64",
        "16x1024x64 8x1024x128",
        needs_wgmma=True,
    ),
    Series("backward", backward.causal_attention, BACKWARDS, "1x128x4x2x64"),
    Series("backward", backward.attention, BACKWARDS, "1x128x4x2x64"),
    Series(
        "decode",
        decoding.repeated,
        "8x4096x32x8x128 32x4096x64x8x64",
        "1x256x4x2x64",
    ),
    Series(
        "decode",
        decoding.with_lengths,
        "16x8192x32x8x128 64x4096x64x8x64",
        "2x256x4x2x64",
    ),
    Series(
        "decode",
        decoding.paged,
        "16x8192x32x8x128x64 16x8192x32x8x128x16 64x4096x64x8x64x128",
        "2x256x4x2x64x64",
    ),
    Series(
        "epilogue",
        workloads.linear_gelu,
        "8192x4096x1024 8192x3072x768 4096x4096x4096",
        "256x256x128",
        "1024x1024x128",
    ),
    Series(
        "epilogue", workloads.conv_relu, "128x14x256 128x56x64", "1x16x64", "2x56x64"
    ),
    Series("epilogue", serving.swiglu, "4096x14336x4096 16x14336x4096", "128x128x128"),
    Series("epilogue", serving.experts, "64x8x4096x2048", "3x2x128x128"),
    Series(
        "matmul_w4", serving.prefill_w4, "2048x14336x4096 256x14336x4096", "128x128x256"
    ),
    Series("matmul", workloads.matmul_f64, "4096x4096x4096", "64x64x64"),
    Series(
        "network",
        workloads.transformer_block,
        "8x1024x1024 1x128x1024",
        "1x64x128",
        "1x128x256",
    ),
    Series("memory", serving.add_rms_norm, "8192x4096", "8x1024"),
    Series("memory", serving.cross_entropy, "2048x128256", "8x1000"),
    Series("memory", serving.channel_variance, "200704x256", "256x64"),
    Series("memory", serving.transpose_bf16, "8191x8189", "127x125"),
    Series("memory", serving.depthwise, "64x56x144", "1x8x16"),
    *(
        Series("memory", make, "16384x4096 16381x4093", "8x1024", "1024x1024 1021x1019")
        for make in (workloads.softmax, workloads.layer_norm, workloads.bias_gelu)
    ),
    Series(
        "memory",
        workloads.transpose,
        "8192x8192 8191x8189",
        "128x128",
        "1024x1024 1021x1019",
    ),
    Series(
        "memory", workloads.pad, "8184x8184 8183x8181", "120x120", "1016x1016 1013x1011"
    ),
    Series(
        "memory", workloads.add_relu, "67108864 67108861", "8192", "1048576 1048573"
    ),
    Series(
        "memory", workloads.total, "134217728 134217725", "32768", "4194304 4194301"
    ),
]


def list_sparse_cases(is_rehearsal: bool) -> list[list[Case]]:
    if is_rehearsal:
        pairs = zip(sparse.FUNCTIONS, sparse.KINDS * 2, strict=False)
        return [[sparse.describe(name, 2048, kind)] for name, kind in pairs]
    return [
        [
            sparse.describe(name, entries, kind)
            for entries in (10_000_000, 1_000_000, 50_000_000)
            for kind in reversed(sparse.KINDS)
        ]
        for name in sparse.FUNCTIONS
    ]


def list_timed(is_rehearsal: bool) -> list[list[Case]]:
    """Each program's cases."""
    dense = [s.list_cases(s.rehearsed if is_rehearsal else s.timed) for s in SERIES]
    return dense + list_sparse_cases(is_rehearsal)


def list_counted() -> list[list[Case]]:
    return [series.list_cases(series.counted) for series in SERIES if series.counted]
