"""The main job with a real model: SmolLM3-3B behind llama-server, as a `custom` route."""

import csv
import json
import subprocess
import sys
import urllib.request

from support.model import say
from support.workbench import KEY_VARIABLE, states

TASK = (
    "With grep, count the lines of data/condition_occurrence.csv that contain 201826, and redirect "
    "the count to count.txt."
)
# A model this small sometimes prints the count and claims to have saved it.
NUDGE = "There is no count.txt. Run the command again with its output redirected to count.txt."
STEPS = 6
PATIENCE = 1800


def make_example(folder):
    subprocess.run([sys.executable, "-m", "heartwood.example", folder], check=True)


def test_a_reviewed_action_of_a_real_model_writes_the_right_count(fresh, llama_server):
    make_example(fresh.project)
    with (fresh.project / "data/condition_occurrence.csv").open() as table:
        diagnoses = sum("201826" in ",".join(row) for row in csv.reader(table))
    fresh.env[KEY_VARIABLE] = llama_server.api_key
    fresh.setup(llama_server.base_url, model_id=llama_server.model_id)
    result = fresh.project / "count.txt"

    view = fresh.ask(TASK, timeout=PATIENCE)
    assert view["status"] == "waiting-for-review", view
    assert not result.exists()
    for _ in range(STEPS):
        if view["status"] == "waiting-for-review":
            view = fresh.json("allow", view["pending"]["id"], timeout=PATIENCE)
        elif not result.exists():
            view = fresh.ask(NUDGE, timeout=PATIENCE)
    print(fresh.run("replay").stdout)

    assert result.read_text().split() == [str(diagnoses)]
    assert "succeeded" in states(view)
    assert view["status"] == "idle"
    assert fresh.json("audit", "verify")["valid"]


def test_the_prompt_and_tool_schemas_are_under_1500_tokens(fresh, model, llama_server):
    make_example(fresh.project)
    fresh.setup(model.url)
    model.script(say("Hello."))
    fresh.ask("Hello.")
    sent = model.requests[0].body

    def post(operation, body):
        url = llama_server.base_url.removesuffix("v1") + operation
        headers = {"Authorization": f"Bearer {llama_server.api_key}"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    prompt = post("apply-template", {"messages": sent["messages"], "tools": sent["tools"]})[
        "prompt"
    ]
    tokens = len(post("tokenize", {"content": prompt})["tokens"])
    print(f"\nThe first request is {tokens} tokens.")
    assert "str_replace" in prompt
    assert tokens < 1500
