"""Reports the cycles of a control loop to the rdmapulse daemon on the same host."""

from pathlib import Path

from ._cuda_loop import CudaLoop
from ._loop import Loop

__all__ = ["INCLUDE_DIR", "CudaLoop", "Loop"]

INCLUDE_DIR = Path(__file__).parent / "include"
"""The folder that holds `rdmapulse.h`, for the compiler of a kernel."""
