"""An institution's signer, which keeps to the documented contract until it is told not to."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from support.records import canonical
from support.verifier import ECDSA, SIGNATURE, fingerprint, message

CAPTURED = Path(__file__).parents[1] / "fixtures/checkpoints"
ALGORITHMS = ("ed25519", "ecdsa-p256-sha256")
REGISTRY = "heartwood.checkpoint-signer-registry.v1"
TOKEN = "signer-canary-7c1e9b04"
PATH = "/v1/checkpoints/sign"
CLAIMS = {"deployment_id": "lab-3", "retention_policy": "seven-years", "retain_until": "2099-12-31"}


def checkpoint_command(output, **claims):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (CLAIMS | claims).items()]
    return ("audit", "checkpoint", "--output", output, *flags)


class Key:
    def __init__(self, algorithm="ed25519"):
        self.is_ecdsa = algorithm != "ed25519"
        self._private = (
            ec.generate_private_key(ec.SECP256R1())
            if self.is_ecdsa
            else ed25519.Ed25519PrivateKey.generate()
        )
        public = self._private.public_key()
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        self.pem = public.public_bytes(serialization.Encoding.PEM, form)
        self.identity = {
            "signer_id": "records-office",
            "key_id": "projects/records/keys/checkpoints",
            "key_version": "7",
            "algorithm": algorithm,
            "public_key_sha256": fingerprint(public),
        }

    def sign(self, statement, **claimed):
        identity = self.identity | claimed
        value = self._private.sign(message(statement, identity), *[ECDSA] * self.is_ecdsa)
        return identity | {"schema_version": SIGNATURE, "value": base64.b64encode(value).decode()}

    def seal(self, folder, described):
        """Signs the export in `folder`, which `verifier.describe` has described."""
        retention = {"policy_id": "p", "retain_until": "2099-12-31"}
        statement = described | {
            "deployment_id": "d",
            "created_at": "2026-01-01T00:00:00.5+01:00",
            "retention": retention | {"schema_version": "heartwood.audit-retention.v1"},
        }
        checkpoint = {"statement": statement, "signature": self.sign(statement)}
        checkpoint["schema_version"] = "heartwood.audit-checkpoint.v2"
        (folder / "checkpoint.json").write_bytes(canonical(checkpoint) + b"\n")


class Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        self.signer = self.server.signer
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.signer.requests.append((self.path, self.headers, body))
        self.statement = json.loads(body)["statement"]
        with contextlib.suppress(OSError):
            self.signer.behave(self)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, body, status=200, **headers):
        self.begin(status, **headers)
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def sign(self):
        self.answer(self.signer.key.sign(self.statement))

    def log_message(self, *_):
        pass


class Signer:
    """With a TLS context it is a production signer. `behave` takes each `Exchange`."""

    def __init__(self, algorithm="ed25519", tls=None):
        self.key, self.requests, self.behave = Key(algorithm), [], Exchange.sign
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        self._server.signer = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.mode, self.port = "production" if tls else "development", self._server.server_port
        self.endpoint = f"http{'s' if tls else ''}://127.0.0.1:{self.port}{PATH}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def enlist(self, workbench, name="office", **changes):
        """Adds it to the user's registry, where the first is the default. None drops a field."""
        folder = workbench.home / ".config/heartwood"
        folder.mkdir(parents=True, exist_ok=True)
        self.registry = folder / "checkpoint-signers.toml"
        self.pem, self.token = folder / f"{name}.pem", folder / f"{name}.token"
        self.pem.write_bytes(self.key.pem)
        self.token.write_text(TOKEN + "\n")
        self.token.chmod(0o600)
        fields = self.key.identity | {
            "mode": self.mode,
            "endpoint": self.endpoint,
            "trusted_public_key": str(self.pem),
            "authorization_token_file": str(self.token),
        }
        lines = [f"{k} = {json.dumps(v)}\n" for k, v in (fields | changes).items() if v is not None]
        start = f'schema_version = "{REGISTRY}"\ndefault_profile = "{name}"\n'
        before = self.registry.read_text() if self.registry.exists() else start
        self.registry.write_text(f"{before}\n[profiles.{name}]\n{''.join(lines)}")
        return self

    def close(self):
        if not self.closed.is_set():
            self.closed.set()
            self._server.shutdown()
            self._server.server_close()
