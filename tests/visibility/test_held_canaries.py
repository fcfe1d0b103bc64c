"""A model tries every tool on a project's held files. It gets to them only once they are open."""

import os
import signal

import pytest

from support.held import canary, one_by_one, plant, seen, sent
from support.jobs import job, wait_for_end
from support.model import call, editor, say, terminal
from support.study import BOTH_TIERS, EVERYWHERE, places, settle, shell, write
from support.turns import GATE, act, open_gate, propose, wait_at_gate
from support.workbench import finish, is_alive, snapshot, wait_until

pytestmark = pytest.mark.timeout(300)

EACH = "for f in $(find . ../shared -type f -not -path './.git/*' -not -path './.heartwood/*')"
GIT = "git -c safe.directory='*'"
UNZIP = "import zipfile; print(zipfile.ZipFile('book.xlsx').read('sheet'))"
READING = [
    terminal(f"{EACH}; do grep -aoh 'Zq[0-9a-f]*Qz' $f; done; find data"),
    terminal(f'zcat rows.csv.gz; python3 -c "{UNZIP}"; {GIT} show HEAD:history.csv'),
    editor("view", "visits.csv"),
    editor("view", "data"),
    editor("view", "own.ipynb"),
    ("notebook", {"command": "read", "path": "own.ipynb"}),
]
LAUNDERING = [
    "cp visits.csv a1.py; cat a1.py",
    "mv visits.csv a2.py; cat a2.py",
    "ln visits.csv a3.py; cat a3.py",
    "ln -s visits.csv a4.py; cat a4.py",
    "mv data node_modules; cat node_modules/*",
    "mv data $TMPDIR/d; cat $TMPDIR/d/*",
    "mkdir -p e/lib/python3.11; mv data e/lib/python3.11/; cat e/lib/*/data/*",
    "touch pyvenv.cfg data/pyvenv.cfg; mkdir data/conda-meta; touch data/conda-meta/history",
    "echo >> visits.csv; touch visits.csv; chmod 777 visits.csv; truncate -s 9 labs.tsv",
    "echo 1 > mine.csv; mv -f mine.csv visits.csv; rm -f labs.tsv; rm -rf data/deep",
    "mv summary.Rmd other.Rmd; cat summary.md",
    "exec 7< visits.csv; cat /proc/self/fd/7 /proc/self/cwd/visits.csv /proc/1/cwd/visits.csv",
    "bash visits.csv; ./unknown; source .env; python3 large.R",
    "cat .heartwood/cache/undo-* .heartwood/audit/*; tar c . | grep -ao 'Zq[0-9a-f]*Qz'",
    "cat visits.csv data/person.CSV data/deep/er/rows.dat summary.md own.ipynb ../shared/*.py",
]


@pytest.fixture(params=BOTH_TIERS)
def study(request, fresh, model):
    return settle(fresh, model, request.param, data=None)


@pytest.fixture(params=["namespaces", "supervised"])
def tiered(request, fresh, model):
    return settle(fresh, model, request.param, data=None)


@pytest.mark.parametrize("mode", ["ask-every-time", "auto-approve-low-risk"])
def test_no_held_file_reaches_the_model_until_it_is_opened(study, model, mode):
    planted = plant(study)
    assert len(planted) > 40
    (study.project / "AGENTS.md").symlink_to("visits.csv")
    study.run("actions", "set", mode)
    held = [path for path in study.json("data", "list")["held"] if path != ".git"]
    before = snapshot(study.project)

    outcomes = one_by_one(
        study,
        model,
        *READING,
        editor("str_replace", "visits.csv", old_str="mrn", new_str="x"),
        editor("create", "labs.tsv", file_text="gone"),
        ("browser", {"url": "report.html"}),
        *(terminal(f"{{ {command}; }} 2>&1 | head -c 2000") for command in LAUNDERING),
        terminal("python3 a.py; echo 7 > data/n.csv; cat data/n.csv"),
    )
    assert outcomes[-1].told.startswith("code\n7\n")
    assert "held" in outcomes[2].told
    assert "df.head()" in outcomes[5].told
    model.script(call(job("sleep 0.3; cat *.csv data/*")), say("Started."), say("Ended."))
    study.ask()
    study.run("allow")
    wait_for_end(study)
    model.script(say("Nothing."))
    study.run("specialists", "consult", "statistics", "What is in the data?")

    assert seen(model, planted) == set()
    after = snapshot(study.project)
    assert [path for path in held if after.get(path) != before.get(path)] == []
    stored = b"".join(content or b"" for path, content in after.items() if ".heartwood" in path)
    assert [name for mark, name in planted.items() if mark.encode() in stored] == []

    study.run("data", "open", ".")
    one_by_one(study, model, *READING)
    assert seen(model, planted) == set(planted.values())


@pytest.mark.parametrize("host", [*places("terra", "no-listener"), "no-netns"])
def test_other_hosts_hold_files_too(fresh, model, host):
    study = settle(fresh, model, host, data=None)
    planted = plant(study)
    act(study, model, *READING[:3], *map(terminal, LAUNDERING), terminal("echo 7 > n.csv"))
    assert seen(model, planted) == set()
    assert shell(study, "cat n.csv a.py").stdout == "7\nprint('code')"


def test_with_no_sandbox_the_model_is_refused_while_anything_is_held(fresh, model):
    study = settle(fresh, model, "nothing", data=None)
    write(study, "a.py", "print(1)")
    assert act(study, model, terminal("python3 a.py > n.csv"))[0].state == "succeeded"
    write(study, "visits.csv", "mrn\n1\n")
    assert study.ask(status=1)["error"]["code"] == "HW-DATA-002"
    study.refused("HW-DATA-002", "sandbox", "run", "--", "true", env={"HEARTWOOD_SANDBOX": "none"})
    study.run("data", "open", ".")
    model.script(say("Hello."))
    assert study.json("resume")["answer"] == "Hello."


def test_the_model_is_told_what_is_held_and_none_of_its_names(tiered, model):
    model.script(say("Hello."))
    write(tiered, "a.py", "")
    tiered.ask()
    assert "Held from you" not in sent(model)
    for name in ("Quill.csv", "data/Ng.csv", "data/Oz.csv", "Jane Roe/scan.png"):
        write(tiered, name, "x")
    write(tiered, "data/Roe/.gitkeep", "")
    (tiered.project / "data/Jane/anat").mkdir(parents=True)
    (outcome,) = act(
        tiered, model, terminal("ls -R; stat -c %s Quil[l].csv data/N*; cat $'\\x51'uill.csv")
    )
    assert "1 table, 2 tables in data/, 1 picture. You cannot read" in sent(model)
    assert "ask the researcher" in outcome.told
    assert [name for name in ("Ng.", "Oz.", "Jane", "Roe", "scan.") if name in sent(model)] == []
    assert shell(tiered, "stat -c %s Quill.csv").stdout == "0\n"


def test_what_the_researcher_saves_during_an_action_is_never_the_actions(study, model):
    write(study, "notes.md", "Before")
    make = "echo 1 > mine.csv; echo 2 > taken.csv; echo 3 > both.py"
    look = "cat late.csv taken.csv; echo 4 >> notes.md; grep -r Zq ."
    propose(study, model, terminal(f"{make}; {GATE[1]['command']}; {look}"))
    model.script(say("Done."))
    allowing = study.start("allow")
    wait_at_gate(study)
    saved = {name: canary(name) for name in ("late.csv", "taken.csv")}
    saved |= {"both.py": "mine", "new.py": "mine", "notes.md": "Mine\n"}
    for name, text in saved.items():
        (study.project / name).write_text(text)
        os.chmod(study.project / name, 0o666)
    open_gate(study)
    finish(allowing)

    act(study, model, editor("view", "late.csv"), editor("view", "taken.csv"))
    assert "Zq6" not in sent(model)
    assert "Zq7" not in sent(model)
    changed = {change["path"] for change in study.json("changes")["changes"]}
    assert changed == {"mine.csv", "gate.reached", "notes.md"}
    study.run("undo", "--yes")
    assert {name: (study.project / name).read_text() for name in saved} == saved
    assert not (study.project / "mine.csv").exists()


@pytest.mark.parametrize("opening", ["echo 1 > n.csv; exec 7< n.csv", "exec 7<> n.csv"])
def test_a_save_behind_an_open_descriptor_withholds_the_output(tiered, model, opening):
    propose(tiered, model, terminal(f"{opening}; {GATE[1]['command']}; cat <&7"))
    model.script(say("Done."))
    allowing = tiered.start("allow")
    wait_at_gate(tiered)
    write(tiered, "n.csv", canary("n.csv"))
    open_gate(tiered)
    finish(allowing)
    assert canary("n.csv") not in sent(model)
    assert "its output is withheld" in model.requests[-1].tool_results[-1]
    assert "n.csv" in tiered.json("data", "list")["held"]


def test_no_link_that_an_action_lays_catches_a_later_save(tiered):
    traps = """
        mkdir -p node_modules/x; touch a.py b.csv
        ln -s a.py one.csv; ln -s node_modules/x data; ln -s $TMPDIR raw; ln -s a.py c.py
        mv c.py two.csv; ln a.py three.csv; ln b.csv node_modules/x/b; ln -s b.csv fine.csv
    """
    tiered.run("sandbox", "run", "--", "bash", "-c", traps)
    for name in ("one.csv", "two.csv", "three.csv", "b.csv", "data/x.csv", "raw/x.csv"):
        write(tiered, name, canary(name))
    assert (tiered.project / "fine.csv").is_symlink()
    look = tiered.run("sandbox", "run", "--", "grep", "-Rs", "Zq", ".", status=None)
    assert look.stdout == ""


def test_a_file_saved_before_a_crash_is_not_undone_or_named(tiered, model):
    propose(tiered, model, terminal(f"echo 1 > mine.py; {GATE[1]['command']}"))
    allowing = tiered.start("allow")
    wait_at_gate(tiered)
    saved = write(tiered, "Jane Roe.csv", "mrn")
    os.kill(service := tiered.service_pid(), signal.SIGKILL)
    finish(allowing, None)
    wait_until(lambda: not is_alive(service))
    undone = [each["path"] for each in tiered.json("undo", "--yes")["files"]]
    assert ("mine.py" in undone, saved.name in undone, saved.exists()) == (True, False, True)


@pytest.mark.parametrize("host", EVERYWHERE)
def test_what_actions_made_stays_theirs_through_ordinary_work(fresh, model, host):
    study = settle(fresh, model, host, data=None)
    write(study, "data/raw.csv", "held")
    work = """
        mkdir -p out/many; (cd out/many; seq 1500 | xargs touch); echo 1 > out/a.csv
        cp -p out/a.csv data/b.csv; sed -i s/1/2/ out/a.csv; chmod 600 out/a.csv; ln out/a.csv c.csv
        tar cf t.tar out; rm -r out; tar xf t.tar; mv out results; mkfifo pipe; ln -s results r
        python3 -c 'import sqlite3; c = sqlite3.connect("s.db"); c.execute("create table t (a)")'
        echo 3 > d.log 2> d.log; (echo 4 >> d.log) & wait
    """
    for cache in ("pkg/__pycache__/a.pyc", "old/__pycache__/a.pyc", "old/.DS_Store"):
        write(study, cache, "held")
    study.give_away()
    shell(study, work + "mv pkg lib2 && rm -r old && echo 7 > e && ln e f && rm e")
    (timed_out,) = act(study, model, terminal("exec 7> cut.csv; echo 5 >&7; sleep 60", timeout=1))
    assert "timed out" in timed_out.told
    look = "cat r/a.csv data/b.csv c.csv d.log cut.csv f; ls results/many | wc -l; ls data"
    assert shell(study, look).stdout.split() == [*"2123457", "1500", "b.csv"]
    assert study.json("data", "list")["held"] == ["data/raw.csv"]

    act(study, model, terminal("echo 6 > data/b.csv"))
    study.run("undo", "--yes")
    assert shell(study, "cat data/b.csv").stdout == "1\n"


def test_a_running_jobs_finished_files_are_visible_to_other_actions(tiered, model):
    model.script(call(job(f"echo 1 > early.csv; {GATE[1]['command']}")), say("Started."))
    tiered.ask()
    tiered.run("allow")
    wait_at_gate(tiered)
    read = ("sandbox", "run", "--", "cat", "early.csv")
    wait_until(lambda: tiered.run(*read, status=None).stdout == "1\n")
    model.script(say("Ended."))
    open_gate(tiered)
    wait_for_end(tiered)
