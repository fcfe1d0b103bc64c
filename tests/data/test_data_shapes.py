"""Data as it is really shaped: names that are people's, and code that behaves as on the data."""

import datetime
import io
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.data import declare, rows, stand_in, stand_in_folder
from support.research import in_research_python
from support.study import write

PEOPLE = "patient_id,age\n" + "".join(f"{4471000 + n},{20 + n}\n" for n in range(60))
READINGS = "date,glucose,dose\n" + "".join(f"2020-01-{n:02},{90 + n},2\n" for n in range(1, 29))
NAMES = ("Zelda_Quill", "Omar_Haddad", "Priya_Raman")


def shown(workbench, draft):
    """All that the model can learn: the files' names, their bytes and the notes."""
    files = [file for file in stand_in_folder(workbench).rglob("*") if file.is_file()]
    texts = [f"{file.parent.name}/{file.name} {file.read_text('latin-1')}" for file in files]
    return " ".join(texts + draft["stand_in"]["notes"])


@pytest.mark.parametrize(
    "files",
    [
        {"t.csv": f"Patient ID,4471007,Zelda Quill\n{READINGS}"},
        {"t.csv": f"MRN:,4471007,Zelda Quill\n\n{READINGS}"},
        {"t.csv": f"Subject,Zelda Quill,\n{READINGS}"},
        {"t.txt": "Patient ID\t4471007\nName\tZelda Quill\nWard\tEast\nAge\t54\n"},
        {"t.csv": "Patient ID,4471007,4471008\nage,54,61\nsex,F,M\nward,East,West\n"},
        {f"{name}.csv": f"mrn,dose\n{9 + n},1\n{9 + n},2\n" for n, name in enumerate(NAMES)},
        {f"{name}_447100{n}/{name}_cgm.csv": READINGS for n, name in enumerate(NAMES)},
        {"events_4471007.csv": READINGS},
    ],
)
def test_no_name_or_number_of_a_participant_is_copied_as_a_name(heartwood, files):
    draft = declare(heartwood, files={"main.csv": PEOPLE, **files})
    assert [word for word in ("Zelda", "Haddad", "447100") if word in shown(heartwood, draft)] == []


def test_a_line_above_the_headings_that_says_whose_file_it_is_is_a_title(heartwood):
    declare(heartwood, files={"t.csv": f"Patient ID,4471007,Zelda Quill\n{READINGS}"})
    assert stand_in(heartwood, "t.csv").startswith(b"Title\ndate,glucose,dose\n")


def test_headings_below_a_row_that_groups_them_are_the_names(heartwood):
    top = "Details,,Results\nmrn,age,ferritin\n"
    files = {"t.csv": top + "".join(f"{4471000 + n},{20 + n},{n}.5\n" for n in range(60))}
    (table,) = declare(heartwood, files=files)["stand_in"]["tables"]
    assert table["participant"] == "mrn"
    assert stand_in(heartwood, "t.csv").startswith(top.encode())


def test_names_inside_a_file_that_no_preview_shows_are_not_copied(heartwood):
    source = """
        import pandas as pd, pyreadstat
        pyreadstat.write_xport(pd.DataFrame(dict(AGE=[1, 2])), "a.xpt", table_name="QUILL")
    """
    in_research_python(heartwood.project / "data", source)
    with zipfile.ZipFile(heartwood.project / "data/b.zip", "w") as archive:
        archive.writestr("QUILL.csv", PEOPLE)
    assert "QUILL" not in shown(heartwood, declare(heartwood, files={}))
    assert zipfile.ZipFile(io.BytesIO(stand_in(heartwood, "b.zip"))).namelist() == ["b.csv"]


@pytest.mark.parametrize("key", ["who", "Teilnehmer"])
def test_a_few_people_with_many_rows_share_nothing(heartwood, key):
    lines = [f"{name.replace('_', ' ')},kuru,{60 + n}\n" for name in NAMES for n in range(50)]
    files = {"t.csv": f"{key},dx,hr\n" + "".join(lines)}
    draft = declare(heartwood, "data", "--keep-levels=all", "--heading=all", files=files)
    assert [it["offer"] for it in draft["stand_in"]["tables"][0]["columns"]] == [None] * 3


def test_counting_by_rows_is_said(heartwood):
    warnings = declare(heartwood, files={"t.csv": "ward,dose\n" + "east,1\n" * 30})
    assert "counted in rows" in str(warnings["stand_in"]["warnings"])


def intensive_care():
    chance, admissions, stays, events = random.Random(1), [], [], []
    for person in range(4471000, 4471200):
        for last, year in [(False, 2010), (False, 2012), (True, 2014)]:
            came = datetime.datetime(year, 1, 1, 8) + datetime.timedelta(chance.randrange(300))
            left, number = came + datetime.timedelta(9), 20_000_000 + len(admissions)
            died = left if last and person % 3 == 0 else ""
            admissions.append(f"{person},{number},{came},{left},{died}\n")
            if chance.random() < 0.6:
                keys = f"{person},{number},{number + 10**7}"
                stays.append(f"{keys},{came + datetime.timedelta(1)},{left}\n")
                events += [f"{keys},{came + datetime.timedelta(2 + n)}\n" for n in range(4)]
    return {
        "admissions.csv": "subject_id,hadm_id,admittime,dischtime,deathtime\n"
        + "".join(admissions),
        "icustays.csv": "subject_id,hadm_id,stay_id,intime,outtime\n" + "".join(stays),
        "chartevents.csv": "subject_id,hadm_id,stay_id,charttime\n" + "".join(events),
    }


def test_events_lie_within_the_stays_and_admissions_that_they_point_to(heartwood):
    files = intensive_care()
    declare(heartwood, files=files)
    admissions, stays, events = (rows(stand_in(heartwood, name)) for name in files)
    admission = {(row["subject_id"], row["hadm_id"]): row for row in admissions}
    stay = {(row["subject_id"], row["hadm_id"], row["stay_id"]): row for row in stays}
    assert len({row["hadm_id"] for row in stays}) == len(stays) > 2000
    for event in events:
        keys = (event["subject_id"], event["hadm_id"], event["stay_id"])
        times = [admission[keys[:2]]["admittime"], stay[keys]["intime"], event["charttime"]]
        days = [time[:10] for time in (*times, stay[keys]["outtime"])]
        assert days == sorted(days)
    deaths = [(row["subject_id"], row["deathtime"]) for row in admissions if row["deathtime"]]
    died = dict(deaths)
    assert len(died) == len(deaths) > 100
    assert all(row["dischtime"] < died.get(row["subject_id"], "9") for row in admissions)


def test_participants_join_however_each_table_spells_them(heartwood):
    (heartwood.project / "data").mkdir()
    narrow = pa.table({"person_id": pa.array(range(1, 91), pa.int16())})
    pq.write_table(narrow, heartwood.project / "data/narrow.parquet")
    files = {
        "padded.csv": "person_id,x\n" + "".join(f"{n:05},1\n" for n in range(1, 91)),
        "totalled.csv": "person_id,x\n" + "".join(f"{n},1\n" for n in range(1, 91)) + "Total,90\n",
    }
    declare(heartwood, files=files)
    people = pq.read_table(io.BytesIO(stand_in(heartwood, "narrow.parquet")))["person_id"]
    padded, totalled = ([row["person_id"] for row in rows(stand_in(heartwood, it))] for it in files)
    assert padded == [f"0{person}" for person in people.to_pylist()]
    assert totalled == [*map(str, people.to_pylist()[:-1]), "text"]


BEHAVIOURS = {
    "blank": ("1.5", " "),
    "dots": ("2.5", "NA", "."),
    "padded": (" F", " M"),
    "mixed": ("2020-01-31", "01/31/2020"),
    "infinite": ("1.25", "2.75", "Inf"),
    "always": ("TRUE",),
    "arm": ("drug", "placebo"),
}
PARSED = {
    "month": ("07/2014", "%m/%Y"),
    "short": ("Sep-17", "%b-%y"),
    "weekday": ('"Thursday, July 28, 2016"', "%A, %B %d, %Y"),
}


@pytest.mark.parametrize("keep", ["none", "all"])
def test_pandas_makes_of_a_stand_in_what_it_makes_of_untidy_data(heartwood, keep):
    def line(n):
        cells = [each[n % len(each)] for each in BEHAVIOURS.values()]
        year, visit = 10 + n % 89, ("baseline,0", "month 1,4", "month 3,12")[n % 3]
        dates = [it.replace(it.strip('"')[-2:], str(year)) for it, _ in PARSED.values()]
        marked = f'{n % 13}:{n % 50 + 10},"${n * 9:,}.50",{n % 97}%,{n % 9 + 1}.{n % 97}e-09'
        return ",".join([str(4471000 + n // 3), visit, *cells, *dates, marked]) + "\n"

    names = ["subject_id,visit,week", *BEHAVIOURS, *PARSED, "clock,cost,share,pvalue"]
    files = {"t.csv": ",".join(names) + "\n" + "".join(map(line, range(600)))}
    files["ends.csv"] = "person_id,age\n" + "".join(f"{4471000 + n},{n},\n" for n in range(200))
    declare(heartwood, "data", "--keep-levels", keep, files=files)
    describe = f"""
        import pandas as pd
        table = pd.read_csv("t.csv")
        print(*table.dtypes, table.arm.nunique(), table.padded.str.startswith(" ").all())
        print(table.pivot(index="subject_id", columns="visit", values="week").nunique().tolist())
        print(pd.to_datetime(table.mixed, errors="coerce").isna().any(), (table.pvalue > 0).all())
        for name, (_, spelling) in {{**{PARSED!r}, "clock": (0, "%H:%M")}}.items():
            pd.to_datetime(table[name], format=spelling)
        table.cost.str.replace(r"[$,]", "", regex=True).astype(float)
        table.share.str.removesuffix("%").astype(float)
        print(pd.read_csv("ends.csv").age.isna().all())
    """
    real = in_research_python(heartwood.project / "data", describe)
    assert in_research_python(stand_in_folder(heartwood), describe) == real


def test_files_of_one_chromosome_list_the_same_variants(heartwood):
    for name in ("a.bim", "b.pvar", "chr2.bim"):
        write(heartwood, f"data/{name}", "1\trs1\t0\t5\tA\tG\n")
    declare(heartwood, files={})
    found = [
        {cell for cell in stand_in(heartwood, name).split() if cell.startswith(b"rs")}
        for name in ("a.bim", "b.pvar", "chr2.bim")
    ]
    assert (found[0] == found[1], len(found[0]), found[0] & found[2]) == (True, 220, set())
