# A child that was forked during another thread's call gets a result or an
# error, and can exit.
# REQUIRES: simulator-only
# RUN: env RADDLE_DEVICE=sim %python -W ignore %s

import os
import signal
import sys
import threading

import numpy as np
import raddle

negate = raddle.compile("""
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}""")
x = np.ones(100_000, np.float32)
RIGHT, REFUSED = 0, 3


def call_in_a_child():
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.alarm(60)
    try:
        assert (negate(x) == -1).all()
    except raddle.RunError:
        sys.exit(REFUSED)
    sys.exit(RIGHT)


def keep_calling():
    while not done.is_set():
        right.append((negate(x) == -1).all())
        called.set()


negate(x)
assert call_in_a_child() == RIGHT

right, called, done = [], threading.Event(), threading.Event()
thread = threading.Thread(target=keep_calling, daemon=True)
thread.start()
for _ in range(10):
    called.clear()
    called.wait()
    assert call_in_a_child() in (RIGHT, REFUSED)
done.set()
thread.join()
assert all(right)
