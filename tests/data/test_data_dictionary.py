"""The dictionary's review, data that hangs together, planting, and marks on what is invented."""

import collections
import datetime
import itertools
import random

import pytest

from heartwood import Session
from support.data import cohort, columns, declare, leaked, rows, stand_in
from support.model import call, say, terminal
from support.research import put_on_path, research_bin
from support.study import BOTH_TIERS, exported, payloads, settle, shell, write


def hospital(people=300, codes=150):
    chance, files = random.Random(1), collections.defaultdict(list)
    for person in range(4471000, 4471000 + people):
        born = datetime.date(1930, 1, 1) + datetime.timedelta(chance.randrange(15000))
        last, sex = datetime.date(1995, 1, 1), chance.choice("12")
        files["person.csv"].append(f"{person},{sex},{born},{born.year},{chance.gauss(27, 4):.1f}")
        for _ in range(chance.randrange(15, 25)):
            start = datetime.date(1995, 1, 1) + datetime.timedelta(chance.randrange(3000))
            end, visit = start + datetime.timedelta(chance.randrange(9)), len(files["visit.csv"])
            files["visit.csv"].append(f"{visit},{person},{sex},{end},{start},{start} 10:30:00")
            files["dx.csv"].append(f"{visit + 7},{person},{visit},K{chance.randrange(codes)}")
            last = max(last, end)
        if person % 3 == 0:
            files["death.csv"].append(f"{person},{last + datetime.timedelta(chance.randrange(99))}")
    files["dx.csv"].append("1,4471000,0,Zzyzx")
    # Nothing in the names of a visit's dates says which comes first.
    headings = {
        "person.csv": "person_id,sex,birth_date,year_of_birth,bmi",
        "visit.csv": "visit_id,person_id,sex,left_on,came_on,came_at",
        "dx.csv": "dx_id,person_id,visit_id,dx_code",
        "death.csv": "person_id,death_date",
    }
    return {name: "\n".join([heading, *files[name]]) + "\n" for name, heading in headings.items()}


def tables(workbench):
    return [rows(stand_in(workbench, f"{name}.csv")) for name in ("person", "visit", "dx", "death")]


@pytest.mark.parametrize("keep", ["none", "all"])
def test_it_hangs_together(heartwood, keep):
    draft = declare(heartwood, "data", "--keep-levels", keep, files=hospital())
    people, visits, diagnoses, deaths = tables(heartwood)
    person = {row["person_id"]: row for row in people}
    died = {row["person_id"]: row["death_date"] for row in deaths}
    visit = {row["visit_id"]: row for row in visits}
    assert len(person) == len(people) == 1000
    assert 200 < len(died) == len(deaths) < 800
    assert len(visit) == len(visits) > 4000
    assert all(visit[row["visit_id"]]["person_id"] == row["person_id"] for row in diagnoses)
    for row in visits:
        own = person[row["person_id"]]
        order = [own["birth_date"], row["came_on"], row["left_on"], died.get(own["person_id"], "9")]
        assert order == sorted(order)
        assert (row["came_at"][:10], row["sex"]) == (row["came_on"], own["sex"])
    assert all(row["birth_date"][:4] == row["year_of_birth"] for row in people)
    assert {row["sex"] for row in people} == {"1", "2"}
    for table in (people, visits, diagnoses):
        for one, other in itertools.combinations(table[0], 2):
            assert any(row[one] != row[other] for row in table), (one, other)
    relations = {name: column["relation"] for name, column in columns(draft, 3).items()}
    assert relations["left_on"] == "not before came_on"
    assert relations["came_at"] == "the same day as came_on"
    assert columns(draft)["death_date"]["relation"] == "not before visit.csv:left_on"


def test_all_that_enough_share_is_offered_coarsely_and_kept_as_one_release(heartwood):
    draft = declare(heartwood, files=hospital(2000, 1000))
    assert not any(
        it["is_kept"] for table in draft["stand_in"]["tables"] for it in table["columns"]
    )
    assert not any(row["dx_code"].startswith("K") for row in tables(heartwood)[2])
    assert payloads(exported(heartwood, "--project"), "data.dictionary_released") == []

    draft = declare(heartwood, "data", "--keep-levels", "all", "--omit=dx_code=K7", files={})
    offered = set(columns(draft, 1)["dx_code"]["levels"])
    people, _, diagnoses, _ = tables(heartwood)
    assert len(offered) > 990
    assert "Zzyzx" not in offered
    assert {row["dx_code"] for row in diagnoses} == offered - {"K7"}
    assert columns(draft, 2)["bmi"]["offer"]["range"] == [20, 35]
    assert all(20 <= float(row["bmi"]) <= 35 for row in people)
    assert [level["percent"] for level in columns(draft, 2)["sex"]["offer"]["levels"]] == [50, 50]
    (release,) = payloads(exported(heartwood, "--project"), "data.dictionary_released")
    assert (release["rule"], release["columns"]) == ("all-of-us", 10)
    for wrong in ("nope", "dx_code=Zzyzx"):
        heartwood.refused(
            "HW-DATA-001", "data", "add", "cohort", "data", "--keep-levels", "all", "--omit", wrong
        )


def test_a_range_stops_short_of_what_few_have(heartwood):
    ages = [40 + n % 30 for n in range(300)] + [104] * 20
    lines = [f"{4471000 + n},{age},{9000 + n}\n" for n, age in enumerate(ages)]
    lines += [f"4471000,40,{500_000 + n}\n" for n in range(400)]
    draft = declare(heartwood, files={"t.csv": "person_id,age,cost\n" + "".join(lines)})
    ranges = [columns(draft)[name]["offer"]["range"] for name in ("age", "cost")]
    assert ranges == [[45, 65], [9050, 9300]]


def test_it_is_said_to_be_out_of_date_and_is_made_again_with_what_was_chosen_and_no_more(heartwood):
    def table(*wards):
        return "n,who,ward,dx\n" + "".join(
            f"{n},{n},{wards[n % len(wards)]},gout\n" for n in range(120)
        )

    def is_out_of_date():
        return heartwood.json("data", "list")["datasets"][0]["is_out_of_date"]

    declare(
        heartwood,
        "data",
        "--participant=who",
        "--keep-levels=ward",
        files={"t.csv": table("a", "b")},
    )
    assert not is_out_of_date()
    write(heartwood, "data/t.csv", table("a", "b", "Zzyzx"))
    assert is_out_of_date()
    assert "has changed since its stand-in" in heartwood.run("data", "list").stdout

    again = declare(heartwood, files={})
    made = rows(stand_in(heartwood, "t.csv"))
    assert (again["stand_in"]["tables"][0]["participant"], again["withdrew"]) == ("who", False)
    assert {row["ward"] for row in made} == {"a", "b"}
    assert "gout" not in {row["dx"] for row in made}
    assert not is_out_of_date()

    write(heartwood, "data/t.csv", table("a").replace("who", "whom"))
    again = declare(heartwood, files={})
    assert "no longer applies" in str(again["stand_in"]["warnings"])
    assert again["withdrew"]
    heartwood.run("data", "rule", "50")
    assert not columns(declare(heartwood, files={}))["ward"]["is_kept"]


def plant(file, column, *values):
    return ("plant", {"file": file, "column": column, "values": values})


def test_the_agent_plants_what_it_looks_for_with_no_review(heartwood, model):
    declare(heartwood, files=hospital())
    before = tables(heartwood)
    model.script(
        call(
            plant("cohort/dx.csv", "dx_code", "I21", 'a "b", c'),
            plant("person.csv", "sex", "male"),
            plant("person.csv", "person_id", 4471000),
            plant("nope.csv", "sex", 1),
        ),
        say("Done."),
    )
    assert "Put its own values" in heartwood.run("--prompt", "Go.").stdout
    done, *refused = model.requests[-1].tool_results
    assert [text.startswith("Error") for text in (done, *refused)] == [False, True, True, True]
    after = tables(heartwood)
    counts = collections.Counter(row["dx_code"] for row in after[2])
    assert min(counts["I21"], counts['a "b", c']) > len(after[2]) / 10
    assert (after[:2], after[3]) == (before[:2], before[3])
    assert not leaked(model)
    assert [it["done"] for it in payloads(exported(heartwood), "stand_in.planted")] == [True] + [
        False
    ] * 3

    # The model may have been quoting what is hidden now.
    write(heartwood, "notes.md", "I21")
    heartwood.run("data", "close", "notes.md")
    assert tables(heartwood) == before


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_what_comes_of_a_stand_in_is_marked_as_invented_and_nothing_else_is(fresh, model, host):
    declare(
        settle(fresh, model, host),
        "data",
        "--reference=README",
        files={**hospital(30), "README": "Public."},
    )
    commands = {
        "wc -l $HEARTWOOD_DATA/cohort/person.csv > n.txt; echo counted": True,
        "cat $HEARTWOOD_DATA/cohort/README; echo 1 > own.txt": False,
        "mv n.txt moved.txt; cat own.txt": False,
        "cat moved.txt": True,
        "echo 2 > moved.txt; cat moved.txt": False,
    }
    model.script(call(*map(terminal, commands)), say("Done."))
    fresh.ask()
    shown = fresh.run("allow").stdout.split("Run a command")[-len(commands) :]
    assert ["Invented data" in each for each in shown] == list(commands.values())
    assert shell(fresh, "cat moved.txt").stdout == "2\n"


@pytest.mark.timeout(600)
def test_a_notebook_is_marked_while_it_has_outputs_from_a_stand_in(heartwood, model):
    put_on_path(heartwood, research_bin())
    declare(heartwood)

    def notebook(command, **arguments):
        model.script(
            call(("notebook", {"command": command, "path": "n.ipynb", **arguments})), say(".")
        )
        heartwood.ask()
        shown = heartwood.run("allow").stdout
        notes = (heartwood.state / "audit/made.log").read_text().splitlines()
        latest = [note for note in notes if '"n.ipynb"' in note][-1]
        return "Invented data" in shown, "is_invented" in latest

    notebook("create")
    source = "import os; len(open(os.environ['HEARTWOOD_DATA'] + '/cohort/person.csv').read())"
    assert notebook("insert", index=0, source=source) == (False, False)
    assert notebook("run") == (True, True)
    assert notebook("insert", index=1, source="1") == (False, True)
    notebook("delete", index=0)
    assert notebook("run") == (False, False)


def test_python_makes_the_same_choices(heartwood, monkeypatch):
    write(heartwood, "data/person.csv", cohort())
    write(heartwood, "data/README.md", "Public.")
    heartwood.adopt(monkeypatch)
    with Session(project=heartwood.project) as session:
        assert session.data.preview("cohort", "data").suggested_references == ["README.md"]
        kept = {"keep_levels": "all", "omit": ["site=Zzyzx-West", "birth_date"]}
        shown = session.data.preview("cohort", "data", references="README.md", **kept)
        assert ("real: Zzyzx-East (30%)" in repr(shown), "West" in repr(shown)) == (True, False)
        assert session.data.add(shown).out_of_date == []
        write(heartwood, "data/more.csv", "a\n1\n")
        assert session.data.list().out_of_date == ["cohort"]
    assert stand_in(heartwood, "README.md") == b"Public."
