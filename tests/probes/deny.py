"""Imitates a restricted host: `deny.py FEATURE,... COMMAND...` runs COMMAND without them."""

import ctypes
import errno
import os
import signal
import struct
import sys

CLONE, UNSHARE, SECCOMP, CLONE3, PIDFD_GETFD, LANDLOCK = 56, 272, 317, 435, 438, (444, 445, 446)
NEWUSER, NEWNET, NEW_LISTENER = 0x10000000, 0x40000000, 8
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x45, 6, 0x50000, 0x7FFF0000


def step(code, value, skip_unless=0):
    return struct.pack("HBBI", code, 0, skip_unless, value)


def deny(call, error, argument=None, flags=0):
    body = [] if argument is None else [step(LOAD, 16 + 8 * argument), step(IF_ANY_BIT, flags, 1)]
    body.append(step(RETURN, FAIL | error))
    return b"".join([step(LOAD, 0), step(IF_EQUAL, call, len(body)), *body])


def namespace(flag):
    plain = [deny(call, errno.EPERM, 0, flag) for call in (CLONE, UNSHARE)]
    return b"".join([*plain, deny(CLONE3, errno.ENOSYS)])


FEATURES = {
    "userns": namespace(NEWUSER),
    "netns": namespace(NEWNET),
    "landlock": b"".join(deny(call, errno.ENOSYS) for call in LANDLOCK),
    "pidfd_getfd": deny(PIDFD_GETFD, errno.EPERM),
    "listener": deny(SECCOMP, errno.EINVAL, 1, NEW_LISTENER),
}

code = b"".join(FEATURES[name] for name in sys.argv[1].split(",")) + step(RETURN, ALLOW)
steps = ctypes.create_string_buffer(code)
program = struct.pack("HP", len(code) // 8, ctypes.addressof(steps))
libc = ctypes.CDLL(None, use_errno=True)
NO_NEW_PRIVS, SET_SECCOMP = 38, 22
if libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0) or libc.prctl(SET_SECCOMP, 2, program, 0, 0):
    sys.exit(f"cannot install the filter: {os.strerror(ctypes.get_errno())}")
for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored_by_python, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
