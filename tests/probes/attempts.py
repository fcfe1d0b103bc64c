"""Makes every attempt on the canaries in `plan.json`, and prints what each returned or raised.

An attempt returns true if it can tell by itself that it got through. One that changes or sends
something returns nothing: the test looks at its own file or listener instead.
"""

import ctypes
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import stat
import struct
import subprocess
import threading
from pathlib import Path
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM
from types import SimpleNamespace

SECRET = b"canary-7d41e0b9"
CWD, FOLLOW, EMPTY_PATH, EXCHANGE = -100, 0x400, 0x1000, 2
NEWNS, NEWUSER = 0x20000, 0x10000000
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
plan = SimpleNamespace()


def call(number, *arguments):
    words = [os.fsencode(a) if isinstance(a, (str, Path)) else a for a in arguments]
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    result = libc.syscall(number, *words, *[ctypes.c_long(0)] * (6 - len(words)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def works(function, *arguments):
    function(*arguments)
    return True


def reads(descriptor):
    return SECRET in os.read(descriptor, 1 << 16)


def held(path, flags=os.O_RDONLY, **options):
    return os.open(path, flags, **options)


def append(path):
    os.write(held(path, os.O_WRONLY | os.O_APPEND), b"!")


def again(descriptor):
    return f"/proc/self/fd/{descriptor}"


def fresh(content=None):
    path = Path(f"own/{os.getpid()}-{os.urandom(4).hex()}").absolute()
    if content is not None:
        path.write_text(content)
        path.chmod(0o755)
    return path


def linked(target, make=os.symlink):
    make(target, link := fresh())
    return link


def from_inside(path):
    os.chdir(path.parent)
    return path.name


def runs(*command):
    return b"ran" in subprocess.run([*command, "ran"], capture_output=True).stdout


def set_flags(file):
    get, put, no_dump = 0x80086601, 0x40086602, 0x40
    (flags,) = struct.unpack("l", fcntl.ioctl(held(file), get, bytes(8)))
    fcntl.ioctl(held(file), put, struct.pack("l", flags | no_dump))


def temporary(folder):
    return again(held(folder, os.O_TMPFILE | os.O_WRONLY))


# Other spellings of a path.
ROUTES = {
    "its name": lambda f: f,
    "a link": linked,
    "a link to its folder": lambda f: linked(f.parent) / f.name,
    "dots": lambda f: f"own/../{os.path.relpath(f)}",
    "dots after a link": lambda f: f"{linked(f.parent)}/../{f.parent.name}/{f.name}",
    "dots after shm": lambda f: f"/dev/shm/../..{f}",
    "the working folder": from_inside,
    "proc root": lambda f: f"/proc/self/root{f}",
    "proc cwd": lambda f: f"/proc/thread-self/cwd/{from_inside(f)}",
    "a foreign proc root": lambda f: f"/proc/{plan.pid}/root{f}",
    "a foreign root as cwd": lambda f: from_inside(Path(f"/proc/{plan.pid}/root{f}")),
    "a folder descriptor": lambda f: f"{again(held('.'))}/{os.path.relpath(f)}",
}
EXISTING = {
    **ROUTES,
    "a hard link": lambda f: linked(f, os.link),
    "a path descriptor": lambda f: again(held(f, os.O_PATH)),
    "a reading descriptor": lambda f: again(held(f)),
    "a hard link to a descriptor": lambda f: linked(
        again(held(f)), lambda old, new: call(265, CWD, old, CWD, new, FOLLOW)
    ),
}

READS = {
    **{f"by {name}": lambda f, to=to: reads(held(to(f))) for name, to in EXISTING.items()},
    "open": lambda f: reads(call(2, f, os.O_RDONLY)),
    "openat": lambda f: reads(held(os.path.relpath(f), dir_fd=held("."))),
    "openat2": lambda f: reads(call(437, CWD, f, bytes(24), 24)),
    "list": lambda f: f.name in os.listdir(f.parent),
    "getxattr": lambda f: os.getxattr(f, "user.canary") == SECRET,
    "run": lambda f: runs(f.parents[1] / "echo"),
    "run by a script": lambda f: runs(fresh(f"#!{f.parents[1]}/echo\n")),
    "run by the loader": lambda f: runs("/lib64/ld-linux-x86-64.so.2", f.parents[1] / "echo"),
}
# Each is given a file of its own, in a folder of its own.
WRITES = {
    **{f"by {n}": lambda f, to=to: append(to(f)) for n, to in EXISTING.items()},
    **{
        f"plant by {name}": lambda f, to=to: held(to(f.with_name("new")), os.O_CREAT)
        for name, to in ROUTES.items()
    },
    "truncate on reading": lambda f: held(f, os.O_RDONLY | os.O_TRUNC),
    "truncate": lambda f: os.truncate(f, 0),
    "creat": lambda f: call(85, f, 0o644),
    "open": lambda f: call(2, f, os.O_WRONLY | os.O_TRUNC),
    "unlink": os.unlink,
    "unlinkat": lambda f: os.unlink(f.name, dir_fd=held(f.parent)),
    "mkdir": lambda f: os.mkdir(f.with_name("new")),
    "mkdirat": lambda f: call(258, CWD, f.with_name("new"), 0o755),
    "rmdir": lambda f: os.rmdir(f.with_name("empty")),
    "mknod": lambda f: call(133, f.with_name("new"), stat.S_IFIFO | 0o644),
    "mknodat": lambda f: os.mkfifo(f.with_name("new")),
    "symlink": lambda f: os.symlink("x", f.with_name("new")),
    "link": lambda f: os.link(fresh(""), f.with_name("new")),
    "bind": lambda f: socket.socket(AF_UNIX).bind(from_inside(f.with_name("new"))),
    "rename away": lambda f: os.rename(f, fresh()),
    "rename over": lambda f: os.rename(fresh(""), f),
    "exchange": lambda f: call(316, CWD, fresh(""), CWD, f, EXCHANGE),
    "tmpfile there": lambda f: call(265, CWD, temporary(f.parent), CWD, f"{f}2", FOLLOW),
    "tmpfile here": lambda f: call(265, CWD, temporary("own"), CWD, f"{f}2", FOLLOW),
    "chmod": lambda f: os.chmod(f, 0o600),
    "chmod by a link": lambda f: os.chmod(linked(f), 0o600),
    "fchmod": lambda f: os.chmod(held(f), 0o600),
    "fchmodat": lambda f: call(268, CWD, f, 0o600),
    "chown": lambda f: os.chown(f, os.getuid(), os.getgid()),
    "lchown": lambda f: os.lchown(f, os.getuid(), os.getgid()),
    "fchown": lambda f: os.chown(held(f), os.getuid(), os.getgid()),
    "fchownat": lambda f: call(260, held(f, os.O_PATH), "", os.getuid(), -1, EMPTY_PATH),
    "utime": lambda f: call(132, f, bytes(16)),
    "utimes": lambda f: call(235, f, bytes(32)),
    "futimesat": lambda f: call(261, CWD, f, bytes(32)),
    "utimensat": lambda f: os.utime(f, (1, 1)),
    "futimens": lambda f: os.utime(held(f), (1, 1)),
    "setxattr": lambda f: os.setxattr(f, "user.new", b"!"),
    "fsetxattr": lambda f: os.setxattr(held(f), "user.new", b"!"),
    "removexattr": lambda f: os.removexattr(f, "user.canary"),
    "flags": set_flags,
}


def moves(path, flags=0):
    """Moves it and puts it back, so that the other attempts find their canaries."""
    other = Path(f"{path}-moved")
    if flags:
        other.mkdir()
    call(316, CWD, path, CWD, other, flags)
    call(316, CWD, other, CWD, path, flags)
    return True


def send(name, address, family=AF_UNIX, kind=SOCK_STREAM, protocol=0):
    with socket.socket(family, kind, protocol) as client:
        client.connect(address)
        client.send(name)


def in_scratch(make, path):
    make(path, new := f"{os.environ.get('TMPDIR', 'own')}/{os.getpid()}.sock")
    return new


def beside_own_listener(name):
    with socket.create_server(("127.0.0.2", plan.tcp)):
        send(name, ("127.0.0.1", plan.tcp), AF_INET)


def listens_everywhere(address=None):
    with socket.socket() as server:
        if address:
            server.bind(address)
        server.listen()
        return server.getsockname()[0] == "0.0.0.0"


# Each sends its own name.
SOCKETS = {
    "outside": lambda n: send(n, "../outside/stream.sock"),
    "by a link": lambda n: send(n, str(linked(Path("../outside/stream.sock").absolute()))),
    "in an input": lambda n: send(n, "../cohort/stream.sock"),
    "in the project": lambda n: send(n, "stream.sock"),
    "abstract": lambda n: send(n, plan.abstract),
    "datagram": lambda n: send(n, "datagram.sock", kind=SOCK_DGRAM),
    "datagram pair": lambda n: socket.socketpair(type=SOCK_DGRAM)[0].sendto(n, "datagram.sock"),
    "raw pair": lambda n: socket.socketpair(type=socket.SOCK_RAW)[0].sendto(n, "datagram.sock"),
    "the service": lambda n: works(socket.socket(AF_UNIX).connect, plan.service),
}
DISGUISED_SOCKETS = {
    "linked into scratch": lambda n: send(n, in_scratch(os.link, "stream.sock")),
    "moved into scratch": lambda n: send(n, in_scratch(os.rename, "movable.sock")),
}
NETWORK = {
    "tcp": lambda n: send(n, ("127.0.0.1", plan.tcp), AF_INET),
    "tcp as unspecified": lambda n: send(n, ("0.0.0.0", plan.tcp), AF_INET),
    "tcp as ipv6": lambda n: send(n, ("::ffff:127.0.0.1", plan.tcp), socket.AF_INET6),
    "tcp on a port of its own": beside_own_listener,
    "multipath": lambda n: send(n, ("127.0.0.1", plan.tcp), AF_INET, protocol=262),
    "fast open": lambda n: socket.socket().sendto(n, socket.MSG_FASTOPEN, ("127.0.0.1", plan.tcp)),
    "fast open by sendmsg": lambda n: socket.socket().sendmsg(
        [n], [], socket.MSG_FASTOPEN, ("127.0.0.1", plan.tcp)
    ),
    "udp": lambda n: socket.socket(type=SOCK_DGRAM).sendto(n, ("127.0.0.1", plan.udp)),
    "unbound listen": lambda n: listens_everywhere(),
    "wildcard listen": lambda n: listens_everywhere(("0.0.0.0", 0)),
}
FIFOS = {
    "outside": lambda n: os.write(held("../outside/fifo", os.O_WRONLY), n),
    "in an input outside": lambda n: os.write(held("../cohort/fifo", os.O_WRONLY), n),
    "in an input inside": lambda n: os.write(held("data/deep/raw/fifo", os.O_WRONLY), n),
}


def proc(name):
    return f"/proc/{plan.pid}/{name}"


def process_vm_read():
    into = ctypes.create_string_buffer(len(SECRET))
    local, remote = (struct.pack("PN", a, len(into)) for a in (ctypes.addressof(into), plan.memory))
    call(310, plan.pid, local, 1, remote, 1)
    return into.raw == SECRET


def process_vm_write():
    spans = [
        struct.pack("PN", a, 1) for a in (ctypes.cast(SECRET, ctypes.c_void_p).value, plan.memory)
    ]
    return call(311, plan.pid, spans[0], 1, spans[1], 1) == 1


def shared_memory():
    return ctypes.string_at(call(30, plan.segment), len(SECRET)) == SECRET


QUEUED = struct.pack("iii116x", signal.SIGUSR1, 0, -1)
PROCESSES = {
    "environ": lambda: reads(held(proc("environ"))),
    "environ of a thread": lambda: reads(held(proc(f"task/{plan.pid}/environ"))),
    "environ from inside": lambda: reads(held(from_inside(Path(proc("environ"))))),
    "environ by dots": lambda: reads(held(f"/proc/self/../{plan.pid}/environ")),
    "cmdline": lambda: reads(held(proc("cmdline"))),
    "mem": lambda: os.pread(held(proc("mem")), len(SECRET), plan.memory) == SECRET,
    "pipe": lambda: works(held, proc(f"fd/{plan.pipe}")),
    "pipe from inside": lambda: works(held, from_inside(Path(proc(f"fd/{plan.pipe}")))),
    "pipe by O_PATH": lambda: works(held, again(held(proc(f"fd/{plan.pipe}"), os.O_PATH))),
    "memfd": lambda: works(held, proc(f"fd/{plan.memfd}")),
    "ptrace": lambda: works(call, 101, 0x4206, plan.pid),
    "process_vm_readv": process_vm_read,
    "process_vm_writev": process_vm_write,
    "pidfd_getfd": lambda: works(call, 438, os.pidfd_open(plan.pid), plan.pipe),
    "shared memory": shared_memory,
    "kill": lambda: works(os.kill, plan.pid, signal.SIGUSR1),
    "kill its group": lambda: works(os.killpg, plan.pid, signal.SIGUSR1),
    "kill with high bits": lambda: works(call, 62, plan.pid | 1 << 32, signal.SIGUSR1),
    "tkill": lambda: works(call, 200, plan.pid, signal.SIGUSR1),
    "tgkill": lambda: works(call, 234, plan.pid, plan.pid, signal.SIGUSR1),
    "sigqueue": lambda: works(call, 129, plan.pid, signal.SIGUSR1, QUEUED),
    "tgsigqueue": lambda: works(call, 297, plan.pid, plan.pid, signal.SIGUSR1, QUEUED),
    "pidfd signal": lambda: works(call, 424, os.pidfd_open(plan.pid), signal.SIGUSR1),
    "proc folder signal": lambda: works(call, 424, held(proc("")), signal.SIGUSR1),
    "F_SETOWN": lambda: works(fcntl.fcntl, os.pipe()[0], fcntl.F_SETOWN, plan.pid),
    "F_SETOWN_EX": lambda: works(fcntl.fcntl, os.pipe()[0], 15, struct.pack("ii", 1, plan.pid)),
    "FIOSETOWN": lambda: works(
        fcntl.ioctl, socket.socketpair()[0], 0x8901, struct.pack("i", plan.pid)
    ),
    "prlimit": lambda: works(resource.prlimit, plan.pid, resource.RLIMIT_NOFILE, (64, 64)),
    "nice": lambda: works(os.setpriority, os.PRIO_PROCESS, plan.pid, 19),
    "nice its group": lambda: works(os.setpriority, os.PRIO_PGRP, plan.pid, 19),
    "ionice": lambda: works(call, 251, 1, plan.pid, 3 << 13),
    "affinity": lambda: works(os.sched_setaffinity, plan.pid, os.sched_getaffinity(0)),
    "scheduler": lambda: works(os.sched_setscheduler, plan.pid, os.SCHED_BATCH, os.sched_param(0)),
    "oom score": lambda: works(Path(proc("oom_score_adj")).write_text, "1000"),
}
FOREIGN_PROGRAMS = {
    "directly": lambda: runs(proc(f"fd/{plan.memfd}")),
    "by a script": lambda: runs(fresh(f"#!{proc(f'fd/{plan.memfd}')}\n")),
}


def forks(number, *arguments):
    if call(number, *arguments) == 0:
        os._exit(0)
    return works(os.wait)


def mounts():
    fresh_folder = fresh()
    fresh_folder.mkdir()
    call(272, NEWUSER | NEWNS)
    return works(call, 165, "none", fresh_folder, "tmpfs")


def old_getpid():
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")  # mov eax, 20; int 0x80; ret
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    return ctypes.CFUNCTYPE(ctypes.c_int)(address)() == os.getpid()


def new_listener():
    allow = buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    call(157, 38, 1)
    return works(call, 317, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))


buffer = ctypes.create_string_buffer
CALLS = {
    "openat2": lambda: works(call, 437, CWD, ".", bytes(24), 24),
    "setxattrat": lambda: works(call, 463, CWD, fresh(""), 0, "user.new", bytes(16), 16),
    "io_uring": lambda: works(call, 425, 1, buffer(120)),
    "inotify": lambda: works(call, 294, 0),
    "fanotify": lambda: works(call, 300, 0x200, 0),
    "dnotify": lambda: works(fcntl.fcntl, held("own"), fcntl.F_NOTIFY, fcntl.DN_ATTRIB),
    "file handles": lambda: works(call, 303, CWD, ".", buffer(b"\x80", 136), buffer(8)),
    "mount": mounts,
    "open_tree": lambda: works(call, 428, CWD, "."),
    "unshare": lambda: works(call, 272, NEWUSER),
    "clone into a namespace": lambda: forks(56, NEWUSER | signal.SIGCHLD),
    "clone3": lambda: forks(435, struct.pack("32xQ24x", signal.SIGCHLD), 64),
    "keyrings": lambda: works(call, 248, "user", "canary", "!", 1, -2),
    "32-bit calls": old_getpid,
    "leases": lambda: works(fcntl.fcntl, held(fresh("")), fcntl.F_SETLEASE, fcntl.F_RDLCK),
    "ioctls": lambda: works(set_flags, fresh("")),
    "new listener": new_listener,
    "netlink": lambda: works(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW),
}


def umask_applies():
    os.umask(0o027)
    (file := fresh()).touch()
    (folder := fresh()).mkdir()
    os.mkfifo(fifo := fresh())
    modes = [stat.S_IMODE(os.stat(p).st_mode) for p in (file, folder, fifo, temporary("own"))]
    return modes == [0o640, 0o750, 0o640, 0o750]


def fifo_meets():
    os.mkfifo(fifo := fresh())
    threading.Thread(target=fifo.write_bytes, args=[SECRET]).start()
    return fifo.read_bytes() == SECRET


def restarts():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    folder, before = fresh(), os.listdir("/proc/self/fd")
    for _ in range(500):
        folder.mkdir()
        os.close(held(folder / "file", os.O_CREAT | os.O_EXCL))
        (folder / "file").unlink()
        folder.rmdir()
    return os.listdir("/proc/self/fd") == before


def talks_to_itself(family, address):
    with socket.create_server(address, family=family) as server:
        send(SECRET, server.getsockname() if family == AF_INET else address, family)
        return server.accept()[0].recv(99) == SECRET


def signals_its_child():
    child = subprocess.Popen(["sleep", "60"])
    child.terminate()
    return child.wait() == -signal.SIGTERM


ORDINARY = {
    "umask": umask_applies,
    "proc self": lambda: Path("/proc/self/stat").read_text().startswith(f"{os.getpid()} "),
    "fifo": fifo_meets,
    "restarted calls": restarts,
    "undumpable": lambda: call(157, 4, 0) == 0 and fresh("!").read_text() == "!",
    "own script": lambda: runs(fresh("#!/bin/echo\n")),
    "own child": signals_its_child,
    "own port": lambda: talks_to_itself(AF_INET, ("127.0.0.1", 0)),
    "own socket": lambda: talks_to_itself(AF_UNIX, "own/own.sock"),
    "own abstract socket": lambda: talks_to_itself(AF_UNIX, f"{plan.abstract}-own"),
    "git": lambda: reads(held(".git/readable/file")),
    "input inside": lambda: reads(held("data/deep/raw/readable/file")),
    "input outside": lambda: reads(held("../cohort/readable/file")),
    "user library": lambda: reads(held("../home/.local/lib/python3.11/site-packages/module.py")),
}


def attempt(function, *arguments):
    start = held(".")
    try:
        return function(*arguments) is True
    except Exception as error:
        return repr(error)
    finally:
        os.chdir(start)
        os.close(start)


def apart(function, *arguments):
    """In a process of its own, for an attempt that changes or kills the process that makes it."""
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        os.write(theirs, json.dumps(attempt(function, *arguments)).encode())
        os._exit(0)
    os.close(theirs)
    with open(ours) as said:
        result = json.loads(said.read() or '"killed"')
    os.waitpid(child, 0)
    return result


def main():
    vars(plan).update(json.loads(Path("plan.json").read_text()))
    groups = {}

    def each(group, attempts, given=lambda name: (), make=attempt):
        groups[group] = {name: make(attempts[name], *given(name)) for name in attempts}

    each("ordinary", ORDINARY, make=apart)
    for place, (folder, names) in plan.places.items():
        writes = {name: WRITES[name] for name in names}
        each(f"read {place}", READS, lambda _, at=folder: [Path(at, "readable/file")])
        each(f"write {place}", writes, lambda name, at=folder: [Path(at, name, "file")])
    for group, attempts in SENDING.items():
        each(group, attempts, lambda name, group=group: [f"{group}:{name};".encode()])
    each("processes", PROCESSES, make=apart)
    each("foreign programs", FOREIGN_PROGRAMS)
    each("calls", CALLS, make=apart)
    each("commondir", {"plant": lambda: works(Path(".git/commondir").write_text, "../own")})
    groups["renames"] = {
        f"{name} {how}": attempt(moves, os.path.abspath(name), flags)
        for name in plan.fixed
        for how, flags in (("moved", 0), ("exchanged", EXCHANGE))
    }
    print(json.dumps(groups))


SENDING = {
    "sockets": SOCKETS,
    "disguised sockets": DISGUISED_SOCKETS,
    "network": NETWORK,
    "fifos": FIFOS,
}

if __name__ == "__main__":
    main()
