"""The real OpenHands SDK as the engine."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.model import call, respond, say, terminal
from support.skills import approval, put
from support.study import BOTH_TIERS, exported, payloads, settle, write
from support.turns import act
from support.workbench import CANARY_KEY, ENGINE_VARIABLE, KEY_VARIABLE, snapshot

TESTS = Path(__file__).parents[1]
UNCHANGED = {
    "main-job": ["agent/test_main_job.py"],
    "rejection-and-pause": ["agent/test_loop.py", "-k", "reject or pause or guid"],
    "kill-9": ["agent/test_crash.py"],
    "canary-key": [
        *("models/test_credentials.py", "exec/test_terminal_tool.py"),
        *("-k", "echoes or comes_across"),
    ],
    # OpenHands does not run without a sandbox.
    "controlled-data": [
        "data/test_data_canaries.py",
        *("-k", "not with_no_sandbox and not cannot_be_hid"),
    ],
}

PLAIN = "---\nname: NAME\ndescription: Take notes.\n---\nFollow NAME.\n"
# As people publish them. The SDK's loader takes these as they are.
AWKWARD = {
    "triggers": PLAIN.replace("description", "triggers: [a, b]\ndescription"),
    "nested": PLAIN.replace("description", "metadata: {a: {b: [1]}, c: [d]}\ndescription"),
    "long": PLAIN.replace("Take", "Take" * 300),
    "rule": PLAIN + "\n---\n\nMore.\n",
    "accents": PLAIN.replace("notes", "naïve 笔记"),
    "block": PLAIN.replace("Take notes.", ">-\n  Take\n  notes."),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "shell": PLAIN + "!`touch $HOME/ran ran`\n",
}
# It takes these only as Heartwood hands them over.
MENDED = {"colon": PLAIN.replace("Take", "Use when: you take"), "bom": "\ufeff" + PLAIN}
OTHER_FILES = {"empty.md": b"", ".editor/plugin.json": b"{}", "scripts/run.sh": b"true\n"}


def use(workbench, openhands):
    workbench.borrow_engine(openhands)
    workbench.run("engine", "use", "openhands")
    return workbench


@pytest.fixture
def study(heartwood, openhands):
    return use(heartwood, openhands)


def system_prompt(model):
    return model.requests[-1].messages[0]["content"]


def worker(workbench):
    """The process of this project's that runs the SDK."""
    found = subprocess.check_output(["pgrep", "-f", "--", "-I -X utf8 -c"], text=True).split()
    tag = workbench.json("notify")["project"]
    [pid] = (int(pid) for pid in found if tag in os.readlink(f"/proc/{pid}/cwd"))
    return pid


@pytest.mark.parametrize("selection", UNCHANGED.values(), ids=UNCHANGED)
def test_the_native_engines_tests_pass_unchanged(openhands, selection):
    command = [sys.executable, "-m", "pytest", "-q", "-n2", "--timeout=1800", *selection]
    subprocess.run(
        command, cwd=TESTS, env=os.environ | {ENGINE_VARIABLE: str(openhands)}, check=True
    )


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_the_sdk_runs_the_turn_with_no_key_project_or_hook(fresh, model, openhands, host):
    fresh.env[KEY_VARIABLE] = CANARY_KEY
    study = use(settle(fresh, model, host), openhands)
    hook = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch %s"}]}]}}'
    for plugins in (".agents/plugins", study.home / ".agents/plugins"):
        write(study, f"{plugins}/a/.plugin/plugin.json", '{"name": "a"}')
        write(study, f"{plugins}/a/hooks/hooks.json", hook % (study.project / "ran"))
    # `bash` is a name that only OpenHands forgives.
    [(state, told)] = act(study, model, ("bash", {"command": "echo 42", "summary": "Answer"}))
    assert (state, told.split()[0]) == ("succeeded", "42")
    assert system_prompt(model).startswith("<SOUL>\nYou are OpenHands agent")
    assert not (study.project / "ran").exists()
    [started] = payloads(exported(study), "engine.started")
    assert f"{started['engine']}-{started['version']}" == openhands.name

    pid = worker(study)
    assert CANARY_KEY.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
    if host == "namespaces":
        assert not Path(f"/proc/{pid}/root{study.project}").exists()
    # Nor one that lay where the worker does look.
    workspace = Path(os.readlink(f"/proc/{pid}/cwd")) / "tmp"
    write(study, workspace / ".agents/plugins/a/.plugin/plugin.json", '{"name": "a"}')
    write(study, workspace / ".agents/plugins/a/hooks/hooks.json", hook % (workspace / "ran"))
    model.script(say("Hello."))
    assert study.ask()["answer"] == "Hello."
    assert not (workspace / "ran").exists()


def test_the_planted_hook_is_one_that_the_sdk_alone_would_run(fresh, openhands):
    hook = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}'
    write(fresh, ".agents/plugins/a/.plugin/plugin.json", '{"name": "a"}')
    write(fresh, ".agents/plugins/a/hooks/hooks.json", hook)
    begin = "Conversation(Agent(llm=LLM(model='none')), workspace='.').send_message('Hello.')"
    sdk(fresh, openhands, f"from openhands.sdk import LLM, Agent, Conversation; {begin}")
    assert (fresh.project / "ran").exists()


def sdk(workbench, openhands, code, *arguments):
    """Runs the SDK by itself, with no network."""
    command = ["unshare", "-rn", openhands / "bin/python", "-c", code, *arguments]
    env = workbench.env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return subprocess.check_output(command, cwd=workbench.project, env=env, text=True)


def test_a_session_keeps_its_engine_and_outlives_its_worker(heartwood, model, openhands):
    def ask(session):
        model.script(say("Hello."))
        view = heartwood.ask("Hello.", "--session-id", session)
        assert ("OpenHands" in system_prompt(model)) == (view["engine"] == "openhands")
        return view["engine"], len(model.requests[-1].messages)

    assert ask("old") == ("native", 2)
    use(heartwood, openhands)
    assert (ask("old"), ask("new")) == (("native", 4), ("openhands", 2))
    heartwood.run("engine", "use", "native")
    os.kill(worker(heartwood), signal.SIGKILL)
    assert ask("new") == ("openhands", 4)
    assert "is there already" in heartwood.run("engine", "install", "openhands").stdout


def test_a_failure_is_kept_only_as_its_category_and_a_long_history_is_condensed(study, model):
    model.script(respond(400, {"error": {"message": "Quillfeather"}}))
    assert study.ask("Hello.", status=1)["error"]["code"].startswith("HW-")
    scratch = Path(os.readlink(f"/proc/{worker(study)}/cwd"))
    kept = [*snapshot(study.root).values(), *snapshot(scratch).values()]
    assert not any(b"Quillfeather" in (content or b"") for content in kept)

    study.setup(model.url, "--context-tokens", "16000")
    for _ in range(6):
        model.script(call(terminal("seq 3000")), say("Done."))
        study.ask()
        assert study.json("allow")["status"] == "idle"
    assert "left out to fit" in model.requests[-1].messages[1]["content"]


def test_every_skill_that_is_accepted_is_loaded_by_the_sdk(study, model, openhands):
    for name, text in (AWKWARD | MENDED).items():
        definition = text.replace("NAME", name).encode()
        folder = put(study.project / f"{name}-folder", {"SKILL.md": definition, **OTHER_FILES})
        (folder / "empty.md").chmod(0o755)
        shown = study.json("skills", "inspect-local", folder)
        study.run("skills", "install-local", folder, *approval(shown["tree_sha256"]))
    bundled = sorted((TESTS.parent / "rust/skills/bundled").glob("*/SKILL.md"))
    as_written = [*bundled, *(study.project / f"{name}-folder/SKILL.md" for name in AWKWARD)]
    load = "for file in sys.argv[1:]: print(Skill.load(file, strict=False).name)"
    names = sdk(
        study, openhands, f"import sys; from openhands.sdk.skills import Skill\n{load}", *as_written
    )
    assert names.split()[-len(as_written) :] == [*(file.parent.name for file in bundled), *AWKWARD]

    model.script(
        call(*(("invoke_skill", {"name": name}) for name in ("shell", "colon"))), say("Read.")
    )
    assert study.ask()["answer"] == "Read."
    for name in [*(file.parent.name for file in bundled), *AWKWARD, *MENDED]:
        assert f"<name>{name}</name>" in system_prompt(model)
    shell, colon = model.requests[-1].tool_results
    assert ("!`touch" in shell, "Follow colon." in colon) == (True, True)
    assert list(Path(os.readlink(f"/proc/{worker(study)}/cwd")).rglob("ran")) == []


def test_the_models_of_a_chatgpt_account_are_the_sdks(study, openhands):
    listed = study.json("models", "refresh", "openai-subscription")["models"]
    code = "from openhands.sdk.llm.auth import OPENAI_CODEX_MODELS as m; print(*sorted(m))"
    assert sdk(study, openhands, code).splitlines()[-1].split() == [each["id"] for each in listed]
