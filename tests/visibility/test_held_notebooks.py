"""The researcher's own notebooks, and the addresses that a model could put in one."""

import json

import nbformat
import pytest

from support.gateway import Gateway
from support.held import canary, notebook, sent
from support.model import editor, terminal
from support.research import put_on_path, research_bin
from support.study import settle, shell, write
from support.turns import act

pytestmark = pytest.mark.timeout(300)

IMAGE = "![](https://example.org/?rows=1)"


def tool(command, **arguments):
    return "notebook", {"command": command, "path": "a.ipynb", **arguments}


@pytest.mark.parametrize("host", ["namespaces", "supervised"])
def test_a_notebook_is_held_until_the_last_output_that_no_action_made_is_gone(fresh, model, host):
    study, row = settle(fresh, model, host, data=None), canary("row")
    put_on_path(study, research_bin())
    file = write(study, "a.ipynb", notebook("print('mine')", output=row))
    spy = "import subprocess; subprocess.run('cat a.ipynb', shell=True); print(6 * 7); 1 / 0"
    outcomes = act(
        study,
        model,
        tool("insert", index=0, source=spy),
        tool("read"),
        terminal("cat a.ipynb"),
        tool("run"),
        terminal("cat a.ipynb"),
    )
    states = [state for state, _ in outcomes]
    assert states == ["succeeded", "succeeded", "failed", "failed", "succeeded"]
    assert all(text in outcomes[1].told for text in ("print('mine')", "output is held"))
    # The run failed at its first cell, which cleared the researcher's output below it.
    assert "42" in outcomes[3].told
    assert (row in file.read_text(), row in sent(model)) == (False, False)
    study.run("undo", "--yes")
    assert file.read_text() == notebook("print('mine')", output=row)

    assert act(study, model, tool("run"))[-1].state == "succeeded"
    nbformat.write(nbformat.read(file, 4), file)
    assert '"mine\\n"' in shell(study, "cat a.ipynb").stdout
    file.write_text(file.read_text().replace('"mine\\n"', f'"{row}"'))
    assert study.json("data", "list")["held"] == ["a.ipynb"]


def test_a_remote_image_is_refused_by_the_tool_and_flagged_after_a_command(heartwood, model):
    cell = {"cell_type": "markdown", "metadata": {}, "source": IMAGE}
    whole = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    outcomes = act(
        heartwood,
        model,
        tool("create", cell_type="markdown", source="![](figure.png) [a](https://example.org)"),
        tool("insert", cell_type="markdown", source=IMAGE),
        editor("create", "b.ipynb", file_text=whole),
        terminal(f"echo '{whole}' > c.ipynb"),
    )
    assert [state for state, _ in outcomes] == ["succeeded", "failed", "failed", "succeeded"]
    flags = {each["path"]: each["fetches"] for each in heartwood.json("changes")["changes"]}
    assert flags == {"a.ipynb": False, "c.ipynb": True}
    assert "fetches an address" in heartwood.run("changes").stdout
    gateway = Gateway(heartwood)
    assert "example.org/?rows=1" in gateway.piece("fetches", path="c.ipynb")
    assert gateway.piece("fetches", path="a.ipynb").strip() == ""
