"""What the manual names is there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from support import CHECKOUT
from support.model import terminal
from support.turns import act

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert broken == []


def test_every_test_that_is_named_exists():
    files = [*CHECKOUT.glob("tests/*/test_*.py"), *CHECKOUT.glob("rust/**/*.rs")]
    defined = set(re.findall(r"(?:def|fn) (\w+)", "".join(map(Path.read_text, files))))
    pages = [CHECKOUT / "docs/reference" / name for name in ("security.md", "architecture.md")]
    named = set(
        re.findall(r"`(test_\w+|[a-z]+(?:_[a-z]+){4,})`", "".join(map(Path.read_text, pages)))
    )
    assert (len(named) > 80, named - defined) == (True, set())


def test_every_error_code_is_explained():
    known = re.findall(r"HW-[A-Z]+-\d+", (CHECKOUT / "rust/protocol/src/diagnostic.rs").read_text())
    explained = (CHECKOUT / "docs/reference/errors.md").read_text()
    assert [code for code in known if code not in explained] == []


def test_the_tutorials_commands_work(fresh, model):
    subprocess.run(
        [sys.executable, "-m", "heartwood.example", fresh.project, "--people", "50"], check=True
    )
    fresh.setup(model.url, data=None)
    fresh.run("data", "add", "data", "data", "--yes")
    count = "grep -c ,201826, $HEARTWOOD_DATA/data/condition_occurrence.csv"
    act(fresh, model, terminal(f"echo '{count} > $HEARTWOOD_OUTPUT/diabetes.csv' > count.sh"))
    run = fresh.json("data", "run", "sh", "count.sh")["id"]
    (output,) = fresh.json("data", "release", run)["outputs"]
    fresh.run("data", "release", run, "--sha256", output["sha256"], "--reason", "Invented people")
    lines = re.findall(
        r"^heartwood (.+)", (CHECKOUT / "docs/guides/tutorial.md").read_text(), re.MULTILINE
    )
    assert len(lines) == 5
    for words in (shlex.split(line, comments=True) for line in lines):
        fresh.run(*words, *(["--yes"] if words[0] == "undo" else []))


def test_every_kind_of_record_has_words():
    kinds = re.findall(r'"(\w+\.[\w.]+)"', (CHECKOUT / "rust/audit/src/payload.rs").read_text())
    words = (CHECKOUT / "rust/protocol/src/audit_words.rs").read_text()
    assert (len(kinds) > 60, [kind for kind in kinds if f'"{kind}"' not in words]) == (True, [])


def test_the_contributors_page_quotes_real_code():
    def squeezed(text):
        return "".join(text.split())

    source = squeezed("".join(map(Path.read_text, CHECKOUT.glob("rust/**/*.rs"))))
    page = (CHECKOUT / "docs/contributing.md").read_text()
    quoted = re.findall(r"```rust\n(.*?)```", page, re.DOTALL)
    assert (len(quoted), [code for code in quoted if squeezed(code) not in source]) == (5, [])
    paths = re.findall(r"`((?:rust|tests|python)/[\w./-]*)`", page)
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []
