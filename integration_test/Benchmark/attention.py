# REQUIRES: simulator-only, torch, triton
# RUN: %python %s
"""What a rehearsal takes on trust: attention's references, work and lists of pages."""

import backward
import decoding
import serving
import torch
from attention_peers import grouped_attention, mask_pages
from inputs import draw_inputs
from torch_peers import compute_exactly

SIZES = 2, 64, 4, 2, 16

for causal, forward in (
    (False, serving.encoder(2, 64, 4, 16)),
    (True, serving.prefill(*SIZES)),
):
    case = backward.attention(*SIZES, causal)
    case.family = "backward"
    assert case.flops == 2.5 * forward.flops
    inputs = list(draw_inputs(case, "cpu").values())
    q, k, v, dy = (x.double().requires_grad_() for x in inputs[:4])
    y = grouped_attention(q, k, v, causal)
    torch.testing.assert_close(inputs[4], y.bfloat16())
    gradients = compute_exactly(case.name, [*inputs[:4], y, inputs[5]])
    expected = torch.autograd.grad(y, (q, k, v), dy)
    torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=0)

case = decoding.paged(*SIZES, page=16)
q, k, v, table, lengths = inputs = list(draw_inputs(case, "cpu").values())
assert sorted(lengths.tolist()) == [15, 47]
used = 2 * k[0, 0].nbytes * (15 + 47)
assert case.ideal_bytes == 2 * q.nbytes + used + table.nbytes + lengths.nbytes
y, mask = compute_exactly(case.name, inputs), mask_pages(table, lengths, 16)
for row, length in enumerate(lengths):
    keys, values = (
        pool[table[row]].flatten(0, 1)[:length].transpose(0, 1)[None].double()
        for pool in (k, v)
    )
    alone = grouped_attention(q[row, None].double(), keys, values)
    torch.testing.assert_close(y[row], alone[0])
    # Only flex_attention's generated kernels read these lists.
    full = mask.full_kv_indices[row, 0, 0, : mask.full_kv_num_blocks[row]]
    last = mask.kv_indices[row, 0, 0, : mask.kv_num_blocks[row]]
    assert len(last) == 1
    assert torch.cat([full, last]).equal(table[row, : length // 16 + 1])
