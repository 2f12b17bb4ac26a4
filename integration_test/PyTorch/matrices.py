# Factorizations of small matrices: sizes that take several warps, failures, and limits.
# RUN: %python %s

import unittest

import raddle
import torch
import torch.linalg as L
from compiled import DEVICE, TestCase

R = torch.randn


def definite(*shape, dtype=torch.float32):
    x = R(*shape, dtype=dtype)
    return x @ x.mT / shape[-1] + torch.eye(shape[-1])


class Matrices(TestCase):
    def test_batches_of_any_size(self):
        def function(s, b):
            a, lower = s + s.tril(-1).flip(-2) / 2, L.cholesky(s)
            return (
                torch.cholesky_solve(b, lower),
                L.solve(a.flip(-1), b),
                L.slogdet(a),
                L.qr(b),
            )

        calls = [[definite(n, 3, 3), R(n, 3, k)] for n, k in [(70, 2), (5, 2)]]
        self.compare(function, *calls, dynamic=True)
        self.assertEqual(self.parts.call_count, 1)

    def test_several_warps(self):
        def function(s, a, b):
            return (
                L.cholesky(s, upper=True),
                L.inv(s),
                L.solve_triangular(s, b, upper=False),
                L.lu_factor(a),
                L.lu(a.mT),
                L.qr(a, mode="complete"),
                L.matrix_exp(-s),
            )

        given = definite(37, 37, dtype=torch.float64), R(2, 35, 41), R(37, 70)
        self.compare(function, [x.double() for x in given], tolerance=1e-11)

    def test_spectra(self):
        def function(a):
            return L.svdvals(a), L.eigvalsh(a[:, :17]), L.pinv(a), L.matrix_rank(a)

        low = R(20, 3) @ R(3, 17)
        batch = torch.stack([R(20, 17), low, torch.ones(20, 17), torch.zeros(20, 17)])
        self.compare(function, [batch])

    def test_no_square_overflows(self):
        def function(a, scale):
            a = a * scale
            return L.qr(a).R / scale, L.svdvals(a) / scale, L.eigvalsh(a) / scale

        self.compare(function, [R(2, 4, 4), torch.tensor([1e30, 1e-30])[:, None, None]])

    def test_failures(self):
        singular = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 4]]])

        def solve(a):
            return L.solve(a, a[0, 0])

        for function in L.inv, L.cholesky, L.lu_factor, solve:
            for needs_gradient in False, True:
                with (
                    self.subTest(function, needs_gradient=needs_gradient),
                    torch.enable_grad(),
                ):
                    given = singular.clone().requires_grad_(needs_gradient)
                    self.assertRaises(RuntimeError, function, given)
                    compiled = torch.compile(
                        lambda a, f=function: f(a), backend="raddle"
                    )
                    with self.assertRaisesRegex(raddle.RunError, "singular|definite"):
                        compiled(given.to(DEVICE))
                        raddle.wait()
                    torch._dynamo.reset()
        self.assert_both_raise(L.svdvals, singular * torch.nan)
        self.compare(
            lambda a: (L.inv_ex(a).info, L.cholesky_ex(a).info, L.det(a), L.slogdet(a)),
            [singular],
        )

    def test_what_is_left(self):
        self.compare(
            L.cholesky, [definite(160, 160)], left=["aten.linalg_cholesky_ex.default"]
        )
        self.compare(L.eigh, [definite(3, 3)], left=["aten._linalg_eigh.default"])
        with self.assertRaises(L.LinAlgError):
            torch.compile(L.inv, backend="raddle")(torch.zeros(160, 160, device=DEVICE))


unittest.main()
