"""Loops, branches and calls that carry tensors, and scalar loops."""

import itertools

import numpy as np
from elements import require
from program import Builder, Value, commas
from scalars import BINARY_OPS, evaluate
from statements import Statements, buffer_type, random_op


class Iteration(Statements):
    """Updates two tensors a few times. Each form of loop says that its own way."""

    def __init__(self, builder: Builder, like: Value) -> None:
        super().__init__(builder)
        self.type, self.pair = like.type, f"{like.type}, {like.type}"
        self.op = random_op(builder, like.element)
        # Which of the first, the second and their combination are kept.
        self.kept = self.choose.pick(((2, 0), (1, 2), (2, 1), (1, 0), (2, 2)))
        self.skips_odd = self.choose.chance(40)

    def two(self, text: str) -> list[str]:
        names = [self.builder.name(), self.builder.name()]
        self.say(f"{commas(names)} = {text}")
        return names

    def update(self, a: str, b: str) -> str:
        text = f"arith.{self.op} {a}, {b} : {self.type}"
        if self.choose.chance(60):
            operands = f"ins({a}, {b} : {self.pair}) outs({self.choose.pick((a, b))} : {self.type})"
            text = f"linalg.map {{ arith.{self.op} }} {operands}"
        values = (a, b, self.let(text))
        return commas([values[number] for number in self.kept])

    def trip(self, index: str, a: str, b: str) -> str:
        if not self.skips_odd:
            return self.update(a, b)
        odd = self.let(f"arith.index_cast {index} : index to i1")
        chosen = self.two(f"scf.if {odd} -> ({self.pair}) {{")
        self.say(f"scf.yield {a}, {b} : {self.pair}")
        self.say("} else {")
        self.say(f"scf.yield {self.update(a, b)} : {self.pair}")
        self.say("}")
        return commas(chosen)

    def counted(self, dialect: str, trips: str, start: list[str]) -> list[str]:
        i, a, b = (self.builder.name() for _ in range(3))
        bounds = f"0 to {trips}"
        if dialect == "scf":
            bounds = f"{self.constant(0)} to {trips} step {self.constant(1)}"
        carried = f"iter_args({a} = {start[0]}, {b} = {start[1]}) -> ({self.pair})"
        results = self.two(f"{dialect}.for {i} = {bounds} {carried} {{")
        self.say(f"{dialect}.yield {self.trip(i, a, b)} : {self.pair}")
        self.say("}")
        return results

    def next_state(self, i: str, a: str, b: str) -> str:
        following = self.let(f"arith.addi {i}, {self.constant(1)} : index")
        return f"{following}, {self.trip(i, a, b)}"

    def conditional(self, trips: str, start: list[str]) -> list[str]:
        i, a, b, end, *results = (self.builder.name() for _ in range(6))
        state = f"index, {self.pair}"
        self.say(
            f"{end}, {commas(results)} = scf.while ({i} = {self.constant(0)}, "
            f"{a} = {start[0]}, {b} = {start[1]}) : ({state}) -> ({state}) {{"
        )
        more = self.let(f"arith.cmpi slt, {i}, {trips} : index")
        self.say(f"scf.condition({more}) {i}, {a}, {b} : {state}")
        self.say("} do {")
        self.say(f"^bb0({i}: index, {a}: {self.type}, {b}: {self.type}):")
        self.say(f"scf.yield {self.next_state(i, a, b)} : {state}")
        self.say("}")
        return results

    def function(self, name: str, recursive: bool) -> str:
        """Takes the count, a first trip and the tensors, and loops by branches."""
        state = f"index, {self.pair}"
        parameters = f"%i: index, %a: {self.type}, %b: {self.type}"
        entry = parameters if recursive else parameters.replace("%", "%first_")
        self.say(f"func.func private {name}(%n: index, {entry}) -> ({self.pair}) {{")
        if not recursive:
            self.say(f"cf.br ^test(%first_i, %first_a, %first_b : {state})")
            self.say(f"^test({parameters}):")
        self.say("%more = arith.cmpi slt, %i, %n : index")
        self.say("cf.cond_br %more, ^trip, ^done")
        self.say("^done:")
        self.say(f"return %a, %b : {self.pair}")
        self.say("^trip:")
        following = self.next_state("%i", "%a", "%b")
        if recursive:
            call = f"call {name}(%n, {following}) : (index, {state}) -> ({self.pair})"
            self.say(f"return {commas(self.two(call))} : {self.pair}")
        else:
            self.say(f"cf.br ^test({following} : {state})")
        self.say("}")
        text, self.lines = "\n".join(self.lines) + "\n", []
        return text


def iteration(builder: Builder) -> list[Value]:
    choose, first = builder.choose, builder.source((1, 2, 2, 3, 0))
    second = builder.alike(first)
    code, trips = Iteration(builder, first), choose.pick((3, 2, 1, 4, 0))
    form = choose.pick(("scf", "scf", "affine", "while", "branches", "recursion"))
    start, functions = [first.name, second.name], ""
    if form in ("scf", "affine"):
        results = code.counted(form, code.number(trips), start)
    elif form == "while":
        results = code.conditional(code.number(trips), start)
    else:
        name = f"@{builder.prefix}loop"
        functions = code.function(name, form == "recursion")
        operands = commas([code.number(trips), code.constant(0), *start])
        results = code.two(
            f"call {name}({operands}) : (index, index, {code.pair}) -> ({code.pair})"
        )
    data = [first.data, second.data]
    for _ in range(0, trips, 1 + code.skips_odd):
        data.append(evaluate(code.op, first.element, *data))
        data = [data[number] for number in code.kept]
    return code.finish(first, dict(zip(results, data, strict=True)), functions)


def scalar_loops(builder: Builder) -> list[Value]:
    """Updates each element from a neighbour, so some loops are not parallel."""
    choose, source = builder.choose, builder.source((1, 2, 2, 3))
    require(source.data.size <= 5000)
    code, element = Statements(builder), source.element
    other = builder.operand(element, source.shape)
    op = choose.pick(
        ("addf", "maximumf") if element.is_float else ("addi", "xori", "maxsi")
    )
    shifts = [choose.pick((0, 0, -1, 1, -2)) for _ in source.shape]
    buffer = code.to_buffer(source) if choose.chance(50) else ""
    ranges = [
        (
            code.constant(max(-shift, 0)),
            code.let(
                f"arith.subi {code.size(source, axis)}, {code.constant(max(shift, 0))} : index"
            ),
            code.constant(1),
        )
        for axis, shift in enumerate(shifts)
    ]

    def update(at: list[str], target: Value) -> str:
        pairs = zip(at, shifts, strict=True)
        beside = commas(
            [code.let(f"arith.addi {i}, {code.constant(n)} : index") for i, n in pairs]
        )
        a = code.let(
            f"memref.load {buffer}[{beside}] : {buffer_type(source)}"
            if buffer
            else f"tensor.extract {target}[{beside}] : {target.type}"
        )
        b = code.let(f"tensor.extract {other}[{commas(at)}] : {other.type}")
        result = code.let(f"arith.{op} {a}, {b} : {element}")
        if not buffer:
            return code.let(
                f"tensor.insert {result} into {target}[{commas(at)}] : {target.type}"
            )
        code.say(
            f"memref.store {result}, {buffer}[{commas(at)}] : {buffer_type(source)}"
        )
        return target.name

    name = code.nest(ranges, source, update)
    data = source.data.copy()
    spans = zip(source.shape, shifts, strict=True)
    for at in itertools.product(*[range(max(-s, 0), n - max(s, 0)) for n, s in spans]):
        beside = tuple(map(sum, zip(at, shifts, strict=True)))
        data[at] = BINARY_OPS[op](data[beside], other.data[at])
    return code.finish(
        source, {code.to_tensor(buffer, source) if buffer else name: np.asarray(data)}
    )
