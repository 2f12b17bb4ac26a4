"""What is measured: a program at one size."""

from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from string import Template

from layers import Shape

BYTES = {
    "float8_e4m3fn": 1,
    "bfloat16": 2,
    "float16": 2,
    "float32": 4,
    "int32": 4,
    "float64": 8,
}


@dataclass
class Launch:
    """One call of a kernel of triton_kernels.py, on the tensors with these names."""

    kernel: str
    blocks: int
    tensors: list[str]
    constants: dict[str, int]
    warps: int = 4
    stages: int = 3


@dataclass
class Case:
    name: str
    sizes: dict[str, int]
    dtype: str
    inputs: dict[str, Shape]
    # The results, and Triton's scratch space.
    outputs: dict[str, Shape]
    # Ways to run it in Triton. A GPU tries all; the simulator takes the first.
    tunings: list[list[Launch]] = field(default_factory=list)
    # Zero where memory bounds the speed.
    flops: int = 0
    # How often the inputs must be read.
    passes: int = 1
    # Of the inputs, what lies beyond a length that only the call knows.
    unread_bytes: int = 0
    results: tuple[str, ...] = ("y",)
    derived_sizes: dict[str, int] = field(default_factory=dict)
    # Without it, the program is the one of this name in programs/.
    text: str = ""
    # Of the inputs that have another than `dtype`.
    dtypes: dict[str, str] = field(default_factory=dict)
    # Of each input's random numbers, where it is not 1.
    scales: dict[str, float] = field(default_factory=dict)
    # Of each input of integers.
    ranges: dict[str, range] = field(default_factory=dict)
    # The elements of each input of integers that is not drawn at random.
    given: dict[str, list[int]] = field(default_factory=dict)
    # The pattern of a sparse matrix, which is then the first argument.
    pattern: str = ""
    # Of a backward pass, whether the forward pass that it follows was causal.
    is_causal: bool = False
    # See bounds.py.
    slack: float = 0
    family: str = ""
    # Whether, on Hopper, it must use wgmma and TMA.
    needs_wgmma: bool = False

    @property
    def shape(self) -> str:
        return f"{'x'.join(map(str, self.sizes.values()))} {self.pattern}".strip()

    @property
    def label(self) -> str:
        return f"{self.name} {self.shape}"

    @property
    def entry(self) -> str | None:
        return self.name if self.pattern else None

    def get_dtype(self, tensor: str) -> str:
        return self.dtypes.get(tensor, self.dtype)

    @property
    def index_limits(self) -> dict[int, int]:
        """By their number, the inputs whose integers count from zero."""
        return {
            number: self.ranges[name].stop
            for number, name in enumerate(self.inputs)
            if name in self.ranges and self.ranges[name].start == 0
        }

    @property
    def given_by_number(self) -> dict[int, list[int]]:
        return {list(self.inputs).index(name): x for name, x in self.given.items()}

    @property
    def ideal_bytes(self) -> int:
        read = sum(prod(s) * BYTES[self.get_dtype(x)] for x, s in self.inputs.items())
        written = sum(prod(self.outputs[y]) for y in self.results) * BYTES[self.dtype]
        return self.passes * (read - self.unread_bytes) + written

    def program(self) -> str:
        if self.text:
            return self.text
        path = Path(__file__).parent / "programs" / f"{self.name}.mlir"
        return Template(path.read_text()).substitute(self.sizes | self.derived_sizes)
