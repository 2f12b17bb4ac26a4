"""Each framework's arrays: how to look into one, and how to make one."""

import sys
from ctypes import c_uint64
from functools import cache
from typing import Any

from . import _dlpack
from ._values import MASKED, get_numpy_dtype, is_masked

HOST = -1

# The device, dtype, shape, strides (or None for dense rows) and address of an
# array, and an object that keeps the address good. On the host, that object is a
# NumPy array over the same memory, and the strides and address are not used.
Inspected = tuple[int, str, tuple[int, ...], tuple[int, ...] | None, int, Any]


class Framework:
    """`inspect` raises ValueError with the end of a sentence about the argument."""

    name: str
    # Whether work on `get_stream` is ordered with the framework's own. If not, a
    # call waits for its work.
    shares_stream = True

    def inspect(self, array: Any) -> Inspected:
        raise NotImplementedError

    def is_writable(self) -> bool:
        return True

    def from_host(self, array: Any, dtype: str) -> Any:
        """Takes over a NumPy array."""
        raise NotImplementedError

    def get_stream(self, device: int) -> int:
        return 0

    def allocate(
        self, shape: tuple[int, ...], dtype: str, device: int
    ) -> tuple[Any, int]:
        """Returns a new array and its address."""
        raise NotImplementedError

    def reinterpret(self, array: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """Gives an array of bytes its type."""
        return array.view(get_numpy_dtype(dtype)).reshape(shape)


@cache
def name_dtype(dtype: Any) -> str:
    return str(dtype.name)


def get_address(array: Any) -> int:
    """NumPy's `PyArray_DATA`, which is five times as quick as `array.ctypes.data`."""
    return c_uint64.from_address(id(array) + object.__basicsize__).value


class NumPy(Framework):
    name = "NumPy"

    def inspect(self, array: Any) -> Inspected:
        return HOST, name_dtype(array.dtype), array.shape, None, 0, array

    def from_host(self, array: Any, dtype: str) -> Any:
        return array


class PyTorch(Framework):
    """It reads what `__dlpack__` would give straight off the tensor, which is quicker."""

    name = "PyTorch"

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        dtypes = [
            value for value in vars(torch).values() if isinstance(value, torch.dtype)
        ]
        self.names = {dtype: str(dtype).removeprefix("torch.") for dtype in dtypes}
        self.dtypes = {name: dtype for dtype, name in self.names.items()}
        self.integers = {1: torch.int8, 2: torch.int16}

    def inspect(self, array: Any) -> Inspected:
        if array.layout is not self.torch.strided or array.is_conj() or array.is_neg():
            raise ValueError("is sparse, or a lazy conjugate or negation")
        dtype = self.names[array.dtype]
        if array.is_cuda:
            return (
                array.get_device(),
                dtype,
                array.shape,
                array.stride(),
                array.data_ptr(),
                array,
            )
        if not array.is_cpu:
            raise ValueError(f"is on the device '{array.device}'")
        # NumPy lacks some of the narrow floats.
        bits = array.detach().view(self.integers.get(array.itemsize, array.dtype))
        return HOST, dtype, array.shape, None, 0, bits.numpy()

    def from_host(self, array: Any, dtype: str) -> Any:
        bits = array.view(f"i{array.itemsize}") if array.itemsize <= 2 else array
        # Only memory of its own can be resized.
        result = self.torch.from_numpy(bits).view(self.dtypes[dtype])
        return result.clone(memory_format=self.torch.contiguous_format)

    def get_stream(self, device: int) -> int:
        stream: int = self.torch._C._cuda_getCurrentRawStream(device)
        return stream

    def allocate(
        self, shape: tuple[int, ...], dtype: str, device: int
    ) -> tuple[Any, int]:
        array = self.torch.empty(shape, dtype=self.dtypes[dtype], device=device)
        return array, array.data_ptr()

    def reinterpret(self, array: Any, shape: tuple[int, ...], dtype: str) -> Any:
        # Detached, so that autograd does not take it for a view.
        return array.view(self.dtypes[dtype]).view(shape).detach()


class DLPackFramework(Framework):
    def inspect(self, array: Any) -> Inspected:
        kind, device = array.__dlpack_device__()
        if kind in (_dlpack.CPU, _dlpack.CUDA_HOST):
            return NUMPY.inspect(sys.modules["numpy"].asarray(array))
        if kind not in (_dlpack.CUDA, _dlpack.CUDA_MANAGED):
            raise ValueError("is neither on the host nor on an NVIDIA GPU")
        capsule = array.__dlpack__(
            stream=self.get_stream(device) or _dlpack.DEFAULT_STREAM
        )
        address, dtype, shape, strides = _dlpack.read(capsule)
        return device, dtype, shape, strides, address, capsule


class CuPy(DLPackFramework):
    name = "CuPy"

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def get_stream(self, device: int) -> int:
        stream: int = self.cupy.cuda.get_current_stream(device).ptr
        return stream

    def allocate(
        self, shape: tuple[int, ...], dtype: str, device: int
    ) -> tuple[Any, int]:
        with self.cupy.cuda.Device(device):
            array = self.cupy.empty(shape, get_numpy_dtype(dtype))
        return array, array.data.ptr


class Jax(DLPackFramework):
    name = "JAX"
    shares_stream = False

    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def is_writable(self) -> bool:
        return False

    def require_dtype(self, dtype: str) -> Any:
        wanted = get_numpy_dtype(dtype)
        if self.jax.dtypes.canonicalize_dtype(wanted) != wanted:
            raise ValueError(
                f"JAX would narrow a result of {dtype}; set jax_enable_x64"
            )
        return wanted

    def from_host(self, array: Any, dtype: str) -> Any:
        self.require_dtype(dtype)
        return self.jax.device_put(array, self.jax.local_devices(backend="cpu")[0])

    def allocate(
        self, shape: tuple[int, ...], dtype: str, device: int
    ) -> tuple[Any, int]:
        gpus = self.jax.local_devices(backend="gpu")
        gpu = next(gpu for gpu in gpus if gpu.local_hardware_id == device)
        # Nobody has seen the array yet, so it may still be written.
        array = self.jax.numpy.zeros(shape, self.require_dtype(dtype), device=gpu)
        return array, array.block_until_ready().unsafe_buffer_pointer()

    def reinterpret(self, array: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return array.view(self.require_dtype(dtype)).reshape(shape)


NUMPY = NumPy()
# By module and class. A framework that is not imported has made no array.
ARRAY_TYPES = [
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
]


class Frameworks(dict[type, Framework]):
    def __init__(self) -> None:
        self.known: dict[str, Framework] = {}

    def find(self, array: Any) -> Framework:
        import numpy

        if is_masked(array):
            raise ValueError(MASKED)
        found: Framework | None = None
        if isinstance(array, numpy.ndarray | numpy.generic):
            found = NUMPY
        for module, name, create in ARRAY_TYPES:
            if isinstance(array, getattr(sys.modules.get(module), name, ())):
                found = self.known.get(module) or self.known.setdefault(
                    module, create()
                )
        if not found:
            raise ValueError(
                f"must be a NumPy, PyTorch, JAX or CuPy array, not {type(array).__name__}"
            )
        self[type(array)] = found
        return found


FRAMEWORKS = Frameworks()
