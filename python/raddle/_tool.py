"""Runs the `raddle` program, which lies inside this package."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple, NoReturn

from ._errors import CompileError

PACKAGE = Path(__file__).parent
COMPILER = PACKAGE / "bin/raddle"
SIMULATOR = PACKAGE / "lib/libraddle_sim.so"
TOOLKIT_FILES = ["bin/ptxas", "nvvm/libdevice/libdevice.10.bc"]


@cache
def find_toolkit() -> Path:
    """Prefers the toolkit that came with Raddle, whose version is known to work."""
    prefix = COMPILER.resolve().parent.parent
    folders = [prefix, prefix / "cuda"]
    if nvidia := importlib.util.find_spec("nvidia"):
        folders += [
            Path(root, "cu13") for root in nvidia.submodule_search_locations or []
        ]
    for folder in folders:
        if all((folder / file).exists() for file in TOOLKIT_FILES):
            return folder
    return Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda").absolute()


def get_environment() -> dict[str, str]:
    return os.environ | {"CUDA_HOME": str(find_toolkit())}


def identify_tools() -> list[object]:
    """Changes when any program or file that shapes the code is replaced."""
    files = [COMPILER] + [find_toolkit() / file for file in TOOLKIT_FILES]
    states = [file.stat() for file in files if file.exists()]
    return [(state.st_size, state.st_mtime_ns) for state in states]


@contextmanager
def scratch_folder(
    prefix: str = "raddle-", inside: Path | None = None
) -> Iterator[Path]:
    """A TemporaryDirectory would also be removed by the exit of a forked child."""
    folder, owner = tempfile.mkdtemp(prefix=prefix, dir=inside), os.getpid()
    try:
        yield Path(folder)
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


class Source(NamedTuple):
    """A program, read once, so that a later change to its file cannot reach it."""

    name: str
    contents: bytes
    # Of a tuning file for it.
    tuning: str = ""

    @staticmethod
    def read(source: str | bytes | os.PathLike[str]) -> "Source":
        if isinstance(source, bytes):
            return Source("<bytes>", source)
        if isinstance(source, str) and "{" in source and not os.path.isfile(source):
            return Source("<string>", source.encode())
        return Source(os.fspath(source), Path(source).read_bytes())

    def run(self, command: str, *options: str, **variables: str) -> str:
        """Returns what the command printed."""
        copy = "./" + os.path.basename(self.name)
        with scratch_folder() as folder:
            Path(folder, copy).write_bytes(self.contents)
            if self.tuning:
                Path(folder, "tuning.json").write_text(self.tuning, encoding="utf-8")
                options += ("--tuning=tuning.json",)
            done = subprocess.run(
                [COMPILER.absolute(), command, copy, *options],
                cwd=folder,
                env=get_environment() | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
            )
        if done.returncode:
            message = (
                done.stderr.strip() or f"raddle ended with status {done.returncode}"
            )
            raise CompileError(self.restore_name(message))
        return self.restore_name(done.stdout)

    def dump(self) -> None:
        """Keeps a program that a front end wrote, if RADDLE_DUMP_DIR asks for that."""
        if folder := os.environ.get("RADDLE_DUMP_DIR"):
            name = hashlib.sha256(self.contents).hexdigest()[:12]
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, f"part-{name}.mlir").write_bytes(self.contents)

    def restore_name(self, text: str) -> str:
        return text.replace(f"./{os.path.basename(self.name)}:", f"{self.name}:")


def main() -> NoReturn:
    """The wheel's `raddle` and `raddle-opt`: one program, which goes by its name."""
    os.execve(COMPILER, sys.argv, get_environment())
