# REQUIRES: simulator-only, torch, transformers, jax
# RUN: %python %s
"""The checks of models.csv pass a right compiler, and catch a planted fault."""

from unittest import mock

import jax
import jax_models
import models
import torch
import torch_models


def is_right(name, compile):
    entry = models.Entry("llama", name, "1")
    return torch_models.measure_step(entry, compile, "cpu", is_rehearsal=True)[0]


def lose_new_keys(predict):
    def run(token):
        keys = predict.__self__.cache.layers[0].keys
        old, logits = keys.clone(), predict(token)
        keys.copy_(old)
        return logits

    return run


def halve_update(function):
    if isinstance(optimizer := function.__self__, torch.optim.Optimizer):
        optimizer.param_groups[0]["lr"] /= 2
    return function


for name, spoil in ("llama_decoding", lose_new_keys), ("llama_training", halve_update):
    assert is_right(name, lambda function: function), name
    assert not is_right(name, spoil), name


def spoil_largest(function):
    def run(*inputs):
        *others, last = jax.tree.leaves(function(*inputs))
        flat = last.ravel()
        return *others, flat.at[abs(flat).argmax()].multiply(1.25).reshape(last.shape)

    return jax.jit(run)


for name in models.JAX_PROGRAMS:
    for compile, verdict in (jax.jit, "passed"), (spoil_largest, "wrong"):
        with mock.patch("raddle.jax.jit", compile):
            record = jax_models.measure(models.Entry("jax", name), "Raddle", True)
        assert record["verdict"] == verdict, (name, record)
