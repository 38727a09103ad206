"""Handing freed memory back to the system."""

import ctypes
import platform

IS_GLIBC = platform.libc_ver()[0] == 'glibc'


def trim_heap() -> None:
    """glibc holds on to freed tensors that lie between kept ones, which grew by the image."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
