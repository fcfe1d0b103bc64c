"""Datasets that one run keeps for the next, and reproducing a release through all its stages."""

import json
import time
from contextlib import closing

import pytest

from support.data import cohort, declare, kinds, leaked, on_real_data, reviewed
from support.model import terminal
from support.real import (
    IS_REAL,
    PEOPLE,
    data_run,
    datasets,
    next_request,
    outputs,
    refused,
    release,
    run_for_real,
    runs,
)
from support.research import put_on_path, require, research_bin
from support.study import settle, shell, write
from support.turns import act
from support.workbench import Workbench

ADULTS = "$HEARTWOOD_DATA/adults/rows.csv"
KEEP = f"mkdir $HEARTWOOD_KEEP/adults; head -101 {PEOPLE} > $HEARTWOOD_KEEP/adults/rows.csv"
COUNT = f'printf "group,n\\nadults,$(grep -c Quill {ADULTS})\\n" > n.csv'


def changed(workbench):
    return {name: it["stage"]["changed"] for name, it in datasets(workbench).items() if it["stage"]}


def test_a_cohort_is_built_once_and_its_stand_in_is_the_rehearsals(everywhere, model):
    run = run_for_real(everywhere, model, data_run(KEEP))
    assert (run["keeps"], run["outputs"]) == (["adults"], [])
    assert shell(everywhere, f"head -101 {PEOPLE} | cmp - {ADULTS}").stdout == ""
    run = run_for_real(everywhere, model, data_run(COUNT))
    assert outputs(everywhere, run) == {"n.csv": "group,n\nadults,100\n"}
    assert "$HEARTWOOD_DATA/adults/ (kept by a run): rows.csv" in next_request(everywhere, model)

    hunt = f"cat {ADULTS} .heartwood/data/kept/*/files/*; ls -lRL .heartwood $HEARTWOOD_DATA"
    everywhere.run("stop")
    printed = everywhere.run("sandbox", "run", "--", "bash", "-c", hunt).stdout
    (secret,) = (everywhere.state / "data/kept").iterdir()
    assert ("person_id" in printed, "Quill" in printed, secret.name in printed) == (
        True,
        False,
        False,
    )
    assert leaked(model) == set()
    assert secret.name.encode() not in b"".join(request.raw for request in model.requests)

    everywhere.run("data", "remove", "adults", "--yes")
    assert not secret.exists()


WAYS_TO_GO = [
    "true",
    "exit 3",
    "rm -r $HEARTWOOD_KEEP/adults",
    "mkdir $HEARTWOOD_KEEP/Zzyzx; echo glassblower > $HEARTWOOD_KEEP/adults/Quillfeather.csv",
    "echo glassblower > $HEARTWOOD_KEEP/adults/rows.csv; kill -9 $$",
]


@pytest.mark.parametrize("host", ["namespaces", "supervised"])
@pytest.mark.timeout(300)
def test_nothing_that_the_model_finds_depends_on_how_the_real_work_went(model, host):
    probe = """
        cd $HEARTWOOD_DATA; find -L . -type f -printf '%p %s\\n' | sort; sha256sum adults/*
        id=$(basename $(readlink adults)); cd - > /dev/null
        for it in values identifiers work; do [ -r .heartwood/data/sets/$id/$it ]; echo $?; done
    """
    heard = set()
    for way in WAYS_TO_GO:
        with closing(Workbench()) as study:
            declare(settle(study, model, host, data="guarded"))
            write(study, "way.txt", way)
            run_for_real(study, model, data_run(f"{KEEP}; if {IS_REAL}; then . ./way.txt; fi"))
            run_for_real(study, model, data_run(COUNT))
            reviewed(study)
            act(study, model, terminal(probe))
            messages = [(it["role"], it.get("content")) for it in model.requests[-1].messages]
            heard.add(json.dumps(messages))
    assert (len(heard), leaked(model)) == (1, set())


def test_the_researcher_is_told_what_was_not_kept_and_the_next_stage_does_not_run(guarded, model):
    script = f"{KEEP}; if {IS_REAL}; then mv $HEARTWOOD_KEEP/adults $HEARTWOOD_KEEP/other; fi"
    said = guarded.run("data", "run", "--", "bash", "-c", script).stderr
    assert "KEEP/other was not kept, since no rehearsal kept a dataset of that name" in said
    assert "KEEP/adults was not kept, since only the rehearsal made that folder" in said
    assert "Kept for later" not in said
    assert "It has no real files" in guarded.run("data", "list").stdout
    run = run_for_real(guarded, model, data_run("cat $HEARTWOOD_DATA/adults/* | wc -l"))
    assert list(outputs(guarded, run)) == ["failure.txt"]
    assert "the dataset `adults` has no real files" in run["ending"]

    on_real_data(guarded, f"{KEEP}; ! {IS_REAL}", status=1)
    assert not datasets(guarded)["adults"]["stage"]["has_real_files"]
    assert (
        "hidden from the model: adults."
        in guarded.run("data", "run", "--", "sh", "-c", KEEP).stderr
    )


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("touch rows.csv", "is no folder"),
        ("mkdir 'a b'", "needs a name"),
        ("mkdir cohort", "was declared"),
        (f"mkdir a; ln -s {PEOPLE} a/b", "is a link"),
        ("mkdir a; truncate -s 300M a/b", "over 256 MiB"),
        (f"mkdir adults; cp {ADULTS} adults", "that it is made from"),
    ],
)
def test_what_cannot_be_a_dataset_fails_the_rehearsal(guarded, model, script, why):
    on_real_data(guarded, KEEP)
    before = datasets(guarded)
    assert why in refused(guarded, model, data_run(f"cd $HEARTWOOD_KEEP; {script}"))
    assert datasets(guarded) == before


def test_the_dataset_that_a_failed_run_replaced_can_be_put_back(guarded):
    on_real_data(guarded, KEEP)
    before = datasets(guarded), shell(guarded, f"cat {ADULTS}").stdout
    guarded.refused("HW-DATA-004", "data", "restore", "--dataset", "adults")
    for _ in range(2):
        on_real_data(guarded, f"{KEEP.replace('101', '5')}; ! {IS_REAL}", status=1)
    guarded.run("stop")
    assert "data restore --dataset adults" in guarded.run("data", "list").stdout
    guarded.run("data", "restore", "--dataset", "adults")
    assert (datasets(guarded), shell(guarded, f"cat {ADULTS}").stdout) == before
    assert outputs(guarded, on_real_data(guarded, COUNT))["n.csv"].endswith("adults,100\n")


def test_its_identifiers_are_looked_for_like_any_others(guarded):
    renumber = f"sed s/^7310577/4488221/ {PEOPLE} > $HEARTWOOD_KEEP/linked/rows.csv"
    mention = "echo The outlier is 4488221042."
    on_real_data(guarded, mention)
    assert "identifier" not in kinds(reviewed(guarded)["printed.txt"])
    on_real_data(guarded, f"mkdir $HEARTWOOD_KEEP/linked; {renumber}; {mention}")
    assert "identifier" in kinds(reviewed(guarded)["printed.txt"])


def test_it_is_stale_when_its_code_or_its_inputs_change(guarded, model):
    write(guarded, "first.sh", KEEP)
    write(
        guarded,
        "second.sh",
        f"mkdir $HEARTWOOD_KEEP/few; head -51 {ADULTS} > $HEARTWOOD_KEEP/few/a.csv",
    )

    def run(*stages):
        return [on_real_data(guarded, f"bash {stage}.sh") for stage in stages][-1]

    run("first", "second")
    write(guarded, "first.sh", KEEP)
    assert changed(guarded) == {"adults": [], "few": []}
    assert datasets(guarded)["few"]["stage"]["inputs"] == ["adults"]

    write(guarded, "first.sh", KEEP.replace("101", "91"))
    assert changed(guarded) == {"adults": ["first.sh"], "few": ["the dataset adults"]}
    assert "stale after a change to first.sh" in next_request(guarded, model)
    assert run("second")["cautions"] == ["The dataset adults is stale, after a change to first.sh."]
    run("first")
    assert changed(guarded) == {"adults": [], "few": ["the dataset adults"]}
    run("second")
    assert len(list((guarded.state / "data/kept").iterdir())) == 2
    write(guarded, "data/person.csv", cohort(140))
    assert changed(guarded) == {"adults": ["the dataset cohort"], "few": ["the dataset adults"]}


def test_a_stand_in_that_may_hold_what_was_hidden_later_is_withheld(guarded, model):
    write(guarded, "notes.csv", "glassblower\n")
    guarded.run("data", "open", "notes.csv")
    on_real_data(
        guarded, "mkdir $HEARTWOOD_KEEP/a; cp notes.csv $HEARTWOOD_KEEP/a/$(cat notes.csv)"
    )
    assert shell(guarded, "cat $HEARTWOOD_DATA/a/*").stdout == "glassblower\n"
    guarded.run("data", "close", "notes.csv")
    act(guarded, model, terminal("ls $HEARTWOOD_DATA/a; cat $HEARTWOOD_DATA/a/*"))
    assert (leaked(model), bool(changed(guarded)["a"])) == (set(), True)


class TestReproduce:
    def test_a_release_is_made_again_through_its_stages(self, everywhere):
        write(everywhere, "first.sh", KEEP)
        on_real_data(everywhere, "bash first.sh")
        release(everywhere, on_real_data(everywhere, COUNT), "n.csv")
        steps = everywhere.json("why", "released/n.csv")["steps"]
        assert [step["command"] for step in steps] == ["bash first.sh", COUNT]
        before = runs(everywhere), datasets(everywhere)
        found = everywhere.json("reproduce", "released/n.csv")
        assert found["explanation"].startswith("Its 2 stages ran again")
        assert (runs(everywhere), datasets(everywhere)) == before
        assert len(list((everywhere.state / "data/kept").iterdir())) == 1

        write(everywhere, "first.sh", KEEP.replace("101", "91"))
        found = everywhere.json("reproduce", "released/n.csv", status=65)
        assert (found["cause"], found["changed"]) == ("input-changed", ["first.sh"])
        assert (found["reproduced_sha256"], found["output"]) == (None, None)
        assert outputs(everywhere, runs(everywhere)[0])["n.csv"].endswith("adults,90\n")

    def test_a_suppressed_copy_and_a_command_with_odd_words(self, guarded):
        count = "echo site,n; cut -d, -f5 data/* | grep -v ^site$ | cut -c7- | sort | uniq -c"
        count += """ | awk -v OFS=, '{print $2, $1}'"""
        write(guarded, "count.sh", f'[ "$1" = "*|" ] && {{ {count}; }} > sites.csv')
        run = guarded.json("data", "run", "--", "bash", "count.sh", "*|")
        copy = reviewed(guarded)["sites.csv"]["suppressed"]
        guarded.run("data", "release", run["id"], "--sha256", copy["sha256"])
        assert guarded.json("reproduce", "released/sites.csv")["matches"]

    @pytest.mark.timeout(600)
    def test_time_stamps_are_no_difference_and_anything_else_is(self, guarded):
        require("Rscript")
        put_on_path(guarded, research_bin())
        script = """\
            import os, matplotlib.pyplot as plt, pandas as pd
            height = int(open("height.txt").read())
            plt.plot([1, height], marker="o")
            plt.savefig("a.pdf"); plt.savefig("a.svg")
            pd.DataFrame({"estimate": [height]}).to_excel("a.xlsx")
            os.system(f"Rscript -e 'plot(c(1, {height})); cairo_pdf(\\"c.pdf\\"); plot({height})'")
        """
        write(guarded, "draw.py", script)
        write(guarded, "height.txt", "2")
        names = ["a.pdf", "a.svg", "a.xlsx", "Rplots.pdf", "c.pdf"]
        release(
            guarded, guarded.json("data", "run", "--no-rehearsal", "python3", "draw.py"), *names
        )
        time.sleep(1)
        for name in names:
            assert "but for its time stamps" in guarded.run("reproduce", f"released/{name}").stdout
        write(guarded, "height.txt", "3")
        for name in names:
            guarded.run("reproduce", f"released/{name}", status=65)
