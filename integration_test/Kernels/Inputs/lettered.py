"""Writes a program whose dimensions are letters, and computes it with NumPy beside."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
from counted import run_counted
from harness import DTYPES, folder, maps, save, scheduled, tensor

HIDDEN = "0xFF800000"
FOLDS = {"addf": (np.sum, 0.0), "maximumf": (np.max, -np.inf)}


@dataclass
class Term:
    name: str
    letters: str
    element: str
    data: np.ndarray


class Program:
    def __init__(self, sizes, dynamic=""):
        self.sizes, self.dynamic = sizes, dynamic
        self.rng = np.random.default_rng(0)
        self.arguments, self.lines, self.lengths = [], [], {}

    def type(self, letters, element):
        shape = ["?" if one in self.dynamic else self.sizes[one] for one in letters]
        return tensor(shape, element)

    def typed(self, terms):
        types = ", ".join(self.type(term.letters, term.element) for term in terms)
        return ", ".join(term.name for term in terms) + " : " + types

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, letters, element="f16", data=None):
        if data is None:
            data = self.rng.uniform(-1, 1, [self.sizes[one] for one in letters])
        data = np.asarray(data).astype(DTYPES[element])
        wide = data if element[0] == "i" else data.astype(float)
        term = Term(f"%x{len(self.arguments)}", letters, element, wide)
        self.arguments.append(term)
        for dim, letter in enumerate(letters):
            if letter in self.dynamic and letter not in self.lengths:
                at = self.emit(f"arith.constant {dim} : index")
                size = f"tensor.dim {term.name}, {at} : {self.type(letters, element)}"
                self.lengths[letter] = self.emit(size)
        return term

    def empty(self, letters, element):
        sizes = ", ".join(self.lengths[one] for one in letters if one in self.dynamic)
        return self.emit(f"tensor.empty({sizes}) : {self.type(letters, element)}")

    def filled(self, letters, value):
        literal = HIDDEN if value == -np.inf else value
        start, kind = (
            self.emit(f"arith.constant {literal} : f32"),
            self.type(letters, "f32"),
        )
        empty = self.empty(letters, "f32")
        return self.emit(
            f"linalg.fill ins({start} : f32) outs({empty} : {kind}) -> {kind}"
        )

    def generic(self, letters, element, body, terms, start=None, schedule=""):
        """The body has %a, %b and so on, %o for the result, and $i for loop i. It defines %r."""
        loops = "".join(dict.fromkeys(letters + "".join(t.letters for t in terms)))
        kinds = ['"parallel"' if one in letters else '"reduction"' for one in loops]
        indexed = [", ".join(one) for one in [*(t.letters for t in terms), letters]]
        names = [
            f"%{n}: {t.element}" for n, t in zip(ascii_lowercase, terms, strict=False)
        ]
        indices = [
            f"%at_{one} = linalg.index {loops.index(one)} : index"
            for one in set(re.findall(r"\$(\w)", body))
        ]
        kind = self.type(letters, element)
        init = (
            self.empty(letters, element)
            if start is None
            else self.filled(letters, start)
        )
        return self.emit(
            f"""linalg.generic {{{maps(", ".join(loops), *indexed)},
                iterator_types = [{", ".join(kinds)}]}}
                {f"ins({self.typed(terms)})" if terms else ""} outs({init} : {kind})
                {"attrs = " + scheduled(schedule) if schedule else ""} {{
            ^bb0({", ".join([*names, f"%o: {element}"])}):
              {" ".join(sorted(indices))} {body.replace("$", "%at_").replace(";", " ")}
              linalg.yield %r : {element}
            }} -> {kind}"""
        )

    def spread(self, term, letters):
        """The term's data, with an axis for each of `letters`."""
        own = [one for one in letters if one in term.letters]
        data = term.data.transpose([term.letters.index(one) for one in own])
        return data.reshape([self.sizes[one] if one in own else 1 for one in letters])

    def map(self, body, function, *terms, letters=None, element="f32"):
        """`function` takes the terms, and then the loops that the body names, in order."""
        letters = letters or terms[0].letters
        loops = [
            Term("", one, "i32", np.arange(self.sizes[one], dtype=np.int32))
            for one in sorted(set(re.findall(r"\$(\w)", body)))
        ]
        with np.errstate(all="ignore"):
            data = function(*(self.spread(term, letters) for term in (*terms, *loops)))
        data = np.broadcast_to(data, [self.sizes[one] for one in letters])
        return Term(self.generic(letters, element, body, terms), letters, element, data)

    def apply(self, op, function, *terms):
        operands = ", ".join("%" + one for one in ascii_lowercase[: len(terms)])
        return self.map(f"%r = {op} {operands} : f32", function, *terms)

    def scaled(self, term, by):
        body = f"%s = arith.constant {by:e} : f32; %r = arith.mulf %a, %s : f32"
        return self.map(body, lambda x: x * float(f"{by:e}"), term)

    def narrowed(self, term, element="f16"):
        """The reference keeps the wide value, so tolerances allow for this rounding."""
        body = f"%r = arith.truncf %a : f32 to {element}"
        return self.map(body, lambda x: x, term, element=element)

    def fold(self, combiner, term, letter):
        letters, (function, start) = term.letters.replace(letter, ""), FOLDS[combiner]
        body = f"%r = arith.{combiner} %o, %a : f32"
        data = function(term.data, term.letters.index(letter), initial=start)
        return Term(
            self.generic(letters, "f32", body, [term], start), letters, "f32", data
        )

    def contract(self, left, right, letters, schedule=""):
        body = f"""%x = arith.extf %a : {left.element} to f32;
                   %y = arith.extf %b : {right.element} to f32;
                   %p = arith.mulf %x, %y : f32; %r = arith.addf %o, %p : f32"""
        name = self.generic(letters, "f32", body, [left, right], 0.0, schedule)
        spec = f"{left.letters},{right.letters}->{letters}"
        return Term(
            name, letters, "f32", np.einsum(spec, left.data, right.data, optimize=True)
        )

    def text(self, results):
        arguments = ", ".join(
            f"{a.name}: {self.type(a.letters, a.element)}" for a in self.arguments
        )
        returned = self.typed(results)
        return "\n".join(
            [
                f"func.func @main({arguments}) -> ({returned.split(' : ')[1]}) {{",
                *self.lines,
                f"return {returned}\n}}",
            ]
        )

    def run(self, results, arch, atol, sms=None, seed=None):
        """Compares with NumPy, and gives the launches and the results' bytes."""
        command = save(
            self.text(results), [(a.data, a.element) for a in self.arguments]
        )
        # `save` gives a tensor of rank 0 a dimension.
        for number, argument in enumerate(self.arguments):
            if not argument.letters:
                np.save(
                    folder / f"{number}.npy",
                    argument.data.astype(DTYPES[argument.element]),
                )
        for number in range(len(results)):
            command += ["--output", f"y{number}.npy"]
        settings = {"RADDLE_SIM_SMS": str(sms)} if sms else {}
        settings |= {"RADDLE_SIM_SEED": str(seed)} if seed else {}
        stats = run_counted(
            ["raddle", "run", *command, f"--arch={arch}"], folder, **settings
        )
        bits = []
        for number, want in enumerate(results):
            got = np.load(folder / f"y{number}.npy").view(DTYPES[want.element])
            np.testing.assert_allclose(got.astype(float), want.data, rtol=0, atol=atol)
            bits.append(got.tobytes())
        return stats["launches"], bits


def count(launches, prefix):
    return sum(
        times
        for launch in launches
        for opcode, times in launch["opcodes"].items()
        if opcode.startswith(prefix)
    )
