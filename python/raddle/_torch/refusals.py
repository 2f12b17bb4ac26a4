"""Types that an op's fake tensors take, but that eager PyTorch refuses or treats apart.

Such an op is left to PyTorch, which gives its own result or error.
"""

from typing import Any

import torch

NO_INTEGERS = """_adaptive_avg_pool2d _adaptive_avg_pool3d _batch_norm_with_update
_batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
_native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax
adaptive_max_pool2d adaptive_max_pool3d binary_cross_entropy_with_logits celu frac gelu
glu grid_sampler_2d hardshrink hardsigmoid hardswish huber_loss hypot im2col lerp
log_sigmoid_forward logaddexp logaddexp2 max_pool2d_with_indices_backward mish mse_loss
multi_margin_loss multilabel_margin_loss nll_loss2d_forward nll_loss_forward round.decimals
scaled_dot_product_attention silu smooth_l1_loss soft_margin_loss softplus std
upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_trilinear3d var"""
NO_BOOLEANS = """abs addcdiv addcmul addmm addmv argmax argmin avg_pool2d avg_pool3d baddbmm
bitwise_left_shift bitwise_right_shift bmm bucketize ceil convolution dot floor
floor_divide fmod linalg_cross max_pool2d_with_indices max_pool3d_with_indices mm mv
reflection_pad1d relu remainder round threshold trace trunc vdot"""
NO_NARROW_FLOATS_ON_HOST = """_cdist_forward _fft_r2c _pdist_forward avg_pool3d complex
multi_margin_loss multilabel_margin_loss polar trace"""


def is_exact(x: Any) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def is_refused(name: str, operands: list[Any]) -> bool:
    """A name with an overload, such as `round.decimals`, is also listed without it."""
    names = {name, name.partition(".")[0]}

    def is_in(listed: str) -> bool:
        return not names.isdisjoint(listed.split())

    if not operands:
        return False
    if all(x.dtype == torch.bool for x in operands) and is_in(NO_BOOLEANS):
        return True
    if all(map(is_exact, operands)):
        return is_in(NO_INTEGERS)
    is_narrow = operands[0].is_floating_point() and operands[0].itemsize < 4
    return is_narrow and operands[0].is_cpu and is_in(NO_NARROW_FLOATS_ON_HOST)
