"""One call of a compiled function: its arguments, its memory and its results."""

import struct
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, addressof, c_size_t, c_uint64, c_void_p, cast
from typing import Any

from ._arrays import FRAMEWORKS, HOST, NUMPY, Framework, get_address
from ._driver import THREADS_OWN_STREAM
from ._library import Module
from ._overlap import Arrays, verify_apart
from ._values import ArrayValue, Passed, create_value, get_numpy_dtype

# RaddleCall. The size of workspace that a call needed follows it.
OPTIONS = struct.Struct("7Q")
NEEDED = OPTIONS.size // 8
ALLOCATE = CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_void_p)
RELEASE = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)


def describe_place(framework: Framework, device: int) -> str:
    return f"a {framework.name} array on {'the host' if device == HOST else f'GPU {device}'}"


class Allocator:
    """Serves the library from the framework's memory."""

    def __init__(self) -> None:
        self.framework: Framework = NUMPY
        self.device = 0
        self.blocks: dict[int, Any] = {}
        self.error: BaseException | None = None
        self.callbacks = ALLOCATE(self.allocate), RELEASE(self.release)
        self.addresses = [cast(callback, c_void_p).value for callback in self.callbacks]

    def allocate(self, user: object, size: int, stream: object) -> int:
        try:
            array, address = self.framework.allocate((size,), "uint8", self.device)
        except BaseException as error:  # It cannot pass through C.
            self.error = error
            return 0
        self.blocks[address] = array
        return address

    def release(self, user: object, address: int, stream: object) -> None:
        if self.framework.shares_stream:
            del self.blocks[address]


class Caller:
    """Makes one call at a time. Its frame is laid out once, so a call only fills it."""

    def __init__(self, index: int, signature: dict[str, Any]) -> None:
        self.index = index
        count = len(signature["arguments"]) + len(signature["results"])
        size = 8 * (NEEDED + 1 + count)
        self.arguments: list[Passed] = []
        self.results: list[Passed] = []
        for role, values in ("argument", self.arguments), ("result", self.results):
            for entry in signature[f"{role}s"]:
                values.append(create_value(role, entry, size))
                size += values[-1].size
        self.array_results = [r for r in self.results if isinstance(r, ArrayValue)]
        self.frame = (c_uint64 * (size // 8))()
        self.address = addressof(self.frame)
        self.table = self.address + 8 * (NEEDED + 1)
        for slot, value in enumerate(self.arguments + self.results, NEEDED + 1):
            self.frame[slot] = self.address + value.offset
        self.allocator = Allocator()

    def call(
        self, arguments: Sequence[Any], get_module: Callable[[int], Module]
    ) -> list[Any]:
        arrays: Arrays = []
        first: Framework | None = None
        device = HOST
        for value, given in zip(self.arguments, arguments, strict=True):
            if not isinstance(value, ArrayValue):
                value.write(self.frame, given)
                continue
            try:
                framework = FRAMEWORKS.get(type(given)) or FRAMEWORKS.find(given)
                array = framework.inspect(given)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise value.refuse(str(error)) from None
            if first is None or (first is NUMPY and array[0] == HOST):
                first, device = framework, array[0]
            elif array[0] != device or (framework is not first and device != HOST):
                raise value.refuse(
                    f"is {describe_place(framework, array[0])}, but "
                    f"{arrays[0][0].description} is {describe_place(first, device)}"
                )
            if array[1] not in value.dtypes:
                raise value.refuse(
                    f"must have dtype {' or '.join(value.dtypes)}, not {array[1]}"
                )
            # The library checks the sizes.
            if len(array[2]) != value.rank:
                raise value.refuse(
                    f"must have rank {value.rank}, not the shape {tuple(array[2])}"
                )
            if value.is_written and not (
                framework.is_writable() and (device != HOST or array[5].flags.writeable)
            ):
                raise value.refuse(
                    "is written by the function, but the array is read-only"
                )
            arrays.append((value, array))
        if device == HOST:
            return self.call_with_copies(get_module(HOST), first or NUMPY, arrays)
        return self.call_in_place(get_module(device), first or NUMPY, arrays)

    def enter(self, module: Module) -> None:
        status = module.call(module.handle, self.index, self.address, self.table)
        if not status.code:
            return
        cause, self.allocator.error = self.allocator.error, None
        raise cause or module.get_error(status)

    def read_result(self, value: ArrayValue) -> tuple[int, tuple[int, ...]]:
        words = value.dense.unpack_from(self.frame, value.offset)
        return words[0], words[1:-1]

    def call_in_place(
        self, module: Module, framework: Framework, arrays: Arrays
    ) -> list[Any]:
        frame, allocator, device = self.frame, self.allocator, module.device.ordinal
        for value, (_, _, shape, strides, address, _) in arrays:
            place = self.address + value.offset + value.dense.size if strides else 0
            value.strided.pack_into(
                frame, value.offset, address, *shape, place, *(strides or value.zeros)
            )

        results: list[Any] = [None] * len(self.results)
        for position, result in enumerate(self.results):
            if isinstance(result, ArrayValue):
                address, shape = 0, result.zeros
                if result.is_static:
                    shape = result.shape
                    results[position], address = framework.allocate(
                        shape, result.dtype, device
                    )
                result.dense.pack_into(frame, result.offset, address, *shape, 0)

        # One block, as large as the last call needed, saves a callback for each temporary.
        allocator.framework, allocator.device = framework, device
        size, workspace = frame[NEEDED], 0
        if size:
            frame[NEEDED] = 0  # So that a size which the framework refuses is not kept.
            block, workspace = framework.allocate((size,), "uint8", device)
            allocator.blocks[workspace] = block
        stream = THREADS_OWN_STREAM
        if framework.shares_stream:
            stream = framework.get_stream(device)
            module.stream_getters.add(framework.get_stream)
        module.device.stream_getters.add(framework.get_stream)
        OPTIONS.pack_into(
            frame,
            0,
            stream,
            *allocator.addresses,
            0,
            workspace,
            size,
            self.address + 8 * NEEDED,
        )
        try:
            try:
                self.enter(module)
            finally:
                if not framework.shares_stream:
                    module.wait(stream)
            for position, result in enumerate(self.results):
                if not isinstance(result, ArrayValue):
                    results[position] = result.read(frame)
                elif not result.is_static:
                    address, shape = self.read_result(result)
                    results[position] = (
                        framework.reinterpret(
                            allocator.blocks[address], shape, result.dtype
                        )
                        if address
                        else framework.allocate(shape, result.dtype, device)[0]
                    )
        finally:
            allocator.blocks.clear()
        return results

    def call_with_copies(
        self, module: Module, framework: Framework, arrays: Arrays
    ) -> list[Any]:
        import numpy

        verify_apart(arrays)
        frame, device = self.frame, module.device
        buffers = []
        written = []
        with device:
            try:
                for value, (_, _, shape, _, _, array) in arrays:
                    dtype = array.dtype
                    native = None if dtype.isnative else dtype.newbyteorder("=")
                    dense = numpy.asarray(array, native, "C")
                    address = 0
                    if size := dense.nbytes:
                        buffers.append(address := device.allocate(size))
                        device.upload(address, get_address(dense), size)
                        if value.is_written:
                            written.append((array, dense, address))
                    value.dense.pack_into(frame, value.offset, address, *shape, 0)
                for result in self.array_results:
                    result.dense.pack_into(frame, result.offset, 0, *result.zeros, 0)
                OPTIONS.pack_into(frame, 0, THREADS_OWN_STREAM, 0, 0, 0, 0, 0, 0)

                self.enter(module)
                for result in self.array_results:
                    buffers.append(frame[result.offset // 8])
                module.wait(THREADS_OWN_STREAM)
                outputs = [
                    self.download(module, framework, result) for result in self.results
                ]
                for array, dense, address in written:
                    device.download(get_address(dense), address, dense.nbytes)
                    if dense is not array:
                        array[...] = dense
                return outputs
            finally:
                for address in filter(None, buffers):
                    device.free(address)

    def download(self, module: Module, framework: Framework, result: Passed) -> Any:
        import numpy

        if not isinstance(result, ArrayValue):
            return result.read(self.frame)
        address, shape = self.read_result(result)
        array = numpy.empty(shape, get_numpy_dtype(result.dtype))
        if address:
            module.device.download(get_address(array), address, array.nbytes)
        return framework.from_host(array, result.dtype)
