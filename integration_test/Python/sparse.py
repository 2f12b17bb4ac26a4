# REQUIRES: scipy
# RUN: %python %s

import unittest

import numpy as np
import raddle
import scipy.sparse as sp
from numpy.testing import assert_array_equal

LEVELS = {
    "csr": "(i : dense, j : compressed), posWidth = 32, crdWidth = 8",
    "csc": "(j : dense, i : compressed)",
    "coo": "(i : compressed(nonunique), j : singleton(soa)), crdWidth = 32",
    "bsr": "(i floordiv 2 : dense, j floordiv 3 : compressed, i mod 2 : dense, j mod 3 : dense)",
    "dcsr": "(i : compressed, j : compressed)",
}


def compile_for(name):
    return raddle.compile(f"""
    !matrix = tensor<4x?xf32, #sparse_tensor.encoding<{{map = (i, j) -> {LEVELS[name]}}}>>
    func.func @f(%a: !matrix, %x: tensor<?xf32>) -> (!matrix, tensor<4xf32>) {{
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      %y = linalg.matvec ins(%a, %x : !matrix, tensor<?xf32>) outs(%zeros : tensor<4xf32>) -> tensor<4xf32>
      return %a, %y : !matrix, tensor<4xf32>
    }}""")


# Unsorted, with a duplicate and an empty row.
matrix = sp.csr_array(
    (np.float32([1, 2, 3, 4, 5]), [200, 0, 200, 4, 1], [0, 3, 3, 4, 5]), shape=(4, 201)
)
x = np.arange(201, dtype=np.float32)


class Sparse(unittest.TestCase):
    def test_formats(self):
        for name in "csr", "csc", "coo", "bsr":
            function = compile_for(name)
            for given in (
                matrix,
                matrix.tocoo(),
                sp.csc_matrix((4, 201), dtype=np.float32),
            ):
                with self.subTest(name, given=given.format):
                    same, product = function(given, x)
                    self.assertEqual(same.format, name)
                    assert_array_equal(same.toarray(), given.toarray())
                    assert_array_equal(product, given @ x)
        assert_array_equal(matrix.indices, [200, 0, 200, 4, 1])

    def test_wrong_arguments(self):
        function = compile_for("csr")
        outside, outside_coo = matrix.copy(), matrix.tocoo(copy=True)
        outside.indices[0] = outside_coo.col[0] = 201
        large = matrix.copy()
        large.data[:] = 3e38
        for given, problem in [
            (matrix.toarray(), "must be a SciPy sparse array"),
            (matrix.astype(float), "must have dtype float32"),
            (matrix.T, r"cannot have the shape \(201, 4\)"),
            (sp.eye_array(4, 300, k=256, dtype=np.float32), "has the index 259"),
            (large, "duplicates add up to 6.* past the range of float32"),
            (outside, "is not valid"),
            (outside_coo, "is not valid"),
        ]:
            self.assertRaisesRegex(
                raddle.ArgumentError, f"argument 0 .* {problem}", function, given, x
            )
        self.assertRaisesRegex(
            raddle.CompileError, "CSR, CSC, COO or BSR", compile_for, "dcsr"
        )


unittest.main()
