"""Writes tensor programs as linalg text. It knows nothing of any framework.

A `Scalar` is an expression, and a `Tensor` is a function from an index to one. So
elementwise steps and changes of index compose for free, and text is written only
where a reduction, a tensor op or a result needs a value:

    function = Function("sum of squares")
    x = function.add_tensor((8, 100), F32)
    squares = function.generate(x.shape, lambda at: x[at] * x[at])
    text = function.print("main", [fold(squares, [1], "add")])
"""
