# Small models of the usual kinds compile whole, into no more launches than these.
# REQUIRES: simulator-only, timm, transformers
# RUN: env RADDLE_DEVICE=sim CUDA_VISIBLE_DEVICES= %python %s

import unittest

import timm
import torch
import transformers
from compiled import TestCase, count

SIZES = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256}
SIZES |= {"num_hidden_layers": 2, "num_attention_heads": 2}


class Launches(TestCase):
    def check(self, function, arguments, limit):
        with count() as counted:
            self.compare(function, arguments, tolerance=0.05)
        self.assertLessEqual(counted.launches, limit)

    def check_on_tokens(self, model, limit):
        model, mask = model.eval().bfloat16(), torch.ones(2, 33, dtype=torch.long)
        mask[1, 20:] = 0
        arguments = [torch.randint(256, (2, 33)), mask]
        self.check(lambda x, mask: model(x, attention_mask=mask)[0], arguments, limit)

    def test_resnet(self):
        self.check(
            timm.create_model("resnet18").eval(), [torch.randn(2, 3, 32, 32)], 29
        )

    def test_bert(self):
        self.check_on_tokens(
            transformers.BertModel(transformers.BertConfig(**SIZES)), 21
        )

    def test_llama(self):
        config = transformers.LlamaConfig(num_key_value_heads=1, **SIZES)
        self.check_on_tokens(transformers.LlamaForCausalLM(config), 27)


unittest.main()
