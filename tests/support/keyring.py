"""A Secret Service that can be told to fail. `live/test_secret_service.py` uses a real one."""

import hmac
import itertools
import os
import subprocess
import threading
from typing import NamedTuple

from support.bus import CALL, ERROR, RETURN, SIGNAL, Connection

NAME = "org.freedesktop.secrets"
ROOT = "/org/freedesktop/secrets"
COLLECTION, PROMPT = f"{ROOT}/collection/login", f"{ROOT}/prompt/unlock"
SECRET = "(oayays)"
NO_PROMPT = "/"
ALGORITHM = "dh-ietf1024-sha256-aes128-cbc-pkcs7"
# The second Oakley group of RFC 2409, whose generator is 2.
PRIME = int(
    "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74"
    "020BBEA63B139B22514A08798E3404DDEF9519B3CD3A431B302B0A6DF25F1437"
    "4FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7ED"
    "EE386BFB5A899FA5AE9F24117C4B1FE649286651ECE65381FFFFFFFFFFFFFFFF",
    16,
)


class Item(NamedTuple):
    label: str
    attributes: dict
    secret: bytes


class Refusal(Exception):
    """With the name of a D-Bus error."""


class Keyring:
    """`fault` is None, or one of these.

    - `hangs`: answers nothing.
    - `forgets`: accepts a secret, and keeps none.
    - `garbles`: keeps something else.
    - `locked`: gives and takes nothing, and its user dismisses the prompt to unlock it.
    """

    def __init__(self, bus):
        self.fault = None
        self.items = {}
        self.calls = []
        self._session_keys = {}
        self._numbers = itertools.count(1)
        self._connection = Connection(bus, NAME)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def secrets(self):
        return sorted(item.secret.decode() for item in self.items.values())

    def close(self):
        self._connection.hang_up()
        self._thread.join()
        self._connection.close()

    def _serve(self):
        while message := self._connection.receive():
            if message.kind == CALL:
                self.calls.append(message.fields["member"])
                if self.fault != "hangs":
                    self._answer(message)

    def _answer(self, message):
        member, path = message.fields["member"], message.fields["path"]
        back = {"destination": message.fields["sender"], "reply_to": message.serial}
        try:
            self._connection.send(RETURN, *self._handle(member, path, message.body), **back)
        except Refusal as refusal:
            self._connection.send(ERROR, "s", "Refused", error=str(refusal), **back)
        if member == "Prompt":
            completed = {"interface": "org.freedesktop.Secret.Prompt", "member": "Completed"}
            self._connection.send(SIGNAL, "bv", True, ("ao", []), path=path, **completed)

    def _handle(self, member, path, arguments):
        """The signature and the values of the reply."""
        is_locked = self.fault == "locked"
        if is_locked and member in ("CreateItem", "SetSecret", "GetSecret", "Delete"):
            raise Refusal("org.freedesktop.Secret.Error.IsLocked")
        match member, *arguments:
            case "OpenSession", algorithm, (_, theirs) if algorithm == ALGORITHM:
                return "vo", *self._open_session(int.from_bytes(theirs, "big"))
            case "ReadAlias", _:
                return "o", COLLECTION
            case "SearchItems", wanted if path == ROOT:
                found = self._search(wanted)
                return ("aoao", [], found) if is_locked else ("aoao", found, [])
            case "SearchItems", wanted:
                return "ao", self._search(wanted)
            case "Unlock", paths:
                return ("aoo", [], PROMPT) if is_locked else ("aoo", paths, NO_PROMPT)
            case "CreateItem", properties, (session, iv, sealed, _), replace:
                secret = _aes("-d", self._session_keys[session], iv, sealed)
                return "oo", self._create(properties, secret, replace), NO_PROMPT
            case "SetSecret", (session, iv, sealed, _):
                secret = _aes("-d", self._session_keys[session], iv, sealed)
                self.items[path] = self.items[path]._replace(secret=secret)
                return ("",)
            case "GetSecret", session:
                return SECRET, self._secret(path, session)
            case ("Delete",):
                self.items.pop(path, None)
                return "o", NO_PROMPT
            case "Get", _, "Locked":
                return "v", ("b", is_locked)
            case "GetAll", _:
                return "a{sv}", {"Locked": ("b", is_locked)}
            case ("Close" | "Dismiss" | "Prompt", *_):
                return ("",)
        raise Refusal("org.freedesktop.DBus.Error.NotSupported")

    def _open_session(self, theirs):
        ours = int.from_bytes(os.urandom(32), "big")
        shared = pow(theirs, ours, PRIME).to_bytes(128, "big")
        session = f"{ROOT}/session/{next(self._numbers)}"
        # HKDF, with no salt and no info.
        extracted = hmac.digest(bytes(32), shared, "sha256")
        self._session_keys[session] = hmac.digest(extracted, b"\x01", "sha256")[:16]
        return ("ay", pow(2, ours, PRIME).to_bytes(128, "big")), session

    def _search(self, wanted):
        return [at for at, item in self.items.items() if wanted.items() <= item.attributes.items()]

    def _create(self, properties, secret, replace):
        _, label = properties["org.freedesktop.Secret.Item.Label"]
        _, attributes = properties["org.freedesktop.Secret.Item.Attributes"]
        same = self._search(attributes) if replace else []
        path = same[0] if same else f"{COLLECTION}/{next(self._numbers)}"
        if self.fault != "forgets":
            kept = secret[:-1] if self.fault == "garbles" else secret
            self.items[path] = Item(label, attributes, kept)
        return path

    def _secret(self, path, session):
        if path not in self.items:
            raise Refusal("org.freedesktop.Secret.Error.NoSuchObject")
        iv = os.urandom(16)
        sealed = _aes("-e", self._session_keys[session], iv, self.items[path].secret)
        return session, iv, sealed, "text/plain"


def _aes(direction, key, iv, data):
    command = ["openssl", "enc", "-aes-128-cbc", direction, "-K", key.hex(), "-iv", iv.hex()]
    return subprocess.check_output(command, input=data)
