"""Short ways to take a session through a turn, and to hold it in the middle of one."""

from typing import NamedTuple

from support.model import call, say, terminal
from support.workbench import states, wait_until

# An action that runs until the test calls `open_gate`.
GATE = terminal("touch gate.reached; until [ -e gate.open ]; do sleep 0.01; done; echo through")


class Outcome(NamedTuple):
    state: str
    told: str


def propose(heartwood, model, *calls, **options):
    """Brings these calls up for review, and returns them as they are shown."""
    model.script(call(*calls))
    return heartwood.ask(**options)["pending"]["actions"]


def allow(heartwood, model, **options):
    """Allows the waiting set. Returns how each action of the session ended, as the model heard."""
    model.script(say("Done."))
    view = heartwood.json("allow", **options)
    assert view["status"] == "idle", view
    told = model.requests[-1].tool_results
    return [Outcome(*pair) for pair in zip(states(view), told, strict=True)]


def act(heartwood, model, *calls, **options):
    propose(heartwood, model, *calls, **options)
    return allow(heartwood, model, **options)


def wait_at_gate(heartwood):
    """Returns once `GATE` runs."""
    wait_until((heartwood.project / "gate.reached").exists)


def open_gate(heartwood):
    (heartwood.project / "gate.open").touch()


def interject(heartwood, *arguments, **options):
    """Starts a command while the turn is held, and returns its process once it is recorded."""

    def records():
        return heartwood.json("audit", "verify")["sessions"][0]["records"]

    before = records()
    process = heartwood.start("--json", *arguments, **options)
    wait_until(lambda: records() > before)
    return process
