"""A decoding step and a training step of a small Llama, with random weights in bf16."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

Compile = Callable[[Any], Any]

# Few layers, so that both back ends compile it within a deadline.
SIZES = {
    "vocab_size": 16384,
    "hidden_size": 1024,
    "intermediate_size": 2816,
    "num_hidden_layers": 4,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
}
SMALL_SIZES = {
    "vocab_size": 128,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}


def create_model(is_small: bool, place: str, is_exact: bool) -> Any:
    """The exact model has the same weights, in f32."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**(SMALL_SIZES if is_small else SIZES))
    with torch.device(place):
        model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16
        )
    return model.float() if is_exact else model


def join(tensors: Any) -> Any:
    return torch.cat([x.detach().float().flatten() for x in tensors])


class Decoding:
    """One token, on a static cache that a prompt has half filled."""

    def __init__(
        self, model: Any, batch: int, is_small: bool, compile: Compile
    ) -> None:
        length = 32 if is_small else 1024
        self.model = model.eval()
        self.cache = transformers.StaticCache(model.config, max_cache_len=length)
        draw = model.config.vocab_size, (batch, length // 2 + 1)
        tokens = torch.randint(*draw, device=model.device)
        self.prompt, self.token = tokens[:, :-1].clone(), tokens[:, -1:].clone()
        self.compiled = compile(self.predict)
        self.rewind()

    def predict(self, tokens: Any) -> Any:
        # The cache's keyword differs between versions of transformers.
        return self.model(tokens, None, None, self.cache, logits_to_keep=1).logits

    def rewind(self) -> None:
        with torch.no_grad():
            self.cache.reset()
            self.predict(self.prompt)

    def __call__(self) -> Any:
        with torch.no_grad():
            return self.compiled(self.token)

    def list_state(self) -> list[Any]:
        layers = self.cache.layers
        return [join(x.keys for x in layers), join(x.values for x in layers)]


class Training:
    """The forward pass with its loss, the backward pass, and AdamW."""

    def __init__(
        self, model: Any, batch: int, is_small: bool, compile: Compile
    ) -> None:
        self.model, self.weights = model.train(), list(model.parameters())
        self.first = [x.detach().clone() for x in self.weights]
        draw = model.config.vocab_size, (batch, 16 if is_small else 512)
        self.tokens = torch.randint(*draw, device=model.device)
        self.optimizer = torch.optim.AdamW(
            self.weights, foreach=True, capturable=self.tokens.is_cuda
        )
        self.forward, self.update = compile(self.get_loss), compile(self.optimizer.step)

    def get_loss(self, tokens: Any, embedded: Any = None) -> Any:
        given = (
            {"input_ids": tokens} if embedded is None else {"inputs_embeds": embedded}
        )
        return self.model(**given, labels=tokens, use_cache=False).loss

    def rewind(self) -> None:
        """In place, since a CUDA graph holds these addresses."""
        with torch.no_grad():
            torch._foreach_copy_(self.weights, self.first)
            for state in self.optimizer.state.values():
                for x in state.values():
                    x.zero_()

    def __call__(self) -> Any:
        loss = self.forward(self.tokens)
        loss.backward()
        self.update()
        self.optimizer.zero_grad()
        return loss.detach()

    def list_state(self) -> list[Any]:
        """The weights' change, and the running means of the gradients and their squares."""
        states = [self.optimizer.state[x] for x in self.weights]
        means = [join(x[name] for x in states) for name in ("exp_avg", "exp_avg_sq")]
        return [join(self.weights) - join(self.first), *means]


Step = Decoding | Training
STEPS: dict[str, type[Step]] = {"llama_decoding": Decoding, "llama_training": Training}
