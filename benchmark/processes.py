"""Sets up the processes of `time` and `sweep`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from builds import Builders
from case import Case
from deadline import Deadline
from raddle_tool import PREFIX

# A busy host may simulate for long.
REHEARSAL_PATIENCE = 20


@contextmanager
def set_environment(is_rehearsal: bool) -> Iterator[Path]:
    """Gives a scratch folder, which also holds Raddle's cache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ.update(
            RADDLE_DEVICE="sim" if is_rehearsal else "gpu",
            RADDLE_SIM=str(PREFIX / "lib/posing/libcuda.so.1"),
            RADDLE_CACHE_DIR=scratch,
            # Nothing that was compiled ahead may leave the cache before its turn.
            RADDLE_CACHE_MB="65536",
        )
        yield Path(scratch)


def run_part(
    part: str,
    programs: list[list[Case]],
    output: Path,
    deadline: Deadline,
    is_rehearsal: bool,
) -> bool:
    with set_environment(is_rehearsal) as scratch, Builders(deadline) as builders:
        # These import PyTorch, which the builders do without.
        from devices import Gpu
        from race import Race
        from rehearsal import Rehearsal
        from session import Session
        from sweep import Sweep

        device = partial(Rehearsal, scratch) if is_rehearsal else Gpu
        patience = REHEARSAL_PATIENCE if is_rehearsal else 1
        kind = Race if part == "time" else Sweep
        with Session(device, deadline, patience) as session:
            return kind(session, builders, output, is_rehearsal).run(programs)
