# What a contraction does to its factors on their way to the tensor cores,
# against NumPy. Small integers make each sum exact.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

import itertools

import numpy as np
from harness import DTYPES, expect_opcodes, run, tensor

rng = np.random.default_rng(0)


def constant(array, element):
    data = np.ascontiguousarray(array).astype(DTYPES[element]).tobytes().hex()
    return f'arith.constant dense<"0x{data}"> : {tensor(array.shape, element)}'


def pad(array, widths, element):
    """Defines %padded, from %x."""
    padded = np.pad(array, widths)
    low, high = map(list, zip(*widths, strict=True))
    indices = ", ".join(f"%i{dim}: index" for dim in range(array.ndim))
    return (
        padded,
        f"""%zero = {"arith.constant 0" if element == "i8" else "arith.constant 0.0"} : {element}
            %padded = tensor.pad %x low{low} high{high} {{
            ^bb0({indices}):
              tensor.yield %zero : {element}
            }} : {tensor(array.shape, element)} to {tensor(padded.shape, element)}""",
    )


def check(arch, body, inputs, want, *uses, launches=1):
    """`body` computes %r from %x, %w and %y. An input that is None is not passed."""
    wide = "i32" if inputs[0][1] == "i8" else "f32"
    start = rng.integers(-9, 9, want.shape)
    named = {"x": inputs[0], "w": inputs[1], "y": (start, wide)}
    named = {name: given for name, given in named.items() if given}
    arguments = ", ".join(f"%{n}: {tensor(a.shape, e)}" for n, (a, e) in named.items())
    result = tensor(want.shape, wide)
    source = f"""
        func.func @main({arguments}) -> {result} {{
          {body} outs(%y : {result}) -> {result}
          return %r : {result}
        }}"""
    got, ran = run(source, list(named.values()), wide, "--arch", arch)
    np.testing.assert_array_equal(got, want + start)
    assert len(ran) == launches, [launch["kernel"] for launch in ran]
    expect_opcodes(
        ran[-1], "wgmma.mma_async" if arch == "sm_90a" else "mma.sync", *uses
    )


def check_convolution(arch, layout, element, stride, dilation, known, launches):
    image = rng.integers(-2, 3, (2, 32, 29, 27))
    filters = rng.integers(-2, 3, (72, 32, 3, 3))
    widths = [(0, 0), (0, 0), (1, 2), (2, 1)]
    reach = 2 * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, widths), (reach, reach), (2, 3)
    )[:, :, ::stride, ::stride, ::dilation, ::dilation]
    want = np.einsum("nchwij,fcij->nfhw", windows, filters, optimize=True)
    if layout == "nhwc_hwcf":
        image, want = image.transpose(0, 2, 3, 1), want.transpose(0, 2, 3, 1)
        filters, widths = (
            filters.transpose(2, 3, 1, 0),
            [widths[d] for d in (0, 2, 3, 1)],
        )
    padded, body = pad(image, widths, element)
    body += f"""
        {"%w = " + constant(filters, element) if known else ""}
        %r = linalg.conv_2d_{layout} {{
              strides = dense<{stride}> : tensor<2xi64>,
              dilations = dense<{dilation}> : tensor<2xi64>}}
            ins(%padded, %w : {tensor(padded.shape, element)}, {tensor(filters.shape, element)})"""
    inputs = [(image, element), None if known else (filters, element)]
    # No factor is read an element at a time.
    narrow = ["!ld.global.nc.b16", "!ld.global.nc.b8"]
    check(arch, body, inputs, want, "cp.async", *narrow, launches=launches)


def check_padded_factor(arch):
    x, w = rng.integers(-2, 3, (100, 72)), rng.integers(-2, 3, (96, 136))
    padded, body = pad(x, [(3, 20), (8, 16)], "f16")
    body += """
        %r = linalg.matmul ins(%padded, %w : tensor<123x96xf16>, tensor<96x136xf16>)"""
    uses = ["cp.async.bulk.tensor", "!cp.async.c"] if arch == "sm_90a" else []
    check(arch, body, [(x, "f16"), (w, "f16")], padded @ w, *uses)


def check_constant_bytes(arch):
    x, w = rng.integers(-128, 128, (100, 160)), rng.integers(-128, 128, (160, 72))
    body = f"""%w = {constant(w, "i8")}
        %r = linalg.matmul ins(%x, %w : tensor<100x160xi8>, tensor<160x72xi8>)"""
    check(arch, body, [(x, "i8"), None], x @ w, "!ld.shared.b8", "!ld.shared.u8")


def check_dequantised():
    x, w = rng.integers(-2, 3, (7, 520)), rng.integers(-8, 8, (520, 264))
    body = """%wide = arith.sitofp %w : tensor<520x264xi8> to tensor<520x264xf16>
        %scale = arith.constant dense<0.25> : tensor<520x264xf16>
        %scaled = arith.mulf %wide, %scale : tensor<520x264xf16>
        %r = linalg.matmul ins(%x, %scaled : tensor<7x520xf16>, tensor<520x264xf16>)"""
    check("sm_80", body, [(x, "f16"), (w, "i8")], x @ w / 4)


for arch in "sm_80", "sm_90a":
    for stride, dilation in itertools.permutations((1, 2)):
        check_convolution(arch, "nhwc_hwcf", "f16", stride, dilation, False, 1)
        # One more launch stores the image as NHWC.
        check_convolution(arch, "nchw_fchw", "bf16", stride, dilation, True, 2)
    check_convolution(arch, "nchw_fchw", "i8", 1, 1, True, 2)
    check_convolution(arch, "nchw_fchw", "f16", 1, 1, False, 3)
    check_padded_factor(arch)
    check_constant_bytes(arch)
check_dequantised()
