# Three published models match eager PyTorch at two sizes, with one compilation
# and nothing left to PyTorch.
# RUN: %python %s

import unittest
import warnings
from unittest import mock

import raddle
import timm
import torch
import transformers
from raddle._torch import backend

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXTS = [
    ["A raddle spreads the warp.", "So it does."],
    ["Threads", "lie evenly across the whole width of the loom.", "Yes."],
]
warnings.filterwarnings("error", "Raddle leaves")
torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False


class Models(unittest.TestCase):
    @torch.no_grad()
    def compare(self, model, calls, select):
        model = model.eval().to(DEVICE)
        compiled = torch.compile(model, backend="raddle", fullgraph=True)
        with mock.patch.object(backend, "Function", wraps=raddle.Function) as parts:
            for arguments in calls:
                arguments = {
                    name: value.to(DEVICE) for name, value in arguments.items()
                }
                for value in arguments.values():
                    torch._dynamo.mark_dynamic(value, [0, 1] if value.dim() == 2 else 0)
                got, want = select(compiled(**arguments)), select(model(**arguments))
                print(self.id(), tuple(got.shape), (got - want).abs().max().item())
                torch.testing.assert_close(got, want, rtol=0, atol=1e-3)
        self.assertEqual(parts.call_count, 1)

    def compare_on_text(self, loader, name, select):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        calls = [tokenizer(texts, padding=True, return_tensors="pt") for texts in TEXTS]
        self.compare(loader.from_pretrained(name), calls, select)

    def test_resnet(self):
        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
        calls = [{"x": torch.randn(batch, 3, 64, 64)} for batch in (2, 3)]
        self.compare(model, calls, lambda logits: logits)

    def test_minilm(self):
        name = "sentence-transformers/all-MiniLM-L6-v2"
        self.compare_on_text(
            transformers.AutoModel, name, lambda output: output.last_hidden_state
        )

    def test_distilgpt2(self):
        name = "distilbert/distilgpt2"
        self.compare_on_text(
            transformers.AutoModelForCausalLM, name, lambda output: output.logits
        )


unittest.main()
