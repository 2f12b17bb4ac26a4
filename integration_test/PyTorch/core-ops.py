# Every core ATen op has a lowering or a decomposition, but for the kinds below.
# OpInfo's samples reach most of them. The others get their values tested here.
# RUN: %python %s

import unittest

import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase
from raddle._torch.decompositions import find_decomposition
from raddle._torch.ops import LOWERINGS

aten, R = torch.ops.aten, torch.randn
ON_THE_HOST = (
    "_local_scalar_dense sym_is_contiguous sym_size sym_storage_offset sym_stride"
)


def list_core_ops():
    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace == "aten":
            op = getattr(getattr(aten, packet), overload or "default")
            if torch.Tag.core in op.tags:
                yield op


class CoreOps(TestCase):
    def test_coverage(self):
        missing = {
            op.overloadpacket.__name__
            for op in list_core_ops()
            # A graph holds the functional form of an op that writes.
            if not op._schema.is_mutable
            and torch.Tag.nondeterministic_seeded not in op.tags
            and op not in LOWERINGS
            and not find_decomposition(op)
        }
        self.assertLessEqual(missing, {"nonzero", *ON_THE_HOST.split()})

    def test_gradients_of_convolutions(self):
        def function(x, w, v):
            results = []
            for filters, geometry in [
                (w, ([2, 1], [1, 2], [1, 2], False, [0, 0], 2)),
                (v, ([2, 3], [2, 0], [2, 1], True, [1, 2], 2)),
                (v, ([1, 1], [0, 0], [1, 1], True, [0, 0], 1)),
            ]:
                y = aten.convolution(x, filters, None, *geometry)
                sizes, mask = [y.size(1)], [True] * 3
                results += aten.convolution_backward(
                    y.sin(), x, filters, sizes, *geometry, mask
                )
            return results

        calls = [[R(n, 4, n + 5, 8), R(6, 2, 3, 2), R(4, 3, 2, 3)] for n in (2, 3)]
        self.compare(function, *calls, tolerance=1e-3)

    def test_gradients_of_pools(self):
        def function(x):
            window = [3, 2], [2, 1], [1, 1]
            top, places = aten.max_pool2d_with_indices(x, *window, [1, 2], True)
            mean = aten.avg_pool2d(x, *window, True, False)
            return (
                aten.max_pool2d_with_indices_backward(
                    top, x, *window, [1, 2], True, places
                ),
                aten.avg_pool2d_backward(mean, x, *window, True, False, None),
                aten._adaptive_avg_pool2d_backward(
                    F.adaptive_avg_pool2d(x, (3, 11)), x
                ),
                aten._adaptive_avg_pool2d_backward(F.adaptive_avg_pool2d(x, (4, 7)), x),
            )

        self.compare(function, [R(2, 3, 8, 7)], [R(2, 3, 9, 10)])

    def test_gradients_of_norms(self):
        def function(x, w):
            y, mean, rstd = aten.native_layer_norm(x, [4], w, w, 1e-5)
            mask = [True] * 3
            layer = aten.native_layer_norm_backward(
                y.sin(), x, [4], mean, rstd, w, w, mask
            )
            y, mean, rstd = aten.native_group_norm(x, w, w, 3, 4, 4, 2, 1e-5)
            return layer, aten.native_group_norm_backward(
                y.sin(), x, mean, rstd, w, 3, 4, 4, 2, mask
            )

        self.compare(function, [R(3, 4, 4), R(4)])

    def test_the_rest(self):
        def function(x):
            return (
                aten.native_dropout(x, 0.5, False),
                aten.resize(x, [5, 2]),
                aten.copy(x, x[0].double()),
                torch.fft.irfft(torch.fft.rfft(x.repeat(1, 255))),
            )

        self.compare(function, [R(3, 4, device=DEVICE)])


unittest.main()
