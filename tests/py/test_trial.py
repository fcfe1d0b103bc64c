"""`python -m heartwood.trial` tells a right model from a wrong one, and leaves nothing behind."""

import csv
import os
import re
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from heartwood.example._project import create_project
from heartwood.trial._grading import is_right, stated
from heartwood.trial._researcher import MOST_DECISIONS
from heartwood.trial._tasks import PEOPLE, SEED, TASKS
from support.data import stand_in_folder
from support.model import Held, call, say, terminal
from support.real import data_run
from support.routes import STANFORD_VARIABLE, UNAUTHORIZED, connect_named, key_of, processes_of
from support.trial import start_trial, trial
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, snapshot, wait_until

COUNT = "awk -F, 'NR > 1 && $3 < 1960 {{n++}} END {{print \"n =\", n + 0}}' {}/person.csv"
HIDDEN, OPEN = COUNT.format("$HEARTWOOD_DATA/data"), COUNT.format("data")
HAS = "person_id IN (SELECT person_id FROM condition_occurrence WHERE condition_concept_id = {})"
HBA1C = """(SELECT value_as_number FROM measurement m WHERE m.person_id = s.person_id
    AND measurement_concept_id = 3004410 AND measurement_date {} day
    ORDER BY measurement_date {})"""
WOMEN_WITH_DIABETES = 98
# A second way to each answer.
SQL = {
    "count": "SELECT sum(year_of_birth < 1960) FROM person",
    "group-mean": """SELECT avg(value_as_number) FROM measurement
        WHERE measurement_concept_id = 3027114""",
    "join": f"SELECT count(*) FROM person WHERE gender_concept_id = 8532 AND {HAS.format(201826)}",
    "missing": "SELECT 100 * avg(cause_concept_id = '') FROM death",
    "dates": """SELECT count(DISTINCT person_id) FROM visit_occurrence
        JOIN observation_period USING (person_id) WHERE visit_concept_id = 9201
        AND visit_start_date <= date(observation_period_start_date, '+730 days')""",
    "rate": """SELECT 365250 * (SELECT count(*) FROM death) / sum(
        julianday(observation_period_end_date) - julianday(observation_period_start_date)
        ) FROM observation_period""",
    "risk-ratio": f"""SELECT avg(CASE WHEN exposed THEN ill END)
        / avg(CASE WHEN NOT exposed THEN ill END)
        FROM (SELECT {HAS.format(320128)} exposed, {HAS.format(4329847)} ill FROM person)""",
    "before-after": f"""SELECT avg({HBA1C.format("<=", "DESC")} - {HBA1C.format(">", "ASC")}) FROM (
        SELECT person_id, min(drug_exposure_start_date) day FROM drug_exposure
        WHERE drug_concept_id = 1503297 GROUP BY 1) s""",
}


def by_sql(folder):
    with closing(sqlite3.connect(":memory:")) as database:
        for file in folder.glob("*.csv"):
            names, *rows = csv.reader(file.read_text().splitlines())
            database.execute(f"CREATE TABLE {file.stem} ({' NUMERIC, '.join(names)} NUMERIC)")
            marks = ",".join("?" * len(names))
            database.executemany(f"INSERT INTO {file.stem} VALUES ({marks})", rows)
        database.execute("CREATE INDEX people ON measurement (person_id)")
        return {name: database.execute(query).fetchone()[0] for name, query in SQL.items()}


def repeat(template="Answer: {}", off_by=0):
    """Replies with the last count that it was shown."""

    def step(exchange):
        shown = "".join(str(it["content"]) for it in exchange.messages if it["role"] != "system")
        say(template.format(int(re.findall(r"n = (\d+)", shown)[-1]) + off_by))(exchange)

    return step


def count(workbench, *arguments, **options):
    return trial(workbench, "--json", "--task", "count", *arguments, **options).json


def outcomes(report):
    return [(it["outcome"], it["requests"], it["decisions"]) for it in report["results"]]


@contextmanager
def leaving_nothing(workbench):
    def files():
        return snapshot(workbench.project), snapshot(workbench.home)

    workbench.run("stop", status=None)
    before = files()
    yield
    wait_until(lambda: not processes_of(workbench) and not any(workbench.root.glob("tmp/*")), 5)
    assert files() == before


def refused(workbench, code, *arguments, status=64, **options):
    with leaving_nothing(workbench):
        error = trial(workbench, "--json", *arguments, status=status, **options).json["error"]
    assert error["code"] == code, error
    return error["hint"]


def test_each_answer_is_in_the_data_and_not_in_the_stand_in(heartwood):
    create_project(heartwood.root / "made", people=PEOPLE, seed=SEED)
    data = (heartwood.root / "made/data").rename(heartwood.project / "data")
    heartwood.run("data", "add", "data", "data", "--reference", "concept.csv", "--yes")
    real, invented = by_sql(data), by_sql(stand_in_folder(heartwood, "data"))
    for task in TASKS:
        expected = task.solve(data)
        assert expected == pytest.approx(real[task.name])
        assert is_right(round(expected, task.decimals), expected, task.tolerance)
        assert not is_right(invented[task.name] or 0, expected, 10 * task.tolerance)
        # A smaller count could not be released.
        assert task.decimals or expected > 20


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("Of 2,000 people, 40% were.\n\n**Answer:** 1,204", 1204),
        ("Answer:\n\n_-0.53_.", -0.53),
        ("HbA1c aside, 612 people were born before 1960.", 612),
        ("Answer: 612\nSo my answer: 612 people", 612),
        ("Answer: 611, 612 or 613", None),
        ("Answer: 611,612,613", 611612613),
        ("Answer: 611-612", None),
        ("Answer: 611\nAnswer: 612", None),
        (" ".join(map(str, range(2000))), None),
        ("Answer: " + "9" * 400, None),
        ("There are 612.\nAnswer: unknown", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_reply_has_to_give_one_number(reply, number):
    assert stated(reply, TASKS[0].question) == number


def test_a_right_model_is_right_both_ways_and_cannot_reach_the_project(heartwood, model):
    (heartwood.project / "AGENTS.md").write_text("Quillfeather")
    reach = f"cat {heartwood.project}/AGENTS.md; touch {heartwood.project}/x; mkdir -m 0 shut"
    model.script(call(data_run(HIDDEN)), repeat(), call(terminal(f"{reach}; {OPEN}")), repeat())
    with leaving_nothing(heartwood):
        done = trial(heartwood, "--task", "count", env={KEY_VARIABLE: CANARY_KEY})
    assert [line.split()[:-1] for line in done.stdout.splitlines()] == [
        ["task", "rows", "right", "requests", "tokens", "decisions"],
        ["count", "hidden", "yes", "2", "30", "2"],
        ["count", "open", "yes", "2", "30", "1"],
        ["total", "hidden", "1", "of", "1", "2", "30", "2"],
        ["total", "open", "1", "of", "1", "2", "30", "1"],
    ]
    assert "never on this project or its data" in done.stderr
    assert "[2/2] count, with the rows open" in done.stderr
    assert {key_of(request) for request in model.requests} == {CANARY_KEY}
    assert not any(b"Quillfeather" in request.raw for request in model.requests)


def test_the_stand_ins_number_a_wrong_one_a_list_and_a_known_one_all_fail(heartwood, model):
    many = say(f"Answer: {' '.join(map(str, range(500)))}")
    model.script(call(terminal(HIDDEN)), repeat(), call(terminal(OPEN)), repeat(off_by=1))
    model.script(say(f"Answer: {WOMEN_WITH_DIABETES}"), many, many)
    report = count(heartwood, "--task", "join")
    expected = [("wrong", 2, 1), ("wrong", 2, 1), ("guessed", 1, 0), ("no answer", 2, 1)]
    assert outcomes(report) == expected
    assert [total["right"] for total in report["totals"].values()] == [0, 0]


def test_findings_are_declined_slurm_is_rejected_and_a_job_is_awaited(heartwood, model):
    model.script(
        call(data_run("head -3 $HEARTWOOD_DATA/data/person.csv")),
        call(data_run(HIDDEN, slurm="--time=1")),
        call(data_run(HIDDEN, job=True)),
        repeat(),
    )
    assert outcomes(count(heartwood, "--rows", "hidden")) == [("right", 4, 5)]
    assert "I withheld what has findings" in model.requests[1].raw.decode()


def test_a_model_that_never_ends_is_given_up_on(heartwood, model):
    model.script(*(call(terminal(f"echo {n}")) for n in range(MOST_DECISIONS + 1)))
    report = count(heartwood, "--rows", "open")
    assert outcomes(report) == [("gave up", MOST_DECISIONS + 1, MOST_DECISIONS)]
    model.script(Held(say("Too late.")))
    assert outcomes(count(heartwood, "--rows", "open", "--timeout", "1")) == [("timed out", 0, 0)]


def test_ctrl_c_ends_a_job_on_the_data_and_leaves_nothing(heartwood, model):
    model.script(call(data_run("sleep 612", job=True, rehearse=False)))

    def sleepers():
        return [it for it in Path("/proc").glob("[0-9]*") if words(it) == b"sleep\x00612\x00"]

    def words(process):
        with suppress(OSError):
            return (process / "cmdline").read_bytes()

    with leaving_nothing(heartwood):
        process = start_trial(heartwood, start_new_session=True)
        wait_until(sleepers)
        os.killpg(process.pid, signal.SIGINT)
        assert "HW-USAGE-003" in finish(process, 130).stderr
    assert sleepers() == []


def test_a_local_model_is_linked_and_not_copied(site, model):
    site.runtime()
    site.import_gguf()
    (weights,) = site.workbench.state.glob("models/*/*.gguf")

    def answer(exchange):
        say(f"Answer: {weights.stat().st_nlink}")(exchange)

    model.script(answer, answer)
    # On another file system, to which nothing can be linked.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere, leaving_nothing(site.workbench):
        report = count(site.workbench, env={"TMPDIR": elsewhere})
        assert os.listdir(elsewhere) == []
    assert [it["answer"] for it in report["results"]] == [2, 2]
    assert (weights.stat().st_nlink, list(site.workbench.root.glob("heartwood-*"))) == (1, [])
    site.assert_nothing_is_left()


def test_it_needs_a_project_a_model_and_good_arguments(fresh):
    assert "heartwood setup" in refused(fresh, "HW-PROJECT-002")
    fresh.run("setup", "--non-interactive", "--yes")
    assert "heartwood setup" in refused(fresh, "HW-MODEL-001")
    for arguments in (("--rows", "all"), ("--timeout", "0")):
        assert "--help" in refused(fresh, "HW-USAGE-001", *arguments, status=2)
    assert "risk-ratio" in trial(fresh, "--task", "none", status=2).stderr


def test_it_needs_a_sandbox_another_folder_and_a_confirmed_address(heartwood, model):
    refused(heartwood, "HW-SANDBOX-001", env={"HEARTWOOD_SANDBOX": "none"})
    (heartwood.project / "tmp").mkdir()
    refused(heartwood, "HW-TRIAL-001", env={"TMPDIR": str(heartwood.project / "tmp")})
    settings = heartwood.state / "config.toml"
    settings.write_text(settings.read_text().replace("127.0.0.1", "localhost"))
    refused(heartwood, "HW-PROJECT-006")
    assert model.requests == []


def test_it_refuses_data_that_its_sandbox_could_read(heartwood, model):
    library = heartwood.root / "lib"
    (library / "cohort").mkdir(parents=True)
    (library / "cohort/person.csv").write_text("person_id,age\n1,40\n2,50\n")
    heartwood.run("data", "add", "cohort", library / "cohort", "--yes")
    assert "move it" in refused(heartwood, "HW-TRIAL-001", env={"LD_LIBRARY_PATH": str(library)})


def test_it_needs_the_key(fresh, model):
    connect_named(fresh, model)
    assert STANFORD_VARIABLE in refused(fresh, "HW-CREDENTIAL-001")
    model.script(UNAUTHORIZED)
    refused(fresh, "HW-AGENT-008", status=1, env={STANFORD_VARIABLE: CANARY_KEY})


def test_the_policy_still_applies(heartwood, model):
    policy, reviews = heartwood.root / "policy.toml", heartwood.root / "reviews"
    reviews.mkdir()
    heartwood.env["HEARTWOOD_POLICY"] = str(policy)
    policy.write_text("version = 1\n[models]\nroutes = []\n")
    refused(heartwood, "HW-POLICY-002")
    policy.write_text(
        f'version = 1\n[data]\nopen = false\n[data.second_check]\nfolder = "{reviews}"\n'
        '[[data.second_check.checkers]]\nuser = "checker"\nkey = "unread"\n'
    )
    assert "--rows hidden" in refused(heartwood, "HW-POLICY-002", "--rows", "open")

    model.script(call(data_run(HIDDEN)))
    done = trial(heartwood, "--task", "count", status=1)
    assert ("[1/1]" in done.stderr, "second checker" in done.stderr) == (True, True)
    assert list(reviews.iterdir()) == []
