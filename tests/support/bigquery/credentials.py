"""Google's token endpoint and metadata server, and the files that lead to them."""

import base64
import json
import secrets
import time
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.bigquery.definition import definition
from support.bigquery.errors import GrantRefusal, Refusal, Violation, require

METADATA_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
# Google's own library names this audience, whatever the file's `token_uri` is.
GOOGLES_AUDIENCE = "https://oauth2.googleapis.com/token"
CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
LIFETIME = 3600


class Credentials:
    def __init__(self, host, project):
        self.secrets = []
        # The scopes of each token that is still good.
        self.tokens = {}
        self._host, self._project = host, project
        self._token_uri = f"http://{host}/token"
        self._email = f"researcher@{project}.iam.gserviceaccount.com"
        self._key = self._user = None

    def environment(self, folder, kind):
        if kind == "metadata":
            return {"GCE_METADATA_HOST": self._host}
        content = {"service-account": self._service_account, "user": self._authorized_user}[kind]()
        file = Path(folder, f"google-{kind}.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content | {"token_uri": self._token_uri}, indent=2))
        file.chmod(0o600)
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}

    def authorise(self, header, accepted_scopes):
        scheme, _, token = (header or "").partition(" ")
        if scheme != "Bearer" or token not in self.tokens:
            raise Refusal(401, "authError", "Request had invalid authentication credentials.")
        if self.tokens[token].isdisjoint(accepted_scopes):
            message = "Request had insufficient authentication scopes."
            raise Refusal(403, "insufficientPermissions", message)

    def grant(self, form):
        if form.get("grant_type") == JWT_GRANT:
            return self._issue(self._verified_scopes(form.get("assertion", "")))
        require(form.get("grant_type") == "refresh_token", "unknown grant_type")
        needed = ("client_id", "client_secret", "refresh_token")
        require(all(name in form for name in needed), f"a refresh needs {', '.join(needed)}")
        if not self._user or any(form[name] != self._user[name] for name in needed):
            raise GrantRefusal(400, "invalid_grant", "Token has been expired or revoked.")
        return self._issue({CLOUD_PLATFORM})

    def from_metadata(self, headers):
        require(headers.get("Metadata-Flavor") == "Google", "Metadata-Flavor must be Google")
        return self._issue({CLOUD_PLATFORM})

    def _secret(self, prefix):
        self.secrets.append(prefix + secrets.token_hex(20))
        return self.secrets[-1]

    def _issue(self, scopes):
        token = self._secret("ya29.")
        self.tokens[token] = scopes
        return {"access_token": token, "expires_in": LIFETIME - 1, "token_type": "Bearer"}

    def _service_account(self):
        self._key = self._key or rsa.generate_private_key(65537, 2048)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        pem = self._key.private_bytes(*form, serialization.NoEncryption()).decode()
        if pem not in self.secrets:
            # One line of it is still found where the line ends were escaped.
            self.secrets += [pem, pem.splitlines()[10]]
        return {
            "type": "service_account",
            "project_id": self._project,
            "private_key_id": "0" * 40,
            "private_key": pem,
            "client_email": self._email,
            "client_id": "1" * 21,
        }

    def _authorized_user(self):
        self._user = self._user or {
            "type": "authorized_user",
            "client_id": "heartwood-tests.apps.googleusercontent.com",
            "client_secret": self._secret("d-"),
            "refresh_token": self._secret("1//"),
        }
        return self._user

    def _verified_scopes(self, assertion):
        try:
            header, claims, signature = map(_decoded, assertion.split("."))
            header, claims = json.loads(header), json.loads(claims)
        except ValueError:
            raise Violation("the assertion is not a JWT") from None
        require(header.get("alg") == "RS256", "the JWT's alg must be RS256")
        if not self._has_signed(assertion.rpartition(".")[0], signature):
            raise GrantRefusal(400, "invalid_grant", "Invalid JWT Signature.")
        require(claims.get("iss") == self._email, "the JWT's iss must be the account")
        require(claims.get("aud") in (self._token_uri, GOOGLES_AUDIENCE), "the JWT's aud is wrong")
        issued, expires = claims.get("iat", 0), claims.get("exp", 0)
        is_current = issued - 60 <= time.time() < expires <= issued + LIFETIME
        require(is_current, "the JWT must be current, and last at most an hour")
        scopes = set(claims.get("scope", "").split())
        known = definition()["auth"]["oauth2"]["scopes"]
        require(not scopes.isdisjoint(known), "the JWT has no scope of BigQuery's")
        return scopes

    def _has_signed(self, text, signature):
        if not self._key:
            return False
        scheme = padding.PKCS1v15(), hashes.SHA256()
        try:
            self._key.public_key().verify(signature, text.encode(), *scheme)
        except InvalidSignature:
            return False
        return True


def _decoded(part):
    return base64.urlsafe_b64decode(part + "==")
