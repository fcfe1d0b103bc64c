from collections.abc import Mapping, Sequence
from typing import Final, final

__all__ = [
    "VERSION",
    "Ingress",
    "detect_hardware",
    "gpu_named",
    "model_catalog",
    "plan_model",
    "respell",
    "verify_checkpoint",
    "verify_export",
]

VERSION: Final[str]

def detect_hardware() -> str: ...
def gpu_named(name: str) -> str: ...
def model_catalog() -> str: ...
def plan_model(model: str, hardware: str, context_tokens: int | None, gpus: int | None) -> str: ...
def respell(json: str) -> str: ...
def verify_checkpoint(bundle: str, public_key: str) -> str: ...
def verify_export(file: str) -> str: ...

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
