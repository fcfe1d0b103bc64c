"""What the checks know beyond one table: the data's values, declarations, and earlier releases."""

import io
import json
import random
import subprocess

import pexpect
import pyarrow
import pyarrow.parquet
import pytest

from support.data import declare, kinds, on_real_data, reviewed
from support.model import call, say
from support.research import research_bin
from support.study import exported, payloads, write
from support.turns import propose

CLEAR, UNEXAMINED = "site,n\nEast,40\nWest,90\n", "site,zz\nEast,4.25\nWest,9.75\n"


@pytest.fixture
def study(heartwood):
    declare(heartwood)
    return heartwood


def checked(workbench, text, name="out.txt", *flags):
    file = workbench.root / name
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    return workbench.json("data", "check", file, *flags, status=None)["files"][0]


def produce(workbench, **files):
    """Runs code that writes these as CSV files, and returns the command that releases them."""
    script = "".join(f"printf %s '{text}' > {name}.csv\n" for name, text in files.items())
    return ("data", "release", on_real_data(workbench, f"cd $HEARTWOOD_OUTPUT\n{script}")["id"])


@pytest.mark.parametrize(
    ("text", "verdict", "status", "strictly"),
    [
        (CLEAR, "clear", 0, 0),
        (UNEXAMINED, "unexamined", 0, 65),
        (CLEAR.replace("40", "4"), "findings", 65, 65),
    ],
)
def test_each_verdict_has_its_exit_status(fresh, text, verdict, status, strictly):
    write(fresh, "t.csv", text)
    assert fresh.json("data", "check", "t.csv", status=status)["files"][0]["verdict"] == verdict
    assert (
        verdict.title() in fresh.run("data", "check", "t.csv", "--strict", status=strictly).stdout
    )


def test_pictures_errors_and_unknown_formats_are_never_clear(study):
    picture = '<svg xmlns="http://www.w3.org/2000/svg"/>'
    script = f"cd $HEARTWOOD_OUTPUT; echo '{picture}' > a.svg; head -c 9 /dev/zero > z.bin"
    on_real_data(study, f"{script}; echo Done; echo Careful >&2")
    assert {name: each["verdict"] for name, each in reviewed(study).items()} == {
        "a.svg": "unexamined",
        "z.bin": "unexamined",
        "errors.txt": "unexamined",
        "printed.txt": "clear",
    }


WRITE_WITH_TOOLS = """
import sys, matplotlib, pandas
from matplotlib import pyplot
table = pandas.DataFrame({"site": ["East", "West"], "n": [int(sys.argv[1]), 90]})
table.to_excel("t.xlsx", index=False)
table.to_html("t.html"), table.to_json("t.json", orient="split"), table.to_csv("t.csv.gz")
matplotlib.rcParams["svg.fonttype"] = "none"
pyplot.title(f"East (n = {sys.argv[1]})"), pyplot.xticks([]), pyplot.yticks([])
pyplot.savefig("t.pdf"), pyplot.savefig("t.svg")
matplotlib.rcParams["svg.fonttype"] = "path"
pyplot.savefig("drawn.svg")
"""


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [7, 70])
def test_a_count_is_found_in_the_files_that_tools_write(fresh, count):
    script = [research_bin() / "python", "-c", WRITE_WITH_TOOLS, str(count)]
    subprocess.run(script, cwd=fresh.project, env=fresh.env, check=True)
    table = pyarrow.table({"site": ["East", "West"], "n": [count, 90]})
    pyarrow.parquet.write_table(table, fresh.project / "t.parquet")
    files = fresh.json("data", "check", *fresh.project.iterdir(), status=None)["files"]
    assert len(files) == 8
    for each in files:
        unless_small = "unexamined" if each["file"].endswith(("pdf", "svg")) else "clear"
        expected = ("findings", ["small-count"]) if count == 7 else (unless_small, [])
        assert (each["verdict"], kinds(each)) == expected, each


@pytest.mark.parametrize("name", ["t.xlsx", "t.pdf", "t.parquet", "t.ipynb", "t.csv.gz"])
def test_a_damaged_file_is_not_clear(fresh, name):
    whole = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": [70]}), whole)
    starts = {"t.xlsx": b"PK\3\4", "t.pdf": b"%PDF-1.4\n", "t.ipynb": b"{", "t.csv.gz": b"\x1f\x8b"}
    content = starts.get(name, whole.getvalue()[:-20]) + random.Random(1).randbytes(200)
    assert kinds(checked(fresh, content, name)) == ["unchecked"]


COLUMNS = "person_id,surname,birth_date,crp,smoker,note,died,phone,barcode,visit_id"
USUAL = "Smith,1970-01-01,1.5,former,,,,"
UNUSUAL = (
    "Okonjo-Núñez,1931-02-17,187.4492,former,fell from a ladder at the mill,04/25/20,"
    "(415) 555-1537,HW_00003_A"
)
PEOPLE = f"{COLUMNS}\n" + "".join(
    f"{4_100_000 + n * 7},{UNUSUAL if n == 9 else USUAL},{5_000_000 + n}\n" for n in range(300)
)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Dropped 4100063 as a duplicate.\n", "identifier"),
        ("group,x\nEast,4100063\n", "identifier"),
        ("The outlier was NUNEZ.\n", "rare-value"),
        ("The outlier was Nu\u0301n\u0303ez.\n", "rare-value"),
        ("site,n,born\nEast,750,1931-02-17\n", "rare-value"),
        ("site,n,example\nEast,750,19310217\n", "rare-value"),
        ("The last was on 2020-04-25.\n", "rare-value"),
        ("Ring 4155551537.\n", "rare-value"),
        ("sample,call_rate\nHW_00003_A,0.91\n", "rare-value"),
        ("The outlier was 5000003.\n", "rare-value"),
        ("reason,n\nfell from a ladder,3\n", "rare-value"),
        ("reason,n\nfell from a ladder,300\n", None),
        ("day,n\n2020-04-25,300\n", None),
        ("The first was born on 17 February 1931.\n", "rare-value"),
        ("group,wert\nEast,187.4492\n", "rare-value"),
        ("Someone fell from a ladder at home.\n", "rare-value"),
        ("Most were called Smith, born on 1970-01-01, and former smokers.\n", None),
    ],
)
def test_a_value_that_few_have_is_found_whatever_its_heading(heartwood, text, kind):
    declare(heartwood, files={"person.csv": PEOPLE})
    result = checked(heartwood, text)
    found = [each for each in kinds(result) if each in ("identifier", "rare-value")]
    assert set(found) == ({kind} if kind else set())
    assert not any(value in json.dumps(result) for value in ("4100063", "Okonjo", "187.4492"))


@pytest.mark.parametrize(
    ("columns", "found"), [("concept_id,concept_name", []), ("concept_id,surname", ["rare-value"])]
)
def test_the_names_in_a_list_of_codes_are_nobody_s(heartwood, columns, found):
    files = {"person.csv": PEOPLE, "c.csv": f"{columns}\n1,Essential hypertension\n2,Gout\n"}
    declare(heartwood, files=files)
    assert kinds(checked(heartwood, "condition,n\nEssential hypertension,200\n")) == found


def test_a_position_that_equals_an_identifier_drowns_no_real_one(heartwood):
    declare(heartwood, files={"person.csv": PEOPLE})

    def results(variant):
        rows = (
            f"1\t{4_100_000 + n * 7}\t{variant(n)}\t300\t0.{n + 11}\t0.02\t0.5\n" for n in range(80)
        )
        return "#CHROM\tPOS\tID\tOBS_CT\tBETA\tSE\tP\n" + "".join(rows)

    assert checked(heartwood, results("rs{}".format), "a.glm.linear")["verdict"] == "clear"
    leaky = results(lambda n: "sample_4100063" if n == 50 else f"rs{n}")
    (finding,) = checked(heartwood, leaky, "a.glm.linear")["findings"]
    assert (finding["kind"], finding["row"], finding["column"]) == ("identifier", 51, 3)


def test_an_identifier_is_found_after_millions_of_other_words(study):
    words = "".join(f"w{n}a,w{n}b,w{n}c,w{n}d,50\n" for n in range(800_000))
    result = checked(study, f"a,b,c,d,n\n{words}x,y,z,7310577005,50\n", "long.csv")
    assert [(each["kind"], each["row"]) for each in result["findings"]] == [("identifier", 800_001)]


def test_the_agent_s_declaration_is_shown_explains_and_removes_no_finding(study, model):
    script = f"cd $HEARTWOOD_OUTPUT; printf '{UNEXAMINED}' > a.csv; printf 'g,n\nx,4' > b.csv"
    outputs = [
        {"file": "a.csv", "purpose": "Mean score by site", "columns": {"zz": "estimate"}},
        {"file": "b.csv", "purpose": "Settings", "columns": {"n": "setting"}},
    ]
    propose(study, model, ("data_run", {"command": script, "outputs": outputs}))
    assert "Mean score by site" in study.run("replay").stdout
    model.script(say("Done."))
    study.run("allow")
    review = reviewed(study)
    assert (review["a.csv"]["verdict"], review["a.csv"]["declared"]) == ("clear", outputs[0])
    assert kinds(review["b.csv"]) == ["small-count"]


def test_a_declaration_in_no_known_form_is_sent_back(study, model):
    outputs = [{"file": "a.csv", "columns": {"n": "harmless"}}]
    model.script(call(("data_run", {"command": "true", "outputs": outputs})), say("Sorry."))
    assert study.ask()["answer"] == "Sorry."
    assert "a role is label, count" in model.requests[-1].tool_results[0]


def test_a_role_is_corrected_and_the_release_records_that(study):
    release = produce(study, t=UNEXAMINED)
    correct = ("data", "correct", release[2], "t.csv")

    def verdict(*arguments):
        return study.json(*correct, *arguments)["outputs"][0]["verdict"]

    assert "zz: unknown" in study.run(*release).stdout
    assert verdict("zz", "estimate", "--row", 1) == "unexamined"
    assert verdict("zz", "count") == "findings"
    assert verdict("--undo") == "unexamined"
    for wrong in (("absent", "count"), ("9", "count"), ("zz", "count", "--row", 3)):
        study.refused("HW-SESSION-001", *correct, *wrong)
    assert verdict("2", "estimate") == "clear"
    study.run(*release, "--sha256", reviewed(study)["t.csv"]["sha256"])
    assert payloads(exported(study, "--project"), "data.released")[0]["corrections"] == 1


def test_a_finding_that_a_correction_takes_away_still_takes_a_reason(study):
    release = produce(study, t="ward,beds\nA,12\n")
    (output,) = study.json("data", "correct", release[2], "t.csv", "beds", "setting")["outputs"]
    assert output["verdict"] == "clear"
    study.refused("HW-DATA-010", *release, "--sha256", output["sha256"], status=65)
    with pexpect.spawn(str(study.executable), [*release], cwd=study.project, env=study.env) as tty:
        for shown, answer in [
            ("clear: t.csv", "y"),
            ("why it is safe", "anyway 1 Beds are no people"),
        ]:
            tty.expect_exact(shown)
            tty.sendline(answer)
        tty.expect(pexpect.EOF)
    assert "Beds are no people" in study.run("why", "released/t.csv").stdout


def test_a_count_is_compared_with_those_released_before(study):
    release = produce(study, first=CLEAR, near=CLEAR.replace("40", "43"), far="site,n\nEast,61\n")
    digests = {name: ("--sha256", each["sha256"]) for name, each in reviewed(study).items()}
    study.refused("HW-DATA-010", *release, *digests["first.csv"], *digests["near.csv"], status=65)
    assert not (study.project / "released").exists()

    study.run(*release, *digests["first.csv"])
    (study.project / "released/first.csv").unlink()
    review = reviewed(study)
    assert [review[name]["verdict"] for name in ("first.csv", "far.csv")] == ["clear", "clear"]
    (finding,) = review["near.csv"]["findings"]
    assert finding["kind"] == "difference"
    assert "differs by 3 from the same count in released/first.csv" in finding["message"]
    assert kinds(checked(study, "East: 38\nWest: 90\n")) == ["difference"]


def test_a_copy_holds_against_a_total_that_is_known_from_elsewhere(study):
    def copy(table):
        release = produce(study, t=f"site,n\n{table}")
        released = study.json(
            *release, "--sha256", reviewed(study)["t.csv"]["suppressed"]["sha256"]
        )
        return (study.project / released["released"][0]["path"]).read_text()

    # The dataset has 137 people.
    assert copy("A,90\nB,40\nC,7\n").count("suppressed") == 2
    assert copy("D,500\nE,196\nF,4\n").count("suppressed") == 1
    for text in ("N = 700\n", "group,n\nD,500\nOthers,200\n"):
        assert "gives back “F”" in checked(study, text)["findings"][0]["message"]
    assert checked(study, "N = 900\n")["verdict"] == "clear"
    study.run(*produce(study, t="N = 900"), "--sha256", reviewed(study)["t.csv"]["sha256"])
    assert copy("G,600\nH,295\nI,5\n").count("suppressed") == 2


def test_an_output_is_checked_once_for_each_rule(study):
    release = produce(study, t=CLEAR)
    folder = study.state / "data/runs" / release[2] / "checks"

    def kept():
        return {file: file.stat().st_mtime_ns for file in folder.iterdir()}

    first, before = reviewed(study), kept()
    study.run("stop")
    assert (reviewed(study), kept(), len(before)) == (first, before, 1)
    assert kinds(reviewed(study, "--rule", 50)["t.csv"]) == ["small-count"]
    assert len(kept()) > 1
