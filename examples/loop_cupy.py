"""A 10 kHz control loop in a resident CuPy kernel, which reports its cycles to rdmapulse.

pip install ./python && python examples/loop_cupy.py mirror 60
"""

import argparse
import time

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
import rdmapulse

PERIOD_NS = 100_000
DEADLINE_NS = 20_000

SOURCE = r"""
#include <rdmapulse.h>

extern "C" __global__ void control_loop(rdmapulse_ring *ring, const volatile unsigned *sensor,
                                        rdmapulse_u64 period_ns, rdmapulse_u64 length_ns) {
  rdmapulse_recorder recorder = rdmapulse_attach(ring);
  rdmapulse_u64 due = rdmapulse_now_ns();
  for (const rdmapulse_u64 last = due + length_ns; due < last;) {
    while (rdmapulse_now_ns() < due) {
    }
    // A real loop would send its request and wait for the reply here. This one reads GPU memory.
    const bool has_reply = *sensor == 0;
    rdmapulse_record(&recorder, due, has_reply ? rdmapulse_now_ns() : RDMAPULSE_NO_REPLY);
    due += ((rdmapulse_now_ns() - due) / period_ns + 1) * period_ns;
  }
}
"""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()

    gpu = cupy.cuda.Device()
    kernel = cupy.RawKernel(SOURCE, "control_loop", options=(f"-I{rdmapulse.INCLUDE_DIR}",))
    sensor = cupy.zeros(1, cupy.uint32)
    with rdmapulse.CudaLoop(
        arguments.name, device=gpu.id, period_ns=PERIOD_NS, deadline_ns=DEADLINE_NS
    ) as loop:
        # A daemon that is no client of the same MPS server is given a moment to leave the GPU.
        time.sleep(2)
        length_ns = int(arguments.seconds * 1e9)
        kernel((1,), (1,), (loop.device_ring, sensor, PERIOD_NS, length_ns))
        gpu.synchronize()


if __name__ == "__main__":
    main()
