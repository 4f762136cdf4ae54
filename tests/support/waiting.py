"""Waiting for a condition, never for a time."""

import time

# Generous, because only a failing test waits this long.
TIMEOUT = 120


def eventually(check, explain=None, timeout=TIMEOUT):
    """Calls ``check`` until it returns something true, and returns that.

    A ``check`` that raises AssertionError counts as false, and its last error is shown. ``explain``
    is a text, or a function that gives one at the time of the failure.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.1
    while True:
        error = None
        try:
            if result := check():
                return result
        except AssertionError as failed:
            error = failed
        if time.monotonic() > deadline:
            why = explain() if callable(explain) else explain
            raise AssertionError(f"Gave up after {timeout} s: {why or error or check}") from error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
