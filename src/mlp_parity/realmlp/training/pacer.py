"""Choosing how many threads each step's products get. The choice never changes a result."""

_TIMED_STEPS = 5
# How many serial steps' worth of time the threads may lose before they are benched.
_FIRST_CREDIT, _MOST_CREDIT = 3, 20
_LONGEST_PENALTY = 64


class Pacer:
    """Uses the threads for as long as they beat one thread.

    They lose on small networks, and when another process wants a core: OpenMP's threads then
    spin while they wait for each other, and a step takes fifty times as long. A passing hiccup
    benches them briefly, and each further failure for four times as long.
    """

    def __init__(self) -> None:
        self.threads = 1
        self._serial_steps_left: float = _TIMED_STEPS
        self._serial_seconds: list[float] = []
        self._credit = 0.0
        self._penalty = 1

    def record(self, seconds: float, most_threads: int) -> None:
        """Take the time of a step that ran on `threads`, and choose `threads` for the next."""
        if self.threads == 1:
            self._serial_seconds = [*self._serial_seconds[1 - _TIMED_STEPS :], seconds]
            self._serial_steps_left -= 1
            if self._serial_steps_left <= 0:
                self.threads, self._credit = most_threads, _FIRST_CREDIT
            return
        self.threads = most_threads
        # The quickest serial step is the one that no other process interrupted.
        self._credit += 1 - seconds / min(self._serial_seconds)
        if self._credit >= _MOST_CREDIT:
            self._credit, self._penalty = _MOST_CREDIT, 1
        elif self._credit < 0:
            self.threads = 1
            self._serial_steps_left = self._penalty * (_FIRST_CREDIT - self._credit)
            self._penalty = min(4 * self._penalty, _LONGEST_PENALTY)
