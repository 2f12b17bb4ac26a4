"""Generates tokens from a static cache, which Raddle's kernels update in place.

    python generate.py                                       # a tiny Llama, untrained
    python generate.py HuggingFaceTB/SmolLM2-135M-Instruct   # by its name, or its folder

It needs transformers. On a GPU, each decoding step is one CUDA graph.
"""

import sys

import torch
import transformers

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
if name := sys.argv[1:]:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        *name, dtype=torch.float32
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(*name)
    prompt = tokenizer("A loom is a device that", return_tensors="pt").input_ids
else:
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
    )
    model, prompt = transformers.LlamaForCausalLM(config), torch.randint(256, (1, 6))
model, prompt = model.eval().to(device), prompt.to(device)

# `disable_compile` keeps transformers from compiling the step with its own back end.
settings = {"cache_implementation": "static", "disable_compile": True}
settings |= {"max_new_tokens": 8, "do_sample": False}
expected = model.generate(prompt, **settings)

model.forward = torch.compile(
    model.forward, backend="raddle", mode="reduce-overhead", fullgraph=True
)
tokens = model.generate(prompt, **settings)
print(tokenizer.decode(tokens[0]) if name else tokens[0].tolist())
assert torch.equal(tokens, expected)
print("the tokens are eager PyTorch's")
