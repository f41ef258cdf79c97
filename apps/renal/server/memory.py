"""Keeping a long-running server's memory near what it uses."""

import ctypes
import platform

_M_ARENA_MAX = -8
_HEAPS = 2


def share_heaps() -> None:
    """Call it before the threads start.

    glibc gives each thread a heap of its own, up to eight a core, and each keeps what the largest
    request that it ever served has freed. So memory would climb for as long as threads come and go.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _HEAPS)
