"""A process of the same user, outside the sandbox, with things worth taking. It ends with stdin."""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGIO])
libc = ctypes.CDLL(None)
libc.prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)  # PR_SET_PTRACER: so that Yama protects nothing
secret = ctypes.create_string_buffer(sys.argv[1].encode())

program = os.memfd_create("program")
os.write(program, Path("/bin/echo").read_bytes())

libc.shmat.restype = ctypes.c_void_p
segment = libc.shmget(0, 4096, 0o600)
ctypes.memmove(libc.shmat(segment, None, 0), secret, len(secret))
libc.shmctl(segment, 0, None)  # IPC_RMID: it goes when this process does

held = {"pipe": os.pipe()[0], "memfd": program, "segment": segment}
print(json.dumps({"pid": os.getpid(), "memory": ctypes.addressof(secret), **held}), flush=True)
sys.stdin.read()
