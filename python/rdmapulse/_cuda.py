"""The few calls into NVIDIA's driver that give a kernel its ring."""

import ctypes
import errno
from collections.abc import Iterator
from contextlib import contextmanager

_ATTRIBUTE_MPS_ENABLED = 133
_REGISTER_PORTABLE_AND_MAPPED = 0x01 | 0x02


class Gpu:
    """One GPU, by the number that CUDA gives it in this process."""

    def __init__(self, number: int) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            advice = "install NVIDIA's driver, or use Loop for a loop with no kernel"
            raise OSError(errno.ENODEV, f"{error}; {advice}") from None
        self._number = number
        self._device = ctypes.c_int()
        self._context = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(self._device), number)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, ctypes.byref(text))
            cause = text.value.decode() if text.value else f"error {status}"
            raise OSError(errno.ENODEV, f"{function} failed for GPU {self._number}: {cause}")

    def uuid(self) -> bytes:
        uuid = ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid", uuid, self._device)
        return uuid.raw

    def is_mps_client(self) -> bool:
        """A driver before CUDA 12.3 lacks the attribute, and leaves the answer at no."""
        value = ctypes.c_int(0)
        self._driver.cuDeviceGetAttribute(ctypes.byref(value), _ATTRIBUTE_MPS_ENABLED, self._device)
        return bool(value.value)

    @contextmanager
    def _as_current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    @contextmanager
    def mapped(self, address: int, length: int) -> Iterator[int]:
        """Maps host memory in the primary context, which CuPy uses, and gives its address there."""
        memory = ctypes.c_void_p(address)
        on_gpu = ctypes.c_uint64()
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), self._device)
        try:
            with self._as_current():
                flags = _REGISTER_PORTABLE_AND_MAPPED
                self._call("cuMemHostRegister_v2", memory, ctypes.c_size_t(length), flags)
                self._call("cuMemHostGetDevicePointer_v2", ctypes.byref(on_gpu), memory, 0)
            yield on_gpu.value
            with self._as_current():
                # This fails after a kernel's fault, which the program hears of from its own calls.
                self._driver.cuMemHostUnregister(memory)
        finally:
            self._driver.cuDevicePrimaryCtxRelease_v2(self._device)
