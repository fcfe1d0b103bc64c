from collections.abc import Mapping, Sequence
from typing import Final, final

__all__ = ["VERSION", "Ingress"]

VERSION: Final[str]

@final
class Ingress:
    @staticmethod
    def declared(declared: Mapping[str, object], uid: int) -> Ingress: ...
    @staticmethod
    def tile(base_path: str, secret: str) -> Ingress: ...
    def check(
        self,
        method: str,
        target: str,
        headers: Sequence[tuple[str, bytes]],
        body: bytes,
        peer: tuple[str | None, int | None],
    ) -> tuple[str, str | None, str | None, bool]: ...
    def page_token(self, origin: str) -> str: ...
    def check_token(self, origin: str | None, token: str) -> None: ...
