"""Gives a Prometheus a history, through its remote-write receiver.

The protobuf is written by hand so that thousands of series can share one encoded run of samples.
"""

import struct
from collections.abc import Iterable

import cramjam
from servers import Prometheus

FLAGS = ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=72h"]
"""Long blocks let a day of samples arrive one series after another."""
NOISY = ("window_seconds", "jitter_seconds", "baseline_ratio", "round_trips", "median_seconds")
"""The endings of gauges that never hold still."""
BATCH_BYTES = 4 << 20


def _varint(number: int) -> bytes:
    head, rest = number & 0x7F, number >> 7
    return bytes([head | 0x80]) + _varint(rest) if rest else bytes([head])


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def samples(points: Iterable[tuple[int, float]]) -> bytes:
    """Encodes pairs of a Unix time and a value."""
    return b"".join(
        _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(time * 1000))
        for time, value in points
    )


def write(prometheus: Prometheus, series: Iterable[tuple[dict[str, str], bytes]]) -> None:
    """Sends series, each as its labels and its encoded samples."""
    batch = bytearray()

    def flush() -> None:
        prometheus.request("/api/v1/write", bytes(cramjam.snappy.compress_raw(bytes(batch))))
        batch.clear()

    for labels, encoded in series:
        named = (
            _field(1, _field(1, name.encode()) + _field(2, value.encode()))
            for name, value in sorted(labels.items())
            if value
        )
        batch += _field(1, b"".join(named) + encoded)
        if len(batch) > BATCH_BYTES:
            flush()
    if batch:
        flush()
