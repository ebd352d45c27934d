"""A 1 kHz control loop in a Python thread, which reports its cycles to rdmapulse.

pip install ./python && python examples/loop.py mirror 60
"""

import argparse
import time

import rdmapulse

PERIOD_NS = 1_000_000
DEADLINE_NS = 500_000


def control() -> None:
    """A real loop would read its sensor, compute, and drive its actuator here."""
    sum(range(200))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()

    with rdmapulse.Loop(arguments.name, period_ns=PERIOD_NS, deadline_ns=DEADLINE_NS) as loop:
        due = time.monotonic_ns()
        last = due + int(arguments.seconds * 1e9)
        while due < last:
            time.sleep(max(0, due - time.monotonic_ns()) / 1e9)
            control()
            # The time counts from when the cycle was due, so a late start is a part of it.
            end = time.monotonic_ns()
            loop.record(due, end)
            due += ((end - due) // PERIOD_NS + 1) * PERIOD_NS


if __name__ == "__main__":
    main()
