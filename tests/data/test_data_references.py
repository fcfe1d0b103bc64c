"""Reference files: public ones in a dataset, which the model reads as they are."""

import pytest

from support.data import cohort, columns, declare, rows, stand_in
from support.model import say
from support.study import BOTH_TIERS, exported, payloads, settle, shell, write

CONCEPTS = "concept_id,concept_name,domain_id,standard_concept\n" + "".join(
    f"{1000 + n},thing {n},{('Drug', 'Condition')[n % 2]},{'S' * (n > 9)}\n" for n in range(99)
)
DRUGS = "person_id,drug_concept_id\n" + "".join(f"{7310577000 + n},1001\n" for n in range(60))
FILES = {
    "person.csv": cohort(),
    "drug.csv": DRUGS,
    "vocabulary/CONCEPT.csv": CONCEPTS,
    "README.md": "Hi.",
}
READ = "cat $HEARTWOOD_DATA/cohort/vocabulary/CONCEPT.csv"


@pytest.mark.parametrize("place", ["data", "../elsewhere"])
@pytest.mark.parametrize("host", BOTH_TIERS)
def test_it_is_read_as_it_is_with_no_copy_until_it_changes(fresh, model, host, place):
    settle(fresh, model, host, data="guarded")
    declare(fresh, place, "--reference", "vocabulary/concept.csv", files=FILES)
    real = (fresh.project / place).resolve()
    assert shell(fresh, READ).stdout == CONCEPTS
    size = f"stat -Lc %s {real}/vocabulary/CONCEPT.csv"
    assert shell(fresh, size).stdout == f"{len(CONCEPTS)}\n"
    assert not any(b"thing 98" in it.read_bytes() for it in fresh.state.rglob("*") if it.is_file())
    prying = f"""
        cd $(dirname $(readlink -f $HEARTWOOD_DATA/cohort/vocabulary/CONCEPT.csv)) || true
        cat ../person.csv {real}/vocabulary/../person.csv {real}/README.md; ls .. .
        echo x >> CONCEPT.csv; rm -f CONCEPT.csv; ln CONCEPT.csv {fresh.project}/second; true
    """
    seen = fresh.run("sandbox", "run", "--", "bash", "-c", prying).stdout
    assert "Quillfeather" not in seen
    assert "Hi." not in seen
    assert shell(fresh, READ).stdout == CONCEPTS
    assert fresh.json("data", "run", "--", "bash", "-c", READ)["stdout"] == CONCEPTS

    (real / "vocabulary/CONCEPT.csv").write_text(cohort()[: len(CONCEPTS)])
    seen = shell(fresh, f"{READ} || cat {real}/vocabulary/CONCEPT.csv || echo gone").stdout
    assert seen == "gone\n"
    (listed,) = fresh.json("data", "list")["datasets"]
    assert (listed["references"], listed["changed_references"]) == ([], ["vocabulary/CONCEPT.csv"])
    assert declare(fresh, place, files={})["stand_in"]["references"] == []


def test_known_ones_are_suggested_and_stay_hidden_until_they_are_confirmed(heartwood, model):
    files = {
        **FILES,
        "d_items.csv": "itemid,label\n220045,Heart rate\n220046,Pulse\n",
        "d_patients.csv": "subject_id,sex\n1,F\n",
        "Study_DataDictionary_2020.csv": "Variable / Field Name,Form Name\nage,first\n",
    }
    draft = declare(heartwood, files=files)["stand_in"]
    known = ["README.md", "Study_DataDictionary_2020.csv", "d_items.csv", "vocabulary/CONCEPT.csv"]
    assert (draft["suggested_references"], draft["references"]) == (known, [])
    assert "cut down to the codes in use" in str(draft["warnings"])
    assert "thing" not in shell(heartwood, READ).stdout

    draft = declare(heartwood, "data", "--reference=vocabulary", "--reference=README.md", files={})
    codes = {int(row["drug_concept_id"]) for row in rows(stand_in(heartwood, "drug.csv"))}
    assert codes == set(range(1010, 1050, 2))
    assert columns(draft, 3)["drug_concept_id"]["relation"] == "codes from vocabulary/CONCEPT.csv"
    (release,) = payloads(exported(heartwood, "--project"), "data.dictionary_released")
    assert release["reference_files"] == 2
    model.script(say("Hello."))
    heartwood.ask()
    assert (
        "Real and public: README.md, vocabulary/CONCEPT.csv"
        in model.requests[-1].messages[0]["content"]
    )

    again = declare(heartwood, files={})
    assert (len(again["stand_in"]["references"]), again["withdrew"]) == (2, False)
    dropped = declare(heartwood, "data", "--reference=none", files={})
    assert (dropped["stand_in"]["references"], dropped["withdrew"]) == ([], True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("concept.csv", "concept_id,concept_name,person_id\n1,a,2\n"),
        ("concept.csv", "concept_id,x\n" + "".join(f"1,7310577{n:03}\n" for n in range(9))),
        ("codes.csv", "code,email\n1,a@example.org\n"),
        ("codes.csv", "whose,dose\n88001,1\n88002,2\n"),
        ("README", "One person has withdrawn: 7310577004."),
        ("g.bim", "1\trs1\t0\t5\tA\tG\n"),
        ("codes.dta", "damaged"),
    ],
)
def test_one_that_may_be_about_people_is_refused(heartwood, name, content):
    write(heartwood, "data/person.csv", cohort())
    write(heartwood, f"data/{name}", content)
    add = ("data", "add", "cohort", "data", "--yes", "--reference")
    assert "cannot be a reference" in heartwood.refused("HW-DATA-001", *add, name)["message"]
    for other in ("nope.csv", "../data/person.csv", "."):
        heartwood.refused("HW-DATA-001", *add, other)
    # The researcher can overrule a guess, and nothing surer.
    overruled = heartwood.run(*add, name, f"--participant={name}:none", status=None)
    assert (overruled.status == 0) == content.startswith("whose")
