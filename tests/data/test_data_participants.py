"""Whose row it is, which headings are copied, and that a preview is the stand-in."""

import hashlib

import pyarrow.csv
import pyarrow.parquet
import pytest

from support.data import declare, kinds, rows, stand_in
from support.study import write

ID = 4471000


def visits(key, spell=str, extra=""):
    """Forty people have asthma, and one has thirty rows of something rare."""
    people = [(n, "asthma") for n in range(40)] + [(99, "kuru")] * 30
    lines = (f"{spell(ID + n)},{dx},{row}\n" for row, (n, dx) in enumerate(people))
    return f"{key},diagnosis,id\n{extra}" + "".join(lines)


def drafted(workbench, text, *flags, file="t.csv"):
    draft = declare(workbench, "data", *flags, files={file: text})["stand_in"]
    return draft, draft["tables"][0], {each["name"]: each for each in draft["tables"][0]["columns"]}


def finds(workbench, identifier):
    write(workbench, "../out.txt", f"See {identifier} for more")
    checked = workbench.json("data", "check", "../out.txt", status=None)["files"][0]
    return "identifier" in kinds(checked)


@pytest.mark.parametrize(
    "key", ["participant.eid", "patient_number", "hospital_no", "nhs_number", "study_code", "x"]
)
def test_a_level_that_one_person_has_is_withheld_whatever_the_key_is_called(heartwood, key):
    _, _, columns = drafted(heartwood, visits(key), "--keep-levels", "all")
    assert columns["diagnosis"]["levels"] == ["asthma"]
    assert b"kuru" not in stand_in(heartwood, "t.csv")
    assert (finds(heartwood, ID + 99), finds(heartwood, ID + 500)) == (True, False)


@pytest.mark.parametrize("choice", ["id", "t.csv:ID", "none"])
def test_the_researcher_chooses_and_the_other_keys_still_count(heartwood, choice):
    _, table, columns = drafted(heartwood, visits("patient_number"), "--participant", choice)
    assert table["participant"] == (None if choice == "none" else "id")
    assert columns["diagnosis"]["levels"] == ["asthma"]
    heartwood.refused("HW-DATA-001", "data", "add", "cohort", "data", "--participant", "nope")


def test_an_empty_key_withholds_nothing(heartwood):
    text = visits("person_id").replace("\n", ",\n").replace("id,\n", "id,person_source_value\n")
    assert drafted(heartwood, text)[2]["diagnosis"]["levels"] == ["asthma"]


def test_rows_that_may_all_be_one_persons_give_no_level(heartwood):
    stays = range(ID, ID + 30)
    files = {
        "stays.csv": "subject_id,stay\n" + "".join(f"1,{stay}\n" for stay in stays),
        "dx.csv": "stay,dx\n" + "".join(f"{stay},kuru\n" for stay in stays),
    }
    files |= {f"{who}.csv": "dx,dose\n" + "kuru,1\n" * 30 for who in ("Ng", "Oz", "Li", "Roe")}
    tables = declare(heartwood, files=files)["stand_in"]["tables"]
    assert [column for table in tables for column in table["columns"] if column["levels"]] == []
    names = {"stays.csv", "dx.csv", "9000001.csv", "9000002.csv", "9000003.csv"}
    assert {table["file"] for table in tables} == names


def test_parquet_is_keyed_alike_even_by_floats(heartwood):
    write(heartwood, "../t.csv", visits("hospital_no"))
    (heartwood.project / "data").mkdir()
    floats = pyarrow.csv.ConvertOptions(column_types={"hospital_no": "double"})
    read = pyarrow.csv.read_csv(heartwood.root / "t.csv", convert_options=floats)
    pyarrow.parquet.write_table(read, heartwood.project / "data/t.parquet")
    (table,) = declare(heartwood, files={})["stand_in"]["tables"]
    assert (table["participant"], table["columns"][1]["levels"]) == ("hospital_no", ["asthma"])
    assert finds(heartwood, ID + 99)


@pytest.mark.parametrize("first", ["Jane Ng,HIV positive,90+", "Jane Ng,HIV positive,unknown"])
def test_a_first_row_is_copied_only_if_it_is_known_or_confirmed_to_be_names(heartwood, first):
    text = f"{first}\nAl Oz,Gout,54\nBo Li,Asthma,61\n"
    _, table, _ = drafted(heartwood, text)
    assert table["doubted_heading"] == first.split(",")
    assert b"Jane" not in stand_in(heartwood, "t.csv")
    drafted(heartwood, text, "--heading", "t.csv")
    assert stand_in(heartwood, "t.csv").startswith(first.encode())


def test_columns_that_name_people_are_invented_and_those_that_name_fields_are_kept(heartwood):
    def table(first, names):
        return f"{first},{','.join(names)}\n" + f"g{',1.5' * len(names)}\n" * 3

    drafted(heartwood, table("gene", [f"MRN{ID + n}" for n in range(12)]))
    assert b"MRN" not in stand_in(heartwood, "t.csv")
    assert finds(heartwood, f"MRN{ID + 3}")
    fields = [f"participant.p22009_a{n}" for n in range(1, 21)]
    assert list(drafted(heartwood, table("participant.eid", fields))[2])[1:] == fields


@pytest.mark.parametrize(
    "text",
    [
        visits("mrn").replace("asthma", "ast\0hma", 1),
        visits("mrn", lambda n: f"{n}\0"),
        visits("mrn", extra="Record number,What they have,Row\n"),
        "Who,What,Which\n" + visits("mrn"),
    ],
    ids=["nul", "padded", "labels-below", "labels-above"],
)
def test_an_untidy_table_still_has_its_identifiers_indexed(heartwood, text):
    assert drafted(heartwood, text)[0]["unindexed"] == []
    assert finds(heartwood, ID + 99)


def test_files_whose_identifiers_are_not_known_are_named(heartwood):
    files = {"t.csv": visits("mrn"), "scan.dta": "x", "sites.csv": "site,n\nEly,3\n"}
    assert declare(heartwood, files=files)["stand_in"]["unindexed"] == ["scan.dta", "sites.csv"]
    shown = heartwood.run("data", "add", "cohort", "data", "--yes").stdout
    assert "No participant identifiers are known for scan.dta, sites.csv" in shown
    assert "participant: mrn" in shown


def test_the_preview_is_the_stand_in_with_its_real_values_marked(heartwood):
    _, table, columns = drafted(heartwood, visits("mrn"), "--keep-levels", "diagnosis")
    found = stand_in(heartwood, "t.csv")
    assert table["sha256"] == f"sha256:{hashlib.sha256(found).hexdigest()}"
    for name, column in columns.items():
        assert column["examples"] == [row[name] for row in rows(found)[:2]]
    assert [column["real"] for column in columns.values()] == [[], ["asthma"], []]
    again = ("data", "add", "cohort", "data", "--yes", "--keep-levels", "diagnosis")
    assert "real: asthma" in heartwood.run(*again).stdout
