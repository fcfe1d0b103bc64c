"""Writes a small project with every stored format, for later versions to open.

Run it once for each release: `PYTHONPATH=tests .venv/bin/python -m support.stored`.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

from support.data import COUNT_BY_SITE, declare, on_real_data
from support.island import island
from support.jobs import start, wait_for_end
from support.model import editor, say, terminal
from support.repair import plant_bug, propose
from support.routes import ListedModel
from support.skills import NAME, approval, digest, put, skill
from support.study import write
from support.turns import propose as bring_up
from support.workbench import Workbench

FOLDER = Path(__file__).parents[1] / "fixtures/stored"
# What they print is kept beside the project.
COMMANDS = [
    "replay",
    "sessions list",
    "jobs",
    "jobs log",
    "changes",
    "why ages.txt",
    "repair list",
    "data list",
    "data release",
    "actions",
]


def shown(workbench):
    return {command: workbench.json(*command.split()) for command in COMMANDS}


def fill(study, model):
    study.setup(model.url)
    declare(study)
    write(study, "count.py", COUNT_BY_SITE)
    on_real_data(study, "python3 count.py")
    put(study.project / NAME, skill())
    study.run("skills", "install-local", NAME, *approval(digest(skill())))
    propose(plant_bug(study), model)
    start(study, model, "until [ -e go ]; do sleep 0.02; done; echo finished")
    model.script(say("It has ended."))
    write(study, "go", "")
    wait_for_end(study)
    bring_up(
        study,
        model,
        editor("create", "notes.md", file_text="Naïve.\n"),
        terminal("seq 54 56 > ages.txt"),
    )
    model.script(say("Done."))
    study.run("allow")
    bring_up(study, model, terminal("touch allowed-later"))
    study.run("stop")


if __name__ == "__main__":
    with (
        closing(Workbench()) as study,
        closing(ListedModel()) as model,
        island(study, "300m") as disk,
    ):
        fill(study, model)
        (disk / "shown.json").write_text(json.dumps(shown(study), indent=1))
        study.run("stop")
        version = study.run("--version").stdout.split()[1]
        with tarfile.open(FOLDER / f"{version}.tar.xz", "w:xz") as archive:
            for name in ("home", "study", "shown.json"):
                archive.add(disk / name, name)
