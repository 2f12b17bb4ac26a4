# Inputs that a graph writes: caches, statistics and an optimiser's state.
# RUN: %python %s

import copy
import unittest

import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase, count
from torch import nn

R = torch.randn


class Updates(TestCase):
    def check_in_place(self, function, *arguments, launches=1, **options):
        """No cache is copied, and no more is stored than a tenth of the first."""
        with count() as counted:
            self.compare(function, arguments, **options)
        if counted:
            self.assertEqual(counted.copied, 0)
            self.assertLessEqual(counted.launches, launches)
            self.assertLess(counted.stored, arguments[0].nbytes / 10)

    def test_a_cache_is_updated_in_place(self):
        def by_copy(keys, values, new, at):
            keys.index_copy_(2, at, new)
            values.index_copy_(2, at, new)

        def by_subscript(keys, values, new, at):
            keys[:, :, at] = new
            values[:, :, at] = new

        def by_rows(keys, values, new, at):
            keys[torch.arange(2, device=at.device), :, at] = new[:, :, 0]

        def by_scatter(keys, values, new, at):
            keys.scatter_(2, at.expand(new.shape), new)

        def by_slice(keys, values, new, at):
            keys[:, :, 7:8] = new
            values[:, :, 7] = new[:, :, 0] * 2

        for function in by_copy, by_subscript, by_rows, by_scatter, by_slice:
            caches = R(2, 3, 200, 16), R(2, 3, 200, 16)
            with self.subTest(function.__name__):
                self.check_in_place(
                    function, *caches, R(2, 3, 1, 16), torch.tensor([40]), launches=2
                )

    def test_the_update_computes_its_keys_and_their_place(self):
        def function(keys, new, turn, length):
            first, second = new.chunk(2, -1)
            turned = new * turn.cos() + torch.cat([-second, first], -1) * turn.sin()
            keys.index_copy_(2, length + torch.arange(1, device=keys.device), turned)
            length += 1

        given = R(2, 3, 200, 16), R(2, 3, 1, 16), R(16), torch.tensor(7)
        self.check_in_place(function, *given, launches=2)

    def test_a_view_of_a_cache(self):
        def by_layer(cache, new, at):
            cache[1, 0].index_copy_(1, at, new)
            return cache[1, 0].sum((0, 1))

        def by_page(cache, new, at):
            cache.view(-1, 16)[at] = new[0]

        def by_prefix(cache, new, at):
            cache[0, 0, :2, at] = new[:2]

        def by_position(cache, new, at):
            cache[1, 1][:, 5:6] = new
            return cache[1, 1][:, :6].sum((0, 1))

        def transposed(cache, new, at):
            cache[1, 0].transpose(0, 1)[at] = new.transpose(0, 1)
            cache[0, 1].permute(2, 1, 0)[:, 3:9:2][:, 1:2, :, None] = new.permute(
                2, 1, 0
            )[..., None]

        def layer_by_layer(cache, new, at):
            for layer in range(40):
                own = cache.flatten(0, 1)[layer % 4]
                own[:, at] = new
                own[:, layer : layer + 1] = new
                new = own[:, :50].mean(1, keepdim=True)

        for function in by_layer, by_page, by_prefix, by_position, transposed:
            arguments = R(2, 2, 3, 200, 16), R(3, 1, 16), torch.tensor([40])
            with self.subTest(function.__name__):
                self.check_in_place(function, *arguments, launches=4)
        self.check_in_place(
            layer_by_layer, R(2, 2, 3, 2000, 16), *arguments[1:], launches=160
        )

    def test_a_cache_in_another_layout_or_of_any_size(self):
        def function(cache, new, at):
            return cache.index_copy_(1, at, new).sum((0, 1))

        cache = R(200, 3, 16).transpose(0, 1)
        self.check_in_place(
            function, cache, R(3, 2, 16), torch.tensor([9, 4]), launches=3
        )
        calls = [
            (R(3, n, 16), R(3, n // 5, 16), torch.randperm(n)[: n // 5])
            for n in (10, 400)
        ]
        self.compare(function, *calls, dynamic=True)

    def test_a_slice_at_a_dynamic_position(self):
        def function(cache, new, at):
            cache[:, at : at + new.size(1)] = new
            return cache[:, : at + new.size(1)].sum(1)

        calls = [(R(2, 300, 8), R(2, 3, 8), at) for at in (5, 200)]
        self.compare(function, *calls, dynamic=True)
        self.check_in_place(function, *calls[1], dynamic=True, launches=3)

    def test_old_contents_are_read_first(self):
        def swap(a, b):
            old = a.clone()
            a.copy_(b)
            b.copy_(old)

        def reverse(a, b):
            a.copy_(a.flip(0) + a.t())
            return b + a

        def read_before(a, b):
            y = a @ b
            a.mul_(2)
            return y + a @ b

        def by_its_own_element(a, b):
            a.div_(a[0, 0].clone())
            b.sub_(b.mean(0))

        def around_another_part(a, b):
            row = a[1]
            y = torch.linalg.eigvals(b + b.t() + row * row[:, None]).real.sum() + row
            a.add_(1)
            return y

        for function in swap, reverse, read_before, by_its_own_element:
            self.compare(function, [R(70, 70), R(70, 70)])
        left = ["aten.linalg_eig.default"]
        self.compare(around_another_part, [R(5, 5), R(5, 5)], left=left)

    def test_inputs_that_share_memory(self):
        def function(a, b):
            a.add_(b)
            return a * b

        compiled = torch.compile(function, backend="raddle")
        for split in [
            lambda x: (x[:4], x[4:]),
            lambda x: (x[::2], x[1::2]),
            lambda x: (x[:4], x[:4]),
        ]:
            torch._dynamo.reset()
            x = R(8, 6, device=DEVICE)
            both = [(run(*split(y := x.clone())), y) for run in (compiled, function)]
            torch.testing.assert_close(*both)

    def test_a_small_buffer_beside_a_large_one(self):
        def function(x, step):
            y = x * step
            step.add_(1)
            return y

        self.compare(function, [R(5000), torch.tensor(2.0)])

    def test_autograd_sees_a_write(self):
        with torch.enable_grad():
            x, w = R(3, device=DEVICE), R(3, device=DEVICE, requires_grad=True)
            loss = (x * w).sum()
            torch.compile(lambda x: x.add_(1), backend="raddle")(x)
            with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
                loss.backward()

    def test_an_index_outside_fails(self):
        x, new = R(4, 3), R(2, 3)
        for function, places in [
            (lambda x, at: x.index_copy(0, at, new), [0, -1]),
            (lambda x, at: x.index_add(0, at, new), [4, 0]),
            (lambda x, at: x.index_put([at], new), [0, -5]),
            (lambda x, at: x.scatter(1, at[:, None].repeat(2, 1), 1.0), [0, 3]),
            (lambda x, at: x.masked_scatter(x == x, new), [0]),
        ]:
            self.assert_both_raise(function, x, torch.tensor(places))

    def test_an_optimiser_takes_few_launches(self):
        widths = [5, 64, 300, 300, 64, 33, 64, 64, 17, 8, 3]
        model = nn.Sequential(*map(nn.Linear, widths, widths[1:])).to(DEVICE)
        for kind, options in [
            (torch.optim.AdamW, {}),
            (torch.optim.Adadelta, {"foreach": True, "weight_decay": 0.1}),
            (torch.optim.Adam, {"foreach": True, "amsgrad": True}),
            (torch.optim.SGD, {"foreach": True, "momentum": 0.9, "nesterov": True}),
        ]:
            torch._dynamo.reset()
            models = copy.deepcopy(model), copy.deepcopy(model)
            own, eager = (kind(x.parameters(), lr=0.01, **options) for x in models)
            step = torch.compile(own.step, backend="raddle")
            for _ in range(3):
                for p, q in zip(*(x.parameters() for x in models), strict=True):
                    p.grad = torch.randn_like(p)
                    q.grad = p.grad.clone()
                with count() as counted:
                    step()
                eager.step()
            torch.testing.assert_close(*(x.state_dict() for x in models))
            self.assertEqual(self.list_left(), [])
            if counted:
                self.assertLessEqual(counted.launches, 4)
                self.assertEqual(counted.copied, 0)

    def test_running_statistics(self):
        def function(x, *statistics):
            for mean, variance in zip(statistics[::2], statistics[1::2]):  # noqa: B905
                x = F.batch_norm(x, mean, variance, training=True).relu()
            return x

        with count() as counted:
            self.compare(function, [R(4, 3, 50), *torch.rand(6, 3).unbind()])
        self.assertTrue(not counted or counted.copied == 0)


unittest.main()
