"""Runs clang-tidy on the sources of build/, or on those named.

A file that passed is skipped until it, a header of ours that it includes, its
flags, the checks or clang-tidy itself change.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "raddle/tidy"
TIDY = "clang-tidy-22"
SCOPE = ROOT / "scripts/TidyScope.cpp"


def read_includes() -> dict[Path, list[Path]]:
    """Maps each compiled source to the files of ours that it read, itself included."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    includes: dict[Path, list[Path]] = {}
    for entry in listing.split("\n\n"):
        names = (line.strip() for line in entry.splitlines()[1:])
        paths = [Path(os.path.normpath(BUILD / name)) for name in names]
        ours = [path for path in paths if path.is_relative_to(ROOT)]
        ours = [path for path in ours if not path.name.startswith("cmake_pch")]
        # An object that was not rebuilt may name files that have since moved.
        if not all(path.exists() for path in ours):
            continue
        includes |= {path: ours for path in ours if path.suffix in (".c", ".cpp")}
    return includes


def build_plugin(version: str) -> Path:
    name = hashlib.sha256(version.encode() + SCOPE.read_bytes()).hexdigest()
    plugin = CACHE / f"{name}.so"
    if not plugin.exists():
        headers = subprocess.check_output(["llvm-config-22", "--includedir"], text=True)
        partial = plugin.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", headers.strip()]
        subprocess.check_call(["clang++-22", *flags, SCOPE, "-o", partial])
        partial.rename(plugin)
    return plugin


def check(source: Path, settings: str, inputs: list[Path], plugin: Path) -> bool:
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for path in inputs:
        digest.update(path.read_bytes())
    stamp = CACHE / digest.hexdigest()
    # What is built only on request has no known inputs, and is always checked.
    if inputs and stamp.exists():
        return True
    done = subprocess.run(
        [TIDY, "--quiet", "--load", plugin, "-p", BUILD, source],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        print(done.stdout + done.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"], text=True)
    plugin = build_plugin(version)
    checks = plugin.name + (ROOT / ".clang-tidy").read_text()
    includes = read_includes()
    wanted = {Path(name).resolve() for name in sys.argv[1:]}
    commands: dict[Path, str] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_bytes()):
        source = Path(entry["file"])
        if source.is_relative_to(BUILD):
            continue
        if not wanted or source in wanted:
            commands.setdefault(source, entry["command"])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(
            pool.map(
                lambda source: check(
                    source, checks + commands[source], includes.get(source, []), plugin
                ),
                commands,
            )
        )
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return int(not passed or not all(passed))


if __name__ == "__main__":
    sys.exit(main())
