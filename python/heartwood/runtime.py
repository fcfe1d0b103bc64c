"""The planner behind `heartwood models managed`, for choosing a machine before you pay for it.

It uses no network and starts nothing. A model that cannot run raises `HeartwoodError`, which
gives the reason.
"""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from heartwood import _native

__all__ = ["Gpu", "Hardware", "Model", "Plan", "catalog", "plan"]


@dataclass(frozen=True)
class Model:
    """A model of the catalog, pinned to the commit `revision` of the repository `source`."""

    id: str
    source: str
    revision: str
    license: str
    runtime: Literal["llama.cpp", "vllm"]
    bytes: int
    evidence: Literal["run-by-us", "reported-by-others", "untested"]
    is_starter: bool
    note: str


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_bytes: int
    compute_capability: float | None = None

    @classmethod
    def named(cls, name: str) -> "Gpu":
        """A common kind, such as `"T4"`, `"L40S"` or `"A100 80GB"`."""
        return cls(**json.loads(_native.gpu_named(name)))


@dataclass(frozen=True)
class Hardware:
    memory_bytes: int
    gpus: Sequence[Gpu] = ()

    @classmethod
    def detect(cls) -> "Hardware":
        """What this process may use, within any limit of its job or container."""
        found = json.loads(_native.detect_hardware())
        return cls(found["memory_bytes"], tuple(Gpu(**gpu) for gpu in found["gpus"]))


@dataclass(frozen=True)
class Plan:
    """`memory_bytes` is an estimate, for each of `gpus` or else for the computer."""

    runtime: Literal["llama.cpp", "vllm"]
    context_tokens: int
    gpus: tuple[Gpu, ...]
    memory_bytes: int
    tool_parser: str | None


def catalog() -> list[Model]:
    """The models that Heartwood knows by name, best first."""
    return [Model(**model) for model in json.loads(_native.model_catalog())]


def plan(
    model: str | os.PathLike[str],
    hardware: Hardware | None = None,
    *,
    context_tokens: int | None = None,
    gpus: int | None = None,
) -> Plan:
    """How `model` would run on `hardware`, which by default is this computer.

    `model` is an id from the catalog, a GGUF file, or a folder of safetensors.
    """
    hardware = hardware or Hardware.detect()
    described = json.dumps(dataclasses.asdict(hardware))
    fit = json.loads(_native.plan_model(os.fspath(model), described, context_tokens, gpus))
    fit["gpus"] = tuple(hardware.gpus[index] for index in fit["gpus"])
    return Plan(**fit)
