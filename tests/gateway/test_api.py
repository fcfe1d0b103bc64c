"""The JSON API: the same commands and the same view as the terminal's."""

import json
import sqlite3
from contextlib import closing

import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from support import jobs, model_files, repair
from support.bigquery import BigQuery
from support.data import cohort
from support.databases import canaries
from support.gateway import Gateway
from support.local import Site
from support.model import call, editor, say, terminal
from support.real import data_run, run_for_real
from support.records import session_file, sql
from support.routes import key_of
from support.signer import CLAIMS
from support.skills import NAME, put, skill
from support.study import write
from support.workbench import CANARY_KEY, snapshot, wait_until

SESSION = "/api/sessions/session-main"


@pytest.fixture
def gateway(heartwood):
    return Gateway(heartwood)


@pytest.fixture
def bigquery(fresh):
    with BigQuery() as server:
        server.sql(canaries("omop"))
        fresh.env |= server.environment(fresh.home)
        yield server


def test_every_route_does_its_job_and_answers_as_described(fresh, model, hub, bigquery):
    Site(fresh, model).runtime()
    hub.publish("lab/tiny", {"tiny.gguf": model_files.gguf()})
    gateway = Gateway(fresh)
    description = gateway.json("GET", "/api/openapi.json")
    validate(description)
    unused = {(method, path) for path, item in description["paths"].items() for method in item}

    def api(method, path, body=None, /, status=200, **query):
        response = gateway.request(method.upper(), path.format(id="a"), body, **query)
        assert response.status == status, response
        unused.discard((method, path))
        operation = description["paths"][path][method]
        described = operation["responses"].get(str(status), operation["responses"]["default"])
        media = response.headers.get("Content-Type")
        assert list(described.get("content", [None])) == [media]
        if media != "application/json":
            return response.text
        for value, content in [(response.json, described), (body, operation.get("requestBody"))]:
            if value is not None:
                schema = content["content"][media]["schema"]
                OAS31Validator({**schema, "components": description["components"]}).validate(value)
        return response.json

    def command(kind, **fields):
        return api("post", "/api/sessions/{id}/commands", {"command": {"kind": kind, **fields}})

    assert api("post", "/api/page-token")["token"]
    assert api("get", "/api/project")["standing"] == "new"
    assert api("get", "/api/sessions", status=409)["error"]["code"] == "HW-PROJECT-002"
    service = {"source": "custom", "base_url": model.url, "api": "chat-completions"}
    listed = api("post", "/api/project/models", {**service, "key": CANARY_KEY})
    assert [each["id"] for each in listed["models"]] == list(model.NAMES)
    assert snapshot(fresh.project) == {}
    choice = {"source": "custom", "id": "scripted", "base_url": model.url}
    project = api("post", "/api/project/setup", {"model": choice, "key": CANARY_KEY})
    assert project["protection"]["credential_boundary"] == "sandbox-isolated"
    api("post", "/api/project/validate")
    assert list(map(key_of, model.listings + model.requests)) == [CANARY_KEY] * 2
    host = {"kind": "host", "name": "example.org"}
    project = api("post", "/api/project/terms", {"change": "allow", "to": host})
    assert project["protection"]["permissions"] == [host]

    model.script(call(editor("create", "a.txt", file_text="A\n"), terminal("ls")), say("Made."))
    waiting = command("prompt", text="Make it.")
    assert waiting == api("get", "/api/sessions/{id}") == fresh.json("status", "--session-id", "a")
    assert command("allow", set=waiting["pending"]["id"])["answer"] == "Made."
    assert [entry["name"] for entry in api("get", "/api/files")["entries"]] == ["a.txt"]
    assert api("get", "/api/files/content", path="a.txt")["text"] == "A\n"
    assert api("get", "/api/sessions/{id}/changes") == fresh.json("changes", "--session-id", "a")
    command("undo", set=api("get", "/api/sessions/{id}/undo")["set"])
    assert not (fresh.project / "a.txt").exists()
    command("rename", name="First")
    (listed,) = api("get", "/api/sessions")["sessions"]
    assert (listed["name"], listed["opening"], listed["status"]) == ("First", "Make it.", "idle")
    replayed = fresh.json("replay", "--session-id", "a")["transcript"]
    assert api("get", "/api/sessions/{id}/transcript")["entries"] == replayed

    folder = {"from": "local", "path": put(fresh.project / NAME, skill()).name}
    shown = {"tree_sha256": api("post", "/api/skills/inspect", folder)["tree_sha256"]}
    api("post", "/api/skills/decline", shown)
    assert gateway.request("POST", "/api/skills/decline", {"tree_sha256": "a name"}).status >= 400
    assert api("post", "/api/skills/install", {"skill": folder, **shown})["is_installed"]
    assert api("get", "/api/skills") == api("post", "/api/skills/refresh", {})
    assert api("get", "/api/skills") == fresh.json("skills", "list")
    assert NAME not in str(api("post", "/api/skills/remove", {"name": NAME}))
    model.script(say("Sound."))
    specialist = api("get", "/api/specialists")["specialists"][0]["id"]
    assert command("consult", specialist=specialist, question="Well?")["answer"] == "Sound."

    model.script(call(terminal("echo 1 > b.txt")), say("Made."))
    command("allow", set=command("prompt", text="And another.")["pending"]["id"])
    assert len(api("get", "/api/why", path="b.txt")["steps"]) == 1
    assert api("post", "/api/reproduce", {"path": "b.txt"})["matches"]
    api("post", "/api/reproduce/stop", status=204)

    name = jobs.start(fresh, model, jobs.GATED)
    wait_until(lambda: "begun" in api("get", "/api/jobs/log", job=name)["text"])
    api("post", "/api/jobs/cancel", {"job": name})
    assert [jobs.wait_for_end(fresh)] == api("get", "/api/jobs")["jobs"]

    amber = repair.attempt(
        repair.plant_bug(fresh), model, error=repair.traceback("ValueError"), status=None
    )["id"]
    model.script(*repair.turns([repair.ADD_TEST], [repair.FIX]))
    ran = api("post", "/api/repairs/run", {"id": amber, "approve": True})
    assert ran["error"] is None
    seal = ran["proposal"]["seal"]
    assert api("get", "/api/repairs") == api("post", "/api/repairs/stop")
    api("post", "/api/repairs/apply", {"id": amber, "proposal_sha256": seal["proposal_sha256"]})
    assert (fresh.project / repair.SCRIPT).read_text() != repair.BUGGY
    assert api("post", "/api/repairs/discard", {"id": amber})["repairs"] == []
    # Signing in needs the engine, so it is in tests/live.
    assert api("post", "/api/project/sign-in", {}, status=400)["error"]["code"] == "HW-SETUP-003"

    (fresh.project / "person.csv").write_text(cohort())
    draft = api("post", "/api/data/inspect", {"name": "cohort", "path": "person.csv"})
    assert api("post", "/api/data/close", {"paths": ["."]})["sees"]["state"] == "guarded"
    groups = api("post", "/api/data/keep", {"folder": ".", "kind": "tables"})["held_groups"]
    assert [group["kind"] for group in groups if group["is_kept"]] == ["tables"]
    assert api("post", "/api/data/open", {"paths": ["."]})["held"] == []
    draft = api("post", "/api/data/revise", {"draft": draft["id"], "keep_levels": ["site"]})
    route = api("post", "/api/data/add", {"draft": draft["id"]})["route"]["route"]
    api("post", "/api/data/approve-route", {"route": "another"}, status=409)
    assert api("post", "/api/data/approve-route", {"route": route})["route"]["is_approved"]
    assert not api("post", "/api/data/revoke-route")["route"]["is_approved"]
    run = api("post", "/api/data/run", {"command": ["echo", "500"]})["id"]
    assert api("get", "/api/data") == api("post", "/api/data/stop") == fresh.json("data", "list")
    (output,) = api("get", "/api/data/review", run=run, rule="cms")["outputs"]
    wanted = {"run": run, "sha256": output["sha256"]}
    assert api("post", "/api/data/content", wanted)["base64"] == "NTAwCg=="
    assert api("post", "/api/data/release", wanted)["path"] == "released/printed.txt"
    assert api("post", "/api/data/rule", {"rule": "cms"})["rule"] == "cms"
    correction = {"table": 1, "column": 2, "row": 1, "role": "count"}
    (output,) = api("post", "/api/data/correct", wanted | {"correction": correction})["outputs"]
    assert output["verdict"] == "clear"
    several = {"run": run, "sha256": [output["sha256"]]}
    assert len(api("post", "/api/data/releases", several)["released"]) == 1
    (fresh.project / "released/printed.txt").unlink()
    api("post", "/api/data/restore", {})
    assert (fresh.project / "released/printed.txt").read_text() == "500\n"
    assert api("post", "/api/data/discard", {"run": run})["runs"] == []
    keep = "mkdir $HEARTWOOD_KEEP/a; [ ! -e held.txt ]"
    run_for_real(fresh, model, data_run("mkdir $HEARTWOOD_KEEP/a"))
    fresh.run("data", "close", write(fresh, "held.txt", ""))
    run = run_for_real(fresh, model, data_run(keep))["id"]
    api("post", "/api/data/restore-dataset", {"name": "a"})
    api("post", "/api/data/remove", {"name": "a"})
    assert api("post", "/api/data/decline", {})["id"] == run
    assert api("post", "/api/data/remove", {"name": "cohort"})["datasets"] == []
    assert "Make it." in api("get", "/api/data/sent", session="a", number=1)["body"]

    asked = {"source": "omop", "sql": "SELECT COUNT(*) AS n FROM member", "name": "people"}
    fresh.run("data", "add", "omop", bigquery.url, "--yes")
    assert api("post", "/api/data/check-query", asked)["tables"] == ["member"]
    assert api("post", "/api/data/query", asked)["ending"] == "returned 1 row"

    assert api("post", "/api/project/forget") == {"forgotten": True, "remaining": None}
    (chain,) = [c for c in api("get", "/api/audit/verify")["sessions"] if c["id"] == "a"]
    assert len(api("get", "/api/audit/export", session="a").splitlines()) == chain["records"]
    assert "The record is intact" in api("get", "/api/audit/report")
    fresh.run("signer", "init-local")
    made = api("post", "/api/audit/checkpoint", {"session": "a", "output": "../first", **CLAIMS})
    assert made["checkpoint"]["head"] == chain["head"]
    sql(session_file(fresh.state, "a"), "DELETE FROM journal WHERE sequence > 0")
    losses = api("get", "/api/audit/losses")
    api(
        "post",
        "/api/audit/losses",
        {"losses": [losses["losses"][0] | {"found_records": 2}]},
        status=409,
    )
    assert api("post", "/api/audit/losses", losses) == losses
    api("delete", "/api/sessions/{id}", status=204)
    assert "project.session_deleted" in api("get", "/api/audit/export")

    wanted = api("post", "/api/local/inspect", {"model": "lab/tiny"})["wanted"]
    api("post", "/api/local/task", {"kind": "download", "wanted": wanted})
    wait_until(lambda: api("get", "/api/local")["task"]["outcome"])
    assert api("post", "/api/local/cancel")["task"]["error"] is None
    assert api("get", "/api/local/models")["models"][-1]["is_downloaded"]
    assert api("post", "/api/local/plan", {})["runtime"] == "llama.cpp"
    api("post", "/api/local/start", {})
    wait_until(lambda: api("get", "/api/local")["runtime"]["stage"] == "ready")
    assert api("post", "/api/local/stop")["runtime"]["stage"] == "stopped"
    assert api("post", "/api/project/stop", {}) == {"stopped": True, "took_over": False}
    assert unused == set()
    stored = b"".join(filter(None, snapshot(fresh.root).values()))
    ended = gateway.stop()
    assert CANARY_KEY not in stored.decode(errors="replace") + ended.stdout + ended.stderr


def test_a_command_sent_again_under_its_id_takes_effect_once(gateway, model):
    model.script(say("Once."))
    order = {"id": "retry-1", "wait": False, "command": {"kind": "prompt", "text": "Hello."}}
    for _ in range(2):
        assert gateway.request("POST", f"{SESSION}/commands", order).status == 204
    wait_until(lambda: gateway.json("GET", SESSION)["answer"])
    assert len(model.requests) == 1
    order["command"]["text"] = "Another."
    gateway.refused(409, "HW-SESSION-003", "POST", f"{SESSION}/commands", order)


def test_bad_input_gets_a_code_and_a_next_step(gateway, heartwood):
    commands = f"{SESSION}/commands"
    (heartwood.project / "away").symlink_to(heartwood.home)
    for refusal, method, path, body, query in [
        ((400, "HW-INGRESS-003"), "POST", commands, "{", {}),
        ((400, "HW-INGRESS-003"), "POST", commands, {"command": {"kind": "explode"}}, {}),
        (
            (400, "HW-INGRESS-003"),
            "POST",
            commands,
            {"command": {"kind": "resume"}, "actor": 0},
            {},
        ),
        ((400, "HW-INGRESS-003"), "GET", f"{SESSION}/transcript", None, {"before": "-1"}),
        ((400, "HW-INGRESS-003"), "POST", "/api/project/setup", {"key": "sk-alone"}, {}),
        (
            (400, "HW-SESSION-001"),
            "POST",
            commands,
            {"command": {"kind": "prompt", "text": " "}},
            {},
        ),
        ((400, "HW-SESSION-001"), "GET", "/api/sessions/-x", None, {}),
        ((409, "HW-AGENT-005"), "POST", commands, {"command": {"kind": "allow"}}, {}),
        ((400, "HW-INGRESS-003"), "GET", "/api/sessions", None, {"projcet": "other"}),
        ((404, "HW-SESSION-002"), "DELETE", "/api/sessions/none", None, {}),
        ((404, "HW-GATEWAY-002"), "GET", "/api/nothing", None, {}),
        ((405, "HW-GATEWAY-002"), "PUT", SESSION, None, {}),
        ((403, "HW-WORKSPACE-001"), "GET", "/api/files", None, {"path": "../home"}),
        ((403, "HW-WORKSPACE-001"), "GET", "/api/files", None, {"path": "away"}),
        (
            (403, "HW-WORKSPACE-002"),
            "GET",
            "/api/files/content",
            None,
            {"path": ".heartwood/config.toml"},
        ),
        ((403, "HW-WORKSPACE-001"), "GET", "/api/project", None, {"project": "../home"}),
        ((403, "HW-WORKSPACE-001"), "GET", "/api/project", None, {"project": "/etc"}),
        ((400, "HW-PROJECT-003"), "GET", "/api/files", None, {"project": "away"}),
        ((404, "HW-WORKSPACE-003"), "GET", "/api/project", None, {"project": "none"}),
        ((400, "HW-SESSION-001"), "POST", "/ui/folders", {"name": "../x"}, {}),
    ]:
        gateway.refused(*refusal, method, path, body, **query)
    assert gateway.json("GET", "/api/sessions") == {"sessions": []}


def test_the_pages_of_a_transcript_add_up_to_its_replay(gateway, heartwood, model):
    for _ in range(15):
        model.script(call(terminal("true"), terminal("false")), say("Done."))
        gateway.command("prompt", text="Go.")
        gateway.command("allow")
    pages = [gateway.json("GET", f"{SESSION}/transcript")]
    while (before := pages[0]["earlier"]) is not None:
        pages.insert(0, gateway.json("GET", f"{SESSION}/transcript", before=before))
    assert len(pages) > 1
    entries = [entry for page in pages for entry in page["entries"]]
    assert entries == heartwood.json("replay")["transcript"]


def test_an_altered_record_is_neither_shown_nor_exported(gateway, heartwood, model):
    model.script(say("Twelve patients."))
    heartwood.ask()
    heartwood.run("stop")
    file = heartwood.state / "sessions/session-main/session.sqlite3"
    with closing(sqlite3.connect(file)) as store, store:
        store.execute("UPDATE journal SET event = replace(event, 'Twelve', 'Eleven')")
    gateway.refused(422, "HW-AUDIT-001", "GET", f"{SESSION}/transcript")
    for path in ("/api/audit/verify", "/api/audit/export"):
        gateway.refused(422, "HW-AUDIT-001", "GET", path, session="session-main")
    (listed,) = gateway.json("GET", "/api/sessions")["sessions"]
    assert listed["error"]["code"] == "HW-AUDIT-001"


def test_the_record_tells_the_browser_from_the_terminal(gateway, heartwood, model):
    model.script(say("One."), say("Two."))
    gateway.command("prompt", text="From the page.")
    heartwood.ask("From the terminal.")
    lines = gateway.request("GET", "/api/audit/export", session="session-main").text.splitlines()
    actors = [json.loads(line)["payload"].get("actor") for line in lines]
    assert [actor["interface"] for actor in actors if actor] == ["web", "terminal"]


@pytest.mark.parametrize(
    ("env", "platform"),
    [
        ({}, "generic"),
        ({"GOOGLE_PROJECT": "p"}, "terra"),
        ({"SLURM_CLUSTER_NAME": "carina"}, "carina"),
    ],
)
def test_the_platform_is_detected(fresh, env, platform):
    assert Gateway(fresh, env=env).json("GET", "/api/project")["platform"] == platform
    assert fresh.json("doctor", env=env, status=None)["platform"] == platform
    fresh.refused("HW-PROJECT-009", "gateway", "serve", env={"HEARTWOOD_PLATFORM": "tera"})
