"""Types that an op's fake tensors take, but that eager PyTorch refuses or treats apart.

Such an op is left to PyTorch, which gives its own result or error.
"""

from typing import Any

import torch

NO_INTEGERS = """_adaptive_avg_pool2d _adaptive_avg_pool3d _batch_norm_with_update
_batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
_native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax
adaptive_max_pool2d adaptive_max_pool3d binary_cross_entropy_with_logits celu frac gelu glu
grid_sampler_2d hardshrink hardsigmoid hardswish huber_loss hypot igamma igammac im2col lerp
log_sigmoid_forward logaddexp logaddexp2 max_pool2d_with_indices_backward max_unpool2d
max_unpool3d mish mse_loss
multi_margin_loss multilabel_margin_loss nextafter nll_loss2d_forward nll_loss_forward
round.decimals scaled_dot_product_attention silu smooth_l1_loss soft_margin_loss softplus
std upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_trilinear3d var"""
NO_BOOLEANS = """_trilinear abs addbmm addcdiv addcmul addmm addmv argmax argmin avg_pool2d
avg_pool3d baddbmm bitwise_left_shift bitwise_right_shift bmm bucketize ceil convolution dot
floor floor_divide fmod linalg_cross max_pool2d_with_indices max_pool3d_with_indices mm mv
reflection_pad1d relu remainder round threshold trace trunc vdot"""
NO_NARROW_FLOATS_ON_HOST = """_cdist_forward _fft_r2c _pdist_forward _upsample_bicubic2d_aa
_upsample_bilinear2d_aa avg_pool3d complex fractional_max_pool2d fractional_max_pool3d
multi_margin_loss multilabel_margin_loss polar trace"""

# Of the ops whose names start with `special_`, only these take narrow floats.
NARROW_SPECIALS = "special_entr special_i0e special_i1 special_i1e special_xlog1py"
# Their lowerings refuse other types too, but no lowering sees an empty result.
ONLY_F32_AND_F64 = """_linalg_eigh _linalg_solve_ex _linalg_svd cholesky cholesky_inverse
cholesky_solve geqrf linalg_cholesky_ex linalg_householder_product linalg_inv_ex linalg_lu
linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp linalg_pinv linalg_qr
linalg_solve_triangular ormqr triangular_solve"""


def is_narrow(x: Any) -> bool:
    return bool(x.is_floating_point() and x.itemsize < 4)


def is_exact(x: Any) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def is_refused(name: str, operands: list[Any]) -> bool:
    """A name with an overload, such as `round.decimals`, is also listed without it."""
    names = {name, name.partition(".")[0]}

    def is_in(listed: str) -> bool:
        return not names.isdisjoint(listed.split())

    if not operands:
        return False
    if is_in(ONLY_F32_AND_F64):
        return operands[0].dtype not in (torch.float32, torch.float64)
    if any(x.is_complex() for x in operands):
        return name.startswith(("grid_sampler", "special_"))
    if name.startswith("special_") and not is_in(NARROW_SPECIALS):
        return any(map(is_narrow, operands))
    if all(x.dtype == torch.bool for x in operands) and is_in(NO_BOOLEANS):
        return True
    if all(map(is_exact, operands)):
        return is_in(NO_INTEGERS)
    return (
        is_narrow(operands[0])
        and operands[0].is_cpu
        and is_in(NO_NARROW_FLOATS_ON_HOST)
    )
