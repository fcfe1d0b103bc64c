"""Model routes in a deployment's policy, and the keys that travel on them."""

import contextlib
import json
from pathlib import Path

from support.model import Exchange, ScriptedModel, respond, say
from support.workbench import snapshot

STANFORD, STANFORD_VARIABLE = "stanford-ai-api-gateway", "STANFORD_AI_API_KEY"
NO_KEY, KEYRING_FAULT, BINDING_FAULT = "HW-CREDENTIAL-001", "HW-CREDENTIAL-004", "HW-CREDENTIAL-005"
BAD_POLICY, FORBIDDEN = "HW-POLICY-001", "HW-POLICY-002"
UNAUTHORIZED = respond(401, {"error": {"message": "Incorrect API key provided"}})


class _Listing(Exchange):
    def do_GET(self):
        self.server.model.listings.append(self)
        self.server.model.list_models(self)


class ListedModel(ScriptedModel):
    """Also answers `GET /v1/models`, with the step in `list_models`."""

    NAMES = ("large", "scripted")
    exchange = _Listing

    def __init__(self):
        super().__init__()
        self.listings = []
        models = [{"id": name, "object": "model"} for name in self.NAMES]
        self.list_models = respond(200, {"object": "list", "data": models})


def policy_text(routes=None, *, platform=None, **models):
    def pairs(table):
        return [f"{key} = {json.dumps(value, default=str)}" for key, value in table.items()]

    lines = ["version = 1", *pairs({"platform": platform} if platform else {})]
    lines += ["[models]", *pairs(models), *(["routes = []"] if routes == [] else [])]
    for each in routes or []:
        lines += ["[[models.routes]]", *pairs(each)]
    return "\n".join(lines) + "\n"


def set_routes(workbench, routes=None, **rules):
    """Writes the policy that every later command names. `None` leaves `routes` out."""
    file = workbench.root / "policy.toml"
    file.write_text(policy_text(routes, **rules))
    workbench.env["HEARTWOOD_POLICY"] = str(file)
    return file


def route(model, source=STANFORD, **binding):
    return {"source": source, "base_url": model.url, **binding}


def setup_flags(source=STANFORD, url=None):
    model = ["--model-source", source, "--model-id", "scripted", "--data", "open"]
    return ["setup", "--non-interactive", "--yes", *model, *(["--base-url", url] if url else [])]


def connect_named(workbench, model, **binding):
    """Connects a named source, which the policy points at the scripted model."""
    set_routes(workbench, [route(model, **binding)])
    workbench.run(*setup_flags())
    return workbench


def key_of(request):
    header = request.headers.get("Authorization")
    return header and header.removeprefix("Bearer ")


def next_key(workbench, model, **options):
    """Takes a turn, and returns the key that the model got."""
    model.script(say("Done."))
    assert workbench.ask(**options)["answer"] == "Done."
    return key_of(model.requests[-1])


def failed_turn(workbench, code, **options):
    return workbench.refused(code, "--prompt", "Go ahead.", status=1, **options)


def assert_keyless(workbench, model, **options):
    """The project's named source has no key, so it is sent nothing."""
    before = len(model.requests)
    assert credential_source(workbench, **options) is None
    failed_turn(workbench, NO_KEY, **options)
    assert len(model.requests) == before


def credential_source(workbench, **options):
    return workbench.json("doctor", status=None, **options)["credential_source"]


def check(report, name):
    """The one check of that name in `doctor`'s report."""
    (found,) = [each for each in report["checks"] if each["name"] == name]
    return found


def processes_of(workbench):
    """The arguments and environment of each process that works in the workbench's folders."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(workbench.root):
                for part in ("cmdline", "environ"):
                    found[str(process / part)] = (process / part).read_bytes()
    return found


def places_holding(workbench, secret, *outputs):
    """Looks in processes, outputs, exports and files, with the service running and then stopped."""
    outputs += tuple(
        workbench.run(*form, *command, status=None)
        for command in (["replay"], ["doctor"], ["models", "list"])
        for form in ([], ["--json"])
    )
    workbench.run("audit", "export", "--project")
    workbench.run("audit", "export", status=None)
    places = {"output": repr(outputs).encode(), **processes_of(workbench)}
    running = snapshot(workbench.root)
    workbench.run("stop")
    held = [*places.items(), *running.items(), *snapshot(workbench.root).items()]
    return sorted({name for name, content in held if secret.encode() in (content or b"")})
