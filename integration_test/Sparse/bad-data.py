# Patterns that are assembled wrongly, and checks in the bodies of sparse ops.
# REQUIRES: scipy
# RUN: %python %s

import unittest

import numpy as np
import raddle
import scipy.sparse as sp
from numpy.testing import assert_array_equal

CSR = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"


def assembler(levels, count, bits=0):
    """It makes a 3x4 matrix of `count` lists and four values."""
    index = f"tensor<?x{f'i{bits}' if bits else 'index'}>"
    names = [f"%a{number}" for number in range(count)]
    function = raddle.compile(f"""
    !sparse = tensor<3x4xi32, #sparse_tensor.encoding<{{
        map = (i, j) -> ({levels}), posWidth = {bits}, crdWidth = {bits}}}>>
    func.func @f({"".join(f"{name}: {index}, " for name in names)}%v: tensor<?xi32>)
        -> tensor<3x4xi32> {{
      %s = sparse_tensor.assemble ({", ".join(names)}), %v
          : ({", ".join([index] * count)}), tensor<?xi32> to !sparse
      %d = sparse_tensor.convert %s : !sparse to tensor<3x4xi32>
      return %d : tensor<3x4xi32>
    }}""")
    dtype = f"int{bits or 64}"
    values = np.int32([1, 2, 4, 8])
    return lambda *lists: function(*(np.array(x, dtype) for x in lists), values)


def elementwise(body, result="tensor<2x3xi32>"):
    """The body has %x of a sparse matrix, and %y of a dense one."""
    return raddle.compile(f"""
    !sparse = tensor<2x3xi32, {CSR}>
    #ij = affine_map<(i, j) -> (i, j)>
    func.func @f(%a: !sparse, %b: tensor<2x3xi32>) -> {result} {{
      %c0 = arith.constant 0 : index
      %e = tensor.empty() : {result}
      %r = linalg.generic {{indexing_maps = [#ij, #ij, #ij],
                           iterator_types = ["parallel", "parallel"]}}
          ins(%a, %b : !sparse, tensor<2x3xi32>) outs(%e : {result}) {{
      ^bb0(%x: i32, %y: i32, %unused: i32):
        {body}
        linalg.yield %z : i32
      }} -> {result}
      return %r : {result}
    }}""")


dense = np.int32([[0, 6, 0], [0, 4, 9]])
matrix = sp.csr_array(dense)


class BadData(unittest.TestCase):
    def fails(self, text, function, *arguments):
        self.assertRaisesRegex(
            raddle.RunError, rf":\d+:\d+: [^(]*{text}", function, *arguments
        )

    def test_compressed_levels(self):
        f = assembler("i : compressed, j : compressed", 4, bits=8)
        for lists, text in [
            (([1, 2], [0, 2], [0, 1, 3], [3, 0, 1]), "level 0 do not start at zero"),
            (([0, 2], [2, 0], [0, 1, 3], [3, 0, 1]), "level 0 are not sorted"),
            (([0, 2], [2, 2], [0, 1, 3], [3, 0, 1]), "level 0 have a duplicate"),
            (([0, 2], [0, -1], [0, 1, 3], [3, 0, 1]), "level 0 is out of range"),
            (([0, 4], [0, 1, 2, 2], [0] * 5, []), "level 0 have a duplicate"),
            (([0, 2], [0, 2], [0, 99, 3], [3, 0, 1]), "level 1 decrease"),
            (([0, 2], [0, 2], [0, 1, 99], [3, 0, 1]), "level 1 are too few"),
            (([0, 2], [0, 2], [0, 1, 3], [3, 1, 0]), "level 1 are not sorted"),
        ]:
            self.fails(text, f, *lists)
        result = f([0, 2], [0, 2], [0, 1, 3], [3, 0, 1, 77])
        assert_array_equal(result, [[0, 0, 0, 1], [0] * 4, [2, 4, 0, 0]])
        assert_array_equal(f([0, 0], [], [0], []), 0)

    def test_coordinate_lists(self):
        f = assembler("i : compressed(nonunique), j : singleton(soa)", 3)
        self.fails("not sorted", f, [0, 3], [0, 2, 1], [0, 0, 0])
        self.fails("not sorted", f, [0, 3], [0, 1, 1], [0, 3, 2])
        self.fails("level 1 is out of range", f, [0, 2], [0, 1], [0, 2**40])
        self.fails("too few", f, [0, -1], [0, 1], [0, 1])
        result = f([0, 3], [0, 1, 1], [3, 2, 2])
        assert_array_equal(result, [[0, 0, 0, 1], [0, 0, 6, 0], [0] * 4])

    def test_rows_that_repeat(self):
        f = assembler("i : compressed(nonunique), j : compressed", 4)
        result = f([0, 2], [1, 1], [0, 2, 4], [1, 3, 0, 1])
        assert_array_equal(result, [[0] * 4, [4, 9, 0, 2], [0] * 4])

    def test_only_entries_are_divided(self):
        quotient = "%z = arith.divsi %x, %y : i32"
        for result in "tensor<2x3xi32>", "!sparse":
            f = elementwise(quotient, result)
            self.fails("division by zero", f, matrix, dense * (dense != 4))
            ones = f(matrix, dense)
            assert_array_equal(sp.csr_array(ones).toarray(), dense != 0)
        by_column = elementwise("""%j = linalg.index 1 : index
            %d = arith.index_cast %j : index to i32
            %z = arith.divui %x, %d : i32""")
        assert_array_equal(by_column(matrix, dense), [[0, 6, 0], [0, 4, 4]])

    def test_gathers(self):
        places = np.int32([[9, 1, 9], [-1, 1, 0]])
        for table, type in ("%b", "tensor<2x3xi32>"), ("%a", "!sparse"):
            f = elementwise(f"""%j = arith.index_cast %y : i32 to index
                %t = tensor.extract {table}[%c0, %j] : {type}
                %z = arith.muli %x, %t : i32""")
            self.fails("outside dimension 1", f, matrix, places * 3)
            row = (places if table == "%b" else dense)[0]
            assert_array_equal(f(matrix, places), dense * row[places % 3])

    def test_regions(self):
        f = elementwise("""%nine = arith.constant 9 : i32
            %ok = arith.cmpi ne, %y, %nine : i32
            cf.assert %ok, "nine"
            %z = sparse_tensor.binary %x, %y : i32, i32 to i32 overlap = {
            ^bb0(%p: i32, %q: i32):
              %j = arith.index_cast %q : i32 to index
              %t = tensor.extract %b[%c0, %j] : tensor<2x3xi32>
              sparse_tensor.yield %t : i32
            } left = {} right = {}""")
        self.fails("nine", f, matrix, np.int32([[0, 0, 0], [0, 0, 9]]))
        self.fails("outside", f, matrix, np.int32([[0, 0, 0], [0, 1 << 30, 0]]))
        result = f(matrix, np.int32([[7, 2, 5], [7, 0, 1]]))
        assert_array_equal(result, [[0, 5, 0], [0, 7, 2]])

    def test_a_product_that_gathers(self):
        f = raddle.compile(f"""
        !sparse = tensor<2x3xi32, {CSR}>
        func.func @f(%a: !sparse, %at: tensor<3xindex>, %t: tensor<?xi32>) -> tensor<2xi32> {{
          %zeros = arith.constant dense<0> : tensor<2xi32>
          %r = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
              affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>]}}
              ins(%a, %at : !sparse, tensor<3xindex>) outs(%zeros : tensor<2xi32>) {{
          ^bb0(%x: i32, %j: index, %sum: i32):
            %y = tensor.extract %t[%j] : tensor<?xi32>
            %q = arith.divsi %x, %y : i32
            %z = arith.addi %sum, %q : i32
            linalg.yield %z : i32
          }} -> tensor<2xi32>
          return %r : tensor<2xi32>
        }}""")
        table = np.int32([0, 2, 3])
        self.fails("outside dimension 0", f, matrix, np.int64([0, 1, 3]), table)
        self.fails("division by zero", f, matrix, np.int64([1, 0, 2]), table)
        assert_array_equal(f(matrix, np.int64([-5, 1, 2]), table), [3, 5])

    def test_indices(self):
        f = raddle.compile(f"""
        !sparse = tensor<2x3xi32, {CSR}>
        func.func @f(%a: !sparse, %i: index, %j: index, %k: index) -> tensor<2x2xi32, {CSR}> {{
          %x = tensor.extract %a[%i, %i] : !sparse
          %b = tensor.insert %x into %a[%j, %j] : !sparse
          %c = tensor.extract_slice %b[0, %k] [2, 2] [1, 1] : !sparse to tensor<2x2xi32, {CSR}>
          return %c : tensor<2x2xi32, {CSR}>
        }}""")
        for indices in (2, 0, 0), (0, -1, 0), (0, 0, 2):
            self.fails("outside dimension", f, matrix, *indices)
        assert_array_equal(f(matrix, 1, 0, 0).toarray(), [[4, 6], [0, 4]])

    def test_a_size_that_overflows(self):
        coo = "map = (i, j) -> (i : compressed(nonunique), j : singleton(soa))"
        f = raddle.compile(f"""
        !matrix = tensor<?x?xi32, #sparse_tensor.encoding<{{{coo}}}>>
        !list = tensor<?xi32, #sparse_tensor.encoding<{{map = (i) -> (i : compressed)}}>>
        func.func @f(%rows: index, %columns: index) -> index {{
          %a = tensor.empty(%rows, %columns) : !matrix
          %flat = tensor.collapse_shape %a [[0, 1]] : !matrix into !list
          %count = sparse_tensor.number_of_entries %flat : !list
          return %count : index
        }}""")
        self.fails("overflows", f, 2**32, 2**32)
        self.assertEqual(f(2**31, 2**31), 0)


unittest.main()
