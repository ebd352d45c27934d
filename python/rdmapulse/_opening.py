"""Opens a ring, and puts a refusal into words."""

import errno
import os

from ._ring import Ring

_LIMITS = (
    "a name is 1 to 64 letters, digits, dashes, underscores and dots, with no dot first; "
    "period_ns is 0, or from 100 ns to an hour; and deadline_ns is 4 s at most"
)
_CAUSES = {
    errno.EBUSY: "a running program has this name; stop it, or choose another name",
    errno.EPERM: "another user has had this name; delete its ring, or choose another name",
}
_ADVICE_ON_FOLDER = "check /dev/shm/rdmapulse, or the folder that RDMAPULSE_LOOP_DIR names"


def open_ring(
    name: str, period_ns: int, deadline_ns: int, gpu_uuid: bytes = b"", is_mps_client: bool = False
) -> Ring:
    ring = Ring()
    error = ring.open(name, period_ns, deadline_ns, gpu_uuid, is_mps_client)
    if error == errno.EINVAL:
        raise ValueError(f"cannot open the loop {name!r}: {_LIMITS}")
    if error:
        cause = _CAUSES.get(error, f"{os.strerror(error)}; {_ADVICE_ON_FOLDER}")
        raise OSError(error, f"cannot open the loop {name!r}: {cause}")
    return ring
