"""The CUDA Driver API through ctypes, for NumPy arrays.

RADDLE_TEST_DRIVER names the library: the simulator, or a real `libcuda.so.1`.
"""

import ctypes
import functools
import json
import os

import numpy as np

MAX_DYNAMIC_SHARED = 8
CLUSTER_DIMENSION = 4
PROGRAMMATIC_SERIALIZATION = 6


class DriverError(Exception):
    """Its text is the name of the driver's error code."""


@functools.cache
def library():
    return ctypes.CDLL(os.environ["RADDLE_TEST_DRIVER"])


def call(name, *arguments):
    """Calls an entry point. Python integers go as 64 bits."""
    converted = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    if code := getattr(library(), name)(*converted):
        text = ctypes.c_char_p()
        library().cuGetErrorName(code, ctypes.byref(text))
        raise DriverError(text.value.decode())


def query(name, *arguments):
    """Calls an entry point whose first argument gets the result."""
    result = ctypes.c_uint64()
    call(name, ctypes.byref(result), *arguments)
    return result.value


@functools.cache
def start():
    call("cuInit", 0)
    call("cuCtxSetCurrent", query("cuDevicePrimaryCtxRetain", 0))


def recover():
    """Clears a fault, and with it all modules and memory."""
    call("cuDevicePrimaryCtxReset_v2", 0)
    call("cuCtxSetCurrent", query("cuDevicePrimaryCtxRetain", 0))


def chip():
    """The compute capability, as in 90."""
    start()
    return 10 * query("cuDeviceGetAttribute", 75, 0) + query(
        "cuDeviceGetAttribute", 76, 0
    )


def stats():
    """The simulator's counters, with the launches since the first call."""
    size = library().raddleSimStats(None, ctypes.c_size_t(0)) + 1
    text = ctypes.create_string_buffer(size)
    library().raddleSimStats(text, ctypes.c_size_t(size))
    return json.loads(text.value)


def host_pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


class Buffer:
    """A copy of an array in device memory."""

    def __init__(self, array):
        start()
        array = np.ascontiguousarray(array)
        self.shape, self.dtype = array.shape, array.dtype
        self.address = query("cuMemAlloc_v2", array.nbytes)
        call("cuMemcpyHtoD_v2", self.address, host_pointer(array), array.nbytes)

    def read(self):
        array = np.empty(self.shape, self.dtype)
        call("cuMemcpyDtoH_v2", host_pointer(array), self.address, array.nbytes)
        return array

    def free(self):
        call("cuMemFree_v2", self.address)


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


def three(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


def parameter(value):
    """An int goes as 32 or 64 bits, a float as f32, and bytes as they are."""
    if isinstance(value, Buffer):
        value = value.address
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if type(value) is int:
        return np.array(value % 2**64, np.uint64)
    return np.array(value, np.float32 if type(value) is float else None)


class Module:
    def __init__(self, image):
        start()
        image = image.encode() if isinstance(image, str) else image
        self.handle = query("cuModuleLoadData", image)

    def function(self, name):
        return query("cuModuleGetFunction", self.handle, name.encode())

    def launch(
        self,
        name,
        *arguments,
        grid=1,
        block=32,
        shared=0,
        cluster=None,
        stream=0,
        early=False,
    ):
        """Queues a kernel, and does not wait for it."""
        function = self.function(name)
        if shared:
            call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, shared)
        values = [parameter(argument) for argument in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        config = LaunchConfig(three(grid), three(block), shared, stream)
        wanted = [(CLUSTER_DIMENSION, three(cluster))] if cluster else []
        wanted += [(PROGRAMMATIC_SERIALIZATION, 1)] * early
        attributes = np.zeros((2, 18), np.uint32)
        for attribute, (kind, value) in zip(attributes, wanted, strict=False):
            attribute[0], attribute[2:5] = kind, value
        config.attributes, config.attribute_count = attributes.ctypes.data, len(wanted)
        call(
            "cuLaunchKernelEx",
            ctypes.byref(config),
            function,
            host_pointer(pointers),
            None,
        )

    def run(self, name, *arguments, **shape):
        """Runs a kernel. Arrays go to the device and are updated in place."""
        passed = [Buffer(a) if isinstance(a, np.ndarray) else a for a in arguments]
        self.launch(name, *passed, **shape)
        call("cuCtxSynchronize")
        for argument, buffer in zip(arguments, passed, strict=True):
            if isinstance(argument, np.ndarray):
                argument[...] = buffer.read()
                buffer.free()


TENSOR_TYPES = {
    "uint8": 0,
    "uint16": 1,
    "uint32": 2,
    "int32": 3,
    "float16": 6,
    "float32": 7,
    "float64": 8,
    "bfloat16": 9,
}


def tensor_map(buffer, box, swizzle=0, steps=None, fills_nan=False, corners=None):
    """A map of the whole buffer. Sizes are in NumPy's order.

    With a lower and an upper corner it is for im2col, and `box` has its pixels and channels.
    """
    encoded = np.zeros(128 + 64, np.uint8)
    encoded = encoded[-encoded.ctypes.data % 64 :][:128]
    sizes = np.array(buffer.shape[::-1], np.uint64)
    strides = np.cumprod(sizes) * np.uint64(buffer.dtype.itemsize)
    steps = np.array(steps[::-1] if steps else [1] * len(sizes), np.uint32)
    if corners:
        arrays = [np.array(corner[::-1], np.int32) for corner in corners]
        extent = *map(host_pointer, arrays), *box[::-1]
    else:
        box = np.array(box[::-1], np.uint32)
        extent = (host_pointer(box),)
    call(
        "cuTensorMapEncodeIm2col" if corners else "cuTensorMapEncodeTiled",
        host_pointer(encoded),
        TENSOR_TYPES[buffer.dtype.name],
        len(sizes),
        buffer.address,
        host_pointer(sizes),
        host_pointer(strides),
        *extent,
        host_pointer(steps),
        0,
        {0: 0, 32: 1, 64: 2, 128: 3}[swizzle],
        0,
        int(fills_nan),
    )
    return encoded.tobytes()
