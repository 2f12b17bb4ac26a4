"""Decompositions of ops that PyTorch has none for, most of them gradients."""

from typing import Any

import torch

from .values import widen

aten = torch.ops.aten

SUM, MEAN, MAX = range(3)


def addbmm(x: Any, a: Any, b: Any, **factors: Any) -> Any:
    rows, depth = a.size(1), a.size(0) * a.size(2)
    joined = a.transpose(0, 1).reshape(rows, depth), b.reshape(depth, b.size(2))
    return aten.addmm(x, *joined, **factors)


def trilinear(a: Any, b: Any, c: Any, *lists: Any) -> Any:
    """Each operand lacks the dimensions in its list. The fourth list is summed over."""
    rank = a.dim() + len(lists[0])
    lacking = [{dim % rank for dim in dims} for dims in lists[:4]]
    own = [[dim for dim in range(rank) if dim not in dims] for dims in lacking]
    first = sorted({*own[0], *own[1]} & {*own[2], *own[3]})
    product = torch.einsum(a, own[0], b, own[1], first)
    return torch.einsum(product, first, c, own[2], own[3])


def shrink_backward(grad: Any, x: Any, limit: Any) -> Any:
    return torch.where((x >= -limit) & (x <= limit), 0, grad)


def rrelu(
    x: Any,
    noise: Any,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Any:
    if generator is not None or not x.is_floating_point() or lower > upper:
        return NotImplemented
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, aten.uniform(x, lower, upper), 1)
    return x * slopes, slopes


def differentiate_distances(grad: Any, gaps: Any, p: float, distances: Any) -> Any:
    """By each gap. `grad` and `distances` lack the last dimension."""
    grad, distances, sizes = grad.unsqueeze(-1), distances.unsqueeze(-1), gaps.abs()
    if p in (0, 1):
        return grad * gaps.sign() * p
    if p == torch.inf:
        return grad * gaps.sign() * (sizes == distances)
    slopes = (
        gaps / distances if p == 2 else gaps.sign() * (sizes / distances) ** (p - 1)
    )
    return torch.where((distances == 0) | (sizes == 0), 0, grad * slopes)


def cdist_backward(grad: Any, a: Any, b: Any, p: float, distances: Any) -> Any:
    if a.numel() == 0 or b.numel() == 0:
        return torch.zeros_like(a)
    gaps = a.unsqueeze(-2) - b.unsqueeze(-3)
    return differentiate_distances(grad, gaps, p, distances).sum(-2)


def pdist_backward(grad: Any, x: Any, p: float, distances: Any) -> Any:
    if x.size(0) < 2:
        return torch.zeros_like(x)
    rows = torch.arange(x.size(0), device=x.device)
    i, j = torch.minimum(rows[:, None], rows), torch.maximum(rows[:, None], rows)
    pairs = (i * (2 * x.size(0) - i - 3) // 2 + j - 1).clamp(0, grad.size(0) - 1)
    return cdist_backward(grad[pairs], x, x, p, distances[pairs])


def weight_norm_backward(grad: Any, v: Any, g: Any, norms: Any, dim: int) -> Any:
    grad, direction = widen(grad), widen(v) / norms
    others = [other for other in range(v.dim()) if other != dim]
    along = (grad * direction).sum(others, keepdim=True) if others else grad * direction
    v_grad = (grad - direction * along) * (g / norms)
    return v_grad.to(v.dtype), along.reshape(g.shape).to(g.dtype)


def masked_scatter_backward(grad: Any, mask: Any, sizes: Any) -> Any:
    """Element k of the source went where the mask's count first passes k."""
    source = grad.new_zeros(sizes)
    if grad.numel() == 0:
        return source
    counts = mask.expand(grad.shape).flatten().cumsum(0)
    places = find_runs(counts, source.numel())
    picked = grad.flatten()[places.clamp(max=grad.numel() - 1)]
    return torch.where(places < grad.numel(), picked, 0).view(sizes)


def fractional_pool_backward(
    grad: Any, x: Any, extents: Any, _: Any, places: Any
) -> Any:
    flat = (y.flatten(-len(extents)) for y in (torch.zeros_like(x), places, grad))
    return aten.scatter_add(next(flat), -1, *flat).view(x.shape)


def find_runs(ends: Any, count: Any) -> Any:
    """Which run each of `count` places lies in, given where the runs end."""
    places = torch.arange(count, dtype=ends.dtype, device=ends.device)
    return torch.searchsorted(ends, places, right=True)


def nonzero_static(x: Any, *, size: Any, fill_value: int = -1) -> Any:
    if x.numel() == 0 or x.dim() == 0:
        return x.new_full((size, x.dim()), fill_value, dtype=torch.int64)
    places = find_runs((x != 0).flatten().cumsum(0), size)
    rest, columns = places, []
    for extent in reversed(x.shape):
        columns.append(rest % extent)
        rest = rest // extent
    return torch.where(
        places[:, None] < x.numel(), torch.stack(columns[::-1], 1), fill_value
    )


def read_bags(grad: Any, bags: Any) -> Any:
    """For each index, its bag's row of `grad`. An index past the last bag gets zeros."""
    return torch.nn.functional.pad(widen(grad), (0, 0, 0, 1))[bags]


def bag_backward(
    grad: Any,
    indices: Any,
    offsets: Any,
    _: Any,
    sizes: Any,
    winners: Any,
    count: Any,
    is_scaled: bool,
    mode: int,
    is_sparse: bool,
    weights: Any,
    padding: int = -1,
) -> Any:
    # The host's kernel scales by the frequencies of other indices.
    if is_sparse or (is_scaled and grad.is_cpu):
        return NotImplemented
    zeros, sizes = (
        widen(grad.new_zeros(count, grad.size(1))),
        sizes[: grad.size(0), None],
    )
    if mode == MAX:
        shares = torch.where(sizes > 0, widen(grad), 0)
        return zeros.scatter_add(0, winners.long().clamp(min=0), shares).to(grad.dtype)
    shares = widen(grad) / sizes.clamp(min=1) if mode == MEAN else grad
    rows = read_bags(shares, find_runs(offsets[1:], indices.size(0)))
    rows = rows if weights is None else rows * weights[:, None]
    total = aten.embedding_dense_backward(rows, indices, count, padding, is_scaled)
    return total.to(grad.dtype)


def bag_weights_backward(
    grad: Any,
    table: Any,
    indices: Any,
    offsets: Any,
    _: Any,
    mode: int,
    padding: int = -1,
) -> Any:
    rows = read_bags(grad, find_runs(offsets[1:], indices.size(0)))
    products = (rows * torch.embedding(table, indices)).sum(1)
    return torch.where(indices == padding, 0, products).to(grad.dtype)


def renormalize_rows(table: Any, indices: Any, limit: float, p: float) -> Any:
    rows = indices.flatten()
    picked = widen(table[rows])
    norms = torch.linalg.vector_norm(picked, p, 1, keepdim=True)
    scaled = torch.where(norms > limit, picked * (limit / (norms + 1e-7)), picked)
    return table.index_put([rows], scaled.to(table.dtype))


def scaled_mm(
    a: Any,
    b: Any,
    a_scale: Any,
    b_scale: Any,
    bias: Any = None,
    result_scale: Any = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Any:
    """With one scale for each operand, or on a GPU for each row and column."""
    is_single = a_scale.numel() == 1 and b_scale.numel() == 1
    is_by_line = (a_scale.shape, b_scale.shape) == ((a.size(0), 1), (1, b.size(1)))
    if not (is_single or is_by_line) or a_scale.dtype != torch.float32:
        return NotImplemented
    if result_scale is not None or not a.itemsize == b.itemsize == 1:
        return NotImplemented
    product = (a.float() @ b.float()) * a_scale * b_scale
    product, out_dtype = (
        product if bias is None else product + bias,
        out_dtype or a.dtype,
    )
    # Only cuBLAS saturates.
    if out_dtype.itemsize == 1 and a.is_cuda:
        product = product.clamp(torch.finfo(out_dtype).min, torch.finfo(out_dtype).max)
    return product.to(out_dtype)


def bucketize(x: Any, bounds: Any, **options: Any) -> Any:
    return (
        aten.searchsorted(bounds, x, **options) if bounds.dim() == 1 else NotImplemented
    )


def as_strided_scatter(x: Any, part: Any, sizes: Any, strides: Any, offset: Any) -> Any:
    if not x.is_contiguous() or x.storage_offset():
        return NotImplemented
    places = torch.arange(x.numel(), device=x.device).as_strided(sizes, strides, offset)
    return aten.put(x, places, part)


COMPOSITES = {
    aten._cdist_backward.default: cdist_backward,
    aten._embedding_bag_backward.default: bag_backward,
    aten._embedding_bag_per_sample_weights_backward.default: bag_weights_backward,
    aten._pdist_backward.default: pdist_backward,
    aten._scaled_mm.default: scaled_mm,
    aten._trilinear.default: trilinear,
    aten._weight_norm_interface_backward.default: weight_norm_backward,
    aten.addbmm.default: addbmm,
    aten.bucketize.Scalar: bucketize,
    aten.bucketize.Tensor: bucketize,
    aten.embedding_renorm.default: renormalize_rows,
    aten.fractional_max_pool2d_backward.default: fractional_pool_backward,
    aten.fractional_max_pool3d_backward.default: fractional_pool_backward,
    aten.hardshrink_backward.default: shrink_backward,
    aten.masked_scatter_backward.default: masked_scatter_backward,
    aten.nonzero_static.default: nonzero_static,
    aten.rrelu_with_noise_functional.default: rrelu,
    aten.softshrink_backward.default: shrink_backward,
    torch.ops.prims.as_strided_scatter.default: as_strided_scatter,
}
