# Random ops give other numbers than eager PyTorch's, from the same distributions.
# REQUIRES: scipy
# RUN: %python %s

import unittest

import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase
from raddle._torch.seeds import seeded_uniform
from scipy import stats

COUNT = 20_000


def compile(function, **options):
    return torch.compile(function, backend="raddle", fullgraph=True, **options)


class Draws(TestCase):
    def tearDown(self):
        self.assertEqual(self.list_left(), [])

    def test_the_generator_is_philox(self):
        # Random123's known answer for a key and a counter of zeros.
        first = seeded_uniform(torch.tensor(0, device=DEVICE), [1]).item()
        self.assertEqual(first, (0x6CD10DF2 >> 8) / 2**24)

    def test_the_seed_decides(self):
        draw = compile(lambda x: torch.stack([torch.rand_like(x), torch.rand_like(x)]))
        x, runs = torch.empty(COUNT, device=DEVICE), []
        for seed in 5, 5, 6:
            torch.manual_seed(seed)
            runs.append(torch.cat([draw(x), draw(x)]))
        self.assertTrue(torch.equal(*runs[:2]))
        others = torch.cat(runs[1:]).corrcoef() - torch.eye(8, device=DEVICE)
        self.assertLess(others.abs().max(), 0.03)

    def test_distributions(self):
        cases = [
            (torch.rand_like, stats.uniform()),
            (lambda x: x.clone().uniform_(-2, 3), stats.uniform(-2, 5)),
            (torch.randn_like, stats.norm()),
            (lambda x: torch.randn_like(x, dtype=torch.float64), stats.norm()),
            (lambda x: torch.normal(x + 1, 2.0), stats.norm(1, 2)),
            (lambda x: x.clone().normal_(3, 0.5), stats.norm(3, 0.5)),
            (lambda x: x.clone().exponential_(4), stats.expon(0, 0.25)),
            (lambda x: x.clone().cauchy_(1, 2), stats.cauchy(1, 2)),
            (lambda x: x.clone().log_normal_(0, 0.5), stats.lognorm(0.5)),
        ]
        draw = compile(lambda x: [function(x) for function, _ in cases])
        samples = draw(torch.zeros(COUNT, device=DEVICE))
        for sample, (_, law) in zip(samples, cases, strict=True):
            self.assertGreater(
                stats.kstest(sample.cpu(), law.cdf).pvalue, 1e-3, law.dist
            )

    def test_frequencies(self):
        weights = torch.tensor([2.0, 0, 1, 5], device=DEVICE)
        cases = [
            (lambda x: torch.randint_like(x, -1, 2) + 1, [1, 1, 1]),
            (lambda x: torch.bernoulli(x + 0.25), [3, 1]),
            (lambda x: F.dropout(x + 0.75, 0.25), [1, 3]),
            (lambda x: x.clone().geometric_(0.5).clamp(max=3), [0, 2, 1, 1]),
            (lambda x: weights.multinomial(len(x), True), weights),
            (lambda x: weights.expand(len(x), 4).multinomial(1)[:, 0], weights),
            (lambda x: weights.expand(len(x), 4).multinomial(3)[:, 0], weights),
        ]
        draw = compile(lambda x: [function(x) for function, _ in cases])
        samples = draw(torch.zeros(COUNT, device=DEVICE))
        for sample, (_, odds) in zip(samples, cases, strict=True):
            odds = torch.as_tensor(odds, dtype=torch.float32, device=DEVICE)
            shares = sample.round().long().bincount() / COUNT
            torch.testing.assert_close(shares, odds / odds.sum(), rtol=0.06, atol=0)

    def test_narrow_floats_stay_below_one(self):
        x = torch.empty(COUNT, dtype=torch.bfloat16, device=DEVICE)
        self.assertLess(compile(torch.rand_like)(x).max(), 1)

    def test_equal_draws_differ_in_a_graph_with_gradients(self):
        draws = [
            torch.randn_like,
            F.gumbel_softmax,
            lambda x: torch.randint_like(x, 1000),
            lambda x: torch.empty_like(x).uniform_(),
            lambda x: torch.empty_like(x).exponential_(),
        ]
        twice = compile(lambda x: [(x + draw(x), x + draw(x)) for draw in draws])
        for first, second in twice(torch.ones(50, device=DEVICE, requires_grad=True)):
            self.assertFalse(torch.equal(first, second))

    def test_a_permutation(self):
        order = compile(lambda: torch.randperm(1000, device=DEVICE))().cpu()
        self.assertEqual(order.sort().values.tolist(), list(range(1000)))
        self.assertLess(abs(stats.spearmanr(order, range(1000)).statistic), 0.1)

    def test_wrong_probabilities_fail(self):
        for weights in [0.0, 0.0], [1.0, -1.0], [1.0, torch.nan]:
            self.assert_both_raise(lambda x: x.multinomial(1), torch.tensor(weights))
        self.assert_both_raise(torch.bernoulli, torch.tensor([0.5, 1.5]))

    def test_pytorchs_own_numbers_on_request(self):
        def function(x):
            return F.dropout(x, 0.5) + torch.randn_like(x)

        self.compare(function, [torch.ones(50)], options={"fallback_random": True})


unittest.main()
