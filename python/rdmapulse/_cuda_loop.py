"""A loop whose cycles a CUDA kernel records."""

from contextlib import ExitStack
from typing import final

from ._cuda import Gpu
from ._opening import open_ring

# A kernel may hold only the address of a ring, so no open ring is left to the garbage collector.
_OPEN: set["CudaLoop"] = set()


@final
class CudaLoop:
    """Gives a kernel the ring into which it records its cycles with `rdmapulse.h`.

    `device` is the number of its GPU, such as `cupy.cuda.Device().id`. The daemon keeps off that
    GPU. The other arguments and the errors are those of `Loop`.
    """

    def __init__(self, name: str, *, device: int, period_ns: int, deadline_ns: int = 0) -> None:
        gpu = Gpu(device)
        with ExitStack() as resources:
            ring = open_ring(name, period_ns, deadline_ns, gpu.uuid(), gpu.is_mps_client())
            resources.callback(ring.close)
            self._address = resources.enter_context(gpu.mapped(*ring.memory()))
            self._resources = resources.pop_all()
        _OPEN.add(self)

    @property
    def device_ring(self) -> int:
        """The address to pass to the kernel as its `rdmapulse_ring *`."""
        if self not in _OPEN:
            raise ValueError("the loop has been closed")
        return self._address

    def close(self) -> None:
        """Frees the name for another program. The kernel must have ended."""
        _OPEN.discard(self)
        self._resources.close()

    def __enter__(self) -> "CudaLoop":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
