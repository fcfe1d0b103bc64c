"""The validator that the gateway runs ahead of all routing, for trying a proxy's requests on.

It opens no socket. A configuration or a request that is refused raises `HeartwoodError`.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from heartwood import _native

__all__ = ["Admitted", "Ingress"]


@dataclass(frozen=True)
class Admitted:
    """A request that would be routed. `path` is below the base path."""

    path: str
    query: str | None
    origin: str | None
    is_websocket: bool


class Ingress:
    """One way by which requests may arrive. The arguments are `heartwood gateway serve`'s flags."""

    def __init__(
        self,
        mode: Literal["direct-loopback", "jupyter-proxy", "trusted-proxy"] = "direct-loopback",
        *,
        host: str | None = None,
        public_origin: str | None = None,
        base_path: str | None = None,
        trusted_proxy_sources: Sequence[str] = (),
        trusted_proxy_uid: int | None = None,
        trusted_identity_header: str | None = None,
        trusted_identity: str | None = None,
        proxy_strips_prefix: bool = False,
        host_loopback_publication: bool = False,
        token: str | None = None,
    ) -> None:
        declared = {
            "mode": mode,
            "host": host,
            "public_origin": public_origin,
            "base_path": base_path,
            "trusted_proxy_sources": trusted_proxy_sources,
            "trusted_proxy_uid": trusted_proxy_uid,
            "trusted_identity_header": trusted_identity_header,
            "trusted_identity": trusted_identity,
            "proxy_strips_prefix": proxy_strips_prefix,
            "host_loopback_publication": host_loopback_publication,
            "token": token,
        }
        self._native = _native.Ingress.declared(declared, os.geteuid())

    @classmethod
    def tile(cls, base_path: str, secret: str) -> "Ingress":
        """The route from JupyterLab's tile, whose proxy sends `secret` as `X-Hw-Secret`."""
        ingress = cls.__new__(cls)
        ingress._native = _native.Ingress.tile(base_path, secret)
        return ingress

    def check(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str] | Iterable[tuple[str, str]],
        body: bytes = b"",
        *,
        peer: str | None = None,
        peer_uid: int | None = None,
    ) -> Admitted:
        """Judges one request.

        `target` is the path and query of the request line. Give `headers` as pairs to keep repeats.
        `peer` is the address that connected, and `peer_uid` the user behind it on loopback.
        """
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        raw = [(name, value.encode(errors="surrogatepass")) for name, value in pairs]
        return Admitted(*self._native.check(method, target, raw, body, (peer, peer_uid)))

    def page_token(self, origin: str) -> str:
        """What a page of this origin sends with each write, and first on a WebSocket."""
        return self._native.page_token(origin)

    def check_token(self, handshake: Admitted, token: str) -> None:
        """Judges the token in a WebSocket's first message. Until then the socket gets nothing."""
        self._native.check_token(handshake.origin, token)
