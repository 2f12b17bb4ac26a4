"""Runs ops of PyTorch's OpInfo database through Raddle, and compares with eager PyTorch.

Values, types, strides and the arguments after the call must match, and where eager
raises an error, so must Raddle. Of a call that draws random numbers, the values are not
compared. The exit status is 1 if an op is wrong, crashes or hangs.
"""

import argparse
import collections
import logging
import multiprocessing
import multiprocessing.connection
import random
import signal
import sys
import warnings

import raddle._torch.backend
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

SECONDS = 300
TOLERANCES = {torch.bfloat16: 2**-7, torch.float16: 2**-10, torch.float64: 1e-10}
WHOLE, PARTLY, UNTRACED, REFUSED, WRONG = VERDICTS = [
    "whole",
    "partly left to PyTorch",
    "not traced by Dynamo",
    "refused as by eager PyTorch",
    "WRONG",
]
# Their results hold memory that nothing has written.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_")


class Call:
    """A sample's tensors, apart from its other arguments."""

    def __init__(self, op, sample, transposed):
        self.op = op.op
        self.leaves, self.tree = tree_flatten(
            ((sample.input, *sample.args), sample.kwargs),
            lambda x: type(x) is torch.Size,
        )
        self.places = [n for n, x in enumerate(self.leaves) if torch.is_tensor(x)]
        self.tensors = [self.leaves[n] for n in self.places]
        if transposed:
            self.tensors = [turn(tensor) for tensor in self.tensors]
        for n in self.places:
            self.leaves[n] = None
        self.differentiable = sample.output_process_fn_grad
        self.text = sample.summary()[:300]

    def copy_tensors(self, widen):
        """Each with its own memory around it, which `as_strided` may read."""

        def copy(x):
            if x.layout != torch.strided:
                return x.clone()
            memory = x.new_empty(0).set_(x.untyped_storage().clone())
            return memory.as_strided(x.shape, x.stride(), x.storage_offset())

        def prepare(x):
            own = copy(x.detach().resolve_conj())
            own = own.double() if widen and x.is_floating_point() else own
            return own.requires_grad_(x.requires_grad)

        return list(map(prepare, self.tensors))

    def draws(self):
        """Whether it takes random numbers, which Raddle draws in its own way."""
        run([self])
        return not torch.equal(torch.get_rng_state(), torch.manual_seed(0).get_state())

    def create_function(self):
        leaves, places, tree, op = self.leaves, self.places, self.tree, self.op

        def function(tensors):
            given = dict(zip(places, tensors))  # noqa: B905
            args, kwargs = tree_unflatten(
                [given.get(n, x) for n, x in enumerate(leaves)], tree
            )
            return op(*args, **kwargs)

        return function


def turn(x):
    """The same values with another layout: channels last, where there are enough dimensions."""
    if x.layout != torch.strided or x.dim() < 2:
        return x
    return x.movedim(1 % (x.dim() - 1), -1).contiguous().movedim(-1, 1 % (x.dim() - 1))


def list_differentiable(values):
    return [x for x in tree_leaves(values) if torch.is_tensor(x) and x.requires_grad]


def differentiate(calls, results, tensors, seed):
    """The gradients of each call's arguments, for random ones of its results."""
    outputs = list_differentiable(
        [call.differentiable(own) for call, own in zip(calls, results, strict=True)]
    )
    if not outputs:
        return [[] for _ in calls]
    draw = torch.Generator().manual_seed(seed)
    # Every type holds these exactly.
    given = [
        torch.randn(y.shape, generator=draw).bfloat16().to(y.dtype) for y in outputs
    ]
    inputs = list_differentiable(tensors)
    gradients = iter(
        torch.autograd.grad(outputs, inputs, given, materialize_grads=True)
    )
    # Autograd promises no strides.
    return [
        [next(gradients).to_dense().contiguous() for _ in list_differentiable(own)]
        for own in tensors
    ]


def run(calls, compile=None, widen=False, seed=0):
    """Each call's results, arguments and gradients, or the error."""
    functions = [call.create_function() for call in calls]

    def run_all(tensors):
        return [function(own) for function, own in zip(functions, tensors)]  # noqa: B905

    tensors = [call.copy_tensors(widen) for call in calls]
    torch._dynamo.reset()
    torch.manual_seed(0)
    try:
        results = (compile(run_all) if compile else run_all)(tensors)
        gradients = differentiate(calls, results, tensors, seed)
        raddle.wait()
    except Exception as error:
        return error
    return [tree_leaves(own) for own in zip(results, tensors, gradients, strict=True)]


def list_strides(x):
    return [
        stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1
    ]


def compare(tolerance, is_defined, got, want, exact, *others):
    """`exact` was computed in f64. Raddle may be as far from it as eager PyTorch is.

    `others` are further pairs of those two, which also show how far that is.
    """
    if not torch.is_tensor(want):
        got, want = torch.as_tensor(got or 0), torch.as_tensor(want or 0)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype} {got.shape}, expected {want.dtype} {want.shape}"
    if want.layout != torch.strided:
        got, want = got.to_dense(), want.to_dense()
    if want.numel() and list_strides(got) != list_strides(want):
        return f"strides {got.stride()}, expected {want.stride()}"
    same = got == want
    if want.is_floating_point() or want.is_complex():
        wide = torch.complex128 if want.is_complex() else torch.float64
        got, want = got.to(wide), want.to(wide)
        sizes = want.abs()[want.isfinite()]
        typical = sizes.median().item() if sizes.numel() else 0
        same = torch.isclose(got, want, tolerance, tolerance * typical, equal_nan=True)
        if torch.is_tensor(exact) and exact.shape == want.shape and want.numel():
            exact = exact.to(wide)
            pairs = zip([want, *others[::2]], [exact, *others[1::2]], strict=True)
            own_error = max((x - y).abs().nan_to_num(0, 0).max() for x, y in pairs)
            same |= (got - exact).abs() <= 2 * own_error
    if is_defined and not same.all():
        return f"{got[~same][:3].tolist()}, expected {want[~same][:3].tolist()}"


def judge(op, calls, dtype, options):
    """Gives a verdict and a remark for each call."""

    def compile(function, backend=raddle._torch.backend.backend):
        return torch.compile(
            function, backend=backend, fullgraph=True, dynamic=options.dynamic
        )

    want = run(calls)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = run(calls, compile)
    left = [
        text for w in caught if (text := str(w.message)).startswith("Raddle leaves")
    ]
    if len(calls) > 1 and (isinstance(got, Exception) or isinstance(want, Exception)):
        for call in calls:
            yield from judge(op, [call], dtype, options)
    elif isinstance(want, Exception):
        is_refused = isinstance(got, Exception)
        yield (
            REFUSED if is_refused else WRONG,
            f"eager raises {want!r:.200}: {calls[0].text}",
        )
    elif isinstance(got, Exception):
        # PyTorch's own tracing fails on it, or not.
        traced = run(calls, lambda function: compile(function, "aot_eager"))
        yield (
            UNTRACED if isinstance(traced, Exception) else WRONG,
            f"{got!r:.400}: {calls[0].text}",
        )
    else:
        exact = run(calls, widen=True)
        # Where a gradient cancels to nothing, eager's error in one draw may be none.
        seeds = range(1, 5 if options.gradients else 1)
        others = [run(calls, None, wide, n) for n in seeds for wide in (False, True)]
        if isinstance(exact, Exception):
            exact, others = want, []
        tolerance = TOLERANCES.get(dtype, 1e-5)
        for call, *leaves in zip(calls, got, want, exact, *others, strict=True):
            is_defined = not op.name.startswith(UNDEFINED) and not call.draws()
            faults = (
                compare(tolerance, is_defined, *own)
                for own in zip(*leaves, strict=True)
            )
            if fault := next(filter(None, faults), None):
                yield WRONG, f"{fault}: {call.text}"
            else:
                yield (PARTLY, left[0]) if left else (WHOLE, "")


def list_calls(op, dtype, options):
    torch.manual_seed(options.seed)
    draw = random.Random(options.seed)
    if options.gradients and not (
        op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    ):
        return []
    try:
        samples = list(
            op.sample_inputs("cpu", dtype, options.gradients, set_seed=False)
        )
    except Exception:
        return []
    # A type that the op does not take must be refused, for which few samples will do.
    count = options.samples if op.supports_dtype(dtype, "cpu") else 1
    chosen = draw.sample(samples, min(count, len(samples)))
    return [Call(op, sample, options.transposed) for sample in chosen]


def call_plainly(op, *args, **kwargs):
    return op(*args, **kwargs)


def try_op(op, options, pipe):
    signal.alarm(SECONDS)
    # Autograd's threads would race to replace the pool that the fork lost.
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for name in options.dtypes:
        dtype = getattr(torch, name)
        if calls := list_calls(op, dtype, options):
            verdicts = list(judge(op, calls, dtype, options))
            traced = [pair for pair in verdicts if pair[0] not in (UNTRACED, REFUSED)]
            pipe.send(
                (
                    name,
                    *max(traced or verdicts, key=lambda pair: VERDICTS.index(pair[0])),
                )
            )


def try_ops(ops, options):
    """Each in a process of its own, so that a crash or a hang costs one op."""
    context, waiting, running = multiprocessing.get_context("fork"), ops[::-1], {}
    while waiting or running:
        while waiting and len(running) < options.j:
            op, (reader, writer) = waiting.pop(), context.Pipe(duplex=False)
            process = context.Process(target=try_op, args=(op, options, writer))
            process.start()
            writer.close()
            running[reader] = op, process
        for reader in multiprocessing.connection.wait(running):
            op, process = running[reader]
            try:
                yield op, *reader.recv()
            except EOFError:
                process.join()
                del running[reader]
                if process.exitcode:
                    yield op, "any type", WRONG, f"ended with status {process.exitcode}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="ops (default: all)")
    add("--dtypes", nargs="+", default=["float32", "bfloat16", "int64", "uint8"])
    add("--ops", type=int, help="how many ops to draw (default: all)")
    add("--samples", type=int, default=8, help="how many to draw for each op and type")
    add("--seed", type=int, default=0)
    add("--dynamic", action="store_true", help="with every size dynamic")
    add("--transposed", action="store_true", help="with inputs that are not contiguous")
    add("--gradients", action="store_true", help="also compare the inputs' gradients")
    add("--verbose", action="store_true", help="print every op's verdict")
    add("-j", type=int, default=1)
    options = parser.parse_args()

    logging.disable()
    # CUDA does not survive a fork, so only Raddle may see a GPU, in each op's process.
    torch.cuda.is_available, torch.cuda.device_count = bool, int
    from torch.testing._internal import common_methods_invocations

    # `run` sets the seed. Dynamo cannot trace the database's own way to.
    common_methods_invocations.wrapper_set_seed = call_plainly
    torch.set_num_threads(1)
    torch.set_grad_enabled(options.gradients)
    # What this imports, no process has to import again.
    torch.compile(lambda x: x.sin(), backend="aot_eager", dynamic=True)(torch.ones(2))
    ops = [
        op
        for op in common_methods_invocations.op_db
        if op.full_name in options.names or not options.names
    ]
    if options.ops:
        ops = random.Random(options.seed).sample(ops, options.ops)

    counts = collections.defaultdict(collections.Counter)
    for op, dtype, verdict, remark in try_ops(ops, options):
        counts[dtype][verdict] += 1
        if verdict == WRONG or options.verbose:
            print(
                f"{op.full_name} {dtype}: {verdict} {remark}".replace("\n", " "),
                flush=True,
            )
    for dtype, count in counts.items():
        print(
            f"{dtype}: "
            + ", ".join(f"{count[verdict]} {verdict}" for verdict in VERDICTS)
        )
    return any(count[WRONG] for count in counts.values())


sys.exit(main())
