"""Taking a session through a run on the real data."""

import json

from support.model import call, say
from support.turns import propose
from support.workbench import wait_until

PEOPLE = "$HEARTWOOD_DATA/cohort/person.csv"
# Holds only for the real rows.
IS_REAL = f"grep -q Quill {PEOPLE}"


def data_run(command, **arguments):
    return "data_run", {"command": command, **arguments}


def run_for_real(workbench, model, *calls, **options):
    """Allows the set, which ends the turn with no further request. Returns the latest run."""
    propose(workbench, model, *calls)
    asked = len(model.requests)
    view = workbench.json("allow", **options)
    assert (view["status"], len(model.requests)) == ("idle", asked), model.requests[-1].tool_results
    return runs(workbench)[0]


def refused(workbench, model, *calls):
    """What the model is told of the last call, which does not reach the real data."""
    before = runs(workbench)
    model.script(call(*calls), say("I see."))
    workbench.ask()
    assert workbench.json("allow")["actions"][-1]["state"] == "failed"
    assert runs(workbench) == before
    return model.requests[-1].tool_results[-1]


def runs(workbench):
    return workbench.json("data", "list")["runs"]


def ended(workbench, seconds=60):
    """The latest run, once it has ended."""
    return wait_until(lambda: (run := runs(workbench)[0])["ending"] and run, seconds)


def outputs(workbench, run):
    folder = workbench.state / "data/runs" / run["id"] / "files"
    return {it["name"]: (folder / it["name"]).read_text(errors="replace") for it in run["outputs"]}


def release(workbench, run, *names, flags=("--reason=Agreed",), **options):
    digests = [f"--sha256={it['sha256']}" for it in run["outputs"] if it["name"] in names]
    return workbench.json("data", "release", run["id"], *digests, *flags, **options)


def rested(workbench):
    return wait_until(lambda: (view := workbench.json("status"))["status"] != "running" and view)


def next_request(workbench, model):
    """All that the model is sent with one more message."""
    model.script(say("Hello."))
    workbench.ask("Hello.")
    return json.dumps(model.requests[-1].messages)


def datasets(workbench):
    return {it["name"]: it for it in workbench.json("data", "list")["datasets"]}
