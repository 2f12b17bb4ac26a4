# The builder of linalg serves any framework, and needs none.
# RUN: %python %s

import sys
import unittest

import numpy as np
import raddle
from raddle._linalg import shapes
from raddle._linalg.elements import BF16, F16, F32, I32, integer
from raddle._linalg.function import Function
from raddle._linalg.reductions import find_best, fold, multiply
from raddle._linalg.scalars import constant, divide_down


class Builder(unittest.TestCase):
    def tearDown(self):
        self.assertNotIn("torch", sys.modules)

    def test_elementwise_steps_join_their_reduction(self):
        function, data = Function("test"), np.arange(20, dtype=np.float32).reshape(5, 4)
        x = shapes.transpose(function.add_tensor(data.shape, F32), [1, 0])
        total = fold(
            function.generate(x.shape, lambda at: x[at] * x[at] + 1), [1], "add"
        )
        text = function.print("main", [total])
        # One fills the accumulator.
        self.assertEqual(text.count("linalg.generic"), 2)
        np.testing.assert_equal(raddle.compile(text)(data), (data * data + 1).sum(0))

    def test_ops(self):
        function, data = (
            Function("test"),
            np.arange(-6, 6, dtype=np.int32).reshape(3, 4),
        )
        x = function.add_tensor(data.shape, I32)
        rests = x.map(lambda n: divide_down(n, constant(-4, I32))[1])
        results = [
            shapes.pad(x, [1, -1], [0, 2], constant(7, I32)),
            shapes.reshape(shapes.reverse(x, [1]), [2, 1, 6]),
            multiply(x, shapes.transpose(x, [1, 0])),
            find_best(rests, [1], "max")[1],
        ]
        expected = [
            np.pad(data[:, 1:], [(1, 0), (0, 2)], constant_values=7),
            data[:, ::-1].reshape(2, 1, 6),
            data @ data.T,
            (data % -4).argmax(1),
        ]
        np.testing.assert_equal(
            list(raddle.compile(function.print("main", results))(data)), expected
        )

    def test_numbers(self):
        for type, number, text in [
            (integer(8, "u"), 200, "-56"),
            (F16, 70000.0, "0x7c00"),
            (BF16, 1e-5, "1.0013580322265625e-05"),
            (F32, -0.0, "-0.0e+00"),
        ]:
            self.assertEqual(type.format(number), text)

    def test_a_file_name_stays_text(self):
        callee, main, name = Function("test"), Function("test"), 'a "b" \\ é\n{0}.py'
        x = callee.add_tensor([1], I32)
        text = callee.print("f", [x.map(lambda n: n / n)], private=True)
        results = main.call("f", [main.add_tensor([1], I32)], [([1], I32)], (name, 3))
        with self.assertRaises(raddle.RunError) as caught:
            raddle.compile(text + main.print("main", results))(np.zeros(1, np.int32))
        self.assertIn(f"{name}:3:1", str(caught.exception))


unittest.main()
