"""Each format, written by the tools that researchers use, and its stand-in read by them."""

import bz2
import gzip
import json
import lzma
import shutil
import sqlite3
import zipfile

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from support.data import CANARIES, columns, declare, kinds, rows, stand_in, stand_in_folder
from support.model import call, say, terminal
from support.research import in_r, in_research_python, in_shell, require
from support.skills import put
from support.study import write
from support.workbench import snapshot

pytestmark = pytest.mark.timeout(600)

# Two seeds give other people, in another order, with the same dictionary.
TABLES = """
    import datetime, sqlite3, numpy as np, pandas as pd, pyreadstat, xlwt
    n, chance = {people}, np.random.default_rng({seed})
    each = lambda *values: chance.permutation(np.resize(values, n))
    born = pd.to_datetime("1950-01-01") + pd.to_timedelta(each(*range(3, 3600, 36)), "D")
    table = pd.DataFrame(dict(
        pid=7310577000 + chance.permutation(900)[:n],
        surname=[f"Quillfeather{{chance.integers(10**k, 10**(k + 1))}}" for k in each(6, 7)],
        sex=each(1, 2), arm=each("placebo", "drüg"), born=born,
        bmi=each(*np.linspace(19.01, 41.01, 90), *[np.nan] * 10).round(2),
    ))
    table.loc[0, "arm"] = "Zzyzx{seed}"
    labels = dict(sex={{1: "Male", 2: "Female", 3: "glassblower{seed}"}})
    names = dict(sex="Sex at birth")
    table.to_stata("new.dta", version=118, write_index=False, convert_dates=dict(born="td"),
        value_labels=labels, variable_labels=names, data_label="Zzyzx", convert_strl=["arm"])
    table.to_stata("old.dta", write_index=False, value_labels=labels, variable_labels=names)
    savings = dict(plain={{}}, rows=dict(row_compress=True), z=dict(compress=True))
    for name, options in savings.items():
        pyreadstat.write_sav(table, f"{{name}}.{{'z' * (name == 'z')}}sav", column_labels=names,
            variable_value_labels=labels, note="Zzyzx", **options)
    pyreadstat.write_xport(table.replace("drüg", "drug"), "t.xpt", column_labels=names,
        file_format_version=5)
    pyreadstat.write_xport(table.rename(columns=dict(bmi="body_mass_index")), "long.xpt")
    with pd.ExcelWriter("t.xlsx") as book:
        table.to_excel(book, sheet_name="People", index=False, startrow=2, startcol=1)
        book.sheets["People"]["B1"] = "Zzyzx extract"
        table[["pid", "sex"]].to_excel(book, sheet_name="Second", index=False)
    table.to_sql("people", sqlite3.connect("t.sqlite"), index=False)
    table.to_csv("t.csv", index=False)
"""

DESCRIBE = """
    import json, sqlite3, pandas as pd, pyreadstat
    def about(read, name, **options):
        table, meta = read(name, **options)
        return table, meta.column_names_to_labels["sex"], meta.variable_value_labels.get("sex")
    read = {
        **{name: about(pyreadstat.read_dta, name) for name in ("new.dta", "old.dta")},
        **{name: about(pyreadstat.read_sav, name) for name in ("plain.sav", "rows.sav", "z.zsav")},
        **{name: about(pyreadstat.read_xport, name) for name in ("t.xpt", "long.xpt")},
        "pandas.dta": (pd.read_stata("new.dta"), None, None),
        "pandas.xpt": (pd.read_sas("t.xpt", encoding="utf-8"), None, None),
        "t.xlsx": (pd.read_excel("t.xlsx", "People", header=2, usecols="B:G"), None, None),
        "t.sqlite": (pd.read_sql("SELECT * FROM people", sqlite3.connect("t.sqlite")), None, None),
    }
    print(json.dumps({
        name: dict(
            types={key: type(table[key].dropna().iloc[0]).__name__ for key in table},
            label=label, labels=labels and list(labels.values()), arms=sorted(set(table.arm)),
            lacks=[key for key in table if table[key].isna().any()],
            years=[str(it)[:3] for it in (table.born.min(), table.born.max())],
        )
        for name, (table, label, labels) in read.items()
    }))
"""


def make(workbench, folder="data", people=400, seed=1):
    in_research_python(workbench.project / folder, TABLES.format(people=people, seed=seed))
    return workbench.project / folder


def has_canary(folder):
    def unpacked(file):
        if file.suffix != ".xlsx":
            return file.read_bytes()
        with zipfile.ZipFile(file) as book:
            return b"".join(map(book.read, book.namelist()))

    return any(it.encode() in unpacked(file) for it in CANARIES for file in folder.iterdir())


def test_every_reader_finds_in_a_stand_in_what_it_finds_in_the_data(heartwood):
    real = json.loads(in_research_python(make(heartwood), DESCRIBE))
    draft = declare(heartwood, "data", "--keep-levels", "all", files={})["stand_in"]
    assert (draft["hidden_files"], draft["unindexed"]) == (0, [])
    assert {table["participant"] for table in draft["tables"]} == {"pid"}
    folder = stand_in_folder(heartwood)
    for name, invented in json.loads(in_research_python(folder, DESCRIBE)).items():
        rare = real[name]
        rare["arms"].remove("Zzyzx1")
        rare["labels"] = rare["labels"] and rare["labels"][:2]
        if name == "pandas.xpt":
            rare["years"] = invented["years"]
        assert invented == rare, name
    assert not has_canary(folder)

    for file, read in [
        ("new.dta", "dta"),
        ("plain.sav", "sav"),
        ("z.zsav", "sav"),
        ("t.xpt", "xpt"),
    ]:
        classes = f'cat(sapply(haven::read_{read}("{file}"), function(it) class(it)[1]))'
        assert in_r(folder, classes) == in_r(heartwood.project / "data", classes), file


def test_without_a_review_no_label_is_kept_and_what_was_labelled_still_is(heartwood):
    make(heartwood)
    declare(heartwood, files={})
    folder = stand_in_folder(heartwood)
    read = json.loads(in_research_python(folder, DESCRIBE))
    for name in ("new.dta", "plain.sav"):
        assert (read[name]["label"], read[name]["labels"]) == (None, ["label 1", "label 2"])
    assert not has_canary(folder)
    assert not any(b"placebo" in it or b"Female" in it for it in snapshot(folder).values())


@pytest.mark.parametrize("keep", ["none", "all"])
def test_two_datasets_with_one_dictionary_have_one_stand_in_byte_for_byte(heartwood, keep):
    require("plink2")
    made = []
    for name, people, seed in [("one", 400, 1), ("two", 400 if keep == "all" else 700, 2)]:
        folder = make(heartwood, name, people, seed)
        pq.write_table(pa.csv.read_csv(folder / "t.csv"), folder / "t.parquet")
        for kind in ("make-bed", "make-pgen", "export vcf bgz"):
            in_shell(
                folder, f"plink2 --dummy {people} {seed}0 --seed {seed} --{kind} --out g; rm g.log"
            )
        omit = [f"--omit={column}" for column in ("SEX", "PHENO1")] * (keep == "all")
        keeping = [
            "--keep-levels",
            keep,
            *(it.replace("=", f"=g.{end}:") for it in omit for end in ("fam", "psam")),
        ]
        draft = declare(heartwood, name, *keeping, files={}, name=name)["stand_in"]
        made.append((draft["tables"], snapshot(stand_in_folder(heartwood, name))))
    (one, first), (two, second) = made
    reviewed = [
        [it["offer"] for table in tables for it in table["columns"] if it["is_kept"]]
        for tables in (one, two)
    ]
    assert reviewed[0] == reviewed[1]
    assert bool(reviewed[0]) == (keep == "all")
    assert len(first) == 18
    assert first == second


def test_identifiers_and_rare_values_are_known_in_every_format(heartwood):
    folder = make(heartwood, "../all")
    pid, surname = (folder / "t.csv").read_text().splitlines()[9].split(",")[:2]
    for name in ("new.dta", "rows.sav", "t.xpt", "t.xlsx", "t.sqlite"):
        shutil.copy(folder / name, heartwood.project / name)
        heartwood.run("data", "add", "one", name, "--yes")
        for value in (pid, surname):
            write(heartwood, "../out.txt", f"See {value} for more")
            assert kinds(heartwood.json("data", "check", "../out.txt", status=65)["files"][0]), name
        heartwood.run("data", "remove", "one", "--yes")


def test_what_cannot_be_written_or_read_is_named_to_both(heartwood, model):
    folder = heartwood.project / "data"
    in_r(
        folder,
        """file.copy(system.file("examples", "iris.sas7bdat", package = "haven"), ".")
        saveRDS(iris, "cohort.rds")""",
    )
    in_research_python(
        folder,
        """
        import xlwt
        book = xlwt.Workbook()
        sheet = book.add_sheet("Visits")
        for row, cells in enumerate([("mrn", "age"), *((4471000 + n, 20 + n) for n in range(50))]):
            [sheet.write(row, at, cell) for at, cell in enumerate(cells)]
        book.save("old.xls")
        """,
    )
    files = {
        "Quillfeather.dcm": "x",
        "cut.sav": "$FL2",
        **{f"steps/447100{n}.csv": "day,steps\n1,2\n" for n in range(5)},
    }
    draft = declare(heartwood, files=files)["stand_in"]
    assert draft["without_stand_in"] == ["Quillfeather.dcm", "cohort.rds", "cut.sav"]
    read = """
        import pandas as pd, pyreadstat
        print(*pyreadstat.read_xport("iris.xpt")[0], *pd.read_excel("old.xlsx", "Visits"))
    """
    names = "Sepal_Length Sepal_Width Petal_Length Petal_Width Species mrn age\n"
    assert in_research_python(stand_in_folder(heartwood), read) == names

    model.script(say("Hello."))
    heartwood.ask()
    prompt = model.requests[-1].messages[0]["content"]
    assert all(note in prompt for note in draft["notes"])
    for told in ("*.dcm, cohort.rds, cut.sav", "iris.sas7bdat cannot be written", "steps/*.csv"):
        assert told in prompt
    assert "Quillfeather" not in prompt


def test_bcftools_reads_a_vcf_whose_samples_are_the_phenotypes(heartwood):
    require("bcftools")
    samples = "\t".join(f"Quillfeather{n:04}" for n in range(40))
    header = [
        "##fileformat=VCFv4.2",
        "##source=Zzyzx",
        "##contig=<ID=chr7>",
        '##INFO=<ID=AF,Number=A,Type=Float,Description="Zzyzx">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
        f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}",
        "chr7\t7310577\t.\tA\tT\t.\tPASS\tAF=0.5\tGT:DS" + "\t0|1:1" * 40 + "\n",
    ]
    write(heartwood, "../real.vcf", "\n".join(header))
    in_shell(heartwood.project / "data", "bcftools view -Oz -o chr7.vcf.gz ../../real.vcf")
    people = "".join(f"Quillfeather{n:04}\t{n}\n" for n in range(40))
    declare(heartwood, files={"traits.txt": f"sample_id\tage\n{people}"})
    folder = heartwood.root / "copy"
    shutil.copytree(stand_in_folder(heartwood), folder)
    found = in_shell(folder, "bcftools query -l chr7.vcf.gz").split()
    assert found == [
        row["sample_id"] for row in rows(stand_in(heartwood, "traits.txt"), delimiter="\t")
    ]
    query = r"bcftools query -r chr7:1000000 -f '%CHROM %AF [%GT:%DS ]\n' chr7.vcf.gz 2>&1"
    chromosome, frequency, *calls = in_shell(folder, f"bcftools index chr7.vcf.gz; {query}").split()
    assert (chromosome, set(calls)) == ("chr7", {"0|0:0", "0|1:1", "1|1:2"})
    assert float(frequency) == pytest.approx(sum(int(call[-1]) for call in calls) / 2000)
    text = gzip.decompress((folder / "chr7.vcf.gz").read_bytes()).decode()
    assert not any(canary in text for canary in CANARIES)


def visits(separator=",", cost=lambda n: f"{n * 37}.5", day=lambda d: f"2019-03-{d:02}"):
    lines = [("person_id", "ward", "cost", "seen")]
    lines += [
        (str(4471000 + n), ("east", "west")[n % 2], cost(n), day(1 + n % 28)) for n in range(600)
    ]
    return "".join(separator.join(line) + "\n" for line in lines)


def zipped(text):
    with zipfile.ZipFile(buffer := pa.BufferOutputStream(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.csv", text)
    return buffer.getvalue().to_pybytes()


AS_THEY_COME = {
    "t.txt": (visits("\t").encode(), {"sep": "\t"}),
    "t.pheno": (visits(" ").encode(), {"sep": " "}),
    "aligned.dat": (visits("   ").encode(), {"sep": r"\s+"}),
    "export": (visits("|").encode(), {"sep": "|"}),
    "carets.csv": (visits("^").encode(), {"sep": "^"}),
    "t.csv.bz2": (bz2.compress(visits().encode()), {}),
    "t.tsv.xz": (lzma.compress(visits("\t").encode()), {"sep": "\t"}),
    "t.csv.zip": (zipped(visits()), {}),
    "grouped.csv": (visits(cost=lambda n: f'"{n * 37 + 0.5:,}"').encode(), {"thousands": ","}),
    "german.csv": (
        visits(
            ";", lambda n: f"{n * 37:,}".replace(",", ".") + ",5", lambda d: f"{d:02}.03.2019"
        ).encode(),
        {"sep": ";", "thousands": ".", "decimal": ",", "date_format": "%d.%m.%Y"},
    ),
    "words.csv": (
        visits(day=lambda d: f'"March {d}, 2019"').encode(),
        {"date_format": "%B %d, %Y"},
    ),
    "survey.csv": (
        visits()
        .replace(
            "\n",
            '\nRespondent,Which ward?,What did it cost?,When?\n"{""ImportId"":1}",{},{},{}\n',
            1,
        )
        .encode(),
        {"skiprows": [1, 2]},
    ),
}


def test_text_as_it_comes_gives_the_clean_file_s_dictionary_and_is_read_as_the_real_file_is(
    heartwood,
):
    put(heartwood.project / "data", {name: content for name, (content, _) in AS_THEY_COME.items()})
    draft = declare(heartwood, "data", "--keep-levels", "all", files={"a-clean.csv": visits()})
    tables = draft["stand_in"]["tables"]

    def learned(table):
        offers = [{**(it["offer"] or {}), "label": None} for it in table["columns"]]
        return [
            (it["name"], it["kind"], offer.get("levels") or None, offer.get("range"))
            for it, offer in zip(table["columns"], offers, strict=True)
        ]

    assert learned(tables[0])[2:] == [
        ("cost", "decimal", None, [750, 20000]),
        ("seen", "date", None, [2019, 2019]),
    ]
    assert {it["file"]: learned(it) for it in tables[1:]} == dict.fromkeys(
        AS_THEY_COME, learned(tables[0])
    )
    options = {name: options for name, (_, options) in AS_THEY_COME.items()}
    read = f"""
        import pandas as pd
        for name, options in {options!r}.items():
            table = pd.read_csv(name, parse_dates=["seen"], **options)
            print(name, *table.dtypes, *sorted(set(table.ward)))
            print(set(table.seen.dt.year), table.cost.max() > 9999)
    """
    assert in_research_python(stand_in_folder(heartwood), read) == in_research_python(
        heartwood.project / "data", read
    )


def test_the_headings_of_a_survey_and_of_pandas_keep_their_rows(heartwood):
    write_it = """
        import pandas as pd
        table = pd.DataFrame({"person_id": range(4471000, 4471100), "age": 50, "bmi": 22.5})
        table.groupby("person_id").agg(["min", "max"]).to_csv("pandas.csv")
    """
    in_research_python(heartwood.project / "data", write_it)
    put(heartwood.project / "data", {"survey.csv": AS_THEY_COME["survey.csv"][0]})
    declare(heartwood, files={})
    top = b",age,age,bmi,bmi\n,min,max,min,max\nperson_id,,,,\n9000"
    assert stand_in(heartwood, "pandas.csv").startswith(top)
    assert stand_in(heartwood, "survey.csv").splitlines()[1:3] == [b"label,label,label,label"] * 2
    declare(heartwood, "data", "--keep-levels", "survey.csv:ward", files={})
    assert stand_in(heartwood, "survey.csv").splitlines()[1] == b"label,Which ward?,label,label"


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_lone_quote_late_in_a_file_swallows_nothing(heartwood, separator):
    names = ["plain"] * 500 + ['"lone'] + ["late"] * 500
    lines = ["person_id,name_of_drug,dose", *(f"{n},{name},1" for n, name in enumerate(names))]
    draft = declare(heartwood, files={"t.csv": "\n".join(lines).replace(",", separator)})
    assert columns(draft)["name_of_drug"]["levels"] == ["late", "plain"]
    assert "quoting turned off" in draft["stand_in"]["notes"][0]


@pytest.mark.parametrize("name", ["wide.csv", "wide.parquet"])
def test_twenty_thousand_columns_keep_their_levels(heartwood, name):
    width = 20_000 if name.endswith("csv") else 700
    cells = {f"p{n}_i0": [(row + n) % 7 + 3 for row in range(200)] for n in range(width)}
    table, file = pa.table({**cells, "eid": range(4471000, 4471200)}), heartwood.project / name
    (pa.csv.write_csv if name.endswith("csv") else pq.write_table)(table, file)
    draft = heartwood.json("data", "add", "wide", name, "--yes", "--keep-levels", "all")
    levels = [column["levels"] for column in columns(draft).values()]
    assert levels == [list("3456789")] * width + [[]]


def test_sheets_and_tables_that_are_named_after_people_are_renamed(heartwood):
    (heartwood.project / "data").mkdir()
    with sqlite3.connect(heartwood.project / "data" / "diaries.db") as database:
        for who in ("Quillfeather", "Ng", "Oz", "Roe"):
            database.execute(f"CREATE TABLE {who} (dx TEXT, dose INTEGER)")
            database.executemany(f"INSERT INTO {who} VALUES ('Zzyzx', ?)", [[1]] * 30)
    draft = declare(heartwood, "data", "--keep-levels", "all", files={})["stand_in"]
    assert [table["sheet"] for table in draft["tables"]] == ["9000001", "9000002", "9000003"]
    assert not has_canary(stand_in_folder(heartwood))


def test_prose_and_records_are_not_taken_for_tables(heartwood):
    files = {
        "letter.txt": "Dear Quillfeather, hello\nYour test was fine\nYours, Zzyzx\n",
        "log": "Quillfeather was seen\nNg was seen\nOz was seen\nLi was seen\n",
        "dump.txt": '{"name": "Quillfeather", "age": 5}\n' * 30,
    }
    assert declare(heartwood, files=files)["stand_in"]["tables"] == []


def test_a_damaged_file_of_any_format_is_hidden_and_said_to_be(heartwood):
    folder = make(heartwood)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:700])
    (folder / "t.csv").unlink()
    draft = declare(heartwood, files={})["stand_in"]
    assert {file.name for file in folder.iterdir()} - set(draft["without_stand_in"]) <= {
        "plain.sav",
        "rows.sav",
    }
    assert not any(canary in json.dumps(draft) for canary in CANARIES)


def test_a_bundled_skill_reads_every_format_as_it_reads_the_csv(heartwood, model):
    folder = make(heartwood)
    (folder / "t.csv.xz").write_bytes(lzma.compress((folder / "t.csv").read_bytes()))
    pq.write_table(pa.csv.read_csv(folder / "t.csv"), folder / "t.parquet")
    declare(heartwood, files={})
    names = "t.csv t.csv.xz t.parquet new.dta z.zsav long.xpt t.sqlite 't.xlsx[People]'"
    script = f"""for name in {names}; do
        python3 $HEARTWOOD_SKILLS/table-one/scripts/table_one.py "$HEARTWOOD_DATA/cohort/$name" \\
            --by sex --columns arm 2>&1 | grep '^|' | tr -d '\\n'; echo; done"""
    run = heartwood.json("data", "run", "--skill", "table-one", "--", "bash", "-c", script)
    (table,) = set(run["stdout"].splitlines())
    assert (run["stdout"].count("\n"), "| 400 | 200 | 200 |" in table) == (8, True), table

    model.script(
        call(("invoke_skill", {"name": "table-one"})), call(terminal(script)), say("Done.")
    )
    heartwood.ask()
    heartwood.run("allow")
    assert sum("fake-1" in line for line in model.requests[-1].tool_results[-1].splitlines()) == 8


def test_the_columns_of_a_matrix_are_the_participants_of_the_table_beside_it(heartwood):
    samples = [f"MRN{4471000 + n}" for n in range(30)]
    files = {
        "counts.tsv": "gene\t" + "\t".join(samples) + ("\nTP53" + "\t7" * 30) * 3,
        "people.csv": "mrn,age\n" + "".join(f"{sample},50\n" for sample in samples),
    }
    declare(heartwood, files=files)
    _, *names = rows(stand_in(heartwood, "counts.tsv"), delimiter="\t")[0]
    assert names == [row["mrn"] for row in rows(stand_in(heartwood, "people.csv"))[:30]]
    assert not set(names) & set(samples)


@pytest.mark.parametrize(("tag", "before"), [(b"<lbl>", 5), (b"GSO", 16)])
def test_a_stata_file_that_claims_gigabytes_is_refused_without_them(heartwood, tag, before):
    content = bytearray((make(heartwood, "../all") / "new.dta").read_bytes())
    at = content.index(tag) + before
    content[at : at + 4] = b"\xff\xff\xff\x7f"
    put(heartwood.project / "data", {"a.dta": bytes(content)})
    assert declare(heartwood, files={})["stand_in"]["without_stand_in"] == ["a.dta"]
    assert heartwood.service_peak() < 200_000
