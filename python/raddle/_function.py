import os
from typing import Any

from . import _cache
from ._arrays import HOST
from ._call import Caller
from ._driver import get_device, get_driver
from ._errors import ArgumentError, CompileError
from ._library import CHECKS_VERSION, Library, Module
from ._sparse import SparseSignature
from ._tool import Source, identify_tools


def choose_entry(library: Library) -> int:
    names = [signature["name"] for signature in library.signatures]
    if len(names) == 1:
        return 0
    if "main" not in names:
        raise CompileError(
            f"the program has several public functions; name one as `entry`: {names}"
        )
    return names.index("main")


class Function:
    """A compiled function, from `raddle.compile`. Any thread may call it."""

    __module__ = "raddle"

    def __init__(self, source: Source, options: list[str]) -> None:
        self._source = source
        self._options = options
        self._libraries: dict[str, Library] = {}
        self._modules: dict[int, Module] = {}
        self._driver = get_driver()
        self._chip = self._driver.get_chip(self._driver.get_current_ordinal())
        library = self._get_library(self._chip)
        self._index = choose_entry(library)
        self._signature = library.signatures[self._index]
        self._count = len({value["position"] for value in self._signature["arguments"]})
        values = self._signature["arguments"] + self._signature["results"]
        has_sparse = any("sparse" in value for value in values)
        self._sparse = SparseSignature(self._signature) if has_sparse else None
        self._idle_callers: list[Caller] = []
        self._ptx = ""

    def __call__(self, *arguments: Any) -> Any:
        """Returns None, the one result, or a tuple of the results."""
        if len(arguments) != self._count:
            raise self._refuse_count(len(arguments))
        try:
            caller = self._idle_callers.pop()
        except IndexError:
            caller = Caller(self._index, self._signature)
        try:
            if sparse := self._sparse:
                results = sparse.assemble(
                    caller.call(sparse.flatten(arguments), self._get_module)
                )
            else:
                results = caller.call(arguments, self._get_module)
        finally:
            self._idle_callers.append(caller)
        return results[0] if len(results) == 1 else tuple(results) or None

    def __repr__(self) -> str:
        return f"<raddle.Function @{self._signature['name']} of {self._source.name}>"

    # Not a cached_property, whose lock a fork may catch closed.
    @property
    def ptx(self) -> str:
        """The code of its kernels."""
        self._ptx = self._ptx or self._source.run(
            "compile", *self._options, f"--arch={self._chip}", "--emit=ptx", "-o", "-"
        )
        return self._ptx

    def explain(self) -> str:
        """Says which kernels were made, and why."""
        return self._source.run("explain", *self._options, f"--arch={self._chip}")

    def _refuse_count(self, given: int) -> ArgumentError:
        message = f"@{self._signature['name']} takes {self._count} argument{'s' * (self._count != 1)}, not {given}"
        for value in self._signature["arguments"]:
            if value["position"] == given:
                return ArgumentError(
                    f"{message}: argument {given} ({value['type']}) is missing"
                )
        return ArgumentError(message)

    def _get_library(self, chip: str) -> Library:
        if chip not in self._libraries:
            source = self._source
            options = [*self._options, f"--arch={chip}", "--no-portable"]
            if self._driver.is_simulator:
                options.append("--no-cubin")
            self._libraries[chip] = _cache.fetch(
                source.contents + source.tuning.encode(),
                (
                    os.path.basename(source.name),
                    options,
                    identify_tools(),
                    CHECKS_VERSION,
                ),
                lambda file: source.run("compile", *options, f"--output={file}"),
                Library,
            )
        return self._libraries[chip]

    def _get_module(self, ordinal: int) -> Module:
        if ordinal == HOST:
            ordinal = self._driver.get_current_ordinal()
        if module := self._modules.get(ordinal):
            return module
        library = self._get_library(self._driver.get_chip(ordinal))
        module = Module(library, get_device(ordinal), self._source.restore_name)
        return self._modules.setdefault(ordinal, module)


def compile(
    source: str | bytes | os.PathLike[str],
    *,
    entry: str | None = None,
    tf32: bool = False,
) -> Function:
    """Compiles one function of MLIR text, of bytecode, or of the file at a path.

    `entry` is needed where there are several public functions and none is @main.
    `tf32` lets f32 contractions round their operands to TF32.
    """
    options = [f"--entry={entry}"] if entry else []
    return Function(Source.read(source), options + ["--tf32"] * tf32)
