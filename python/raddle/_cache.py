"""Compiled libraries on disk.

An entry is a shared library followed by a checksum of it and of its key, which
the loader ignores. It takes its name only once it is whole, and is never
changed after that, so processes need no lock.
"""

import hashlib
import os
import shutil
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ._errors import Error
from ._tool import scratch_folder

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


def store(entry: Path, library: bytes, load: Callable[[Path], Loaded]) -> Loaded:
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)
    with scratch_folder(UNFINISHED, entry.parent) as folder:
        fresh = folder / entry.name
        with fresh.open("wb") as file:
            file.writelines([library, seal(entry.stem, library)])
        # From here, since another process may remove the entry at any time.
        loaded = load(fresh)
        fresh.replace(entry)
    return loaded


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

    # Outside the cache, so that whatever is wrong with that cannot stop the compiler.
    with scratch_folder() as scratch:
        fresh = scratch / "libprogram.so"
        build(fresh)
        try:
            return store(entry, fresh.read_bytes(), load)
        except OSError as error:
            warnings.warn(
                f"Raddle cannot use its cache: {error}; set RADDLE_CACHE_DIR",
                stacklevel=1,
            )
            return load(fresh)
        finally:
            with suppress(OSError):
                trim(folder, limit)
