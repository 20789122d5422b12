"""Has the kernel refuse this process every new process and thread, and then runs the command."""

import ctypes
import errno
import os
import platform
import struct
import sys

CLONE, CLONE3 = {"x86_64": 56, "aarch64": 220}[platform.machine()], 435
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x50000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2

rules = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 2, 0, CLONE),
    (JUMP_IF_EQUAL, 1, 0, CLONE3),
    (RETURN, 0, 0, ALLOW),
    (RETURN, 0, 0, FAIL | errno.EPERM),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
