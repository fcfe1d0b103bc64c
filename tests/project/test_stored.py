"""What an earlier version stored opens, whole. Never change the fixtures: add to them."""

import json
import subprocess

import pytest

from support.island import island
from support.model import say
from support.skills import NAME, count
from support.stored import FOLDER, shown


def holds(now, then):
    """Later versions may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("version", ["0.1.0"])
def test_a_stored_project_shows_the_same_and_goes_on(fresh, model, version):
    with island(fresh, "300m") as disk:
        subprocess.run(
            ["tar", "xJf", FOLDER / f"{version}.tar.xz", "--no-same-owner", "-C", disk], check=True
        )
        then, now = json.loads((disk / "shown.json").read_text()), shown(fresh)
        assert [command for command in then if not holds(now[command], then[command])] == []
        assert fresh.json("audit", "verify")["valid"]
        assert count(fresh, NAME)["stdout"] == "counted by 1.0.0\n"
        fresh.run("repair", "apply", then["repair list"]["repairs"][0]["id"], "--yes")

        fresh.setup(model.url)
        model.script(say("Done."))
        assert fresh.json("reject")["status"] == "idle"
        assert "seq 54 56" in model.requests[0].raw.decode()
        assert "applied repair" in fresh.run("undo", "--yes").stdout
        fresh.run("undo", "--yes")
        assert not (fresh.project / "ages.txt").exists()
