"""Declaring data, and the stand-in that is invented for it."""

import datetime
import decimal
import gzip
import io
import re

import pexpect
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from support.data import CANARIES, cohort, declare, rows, stand_in, wait_for_index
from support.research import put_on_path, research_bin
from support.skills import put, skill
from support.study import BOTH_TIERS, exported, payloads, python, settle, shell, write
from support.workbench import snapshot


def has_canary(content):
    return any(canary.encode() in content for canary in CANARIES)


def test_it_has_the_columns_and_types_and_nothing_else_of_the_data(heartwood):
    declare(heartwood)
    made = stand_in(heartwood)
    real, invented = (pyarrow.csv.read_csv(io.BytesIO(each)) for each in (cohort().encode(), made))
    assert invented.schema == real.schema
    assert not has_canary(made)

    other = cohort(5000).replace("Quillfeather", "Brockenspear").replace("1913-07", "1999-01")
    declare(heartwood, files={"person.csv": other.replace("58213.", "11.")})
    assert stand_in(heartwood) == made


def test_keys_join_across_tables_and_ticked_levels_are_found(heartwood):
    visits = "".join(f"{n},P{n % 300:05},{8507 + n % 2},2020-01-02\n" for n in range(900))
    files = {
        "person.csv": "PatientID,age\n" + "".join(f"P{n:05},{n % 70}\n" for n in range(300)),
        "sub/visit.csv": "visit_id,patient_id,kind_concept_id,visit_date\n" + visits,
        "concept.csv": "concept_id,concept_name\n8507,one\n8508,two\n",
    }
    declare(heartwood, "data", "--keep-levels", "kind_concept_id", files=files)
    people, visits, concepts = (rows(stand_in(heartwood, file)) for file in files)
    keys = {person["PatientID"] for person in people}
    assert len(keys) == len(people)
    assert all(re.fullmatch(r"[A-Z]\d{5}", key) for key in keys)
    assert {visit["patient_id"] for visit in visits} <= keys
    assert {visit["kind_concept_id"] for visit in visits} == {"8507", "8508"}
    assert {"8507", "8508"} <= {concept["concept_id"] for concept in concepts}


def test_only_a_common_level_that_was_ticked_is_kept(heartwood):
    (table,) = declare(heartwood)["stand_in"]["tables"]
    assert {
        column["name"]: column["levels"] for column in table["columns"] if column["levels"]
    } == {"site": ["Zzyzx-East", "Zzyzx-West"]}
    declare(heartwood, "data", "--keep-levels", "person.csv:site")
    assert {row["site"] for row in rows(stand_in(heartwood))} == {"Zzyzx-East", "Zzyzx-West"}
    heartwood.refused(
        "HW-DATA-001", "data", "add", "cohort", "data", "--yes", "--keep-levels", "note"
    )
    added = payloads(exported(heartwood, "--project"), "data.added")
    assert [each["columns_with_real_levels"] for each in added] == [0, 1]


SAVINGS = {
    "a.csv": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons.CSV": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "b.tsv": lambda text: text.replace(",", "\t").encode("utf-16"),
    "c.tsv.gz": lambda text: gzip.compress(text.replace(",", "\t").encode()),
    "named.csv": lambda text: ("sep=|\n" + text.replace(",", "|")).encode(),
    "legacy.csv": lambda text: text.replace("note", "noté").encode("cp1252"),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_it_is_saved_as_the_real_file_is(heartwood, name):
    put(heartwood.project / "data", {name: SAVINGS[name](cohort())})
    declare(heartwood, files={"plain.csv": cohort()})
    unpack = gzip.decompress if name.endswith(".gz") else bytes
    made = unpack(stand_in(heartwood, name))
    declare(heartwood, "clean", name="clean")
    expected = unpack(SAVINGS[name](stand_in(heartwood, name="clean").decode()))
    shape = re.compile(rb"[0-9a-zA-Z\0]+")
    assert made[:40] == expected[:40]
    assert shape.sub(b"x", made) == shape.sub(b"x", expected)


def test_titles_first_rows_and_names_that_are_data_are_not_copied(heartwood):
    samples = [f"Quillfeather{n:02}" for n in range(30)]
    files = {
        "titled.csv": "Zzyzx extract of 137 people,,,,,\n\n" + cohort(),
        "bare.csv": cohort().partition("\n")[2],
        "matrix.csv": f"gene,{','.join(samples)}\n" + f"TP53{',1.5' * 30}\nKRAS{',2.5' * 30}\n",
        "quote.csv": 'a,b\n1,"' + "Zzyzx\n" * 3_000_000,
        "Quillfeather.dcm": "Zzyzx",
        **{f"each/7310577{n:03}.csv": "day,steps\n1,200\n" for n in range(9)},
    }
    draft = declare(heartwood, files=files)["stand_in"]
    assert "never closed" in str(draft["warnings"])
    assert "no row of column names" in str(draft["warnings"])
    seen = shell(heartwood, "cd $HEARTWOOD_DATA/cohort; find . -type f; cat *.csv each/*").stdout
    assert not has_canary(seen.encode())
    assert seen.count("./each/") == 3
    assert stand_in(heartwood, "titled.csv").startswith(b"Title,,,,,\n\nperson_id,")


@pytest.mark.parametrize("options", [{}, {"compression": "zstd", "flavor": "spark"}])
def test_parquet_keeps_its_schema_and_none_of_its_metadata(heartwood, options):
    table = pyarrow.csv.read_csv(io.BytesIO(cohort().encode()))
    more = {
        "seen_at": pa.array([datetime.datetime(1999, 7, 2)] * 137, pa.timestamp("ns")),
        "cost": pa.array([decimal.Decimal("58213.77")] * 136 + [None], pa.decimal128(9, 2)),
        "ward_id": pa.array(range(137), pa.uint8()),
        "died": pa.array([True] * 137),
        "weight": pa.array([1.5] * 137, pa.float32()),
        "codes": pa.array([["Zzyzx"]] * 137),
    }
    for name, values in more.items():
        table = table.append_column(name, values)
    (heartwood.project / "data").mkdir()
    real = heartwood.project / "data" / "person.parquet"
    pq.write_table(
        table.replace_schema_metadata({"by": "Zzyzx"}), real, row_group_size=50, **options
    )
    (heartwood.project / "data" / "cut.parquet").write_bytes(real.read_bytes()[900:])
    draft = declare(heartwood, files={})["stand_in"]
    assert "cut.parquet is hidden" in str(draft["warnings"])

    made = stand_in(heartwood, "person.parquet")
    invented = pq.read_table(io.BytesIO(made))
    invented.validate(full=True)
    assert invented.schema.types == pq.read_schema(real).types
    assert not has_canary(made + str(invented.to_pydict()).encode())
    assert invented["birth_date"][0].as_py().year in range(1940, 2006)
    assert invented["seen_at"][0].as_py().year in range(2010, 2024)
    assert (invented["person_id"].null_count, invented["cost"].null_count > 0) == (0, True)
    write(heartwood, "ids.txt", "See 7310577005.")
    heartwood.run("data", "check", "ids.txt", status=65)


def test_the_researcher_s_own_stand_in_is_used_as_it_was_shown(heartwood):
    write(heartwood, "made-up/person.csv", "person_id\n1\n")
    declare(heartwood, "data", "--stand-in", "made-up")
    write(heartwood, "made-up/person.csv", cohort())
    assert stand_in(heartwood) == b"person_id\n1\n"
    for own, why in [("made-up", "a copy of the real"), ("data", "controlled data")]:
        error = heartwood.refused(
            "HW-DATA-001", "data", "add", "cohort", "data", "--yes", "--stand-in", own
        )
        assert why in error["message"]


def test_the_stand_in_is_shown_before_it_is_used(heartwood):
    write(heartwood, "data/person.csv", cohort())
    write(heartwood, "backup.csv", cohort())
    shown = heartwood.run("data", "add", "cohort", "data", status=64).stdout
    assert re.search(r"birth_date +date +\d{4}-", shown)
    assert "backup.csv is a copy" in shown
    assert heartwood.json("data", "list")["datasets"] == []

    command = [str(heartwood.executable), ["data", "add", "cohort", "data"]]
    with pexpect.spawn(*command, cwd=heartwood.project, env=heartwood.env) as terminal:
        for shown, answer in [
            ("Review it?", "y"),
            ("real: Zzyzx-East (30%), Zzyzx-West (70%)", "x site=Zzyzx-West"),
            ("real: Zzyzx-East (30%)", "y"),
        ]:
            terminal.expect_exact(shown)
            terminal.sendline(answer)
        terminal.expect("is controlled")
    assert {row["site"] for row in rows(stand_in(heartwood))} == {"Zzyzx-East"}


def test_what_cannot_be_declared_is_refused_and_leaves_nothing(heartwood):
    declare(heartwood)
    write(heartwood, "more/a.csv", "a\n1\n")
    (heartwood.project / "linked.csv").hardlink_to(heartwood.project / "more/a.csv")
    wait_for_index(heartwood)
    before = snapshot(heartwood.state / "data")
    for name, path, code in [
        ("../x", "more", "HW-DATA-001"),
        ("x", "nothing", "HW-DATA-001"),
        ("x", ".", "HW-DATA-001"),
        ("x", ".heartwood", "HW-DATA-001"),
        ("x", "~", "HW-DATA-001"),
        ("x", "data/person.csv", "HW-DATA-001"),
        ("cohort", "more", "HW-DATA-001"),
        ("x", "more", "HW-DATA-002"),
    ]:
        heartwood.refused(code, "data", "add", name, path, "--yes")
    assert snapshot(heartwood.state / "data") == before
    put(heartwood.project / "data" / "helper", skill())
    heartwood.refused("HW-SKILL-006", "skills", "inspect-local", "data/helper")


def test_data_that_has_moved_is_declared_again_or_removed(heartwood):
    declare(heartwood)
    heartwood.run("stop")
    (heartwood.project / "data").rename(heartwood.project / "raw")
    assert heartwood.json("data", "list")["problem"]["code"] == "HW-DATA-002"
    assert declare(heartwood, "raw")["problem"] is None
    heartwood.refused("HW-USAGE-002", "data", "remove", "cohort")
    heartwood.run("data", "remove", "cohort", "--yes")
    assert "Quillfeather" in shell(heartwood, "cat raw/person.csv").stdout
    assert list((heartwood.state / "data" / "sets").iterdir()) == []


def test_a_newer_register_is_refused_untouched(heartwood):
    declare(heartwood)
    (register := heartwood.state / "data" / "register.json").write_text('{"version": 5}')
    heartwood.refused("HW-PROJECT-008", "--prompt", "Go.")
    heartwood.refused("HW-PROJECT-008", "data", "remove", "cohort", "--yes")
    assert register.read_text() == '{"version": 5}'


@pytest.mark.timeout(600)
@pytest.mark.parametrize("host", BOTH_TIERS)
def test_research_code_runs_the_same_on_the_stand_in_and_on_the_data(fresh, model, host):
    put_on_path(fresh, research_bin())
    declare(settle(fresh, model, host))
    source = """
        import os, pathlib, matplotlib.pyplot as plt, pandas as pd
        (file,) = pathlib.Path(os.environ["HEARTWOOD_DATA"], "cohort").rglob("*.csv")
        table = pd.read_csv(file, parse_dates=["birth_date"])
        plt.hist(table.birth_date.dt.day)
        plt.savefig(os.environ["HEARTWOOD_OUTPUT"] + "/days.png")
        print(len(table), file.stat().st_size == len(file.read_bytes()))
    """
    assert python(fresh, source).stdout == "1000 True\n"
    run = fresh.json("data", "run", "--", "python3", "script.py")
    assert (run["stdout"], run["outputs"][0]["name"]) == ("137 True\n", "days.png")
