"""Handing freed memory back to the system."""

import ctypes
import platform

IS_GLIBC = platform.libc_ver()[0] == 'glibc'


def trim_heap() -> None:
    """Before 2.38, glibc may never reuse freed tensors that lie between ones which are kept."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
