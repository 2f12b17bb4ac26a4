"""Compiled libraries on disk.

An entry is a shared library followed by a checksum of it and of its key, which
the loader ignores. It takes its name only once it is whole, and is never
changed after that, so processes need no lock.
"""

import hashlib
import os
import shutil
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ._errors import Error

FORMAT = 1
DEFAULT_MEGABYTES = 1024
UNFINISHED = "unfinished-"
# No compilation takes this long, so its process has died.
ABANDONED_SECONDS = 6 * 3600

Loaded = TypeVar("Loaded")


def get_folder() -> Path:
    usual = Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "raddle"
    )
    return Path(
        os.environ.get("RADDLE_CACHE_DIR") or usual, f"libraries-{FORMAT}"
    ).absolute()


def get_limit() -> int:
    text = os.environ.get("RADDLE_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise Error(f"RADDLE_CACHE_MB is {text!r}; expected a whole number")
    return int(text) << 20


def seal(key: str, library: bytes | memoryview) -> bytes:
    return zlib.crc32(library, zlib.crc32(key.encode())).to_bytes(4)


def is_whole(entry: Path) -> bool:
    contents = memoryview(entry.read_bytes())
    return len(contents) > 4 and contents[-4:] == seal(entry.stem, contents[:-4])


def trim(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago. Other processes may too."""
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):
            state = path.stat()
            if path.suffix == ".so":
                entries.append((state.st_mtime_ns, state.st_size, path))
            elif (
                path.name.startswith(UNFINISHED)
                and time.time() - state.st_mtime > ABANDONED_SECONDS
            ):
                shutil.rmtree(path)
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)


def fetch(
    contents: bytes,
    settings: object,
    build: Callable[[Path], object],
    load: Callable[[Path], Loaded],
) -> Loaded:
    """`build` writes the library that the program's contents and `settings` decide."""
    digest = hashlib.sha256(contents).digest()
    key = hashlib.sha256(digest + ascii(settings).encode()).hexdigest()
    folder, limit = get_folder(), get_limit()
    entry = folder / f"{key}.so"
    with suppress(OSError):
        if is_whole(entry):
            with suppress(OSError):
                os.utime(entry)
            return load(entry)

    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=folder)
    except OSError as error:
        warnings.warn(
            f"Raddle cannot use its cache: {error}; set RADDLE_CACHE_DIR", stacklevel=1
        )
        scratch = tempfile.TemporaryDirectory(prefix="raddle-")
    with scratch:
        fresh = Path(scratch.name, "libprogram.so")
        build(fresh)
        checksum = seal(key, fresh.read_bytes())
        with fresh.open("ab") as file:
            file.write(checksum)
        # From here, since another process may remove the entry at any time.
        loaded = load(fresh)
        with suppress(OSError):
            fresh.replace(entry)
            trim(folder, limit)
    return loaded
