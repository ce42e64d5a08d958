"""Asking Linux to refuse the writes that Python cannot see: those of C code and of other programs."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
# Writing, and truncating as `fopen(..., "w")` does. The right to truncate came with Linux 6.2.
WRITE_FILE = 1 << 1 | 1 << 14
# Also removing (bits 4 and 5), making (6 to 12) and moving (13).
ANY_CHANGE = WRITE_FILE | sum(1 << bit for bit in range(4, 14))


def restrict(allowed: Iterable[tuple[str, int]]) -> bool:
    """For good, in this thread and all that it starts. Each folder has its rights. False without Landlock."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("Q", ANY_CHANGE), ctypes.c_size_t(8), 0)
    if ruleset < 0:
        return False
    for folder, rights in allowed:
        if os.access(folder, os.F_OK):
            descriptor = os.open(folder, os.O_PATH)
            libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    refused = libc.syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return not refused
