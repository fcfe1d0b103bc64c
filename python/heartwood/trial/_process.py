"""Running `heartwood`, so that an interrupt leaves nothing half started or half removed."""

import json
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from heartwood._command import executable
from heartwood._error import HeartwoodError

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_any_ending() -> None:
    """A signal that is ignored, as under `nohup`, stays so."""
    for ending in ENDINGS:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)


@contextmanager
def undisturbed() -> Iterator[None]:
    """An interrupt waits until the block has ended."""
    caught: list[int] = []
    heeded = [ending for ending in ENDINGS if signal.getsignal(ending) != signal.SIG_IGN]
    before = {it: signal.signal(it, lambda number, _: caught.append(number)) for it in heeded}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
    if caught:
        signal.raise_signal(caught[0])


def report(project: Path, *arguments: str) -> dict[str, Any]:
    """What the command prints, also when it fails. The terminal's Ctrl-C does not reach it."""
    done = subprocess.run(
        [executable(), "--json", *arguments],
        cwd=project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
    )
    if not done.stdout:
        message = f"`heartwood {arguments[0]}` was ended before it answered"
        raise HeartwoodError("HW-SERVICE-002", message, "try again")
    printed: dict[str, Any] = json.loads(done.stdout)
    return printed


def require(project: Path, *arguments: str) -> dict[str, Any]:
    printed = report(project, *arguments)
    if printed.get("error"):
        raise failure(printed["error"])
    return printed


def failure(fields: Mapping[str, Any]) -> HeartwoodError:
    return HeartwoodError(fields["code"], fields["message"], fields["hint"])


def refusal(message: str, hint: str) -> HeartwoodError:
    return HeartwoodError("HW-TRIAL-001", message, hint)
