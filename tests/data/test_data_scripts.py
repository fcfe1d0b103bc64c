"""A decision to run on the real data is a decision about the code that the review showed."""

from hashlib import sha256

import pytest

from support.data import declare
from support.model import call, editor, say, terminal
from support.study import write
from support.turns import propose

RUN = ("data_run", {"command": "python3 count.py"})


@pytest.fixture
def study(fresh, model):
    fresh.setup(model.url, data="guarded")
    declare(fresh)
    write(fresh, "count.py", "import helper\nprint('first')\n")
    write(fresh, "helper.py", "LIMIT = 20\n")
    return fresh


def scripts(action):
    return {script["path"]: script for script in action["preview"]["scripts"]}


def printed(study):
    """The digest of what each run printed."""
    runs = study.json("data", "list")["runs"]
    return [run["outputs"][0]["sha256"].removeprefix("sha256:") for run in runs]


def test_the_review_shows_the_scripts_and_what_has_changed_since_they_last_ran(study, model):
    model.script(call(RUN))
    text = study.run("--prompt", "Count them").stdout
    for words in ("count.py has not run on the real data before", "print('first')", "LIMIT = 20"):
        assert words in text
    study.run("allow")

    edit = editor("str_replace", "count.py", old_str="first", new_str="second")
    shown = scripts(propose(study, model, edit, RUN)[1])
    assert "+print('second')" in shown["count.py"]["changes"]
    assert shown["helper.py"]["changes"] == ""
    text = study.run("status").stdout
    assert "count.py has changed since" in text
    assert "helper.py is as it was" in text
    study.run("allow")
    assert set(printed(study)) == {sha256(it).hexdigest() for it in (b"first\n", b"second\n")}


@pytest.mark.parametrize("changed", ["count.py", "helper.py"])
def test_a_script_that_changes_after_the_review_does_not_run(study, model, changed):
    propose(study, model, RUN)
    write(study, changed, "print('unseen')\n")
    model.script(say("Done."))
    study.json("allow")
    assert "no longer as the review showed" in model.requests[-1].tool_results[-1]
    assert printed(study) == []


def test_a_command_of_the_same_set_cannot_change_what_was_shown(study, model):
    propose(study, model, terminal("echo 'print(1)' >> helper.py"), RUN)
    model.script(say("Done."))
    study.json("allow")
    assert "no longer as the review showed" in model.requests[-1].tool_results[-1]
    assert printed(study) == []


def test_a_script_that_may_hold_data_is_named_and_not_shown(study, model):
    write(study, "dump.sql", "INSERT INTO person VALUES (1, 'Quillfeather');\n")
    (action,) = propose(study, model, ("data_run", {"command": "wc -l dump.sql"}))
    assert scripts(action)["dump.sql"]["is_held"]
    assert "Quillfeather" not in str(action)
    assert "dump.sql may hold data" in study.run("status").stdout
