"""A request or a poll as a thread that runs only while the test waits for it."""

import math
import threading

_local = threading.local()


class Crash(BaseException):
    """The conductor's process has died. No handler of the driver's or Magnum's catches it."""


def current():
    return getattr(_local, "task", None)


def boundary(system, *, write):
    """Called before each read or write of anything outside the conductor."""
    if task := current():
        task.reach(system, write)


class Task:
    def __init__(self, name, work, conductor, on_end):
        self.name = name
        self.conductor = conductor
        self.done = self.crashed = False
        self.error = None
        self._work, self._on_end = work, on_end
        self._thread = self._last = None
        self._allowed = (math.inf, math.inf)
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)

    def __repr__(self):
        return self.name

    def advance(self, steps, reads=math.inf):
        """A step is a write, or a run of reads from one system. ``reads`` cuts the last short."""
        self._allowed = (steps, reads)
        if self.done:
            return self
        with self.conductor.running():
            if self._thread:
                self._go.release()
            elif steps == math.inf:
                self._run()
            else:
                self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
                self._thread.start()
            self._paused.acquire()
        return self

    def finish(self):
        return self.advance(math.inf)

    def crash(self):
        self.crashed = not self.done
        return self.finish()

    def reach(self, system, write):
        begins_step = write or self._last != (system, write)
        self._last = (system, write)
        while not self.crashed and not self._spend(begins_step):
            self._paused.release()
            self._go.acquire()
        if self.crashed:
            raise Crash

    def _spend(self, begins_step):
        steps, reads = self._allowed
        if steps:
            self._allowed = (steps - begins_step, reads)
        elif reads and not begins_step:
            self._allowed = (0, reads - 1)
        else:
            return False
        return True

    def _run(self):
        _local.task = self
        try:
            self._work()
        except Crash:
            pass
        except Exception as error:
            self.error = error
        finally:
            _local.task, self.done = None, True
            self._on_end(self)
            self._paused.release()
