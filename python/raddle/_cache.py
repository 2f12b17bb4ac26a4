"""Compiled libraries on disk, and records of what led to them.

An entry is a shared library or JSON, followed by a checksum of it and of its key, which
the loader ignores. It takes its name only once it is whole, and is never
changed after that, so processes need no lock.
"""

import hashlib
import json
import os
import shutil
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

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


def seal(key: str, payload: bytes | memoryview) -> bytes:
    return zlib.crc32(payload, zlib.crc32(key.encode())).to_bytes(4)


def find_entry(contents: bytes, settings: object, suffix: str) -> Path:
    digest = hashlib.sha256(contents).digest()
    key = hashlib.sha256(digest + ascii(settings).encode()).hexdigest()
    return get_folder() / f"{key}{suffix}"


def read(entry: Path) -> memoryview | None:
    """None if it is missing or damaged."""
    with suppress(OSError):
        contents = memoryview(entry.read_bytes())
        if len(contents) > 4 and contents[-4:] == seal(entry.stem, contents[:-4]):
            with suppress(OSError):
                os.utime(entry)
            return contents[:-4]
    return None


def trim(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago. Other processes may too."""
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):
            state = path.stat()
            if path.suffix in (".so", ".json"):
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


def store(entry: Path, payload: bytes, load: Callable[[Path], Loaded]) -> Loaded | None:
    """None, after a warning, if the cache cannot take it."""
    limit = get_limit()
    try:
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with scratch_folder(UNFINISHED, entry.parent) as folder:
            fresh = folder / entry.name
            with fresh.open("wb") as file:
                file.writelines([payload, seal(entry.stem, payload)])
            # From here, since another process may remove the entry at any time.
            loaded = load(fresh)
            fresh.replace(entry)
        return loaded
    except OSError as error:
        warnings.warn(
            f"Raddle cannot use its cache: {error}; set RADDLE_CACHE_DIR", stacklevel=1
        )
        return None
    finally:
        with suppress(OSError):
            trim(entry.parent, limit)


def fetch(
    contents: bytes,
    settings: object,
    build: Callable[[Path], object],
    load: Callable[[Path], Loaded],
) -> Loaded:
    """`build` writes the library that the program's contents and `settings` decide."""
    entry = find_entry(contents, settings, ".so")
    if read(entry):
        with suppress(OSError):
            return load(entry)

    # Outside the cache, so that whatever is wrong with that cannot stop the compiler.
    with scratch_folder() as scratch:
        fresh = scratch / "libprogram.so"
        build(fresh)
        return store(entry, fresh.read_bytes(), load) or load(fresh)


class Record:
    """A JSON value that `contents` and `settings` decide."""

    def __init__(self, contents: bytes, settings: object) -> None:
        self.entry = find_entry(contents, settings, ".json")

    def read(self) -> Any:
        payload = read(self.entry)
        return payload and json.loads(bytes(payload))

    def write(self, value: object) -> None:
        store(self.entry, json.dumps(value).encode(), Path)
