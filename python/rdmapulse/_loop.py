"""A loop whose cycles Python records."""

from typing import SupportsIndex, final

from ._opening import open_ring


@final
class Loop:
    """Reports the cycles of a Python thread. The daemon need not be running.

    `period_ns` is 0 if the cycles keep no timetable. `deadline_ns` is 0 for the period.
    It raises `ValueError` for a bad argument, and `OSError` if the ring cannot be made.
    """

    def __init__(self, name: str, *, period_ns: int, deadline_ns: int = 0) -> None:
        self._ring = open_ring(name, period_ns, deadline_ns)

    def record(self, start_ns: SupportsIndex, end_ns: SupportsIndex | None) -> None:
        """Records one cycle. It never waits, and makes no system call.

        Both times are from one clock that does not step, such as `time.monotonic_ns()`.
        Give the time at which the cycle was due as its start. If its reply never came, give
        `None` as its end.
        """
        self._ring.record(start_ns, end_ns)

    def close(self) -> None:
        """Frees the name for another program. The loop then reads as stopped."""
        self._ring.close()

    def __enter__(self) -> "Loop":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
