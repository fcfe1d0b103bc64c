"""Which folders can be a project, what is written there, and whose state is trusted."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import CHECKOUT
from support.model import ScriptedModel, call, editor, say, terminal
from support.records import events, project_file
from support.workbench import CANARY_KEY, KEY_VARIABLE, NOBODY, snapshot, states

PYTHON_SETTINGS = CHECKOUT / "tests/fixtures/python-heartwood-config.toml"
FOLDERS = {"sessions", "models", "skills", "audit", "runtime", "logs", "cache"}
CONFIRM = ("setup", "--non-interactive", "--yes")
UNCONFIRMING_COMMANDS = [
    "",
    "--prompt Hello",
    "setup",
    "setup --non-interactive --model-id m --base-url http://127.0.0.1:9/v1",
    "allow",
    "reject",
    "pause",
    "resume",
    "status",
    "replay",
    "files list",
    "sessions list",
    "sessions rename Name",
    "sessions delete --yes",
    "audit verify",
    "audit export",
    "doctor",
    "stop",
    "stop --take-over",
]


def run_every_command(workbench, **options):
    for command in UNCONFIRMING_COMMANDS:
        result = workbench.run(*command.split(), status=None, **options)
        assert result.status in (0, 64), (command, result)


def git(workbench, folder, *arguments):
    identity = ["-c", "user.name=Researcher", "-c", "user.email=researcher@example.org"]
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=workbench.env, text=True)


def made(folder):
    folder.mkdir(parents=True)
    return folder


def test_the_project_is_exactly_the_folder_even_inside_a_git_repository(fresh, model):
    git(fresh, fresh.project, "init", "--quiet")
    (fresh.project / "above.txt").write_text("above")
    inner = made(fresh.project / "analysis")
    (inner / "here.txt").write_text("here")
    fresh.setup(model.url, cwd=inner)

    assert (inner / ".heartwood").is_dir()
    assert not fresh.state.exists()
    assert fresh.json("files", "show", "here.txt", cwd=inner)["text"] == "here"
    fresh.refused("HW-WORKSPACE-001", "files", "show", "../above.txt", cwd=inner)


@pytest.mark.parametrize("through_link", [False, True], ids=["direct", "linked"])
@pytest.mark.parametrize("name", ["people/me", "people", "job-tmp"])
def test_a_home_its_parent_and_the_temporary_folder_are_refused(fresh, name, through_link):
    places = {"HOME": made(fresh.root / "people/me"), "TMPDIR": made(fresh.root / "job-tmp")}
    folder = fresh.root / name
    if through_link:
        (fresh.root / "link").symlink_to(folder)
        folder = fresh.root / "link"
    env = {variable: str(path) for variable, path in {**places, "PWD": folder}.items()}
    before = snapshot(fresh.root)

    fresh.refused("HW-PROJECT-003", *CONFIRM, cwd=folder, env=env)
    assert snapshot(fresh.root) == before
    fresh.run(*CONFIRM, cwd=made(folder / "narrow"), env=env)


def test_a_home_that_is_named_by_a_link_is_refused(fresh):
    (fresh.root / "link").symlink_to(fresh.project)
    fresh.refused("HW-PROJECT-003", *CONFIRM, env={"HOME": str(fresh.root / "link")})
    fresh.run(*CONFIRM)


@pytest.mark.parametrize("name", ["/", "/home", "/etc", "/usr", "/tmp"])
def test_a_system_folder_is_refused_directly_and_through_a_link(fresh, name):
    # `status` cannot make a project, so a broken guard leaves nothing behind.
    (fresh.root / "link").symlink_to(name)
    for folder in (name, fresh.root / "link"):
        fresh.refused("HW-PROJECT-003", "status", cwd=folder, env={"PWD": str(folder)})
    assert not Path(name, ".heartwood").exists()
    fresh.refused("HW-PROJECT-002", "status")


def test_a_project_inside_another_is_refused_and_one_beside_it_is_not(heartwood):
    inner = made(heartwood.project / "a/b")
    error = heartwood.refused("HW-PROJECT-004", *CONFIRM, cwd=inner)
    assert str(heartwood.project) in error["message"]
    assert snapshot(inner) == {}
    heartwood.run(*CONFIRM, cwd=made(heartwood.root / "study-2"))


@pytest.mark.parametrize("confirmed", [True, False], ids=["confirmed", "cloned"])
def test_a_project_around_another_is_refused(fresh, confirmed):
    inner = made(fresh.project / "a/b")
    if confirmed:
        fresh.run(*CONFIRM, cwd=inner)
    else:
        made(inner / ".heartwood")
    assert str(inner) in fresh.refused("HW-PROJECT-004", *CONFIRM)["message"]
    assert not fresh.state.exists()
    fresh.run(*CONFIRM, cwd=made(fresh.project / "a/c"))


def test_temporary_storage_is_accepted_with_a_warning(fresh):
    result = fresh.run("--json", *CONFIRM, env={"TMPDIR": str(fresh.root)})
    (warning,) = result.json["warnings"]
    assert "temporary storage, which is not durable" in warning
    assert "not durable" in result.stderr


def test_durable_storage_draws_no_warning(fresh):
    folder = Path(__file__).resolve().parent
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", folder], text=True).strip()
    if kind in ("tmpfs", "overlayfs") or any(w in str(folder) for w in ("/tmp/", "scratch")):
        pytest.skip("the checkout is not on durable storage")
    warns = {
        place: "not durable" in fresh.run("doctor", cwd=place).stdout
        for place in (folder, fresh.project)
    }
    assert warns == {folder: False, fresh.project: True}


def test_no_command_writes_anything_before_confirmation(fresh):
    before = snapshot(fresh.root)
    run_every_command(fresh)
    assert snapshot(fresh.root) == before


@pytest.mark.parametrize(
    ("last_answer", "status"), [("n\n", 64), ("", 64), ("y\n", 0)], ids=["no", "gone", "yes"]
)
def test_the_guided_setup_writes_only_after_its_last_yes(fresh, model, last_answer, status):
    fresh.run("setup", typed=f"y\n{model.url}\nscripted\n{last_answer}", status=status)
    assert bool(snapshot(fresh.project)) == bool(snapshot(fresh.home)) == (status == 0)


def test_the_state_has_its_layout_and_is_private_whatever_the_umask(fresh, model):
    model.script(call(terminal("true")), say("Done."))
    fresh.setup(model.url, umask=0)
    for command in (["--prompt", "Go."], ["allow"], ["audit", "export"]):
        fresh.run(*command, umask=0)

    assert os.listdir(fresh.project) == [".heartwood"]
    assert set(os.listdir(fresh.state)) == FOLDERS | {"config.toml", ".gitignore"}
    paths = [fresh.state, *fresh.state.rglob("*"), *fresh.home.rglob("*")]
    modes = {path: path.stat().st_mode & 0o777 for path in paths}
    assert modes == {path: 0o700 if path.is_dir() else 0o600 for path in paths}


def test_git_sees_the_results_and_none_of_the_state(heartwood, model):
    git(heartwood, heartwood.project, "init", "--quiet")
    model.script(call(terminal("touch result.csv")), say("Done."))
    heartwood.ask()
    heartwood.run("allow")
    git(heartwood, heartwood.project, "add", "--all")
    assert git(heartwood, heartwood.project, "ls-files") == "result.csv\n"


@pytest.mark.parametrize(
    "part",
    [
        "",
        "config.toml",
        "logs",
        "runtime",
        "sessions",
        "sessions/session-main",
        "sessions/session-main/session.sqlite3",
    ],
)
def test_a_link_in_place_of_the_state_or_a_part_of_it_is_refused(heartwood, model, part):
    model.script(say("One."), say("Two."))
    heartwood.ask()
    heartwood.run("stop")
    path, outside = heartwood.state / part, made(heartwood.root / "outside")
    path.rename(outside / "moved")
    path.symlink_to(outside / "moved")
    before = snapshot(outside)

    assert str(path) in heartwood.refused("HW-PROJECT-005", "--prompt", "Go.")["message"]
    assert snapshot(outside) == before
    path.unlink()
    (outside / "moved").rename(path)
    assert heartwood.ask()["answer"] == "Two."


def test_a_dangling_link_for_the_state_is_not_followed_by_setup(fresh):
    fresh.state.symlink_to(fresh.root / "outside")
    fresh.refused("HW-PROJECT-005", *CONFIRM)
    assert not (fresh.root / "outside").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_state_is_refused(heartwood):
    heartwood.run("stop")
    os.chown(heartwood.state, NOBODY, NOBODY)
    for command in (["status"], ["replay"], CONFIRM):
        assert "another user" in heartwood.refused("HW-PROJECT-005", *command)["message"]
    os.chown(heartwood.state, 0, 0)
    heartwood.run("status")


def copied(workbench):
    return shutil.copytree(workbench.project, workbench.root / "arrived")


def moved(workbench):
    workbench.run("stop")
    return workbench.project.rename(workbench.root / "arrived")


def cloned(workbench):
    for command in ("init -q", "add --force .", "commit -qm Study", "clone -q . ../arrived"):
        git(workbench, workbench.project, *command.split())
    return workbench.root / "arrived"


@pytest.mark.parametrize("arrive", [copied, moved, cloned])
def test_state_from_elsewhere_reaches_no_model_until_it_is_confirmed(heartwood, model, arrive):
    here = {"cwd": arrive(heartwood), "env": {KEY_VARIABLE: CANARY_KEY}}
    before = snapshot(heartwood.root)
    assert model.url in heartwood.refused("HW-PROJECT-006", "--prompt", "Go.", **here)["message"]
    run_every_command(heartwood, **here)
    assert model.url in heartwood.run("setup", typed="y\nn\n", status=64, **here).stdout
    assert model.requests == []
    assert snapshot(heartwood.root) == before

    heartwood.run("setup", typed="y\ny\n", **here)
    model.script(say("Here."))
    assert heartwood.ask(**here)["answer"] == "Here."
    assert (here["cwd"] / ".heartwood").stat().st_mode & 0o777 == 0o700


def test_confirming_cloned_state_hides_it_from_git_whatever_came_with_it(heartwood):
    (heartwood.state / ".gitignore").write_text("# Nothing is ignored.\n")
    clone = cloned(heartwood)
    heartwood.run(*CONFIRM, cwd=clone)
    (clone / ".heartwood/sessions/private").touch()
    assert git(heartwood, clone, "ls-files", "--others", "--exclude-standard") == ""


def test_other_state_put_where_a_confirmed_project_was_is_not_trusted(heartwood, model):
    other = made(heartwood.root / "other")
    heartwood.setup(model.url, cwd=other)
    for folder in (heartwood.project, other):
        heartwood.run("stop", cwd=folder)
    shutil.rmtree(heartwood.state)
    (other / ".heartwood").rename(heartwood.state)
    heartwood.refused("HW-PROJECT-006", "status")


def test_an_endpoint_edited_by_hand_needs_confirming_and_a_model_name_does_not(heartwood, model):
    settings, other = heartwood.state / "config.toml", ScriptedModel()
    model.script(say("First."))
    other.script(say("Second."))
    settings.write_text(settings.read_text().replace("scripted", "renamed"))
    heartwood.ask()
    assert model.requests[0].body["model"] == "renamed"

    settings.write_text(settings.read_text().replace(model.url, other.url))
    assert other.url in heartwood.refused("HW-PROJECT-006", "--prompt", "Go.")["message"]
    assert other.requests == []
    heartwood.run(*CONFIRM)
    assert heartwood.ask()["answer"] == "Second."
    other.close()


def test_a_review_is_withdrawn_in_a_copy_and_stays_in_the_original(heartwood, model):
    model.script(call(terminal("touch ran")), say("Done."))
    heartwood.ask()
    copy = copied(heartwood)
    heartwood.run(*CONFIRM, cwd=copy)

    view = heartwood.json("status", cwd=copy)
    assert (view["pending"], view["error"]["code"]) == (None, "HW-AGENT-007")
    heartwood.refused("HW-AGENT-005", "allow", cwd=copy)
    assert states(heartwood.json("allow")) == ["succeeded"]
    assert [(folder / "ran").exists() for folder in (heartwood.project, copy)] == [True, False]


@pytest.mark.parametrize(
    "name",
    ["my study (2024) 'final'", "Études cliniques/患者", "why?%20#1", "/".join(["d" * 80] * 3)],
    ids=["spaces", "accents", "url-characters", "long"],
)
def test_any_path_can_hold_a_project(fresh, model, name):
    folder = made(fresh.project / name)
    model.script(call(editor("create", "a.txt", file_text="a"), terminal("pwd > b")), say("Done."))
    fresh.setup(model.url, cwd=folder)
    fresh.ask(cwd=folder)
    assert states(fresh.json("allow", cwd=folder)) == ["succeeded", "succeeded"]
    assert (folder / "b").read_text() == f"{folder}\n"
    assert fresh.json("audit", "verify", cwd=folder)["valid"]


@pytest.mark.unprivileged
def test_a_read_only_folder_is_refused_and_nothing_is_left_in_the_home(fresh):
    fresh.project.chmod(0o555)
    assert str(fresh.project) in fresh.refused("HW-PROJECT-001", *CONFIRM, status=1)["message"]
    assert snapshot(fresh.project) == snapshot(fresh.home) == {}
    fresh.project.chmod(0o755)
    fresh.run(*CONFIRM)


@pytest.fixture
def python_state(fresh, model):
    """The Python Heartwood's state, with the scripted model as its choice."""
    settings = PYTHON_SETTINGS.read_text().replace("http://127.0.0.1:18765/v1", model.url)
    (made(fresh.state / "sessions/session-main") / "events.jsonl").write_text("{}\n")
    (fresh.state / "config.toml").write_text(settings)
    return snapshot(fresh.state)


def test_the_python_heartwoods_state_is_recognised_and_no_command_touches_it(fresh, python_state):
    before = snapshot(fresh.root)
    for command in (["--prompt", "Go."], ["status"], ["replay"], ["doctor"]):
        fresh.refused("HW-PROJECT-007", *command)
    run_every_command(fresh)
    assert ".heartwood-python" in fresh.run("setup", typed="y\nn\n", status=64).stdout
    assert snapshot(fresh.root) == before


@pytest.mark.parametrize("command", [CONFIRM, ["setup"]], ids=["flags", "guided"])
def test_setup_keeps_the_python_state_aside_and_carries_its_model_over(
    fresh, model, python_state, command
):
    assert ".heartwood-python" in fresh.run(*command, typed="y\ny\n").stdout
    model.script(say("Carried."))
    assert fresh.ask()["answer"] == "Carried."
    assert model.requests[0].body["model"] == "mock-model"
    assert snapshot(fresh.project / ".heartwood-python") == python_state
    assert len(events(project_file(fresh.state), "confirmed")) == 1


def test_python_state_that_was_kept_aside_earlier_is_not_replaced(fresh, python_state):
    earlier = made(fresh.project / ".heartwood-python")
    aside = Path(fresh.json(*CONFIRM)["python_state"])
    assert (snapshot(earlier), snapshot(aside)) == ({}, python_state)
