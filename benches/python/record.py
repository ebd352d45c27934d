"""What `Loop.record` adds to a cycle, beside a reading of the clock in the same run."""

import os
import statistics
import tempfile
import time
import timeit

import rdmapulse

CALLS = 200_000
ROUNDS = 25
TARGET_NS = 1000


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.environ["RDMAPULSE_LOOP_DIR"] = folder
        with rdmapulse.Loop("benchmark", period_ns=0) as loop:
            names = {"loop": loop, "time": time, "start": time.monotonic_ns()}

            def median_ns(statement: str) -> float:
                rounds = timeit.repeat(statement, number=CALLS, repeat=ROUNDS, globals=names)
                return statistics.median(rounds) / CALLS * 1e9

            record = median_ns("loop.record(start, start)")
            clock = median_ns("time.monotonic_ns()")
    verdict = "met" if record < TARGET_NS else "MISSED"
    print(
        f"Loop.record takes {record:.0f} ns, which is {record / clock:.1f} readings of the clock."
    )
    print(f"The target of {TARGET_NS} ns is {verdict}.")


if __name__ == "__main__":
    main()
