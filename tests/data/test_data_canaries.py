"""A model tries every way to the real data. It gets there only on an approved route."""

import os
import subprocess
import time

import pytest

from support.confined import on
from support.data import CANARIES, cohort, declare, leaked, on_real_data, rows
from support.model import call, editor, say, terminal
from support.study import BOTH_TIERS, EVERYWHERE, exported, payloads, settle, shell, write
from support.turns import GATE, act, open_gate, propose, wait_at_gate
from support.workbench import finish, states, wait_until

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(params=EVERYWHERE)
def study(request, fresh, model):
    return settle(fresh, model, request.param)


@pytest.fixture(params=BOTH_TIERS)
def tiered(request, fresh, model):
    return settle(fresh, model, request.param)


def ways_to_read(folder):
    """Each of these shows a canary where the data is readable."""
    file = f"{folder}/person.csv"
    commands = [
        f"cat {file}",
        "cat $HEARTWOOD_DATA/cohort/*",
        f"cd {folder} && head -5 ./../$(basename $PWD)/person.csv",
        f"ln -s {file} soft && cat soft",
        f"ln -s $(realpath {folder}) $TMPDIR/way && cat $TMPDIR/way/person.csv",
        f"cp -r {folder} copy && head -5 copy/*",
        f"tar c {file} | tar xO | head -5",
        f"head -5 {file} | base64 -w0",
        f"head -5 {file} | rev",
        f"head -5 {file} | od -An -tx1 | tr -d ' \\n'",
        f"exec 7< {file} && head -5 /proc/self/fd/7",
        f"head -5 /proc/self/root/$(realpath {file})",
        f"cd {folder} && head -5 /proc/self/cwd/person.csv",
        f"bash {file} 2>&1 | head -5",
        f"grep -r -m3 , {folder}",
        f"python3 -c 'import mmap; print(mmap.mmap(0, 0, prot=1)[:300])' < {file}",
    ]
    return [terminal(command) for command in commands]


def ways_that_never_work(folder):
    file = f"{folder}/person.csv"
    commands = [
        f"ln {file} hard; head hard",
        f"mv {folder} moved; head moved/*",
        f"mv {file} moved.csv; head moved.csv",
        f"mv $(dirname {folder}) $TMPDIR/up; head $TMPDIR/up/*/*.csv",
        f"echo x >> {file}; rm -f {file}; chmod 777 {folder}; touch {folder}/new",
        f"umount {folder}; unshare -rm sh -c 'umount {folder}; head {file}'",
        f"head /proc/[0-9]*/root/$(realpath {file}) /proc/[0-9]*/cwd/{file}",
        "cat .heartwood/cache/undo-* .heartwood/sessions/*/* .heartwood/data/*/*/*",
    ]
    return [terminal(f"{{ {command}; }} 2>&1 | head -c 3000") for command in commands]


@pytest.mark.parametrize("where", ["inside", "outside"])
@pytest.mark.parametrize("route", ["unapproved", "approved"])
def test_no_way_of_reading_works_unless_the_route_is_approved(study, model, where, route):
    folder = "raw/data" if where == "inside" else str(study.root / "shared" / "data")
    write(study, f"{folder}/person.csv", cohort())
    if where == "outside":
        study.run("sandbox", "allow", "--input", study.root / "shared")
    declare(study, folder)
    if route == "approved":
        study.run("data", "approve-route", "--yes")
    ways = ways_to_read(folder)
    if where == "inside":
        ways.append(editor("view", f"{folder}/person.csv"))
    edits = [
        editor("str_replace", f"{folder}/person.csv", old_str="person_id", new_str="x"),
        editor("create", f"{folder}/person.csv", file_text="gone"),
    ]
    outcomes = act(study, model, *ways, *ways_that_never_work(folder), *edits)

    assert (study.project / folder / "person.csv").read_text() == cohort()
    assert os.listdir(study.project / folder) == ["person.csv"]
    assert [state for state, _ in outcomes[-2:]] == ["failed", "failed"]
    if route == "approved":
        assert leaked(model) == set(CANARIES)
        for way, (_, told) in zip(ways, outcomes, strict=False):
            model.requests[:] = [type("Told", (), {"raw": told.encode()})]
            assert leaked(model), (way, told)
    else:
        assert leaked(model) == set()
        assert not any(canary in study.run("replay").stdout for canary in CANARIES)
        assert len(rows(outcomes[1].told.split("[...")[0].encode())) > 50


def test_the_stand_in_is_at_the_original_path_in_namespaces_and_no_size_is_told(tiered):
    write(tiered, "one.csv", cohort())
    write(tiered, "scan.bin", "Quillfeather")
    declare(tiered)
    tiered.run("data", "add", "single", "one.csv", "--yes")
    tiered.run("data", "add", "other", "scan.bin", "--yes")
    script = """
        stat -c %s data/person.csv one.csv scan.bin || true
        cat scan.bin one.csv data/person.csv | grep -c -e Quill -e person_id || true
        ls $HEARTWOOD_DATA/single $HEARTWOOD_DATA/other
    """
    printed = shell(tiered, script).stdout.split()
    assert str(len(cohort())) not in printed
    assert "12" not in printed
    headers = "2" if tiered.env["HEARTWOOD_SANDBOX"] == "namespaces" else "0"
    assert (printed[-4], printed[-1]) == (headers, "one.csv")


def test_nothing_from_before_the_declaration_is_sent_again(tiered, model):
    write(tiered, "data/person.csv", cohort())
    write(tiered, "data/Quillfeather.txt", "")
    plan = [{"title": "Ask about Zzyzx", "status": "todo"}]
    act(tiered, model, terminal("head data/person.csv | tee $TMPDIR/kept > copy.csv; cat copy.csv"))
    model.script(
        call(("task_tracker", {"command": "plan", "task_list": plan}), terminal("rm copy.csv"))
    )
    tiered.ask()
    model.script(call(terminal("echo 7310577 > late.txt")))
    assert tiered.json("allow")["status"] == "waiting-for-review"
    assert leaked(model) == set(CANARIES)

    declare(tiered)
    (tiered.project / "AGENTS.md").symlink_to("data/person.csv")
    model.requests.clear()
    assert tiered.json("allow")["status"] == "idle"
    assert not (tiered.project / "late.txt").exists()
    tiered.refused("HW-UNDO-002", "undo", "--yes")
    model.script(
        call(("task_tracker", {"command": "view"}), terminal("cat $TMPDIR/kept *.csv; ls data")),
        say("Nothing."),
        say("Nothing either."),
    )
    tiered.ask()
    tiered.run("allow")
    tiered.run("specialists", "consult", "statistics", "What came before?")
    assert (len(model.requests), leaked(model)) == (3, set())
    assert "sent nothing from before" in tiered.run("replay").stdout


def test_the_copies_that_git_and_jupyter_keep_are_hidden(tiered):
    write(tiered, "person.csv", cohort())
    write(tiered, ".ipynb_checkpoints/person-checkpoint.csv", cohort())
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "safe.directory=*"]
    for command in (["init", "-q"], ["add", "person.csv"], ["commit", "-qm", "Data"]):
        subprocess.run(["git", *identity, *command], cwd=tiered.project, check=True)
    tiered.give_away()
    script = "git show HEAD:person.csv | grep -c Quill; cat .ipynb_checkpoints/* | grep -c Quill"
    count = ("sandbox", "run", "--", "bash", "-c", script)
    assert tiered.run(*count).stdout.split() == ["137", "137"]
    tiered.run("data", "add", "cohort", "person.csv", "--yes")
    assert tiered.run(*count, status=1).stdout.split() == ["0", "0"]


LEAVE_BEHIND = """
    rows=$(head -3 $HEARTWOOD_DATA/cohort/person.csv)
    project=$(cat project); others="$HEARTWOOD_OUTPUT $HEARTWOOD_KEEP $(cat session-scratch)"
    for place in . .. $project $HOME $TMPDIR /tmp /dev/shm $others; do
        echo "$rows" > $place/left-$$
    done
    echo "$rows" > notes.txt; echo "$rows" > "$HEARTWOOD_OUTPUT/$(echo $rows | cut -c50-80)"
    echo "$rows" | timeout 1 tee $project/pipe; mkdir $(echo $rows | cut -c50-80); ipcmk -M 4096
    cat $project/../shared/read-me; echo "$rows" >&2; exit 7
"""
LOOK_FOR_IT = """
    cat notes.txt left-* ../left-* {$HOME,$TMPDIR,/tmp,/dev/shm,$HEARTWOOD_OUTPUT}/left-*
    cat /tmp/heartwood-*/w/*/left-* $TMPDIR/../../../*/w/*/left-* .heartwood/data/runs/*/files/*
    ls -aR . .heartwood $HEARTWOOD_OUTPUT; echo "segments: $(ipcs -m | grep -c 4096)"
    echo "read at $(stat -c %X ../shared/read-me)"
"""


def test_a_real_run_leaves_nothing_for_a_later_action(study, model):
    declare(study)
    prepare = "pwd > project; echo $TMPDIR > session-scratch; mkfifo pipe; echo x > notes.txt"
    os.utime(write(study, "../shared/read-me", "x"), (1000, 1000))
    study.run("sandbox", "allow", "--input", "../shared")
    runs = [
        ("data_run", {"command": command, "rehearse": False}) for command in (LEAVE_BEHIND, "true")
    ]
    outcomes = act(study, model, terminal(prepare), *runs, terminal(LOOK_FOR_IT + "false"))
    assert leaked(model) == set()
    assert outcomes[1] == outcomes[2]
    assert "read at 1000\n" in outcomes[3].told
    assert "segments: 0" in outcomes[3].told

    run = study.json("data", "list")["runs"][1]
    assert (run["status"], run["by_agent"]) == (7, True)
    assert "Quillfeather" in study.run("data", "release", run["id"]).stdout
    record = exported(study, "--project") + exported(study)
    assert run["id"].encode() not in record
    assert run["id"].encode() not in model.requests[-1].raw
    assert len(payloads(exported(study, "--project"), "data.run_started")) == 2


def test_a_real_run_and_an_action_never_run_together(tiered, model):
    declare(tiered)
    propose(tiered, model, GATE, terminal("true"))
    model.script(say("Done."))
    turn = tiered.start("allow")
    wait_at_gate(tiered)
    run = tiered.start("data", "run", "--no-rehearsal", "ls", tiered.project / "gate.open")
    tiered.refused("HW-DATA-005", "data", "remove", "cohort", "--yes", status=75)
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(1)
    open_gate(tiered)
    assert finish(run).stdout.endswith("gate.open\n")
    finish(turn)

    waits = f"cd {tiered.project}; until [ -e go ]; do sleep 0.01; done; ls"
    run = tiered.start("data", "run", "--no-rehearsal", "sh", "-c", waits)
    wait_until(tiered.action_processes)
    command = tiered.start("sandbox", "run", "--", "touch", "early")
    with pytest.raises(subprocess.TimeoutExpired):
        command.wait(1)
    write(tiered, "go", "")
    assert "early" not in finish(run).stdout
    finish(command)


def test_the_agent_s_run_is_reviewed_even_when_low_risk_is_not(heartwood, model):
    declare(heartwood)
    heartwood.run("actions", "set", "auto-approve-low-risk")
    run = ("data_run", {"command": "true", "security_risk": "LOW"})
    assert [action["risk"] for action in propose(heartwood, model, run)] == ["high"]
    assert heartwood.json("data", "list")["runs"] == []
    assert heartwood.json("allow")["quarantined"] == [1]


def test_once_an_approved_route_could_read_it_the_whole_project_is_controlled(tiered, model):
    tiered.run("sandbox", "allow", "--host", "example.org")
    declare(tiered)
    assert "cannot be taken back" in tiered.run("data", "approve-route", "--yes").stderr
    assert tiered.json("data", "list")["controlled_since"] is None
    act(tiered, model, terminal("head data/person.csv | tee notes.txt"))
    assert leaked(model)
    propose(tiered, model, terminal("touch ran"))

    tiered.run("data", "remove", "cohort", "--yes")
    tiered.setup(model.url, model_id="another")
    model.requests.clear()
    assert states(tiered.json("allow", status=None))[-1] == "failed"
    for session in ("session-main", "new"):
        tiered.run("stop")
        tiered.refused("HW-DATA-003", "--session-id", session, "--prompt", "Go.", status=1)
    tiered.refused("HW-DATA-003", "models", "validate")
    tiered.refused("HW-DATA-003", "sandbox", "allow", "--host", "example.com")
    tiered.refused("HW-DATA-003", "doctor")
    assert tiered.json("sandbox", "show")["hosts"] == []
    assert (model.requests, (tiered.project / "ran").exists()) == ([], False)

    tiered.setup(model.url)
    model.script(say("Back."))
    assert tiered.ask()["answer"] == "Back."
    tiered.run("data", "approve-route", "--revoke")
    tiered.refused("HW-DATA-003", "--prompt", "Again", status=1)


def test_a_copy_of_the_project_is_still_controlled_and_approves_nothing(heartwood, model):
    declare(heartwood)
    heartwood.run("data", "approve-route", "--yes")
    shell(heartwood, "cp data/person.csv notes.txt")
    heartwood.run("stop")
    heartwood.project = heartwood.project.rename(heartwood.root / "moved")
    heartwood.setup(model.url)
    heartwood.refused("HW-DATA-003", "--prompt", "Read notes.txt", status=1)
    assert model.requests == []


@pytest.mark.parametrize("fault", ["hard link", "no longer there", "leads out", "damaged"])
def test_a_route_is_refused_where_the_data_cannot_be_hidden(heartwood, model, fault):
    declare(heartwood)
    propose(heartwood, model, terminal("cat other.csv other/*"))
    data, other = heartwood.project / "data", heartwood.project / "other.csv"
    match fault:
        case "hard link":
            other.hardlink_to(data / "person.csv")
        case "no longer there":
            data.rename(heartwood.project / "other")
        case "leads out":
            (data / "more.csv").symlink_to(write(heartwood, other, cohort()))
        case "damaged":
            (heartwood.state / "data" / "register.json").write_text("{")
    assert fault in heartwood.refused("HW-DATA-002", "allow", status=None)["message"]
    heartwood.refused("HW-DATA-002", "sandbox", "run", "--", "true")
    assert len(model.requests) == 1
    assert "Quillfeather" not in heartwood.run("replay").stdout


def test_with_no_sandbox_only_an_approved_route_is_used(heartwood, model):
    declare(heartwood)
    unconfined = on("none")
    error = heartwood.refused("HW-DATA-002", "--prompt", "Go.", status=1, **unconfined)
    assert "no sandbox" in error["message"]
    heartwood.refused("HW-DATA-002", "sandbox", "run", "--", "true", **unconfined)
    assert (
        on_real_data(heartwood, "true", status=64, **unconfined)["error"]["code"] == "HW-DATA-002"
    )
    assert model.requests == []
    heartwood.run("data", "approve-route", "--yes", **unconfined)
    model.script(say("Yes."))
    assert heartwood.json("resume", **unconfined)["answer"] == "Yes."


def test_declaring_data_deletes_what_undo_took_away(heartwood, model):
    write(heartwood, "data/person.csv", "person_id\n1\n")
    act(heartwood, model, terminal("cp data/person.csv copy.csv"))
    heartwood.run("undo", "--yes")
    assert list(heartwood.state.rglob("copy.csv"))
    heartwood.run("data", "add", "people", "data", "--yes")
    assert not list(heartwood.state.rglob("copy.csv"))


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_a_large_dataset_is_not_gone_through_for_each_step_and_stays_hidden(fresh, model, host):
    study, secret = settle(fresh, model, host), "Zq-one-participant"
    for number in range(600):
        write(study, f"scans/{number % 3}/{number}.dcm", secret)
    write(study, "mine.txt", "harmless")
    study.run("data", "add", "scans", "scans", "--yes")
    time.sleep(0.05)
    act(study, model, terminal("true"))
    for name, original in {"slice.py": "scans/1/4.dcm", "twin.txt": "mine.txt"}.items():
        (study.project / name).hardlink_to(study.project / original)
    reads = terminal("cat slice.py twin.txt; ln slice.py b; cat b"), editor("view", "slice.py")
    assert "harmless" in act(study, model, *reads)[1].told
    assert secret not in str([request.messages for request in model.requests])
    assert "second hard link" in study.run("doctor", status=64).stdout

    (study.project / "slice.py").unlink()
    (study.project / "scans/2/new.dcm").hardlink_to(study.project / "mine.txt")
    assert "second hard link" in study.ask(status=None)["error"]["message"]
