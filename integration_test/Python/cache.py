# RUN: rm -rf %t && env RADDLE_CACHE_DIR=%t %python %s

import errno
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import raddle
from raddle import _cache

FOLDER = _cache.get_folder()


def get_program(number):
    return f"func.func @f() -> i32 {{ %n = arith.constant {number} : i32 return %n : i32 }}"


def start(number, setup="pass"):
    call = f"import raddle; {setup}; assert raddle.compile({get_program(number)!r})() == {number}"
    return subprocess.Popen([sys.executable, "-c", call])


def list_entries():
    return sorted(FOLDER.glob("*.so"))


class Cache(unittest.TestCase):
    def setUp(self):
        shutil.rmtree(FOLDER, ignore_errors=True)

    def test_key(self):
        raddle.compile(get_program(1))
        with mock.patch("subprocess.run", side_effect=AssertionError):
            self.assertEqual(raddle.compile(get_program(1))(), 1)
        self.assertEqual(raddle.compile(get_program(2))(), 2)
        raddle.compile(get_program(1), tf32=True)
        with mock.patch("raddle._function.identify_tools", list):
            raddle.compile(get_program(1))
        self.assertEqual(len(list_entries()), 4)

    def test_damage(self):
        start(3).wait()
        [other] = list_entries()
        start(4).wait()
        [entry] = set(list_entries()) - {other}
        whole = entry.read_bytes()
        flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
        for damaged in b"", whole[:5000], flipped, other.read_bytes():
            entry.write_bytes(damaged)
            self.assertEqual(start(4).wait(), 0)
            self.assertTrue(_cache.read(entry))

    def test_concurrent_processes(self):
        self.assertEqual(
            [process.wait() for process in [start(5) for _ in range(4)]], [0] * 4
        )
        self.assertEqual(len(list(FOLDER.iterdir())), 1)

    def test_kill(self):
        die = "import os; raddle._cache.seal = lambda *_: os.kill(os.getpid(), 9)"
        self.assertEqual(start(6, die).wait(), -9)
        [unfinished] = FOLDER.iterdir()
        os.utime(unfinished, (0, 0))
        self.assertEqual(start(6).wait(), 0)
        self.assertEqual(list(FOLDER.iterdir()), list_entries())

    def test_bound(self):
        raddle.compile(get_program(7))
        [used] = list_entries()
        stale = FOLDER / "stale.so"
        stale.write_bytes(bytes(1 << 20))
        os.utime(used, (0, 0))
        raddle.compile(get_program(7))
        with mock.patch.dict(os.environ, RADDLE_CACHE_MB="1"):
            raddle.compile(get_program(8))
        self.assertEqual((used.exists(), stale.exists()), (True, False))
        with mock.patch.dict(os.environ, RADDLE_CACHE_MB="0"):
            self.assertEqual(raddle.compile(get_program(9))(), 9)
        self.assertEqual(list_entries(), [])

    def test_full_disk(self):
        open_file = Path.open

        def open_on_a_full_disk(path, *arguments, **options):
            file = (
                Path("/dev/full")
                if FOLDER in path.parents and path.parent != FOLDER
                else path
            )
            return open_file(file, *arguments, **options)

        with (
            mock.patch.object(Path, "open", open_on_a_full_disk),
            self.assertWarnsRegex(UserWarning, os.strerror(errno.ENOSPC)),
        ):
            self.assertEqual(raddle.compile(get_program(11))(), 11)
        self.assertEqual(list(FOLDER.iterdir()), [])

    def test_unusable_folder(self):
        with (
            mock.patch.dict(os.environ, RADDLE_CACHE_DIR=str(Path(__file__, "cache"))),
            self.assertWarnsRegex(UserWarning, "RADDLE_CACHE_DIR"),
        ):
            self.assertEqual(raddle.compile(get_program(10))(), 10)


unittest.main()
