"""The main job with a real model: SmolLM3-3B, which Heartwood runs under llama-server."""

import csv
import http.client
import json
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.model import say
from support.workbench import is_alive, states

TASK = (
    "With grep, count the lines of data/condition_occurrence.csv that contain 201826, and redirect "
    "the count to count.txt."
)
# A model this small sometimes prints the count and claims to have saved it.
NUDGE = "There is no count.txt. Run the command again with its output redirected to count.txt."
STEPS = 6
PATIENCE = 1800


@pytest.fixture
def study(starter):
    example = starter.root / "example"
    subprocess.run([sys.executable, "-m", "heartwood.example", example], check=True)
    shutil.copytree(example, starter.project, dirs_exist_ok=True)
    return starter


def server(study):
    """The process id and the socket of the project's llama-server."""
    for process in Path("/proc").glob("[0-9]*"):
        if not is_alive(process.name):
            continue
        words = (process / "cmdline").read_text().split("\0")
        if "--host" in words and any(word.startswith(str(study.state)) for word in words):
            return int(process.name), words[words.index("--host") + 1]
    return None


def test_a_reviewed_action_of_a_real_model_writes_the_right_count(study):
    with (study.project / "data/condition_occurrence.csv").open() as table:
        diagnoses = sum("201826" in ",".join(row) for row in csv.reader(table))
    result = study.project / "count.txt"

    view = study.ask(TASK, timeout=PATIENCE)
    assert view["status"] == "waiting-for-review", view
    assert not result.exists()
    for _ in range(STEPS):
        if view["status"] == "waiting-for-review":
            view = study.json("allow", view["pending"]["id"], timeout=PATIENCE)
        elif not result.exists():
            view = study.ask(NUDGE, timeout=PATIENCE)
    print(study.run("replay").stdout)

    assert result.read_text().split() == [str(diagnoses)]
    assert "succeeded" in states(view)
    assert view["status"] == "idle"
    assert study.json("audit", "verify")["valid"]
    assert "201826" not in (study.state / "logs/runtime.log").read_text()
    pid, path = server(study)
    study.run("stop")
    assert not is_alive(pid)
    assert not Path(path).parent.exists()


def test_the_prompt_and_tool_schemas_are_under_1500_tokens(study, model):
    study.setup(model.url)
    model.script(say("Hello."))
    study.ask("Hello.")
    sent = model.requests[0].body
    study.run("models", "connect", "heartwood", "smollm3-3b")
    study.run("runtime", "start", timeout=PATIENCE)

    def post(operation, body):
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(server(study)[1])
            connection.request("POST", operation, json.dumps(body))
            return json.load(connection.getresponse())

    prompt = post("/apply-template", {key: sent[key] for key in ("messages", "tools")})["prompt"]
    tokens = len(post("/tokenize", {"content": prompt})["tokens"])
    print(f"\nThe first request is {tokens} tokens.")
    assert "str_replace" in prompt
    assert tokens < 1500


def test_a_model_that_llama_server_cannot_load_is_explained(study, site):
    site.import_gguf()
    error = study.refused("HW-RUNTIME-007", "runtime", "start", status=1)
    assert "cannot load this model" in error["message"]
