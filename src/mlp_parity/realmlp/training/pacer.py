"""Choosing how many threads each step's products get. The choice never changes a result."""

from statistics import median

_TIMED_STEPS = 5
# How many serial steps' worth of time the threads may lose before they are benched.
_FIRST_CREDIT, _MOST_CREDIT = 3, 30
_STEPS_BENCHED_PER_STEP_LOST = 30


class Pacer:
    """Uses the threads for as long as they beat one thread.

    They lose on small networks, and when another process wants a core: OpenMP's threads then
    spin while they wait for each other, and a step takes fifty times as long.
    """

    def __init__(self) -> None:
        self.threads = 1
        self._serial_steps_left = _TIMED_STEPS
        self._serial_seconds: list[float] = []
        self._credit = 0.0

    def record(self, seconds: float, most_threads: int) -> None:
        """Take the time of a step that ran on `threads`, and choose `threads` for the next."""
        if self.threads == 1:
            self._serial_seconds = [*self._serial_seconds[1 - _TIMED_STEPS :], seconds]
            self._serial_steps_left -= 1
            if self._serial_steps_left <= 0:
                self.threads, self._credit = most_threads, _FIRST_CREDIT
            return
        self.threads = most_threads
        gained = 1 - seconds / median(self._serial_seconds)
        self._credit = min(self._credit + gained, _MOST_CREDIT)
        if self._credit < 0:
            self.threads = 1
            self._serial_steps_left = int(
                _STEPS_BENCHED_PER_STEP_LOST * (_FIRST_CREDIT - self._credit)
            )
