"""A cohort with a canary in every column, and the ways in which one could reach a model."""

import base64
import codecs
import csv
import io
import json

from support.study import write

# Enough of each value to know it by. None can be invented by chance.
CANARIES = ("7310577", "Quillfeather", "1913-07-", "58213.77", "Zzyzx", "glassblower")
PEOPLE = 137


def cohort(people=PEOPLE):
    """Seven are in Zzyzx-North, and the others in two large sites."""
    sites = ["Zzyzx-North"] * 7 + ["Zzyzx-East"] * 40 + ["Zzyzx-West"] * people
    rows = [
        f"7310577{n:03},Quillfeather{n},1913-07-{n % 28 + 1:02},"
        f"58213.77{n % 10},{sites[n]},a glassblower {n}\n"
        for n in range(people)
    ]
    return "person_id,surname,birth_date,income,site,note\n" + "".join(rows)


def declare(workbench, path="data", *flags, files=None, name="cohort"):
    """Writes the files below `path`, and returns what `data add` says."""
    for file, text in ({"person.csv": cohort()} if files is None else files).items():
        write(workbench, f"{path}/{file}", text)
    return workbench.json("data", "add", name, path, "--yes", *flags)


def wait_for_index(workbench):
    """A check waits for the index of rare values, which is built after `data add` has returned."""
    workbench.run("data", "check", "/dev/null")


def spellings(canary):
    raw = canary.encode()
    shifted = [base64.b64encode(bytes(pad) + raw).decode()[(0, 2, 3)[pad] : -4] for pad in range(3)]
    others = [canary, canary[::-1], raw.hex(), codecs.encode(canary, "rot13")]
    return [text for text in others + shifted if len(text) >= 5]


def leaked(model):
    """The canaries in all that the model's server has received."""
    sent = b"".join(request.raw for request in model.requests).decode()
    return {canary for canary in CANARIES if any(text in sent for text in spellings(canary))}


def stand_in(workbench, file="person.csv", name="cohort"):
    """The bytes that an action finds."""
    script = f'base64 "$HEARTWOOD_DATA/{name}/{file}"'
    return base64.b64decode(workbench.run("sandbox", "run", "--", "bash", "-c", script).stdout)


def rows(content, **dialect):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig")), **dialect))


def on_real_data(workbench, script, **options):
    return workbench.json("data", "run", "--", "bash", "-c", script, **options)


def reviewed(workbench, *arguments):
    """The latest run's outputs with their checks, by name."""
    return {each["name"]: each for each in workbench.json("data", "release", *arguments)["outputs"]}


def kinds(checked):
    return [finding["kind"] for finding in checked["findings"]]


COUNT_BY_SITE = """\
import collections, csv, os

with open(os.environ["HEARTWOOD_DATA"] + "/cohort/person.csv") as table:
    counts = collections.Counter(row["site"] for row in csv.DictReader(table))
with open(os.environ["HEARTWOOD_OUTPUT"] + "/sites.csv", "w") as result:
    result.write("site,n\\n")
    result.writelines(f"{site[6:]},{count}\\n" for site, count in counts.most_common())
    result.write(f"Total,{counts.total()}\\n")
"""


def stand_in_folder(workbench, name="cohort"):
    """Where Heartwood keeps it, for programs that run outside the sandbox."""
    register = json.loads((workbench.state / "data" / "register.json").read_text())
    (dataset,) = (each for each in register["datasets"] if each["name"] == name)
    return workbench.state / "data" / "sets" / dataset["id"] / "files"


def columns(draft, table=0):
    return {column["name"]: column for column in draft["stand_in"]["tables"][table]["columns"]}
