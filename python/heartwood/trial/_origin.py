"""What the trial takes from the operator's project, which it only reads."""

import json
from dataclasses import dataclass
from pathlib import Path

from ._process import failure, report, require

# What `doctor` finds in the project's data or records says nothing about its model.
_CHECKS = ("project", "policy", "settings", "model", "route", "runtime", "engine")


@dataclass(frozen=True)
class Origin:
    """`private` has paths that no action of the trial may be able to read."""

    folder: Path
    source: str
    model: str
    engine: str
    settings: bytes
    private: list[Path]

    @property
    def weights(self) -> Path | None:
        return self.folder / ".heartwood/models" / self.model if self.is_local else None

    @property
    def is_local(self) -> bool:
        return self.source == "heartwood"


def examine(folder: Path) -> Origin:
    """Refuses settings that the operator has not confirmed, since the trial confirms its copies."""
    doctor = report(folder, "doctor")
    for check in doctor["checks"]:
        if check["name"] in _CHECKS and check["code"]:
            raise failure(check)
    settings, register = folder / ".heartwood/config.toml", folder / ".heartwood/data/register.json"
    datasets = json.loads(register.read_bytes())["datasets"] if register.exists() else []
    return Origin(
        folder=folder,
        source=doctor["model"]["source"],
        model=doctor["model"]["id"],
        engine=require(folder, "engine", "list")["engine"],
        settings=settings.read_bytes(),
        private=[settings, *(folder / it["path"] for it in datasets if it.get("path"))],
    )
