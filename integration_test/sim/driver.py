# RUN: env RADDLE_SIM_MEMORY=1000000 %python %s

import ctypes
import threading
import unittest

import numpy as np
from conformance import TestCase, ptx_kernel
from cuda_driver import (
    Buffer,
    Module,
    call,
    host_pointer,
    query,
    recover,
    stats,
    tensor_map,
)

INCREMENT = ptx_kernel("red.add.u32 [%rd0], 1;")


class Memory(TestCase):
    def test_fresh_memory_is_poison(self):
        values = np.zeros(4, np.float32)
        call("cuMemcpyDtoH_v2", host_pointer(values), query("cuMemAlloc_v2", 16), 16)
        self.assertTrue(np.isnan(values).all())

    def test_running_out(self):
        held = query("cuMemAlloc_v2", 600_000)
        with self.refuses("OUT_OF_MEMORY"):
            query("cuMemAlloc_v2", 600_000)
        call("cuMemFree_v2", held)
        self.assertNotEqual(query("cuMemAlloc_v2", 1_000_000), held)

    def test_bad_frees_and_copies(self):
        buffer = Buffer(np.zeros(4, np.int32))
        with self.refuses("INVALID_VALUE", "destination of 20 bytes", "past its end"):
            call("cuMemsetD32_v2", buffer.address, 0, 5)
        with self.refuses("INVALID_VALUE", "at offset 4 of the 16-byte"):
            call("cuMemFree_v2", buffer.address + 4)
        buffer.free()
        with self.refuses("INVALID_VALUE", "freed already"):
            buffer.free()

    def test_use_after_free(self):
        for allocate in ("cuMemAlloc_v2", 16), ("cuMemAllocManaged", 16, 1):
            module, address = Module(INCREMENT), query(*allocate)
            call("cuMemFree_v2", address)
            with self.refuses("INVALID_VALUE", "which was freed"):
                call("cuMemsetD8_v2", address, 0, 1)
            with self.refuses(
                "ILLEGAL_ADDRESS", "offset 4 of the 16-byte", "was freed"
            ):
                module.run("k", address + 4)
            recover()

    def test_use_long_after_free(self):
        addresses = [query("cuMemAllocAsync", 16, 0) for _ in range(1000)]
        for address in addresses:
            call("cuMemFreeAsync", address, 0)
        with self.refuses("ILLEGAL_ADDRESS", "freed long ago"):
            Module(INCREMENT).run("k", addresses[0])

    def test_what_a_pool_keeps(self):
        pool, limit = query("cuDeviceGetMemPool", 0), ctypes.c_uint64(3000)
        call("cuMemPoolSetAttribute", pool, 4, ctypes.byref(limit))
        call("cuMemPoolTrimTo", pool, 0)
        for size, kept in (1000, 1000), (5000, 3000):
            call("cuMemFreeAsync", query("cuMemAllocAsync", size, 0), 0)
            self.assertEqual(stats()["pool_kept_bytes"], kept)

    def test_host_memory(self):
        module, own = Module(INCREMENT), np.zeros(1, np.int32)
        managed = query("cuMemAllocManaged", 4, 1)
        ctypes.c_int.from_address(managed).value = 10
        call("cuMemHostRegister_v2", host_pointer(own), 4, 0)
        module.run("k", managed)
        module.run("k", own.ctypes.data)
        self.assertEqual((ctypes.c_int.from_address(managed).value, own[0]), (42, 32))
        call("cuMemHostUnregister", host_pointer(own))
        with self.refuses("ILLEGAL_ADDRESS", "out-of-bounds global"):
            module.run("k", own.ctypes.data)

    def test_module_variable(self):
        module = Module(
            ptx_kernel("red.add.u32 [n], 1;", declarations=".global .u32 n = 5;")
        )
        module.run("k", 0)
        value = np.zeros(1, np.int32)
        address = query("cuModuleGetGlobal_v2", None, module.handle, b"n")
        call("cuMemcpyDtoH_v2", host_pointer(value), address, 4)
        self.assertEqual(value[0], 37)

    def test_tensor_map_rules(self):
        square = Buffer(np.zeros((64, 64), np.float32))
        for buffer, box, options, message in (
            (square, (257, 8), {}, "boxDim[1] is 257"),
            (square, (8, 3), {}, "boxDim[0] spans 12 bytes"),
            (square, (8, 64), {"swizzle": 128}, "no wider than the swizzle"),
            (square, (8, 8), {"steps": (9, 1)}, "elementStrides[1] is 9"),
            (
                Buffer(np.zeros((8, 6), np.float32)),
                (8, 4),
                {},
                "globalStrides[0] is 24",
            ),
            (Buffer(np.zeros(8, np.int32)), (4,), {"fills_nan": True}, "oobFill"),
        ):
            with self.refuses("INVALID_VALUE", message):
                tensor_map(buffer, box, **options)


class Streams(TestCase):
    def test_an_event_orders_two_streams(self):
        gate = threading.Event()
        hold = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gate.wait() and None)
        self.addCleanup(gate.set)
        first, second = query("cuStreamCreate", 1), query("cuStreamCreate", 1)
        event, count = query("cuEventCreate", 0), Buffer(np.zeros(1, np.int32))
        start = np.array([10], np.int32)
        call("cuLaunchHostFunc", first, hold, None)
        call("cuMemcpyHtoDAsync_v2", count.address, host_pointer(start), 4, first)
        start[0] = 0  # The copy has taken the pageable source already.
        call("cuEventRecord", event, first)
        call("cuStreamWaitEvent", second, event, 0)
        Module(INCREMENT).launch("k", count, stream=second)
        with self.refuses("NOT_READY"):
            call("cuStreamQuery", second)
        self.assertEqual(count.read()[0], 0)
        gate.set()
        call("cuStreamSynchronize", second)
        self.assertEqual(count.read()[0], 42)

    def test_the_default_stream_waits_for_blocking_streams(self):
        count, module = Buffer(np.zeros(1, np.int32)), Module(INCREMENT)
        module.launch("k", count, grid=2000, stream=query("cuStreamCreate", 0))
        self.assertEqual(count.read()[0], 64000)

    def test_stale_handles(self):
        module, stream = Module(INCREMENT), query("cuStreamCreate", 0)
        function = module.function("k")
        call("cuModuleUnload", module.handle)
        call("cuStreamDestroy_v2", stream)
        for name, arguments, kind in (
            ("cuStreamSynchronize", [stream], "stream"),
            ("cuModuleUnload", [module.handle], "module"),
            ("cuFuncSetAttribute", [function, 8, 0], "function"),
            ("cuEventSynchronize", [12345], "event"),
        ):
            with self.refuses("INVALID_HANDLE", name, f"is not a live {kind}"):
                call(name, *arguments)

    def test_a_plain_context_frees_what_it_owns(self):
        context = query("cuCtxCreate_v2", 0, 0)
        query("cuMemAlloc_v2", 900_000)
        call("cuCtxDestroy_v2", context)
        self.assertNotEqual(query("cuMemAlloc_v2", 900_000), 0)
        with self.refuses("INVALID_CONTEXT", "not a live context"):
            call("cuCtxSetCurrent", context)


class Launches(TestCase):
    def test_limits(self):
        for bounds, shape, code, message in (
            ("", {"block": 1025}, "INVALID_VALUE", "the block, 1025x1x1"),
            ("", {"block": (1, 1, 65)}, "INVALID_VALUE", "the block, 1x1x65"),
            ("", {"grid": (1, 65536)}, "INVALID_VALUE", "the grid, 1x65536x1"),
            ("", {"grid": 0}, "INVALID_VALUE", "the grid, 0x1x1"),
            ("", {"shared": 232449}, "INVALID_VALUE", "can have 232448 bytes"),
            (".reqntid 64", {}, "INVALID_VALUE", ".reqntid, 64x1x1"),
            (".maxntid 16", {}, "INVALID_VALUE", ".maxntid, 16x1x1"),
            ("", {"grid": 3, "cluster": 2}, "INVALID_CLUSTER_SIZE", "does not divide"),
            ("", {"grid": 9, "cluster": 9}, "INVALID_CLUSTER_SIZE", "1 to 8 blocks"),
        ):
            with self.refuses(code, "kernel k", message):
                Module(ptx_kernel("", bounds=bounds)).run("k", 0, **shape)

    def test_a_frame_is_reserved_for_every_thread(self):
        def run(frame):
            body = f".local .b8 frame[{frame}]; st.local.u8 [frame], %r0;"
            Module(ptx_kernel(body)).run("k", 0)

        run(1024)
        self.assertEqual(stats()["stack_bytes"], 0)
        # 16 bytes more, for 2048 threads on each of 132 multiprocessors.
        with self.refuses("OUT_OF_MEMORY", "kernel k needs a stack of 1040", "270336"):
            run(1040)

    def test_large_shared_memory_is_opt_in(self):
        arguments = [Module(INCREMENT).function("k"), *[1] * 6, 49153, None, None, None]
        with self.refuses("INVALID_VALUE", "above its limit of 49152"):
            call("cuLaunchKernel", *arguments)


class Graphs(TestCase):
    SCALE_AND_ADD = ptx_kernel(
        "mov.u32 %r2, %nctaid.x; mov.u32 %r3, %ctaid.x; setp.ne.u32 %p0, %r3, 0; @%p0 ret;"
        "ld.u32 %r1, [%rd0]; mad.lo.u32 %r1, %r1, 10, %r2; st.u32 [%rd0], %r1;"
    )

    def node(self, digit, buffer):
        """A kernel that appends a digit to the buffer's number."""
        self.address = np.array([buffer.address], np.uint64)
        self.pointers = np.array([self.address.ctypes.data], np.uint64)
        self.fields = np.zeros(9, np.uint64)
        self.fields[0], self.fields[5] = self.function, self.pointers.ctypes.data
        self.fields[1:4].view(np.uint32)[:] = digit, 1, 1, 1, 1, 1
        return host_pointer(self.fields)

    def test_edges_that_are_added_later(self):
        self.function = Module(self.SCALE_AND_ADD).function("k")
        number = Buffer(np.zeros(1, np.int32))
        graph = query("cuGraphCreate", 0)
        nodes = [
            query("cuGraphAddKernelNode_v2", graph, None, 0, self.node(digit, number))
            for digit in (1, 2, 3)
        ]

        def join(first, second):
            ends = [np.array([nodes[end]], np.uint64) for end in (first, second)]
            call("cuGraphAddDependencies_v2", graph, *map(host_pointer, ends), None, 1)

        join(0, 2)
        join(1, 0)
        with self.refuses("INVALID_VALUE", "would close a cycle"):
            join(2, 1)
        call("cuGraphLaunch", query("cuGraphInstantiateWithFlags", graph, 0), 0)
        self.assertEqual(number.read()[0], 213)

    def test_order_and_update(self):
        self.function = Module(self.SCALE_AND_ADD).function("k")
        first, second = (Buffer(np.zeros(1, np.int32)) for _ in range(2))
        graph = query("cuGraphCreate", 0)

        def add(digit, *after):
            handles = np.array(after, np.uint64)
            edges = host_pointer(handles), len(after)
            return query(
                "cuGraphAddKernelNode_v2", graph, *edges, self.node(digit, first)
            )

        root = add(1)
        last = add(4, add(2, root), add(3, root))
        with self.refuses("INVALID_VALUE", "not in this graph"):
            add(5, 64)
        with self.refuses("INVALID_VALUE", "the grid, 0x1x1"):
            add(0)
        executable = query("cuGraphInstantiateWithFlags", graph, 0)
        call("cuGraphLaunch", executable, 0)
        self.assertEqual(first.read()[0], 1324)

        call(
            "cuGraphExecKernelNodeSetParams_v2", executable, last, self.node(7, second)
        )
        call("cuGraphDestroy", graph)
        call("cuGraphLaunch", executable, 0)
        self.assertEqual((first.read()[0], second.read()[0]), (1324132, 7))
        call("cuGraphExecDestroy", executable)
        with self.refuses("INVALID_VALUE", "not a live executable graph"):
            call("cuGraphLaunch", executable, 0)


class Modules(TestCase):
    def test_bad_ptx(self):
        for body, message in (
            ("frobnicate.b32 %r1;", "unknown instruction 'frobnicate.b32'"),
            ("add.u32.fast %r1, %r0, 1;", "modifier '.fast'"),
            ("add.u32 %r1, %r0;", "too few operands"),
            ("add.u32 %r1, %r0, %rd0;", "%rd0 is a .b64 register; expected .u32"),
            ("add.u32 %r1, %r0, %r16;", "'%r16' is not declared"),
            ("add.u32 %r1 %r0, 1;", "expected ';', found '%r0'"),
            ("{ Inner: } bra Inner;", "'Inner' is not a label"),
            ("elect.sync _|%p0, -1;", "needs .target sm_90 or newer, not sm_80"),
            (".shared .b8 big[49153];", "48 KiB of static shared memory"),
            ("/* never closed", "the comment never ends"),
        ):
            with self.refuses("INVALID_PTX", "PTX line 9: ", message):
                Module(ptx_kernel(body))

    def test_cut_off_ptx(self):
        for length in range(INCREMENT.index(".visible") + 1, len(INCREMENT)):
            with self.refuses("INVALID_PTX", "PTX line "):
                Module(INCREMENT[:length])

    def test_unknown_names_and_versions(self):
        with self.refuses("NOT_FOUND", "no kernel 'other'"):
            Module(INCREMENT).function("other")
        with self.refuses("UNSUPPORTED_PTX_VERSION", "99.0"):
            Module(INCREMENT.replace("8.7", "99.0"))

    def test_the_error_goes_to_the_log(self):
        log = ctypes.create_string_buffer(200)
        options = np.array([5, 6], np.int32)
        values = np.array([ctypes.addressof(log), len(log)], np.uint64)
        pointers = map(host_pointer, (options, values))
        with self.refuses("INVALID_PTX"):
            query("cuModuleLoadDataEx", ptx_kernel("nop;").encode(), 2, *pointers)
        self.assertEqual(log.value, b"PTX line 9: unknown instruction 'nop'")


unittest.main()
