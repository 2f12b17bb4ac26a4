# REQUIRES: ml_dtypes
# RUN: %python %s %examples

import subprocess
import sys
import threading
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import raddle
from numpy.testing import assert_allclose, assert_array_equal
from raddle._driver import CHIPS

SOFTMAX = Path(sys.argv.pop(), "softmax.mlir")
PROGRAM = """
func.func @add(%a: tensor<?x3xf32>, %b: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %sum = arith.addf %a, %b : tensor<?x3xf32>
  return %sum : tensor<?x3xf32>
}
func.func @fill(%out: memref<?xi16>, %value: i16) {
  linalg.fill ins(%value : i16) outs(%out : memref<?xi16>)
  return
}
func.func @values(%a: i8, %b: ui8, %c: i1, %d: f16, %e: bf16, %f: complex<f32>, %g: vector<2xi32>, %h: tensor<bf16>)
    -> (i8, ui8, i1, f16, bf16, complex<f32>, vector<2xi32>, tensor<bf16>) {
  return %a, %b, %c, %d, %e, %f, %g, %h : i8, ui8, i1, f16, bf16, complex<f32>, vector<2xi32>, tensor<bf16>
}
"""
add = raddle.compile(PROGRAM, entry="add")
fill = raddle.compile(PROGRAM, entry="fill")
x = np.arange(12, dtype=np.float32).reshape(4, 3)


class Arrays(unittest.TestCase):
    def refuses(self, pattern, function, *arguments):
        self.assertRaisesRegex(raddle.ArgumentError, pattern, function, *arguments)

    def test_path(self):
        softmax = raddle.compile(SOFTMAX)
        powers = np.exp(-1.5 * x)
        assert_allclose(softmax(x, -1.5), powers / powers.sum(1, keepdims=True), 1e-5)
        self.assertIn(".entry", softmax.ptx)

    def test_layouts(self):
        for odd in (
            x[::-2],
            np.asfortranarray(x),
            x.astype(">f4"),
            x[:0],
            np.broadcast_to(x[0], (2, 3)),
        ):
            assert_array_equal(add(odd, odd), 2 * odd)

    def test_written_argument(self):
        numbers = np.zeros(5, np.uint16)
        self.assertIsNone(fill(numbers[1::2], 65535))
        assert_array_equal(numbers, [0, 65535, 0, 65535, 0])
        self.refuses(r"argument 1 \(i16\) cannot be 65536", fill, numbers, 65536)
        self.refuses(r"argument 1 \(i16\) cannot be 1.5", fill, numbers, 1.5)
        numbers.flags.writeable = False
        self.refuses("argument 0 .* read-only", fill, numbers, 1)
        assert_array_equal(numbers, [0, 65535, 0, 65535, 0])

    def test_values(self):
        values = raddle.compile(PROGRAM, entry="values")
        given = [-3, 200, True, 0.5, -1.5, 1 + 2j, [4, -5], ml_dtypes.bfloat16(7)]
        for got, want in zip(values(*given), given, strict=True):
            assert_array_equal(got, want)
        for position, wrong in (
            (1, -1),
            (2, 2),
            (0, np.ma.masked_array(1, True)),
            (3, "x"),
            (3, 1e5),
            (3, np.complex64(1j)),
            (4, 1e39),
            (5, 1e39j),
            (6, np.ma.masked_array([1, 2], [True, False])),
            (4, 1j),
            (6, [0.5, 1]),
            (6, [1]),
            (6, [1, 2**32]),
        ):
            self.refuses(
                f"argument {position} ",
                values,
                *given[:position],
                wrong,
                *given[position + 1 :],
            )

    def test_float_range(self):
        same = raddle.compile("func.func @f(%x: f32) -> f32 { return %x : f32 }")
        self.assertEqual(same(-np.inf), -np.inf)
        self.refuses(r"argument 0 \(f32\) cannot be 1e\+39", same, 1e39)

    def test_wrong_arguments(self):
        self.refuses("argument 1 .* masked array", add, x, np.ma.masked_less(x, 3))
        self.refuses(
            r"takes 2 arguments, not 1: argument 1 \(tensor<\?x3xf32>\)", add, x
        )
        self.refuses("takes 2 arguments, not 3", add, x, x, x)
        self.refuses(
            "argument 1 .* dtype float32, not float64", add, x, x.astype(float)
        )
        self.refuses(r"argument 0 .* rank 2, not the shape \(3,\)", add, x[0], x)
        self.refuses("argument 1 .* shape 3x4", add, x, x.T)
        self.refuses("argument 0 .* not list", add, [[1.0] * 3], x)
        with self.assertRaisesRegex(
            raddle.RunError, "sizes disagree.*argument 1 .* is 2x3"
        ) as caught:
            add(x, x[:2])
        self.assertEqual(caught.exception.location, ("<string>", 3, 10))

    def test_wrong_programs(self):
        with self.assertRaisesRegex(raddle.CompileError, "undeclared SSA") as caught:
            raddle.compile("func.func @f() -> i32 {\n  return %x : i32\n}")
        self.assertEqual(caught.exception.location, ("<string>", 2, 10))
        self.assertRaisesRegex(
            raddle.CompileError, "no function @g", raddle.compile, PROGRAM, entry="g"
        )
        self.assertRaisesRegex(raddle.CompileError, "`entry`", raddle.compile, PROGRAM)
        self.assertRaises(FileNotFoundError, raddle.compile, "absent.mlir")

    def test_threads(self):
        sums = {}

        def work(factor):
            sums[factor] = [add(x * factor, x) for _ in range(50)]

        threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        for factor in range(4):
            assert_array_equal(sums[factor], [x * (factor + 1)] * 50)

    def test_chips(self):
        help_text = subprocess.check_output(["raddle", "compile", "--help"], text=True)
        known = help_text.partition("chips: ")[2].splitlines()[0].split(", ")
        self.assertEqual(set(known), {*CHIPS.values(), "sm_90"})


unittest.main()
