"""A private D-Bus session bus, and enough of its wire format to offer a service on it.

See "Message Protocol" in the D-Bus specification. A variant is a `(signature, value)` pair.
"""

import os
import shutil
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.research import skip_loudly

VARIABLE = "DBUS_SESSION_BUS_ADDRESS"
# With no service folders, the bus can start none of this computer's programs.
CONFIGURATION = """\
<busconfig>
  <type>session</type>
  <listen>{address}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>
"""
CALL, RETURN, ERROR, SIGNAL = 1, 2, 3, 4
HEADER = "yyyyuua(yv)"
FIELDS = {
    "path": (1, "o"),
    "interface": (2, "s"),
    "member": (3, "s"),
    "error": (4, "s"),
    "reply_to": (5, "u"),
    "destination": (6, "s"),
    "sender": (7, "s"),
    "signature": (8, "g"),
}
NUMBERS = {"y": "<B", "b": "<I", "u": "<I", "t": "<Q"}
ALIGNMENT = {"y": 1, "g": 1, "v": 1, "t": 8, "(": 8, "{": 8}


class Bus:
    def __init__(self):
        daemon = shutil.which("dbus-daemon") or skip_loudly("dbus-daemon is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="heartwood-bus-"))
        self.socket = self.folder / "bus"
        self.address = f"unix:path={self.socket}"
        file = self.folder / "bus.conf"
        file.write_text(CONFIGURATION.format(address=self.address))
        self.process = subprocess.Popen(
            [daemon, f"--config-file={file}", "--nofork", "--print-address"],
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout.readline(), "the bus did not start"

    def close(self):
        self.process.kill()
        self.process.communicate()
        shutil.rmtree(self.folder)


class Message(NamedTuple):
    kind: int
    serial: int
    fields: dict
    body: list


class Connection:
    """Owns `name` on the bus."""

    def __init__(self, bus, name):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(bus.socket))
        self._stream = self._socket.makefile("rb")
        self._serial = 0
        self._socket.sendall(f"\0AUTH EXTERNAL {str(os.geteuid()).encode().hex()}\r\n".encode())
        assert self._stream.readline().startswith(b"OK")
        self._socket.sendall(b"BEGIN\r\n")
        daemon = dict.fromkeys(["destination", "interface"], "org.freedesktop.DBus")
        daemon["path"] = "/org/freedesktop/DBus"
        self.send(CALL, member="Hello", **daemon)
        self.send(CALL, "su", name, 0, member="RequestName", **daemon)
        while self.receive().fields.get("reply_to") != self._serial:
            pass

    def send(self, kind, signature="", *values, **fields):
        self._serial += 1
        body, header = bytearray(), bytearray()
        _write_all(body, signature, values)
        fields["signature"] = signature
        listed = [(FIELDS[name][0], (FIELDS[name][1], value)) for name, value in fields.items()]
        _write_all(header, HEADER, [ord("l"), kind, 0, 1, len(body), self._serial, listed])
        self._socket.sendall(header + bytes(-len(header) % 8) + body)

    def receive(self):
        """The next message, or None once the connection is closed."""
        start = self._stream.read(16)
        if not start:
            return None
        assert start[:1] == b"l", "only little-endian messages are understood"
        body_size, _, fields_size = struct.unpack("<III", start[4:])
        header = start + self._stream.read(fields_size + -fields_size % 8)
        _, kind, _, _, _, serial, listed = _Reader(header).read_all(HEADER)
        names = {code: name for name, (code, _) in FIELDS.items()}
        fields = {names.get(code): value for code, (_, value) in listed}
        body = _Reader(self._stream.read(body_size)).read_all(fields.get("signature", ""))
        return Message(kind, serial, fields, body)

    def hang_up(self):
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._stream.close()
        self._socket.close()


def _types(signature):
    """Splits a signature into its complete types."""
    depth, start = 0, 0
    for at, code in enumerate(signature):
        depth += (code in "({") - (code in ")}")
        if depth == 0 and code != "a":
            yield signature[start : at + 1]
            start = at + 1


def _write_all(out, signature, values):
    for kind, value in zip(_types(signature), values, strict=True):
        _write(out, kind, value)


def _write(out, kind, value):
    out += bytes(-len(out) % ALIGNMENT.get(kind[0], 4))
    if kind in NUMBERS:
        out += struct.pack(NUMBERS[kind], value)
    elif kind in ("s", "o", "g"):
        _write(out, "y" if kind == "g" else "u", len(value.encode()))
        out += value.encode() + b"\0"
    elif kind == "v":
        _write_all(out, "g" + value[0], value)
    elif kind[0] == "a":
        size_at = len(out)
        out += bytes(4 + -(size_at + 4) % ALIGNMENT.get(kind[1], 4))
        start = len(out)
        for item in value.items() if kind[1] == "{" else value:
            _write(out, kind[1:], item)
        struct.pack_into("<I", out, size_at, len(out) - start)
    else:
        _write_all(out, kind[1:-1], value)


class _Reader:
    def __init__(self, data):
        self._data, self._at = data, 0

    def read_all(self, signature):
        return [self._read(kind) for kind in _types(signature)]

    def _align(self, code):
        self._at += -self._at % ALIGNMENT.get(code, 4)

    def _take(self, size):
        self._at += size
        return self._data[self._at - size : self._at]

    def _read(self, kind):
        self._align(kind[0])
        if kind in NUMBERS:
            return struct.unpack(NUMBERS[kind], self._take(struct.calcsize(NUMBERS[kind])))[0]
        if kind in ("s", "o", "g"):
            return self._take(self._read("y" if kind == "g" else "u") + 1)[:-1].decode()
        if kind == "v":
            inner = self._read("g")
            return inner, self._read(inner)
        if kind[0] != "a":
            return self.read_all(kind[1:-1])
        size = self._read("u")
        self._align(kind[1])
        end, items = self._at + size, []
        while self._at < end:
            items.append(self._read(kind[1:]))
        return {"y": bytes, "{": dict}.get(kind[1], list)(items)
