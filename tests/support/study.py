"""A confirmed project on one kind of host, under a deployment policy that a test can rewrite."""

import functools
import json
import textwrap
from pathlib import Path

import pytest

from support.confined import USERS, on
from support.records import verify_export


def places(*hosts):
    """Fixture parameters: each of these hosts, as root and as an unprivileged user."""
    return [
        pytest.param(host, id=f"{host}-{user.values[0]}", marks=user.marks)
        for host in hosts
        for user in USERS
    ]


BOTH_TIERS = places("namespaces", "supervised")
# Each tier once and each user once, for what is slow.
CROSSED = [places("namespaces")[0], places("supervised")[1]]
EVERYWHERE = places("namespaces", "supervised", "terra")


def settle(workbench, model, host, data="open"):
    """Sets the project up, and has every later command run on `host`."""
    options = on(host, HEARTWOOD_POLICY=str(set_policy(workbench)))
    workbench.env |= options["env"]
    workbench.start = functools.partial(workbench.start, prefix=options["prefix"])
    workbench.setup(model.url, data=data)
    return workbench


def set_policy(workbench, caps=None, **sandbox):
    lines = ["version = 1"]
    for name, table in {"sandbox": sandbox, "caps": caps or {}}.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    file = workbench.root / "policy.toml"
    file.write_text("\n".join(lines))
    return file


def write(workbench, path, text):
    """Makes a file of the researcher's. A relative path is in the project."""
    file = workbench.project / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text))
    workbench.give_away()
    return file


def shell(workbench, script, **options):
    """Runs a script in the sandbox, which stops at its first failure."""
    bash = ["bash", "--norc", "-euo", "pipefail", "-c", textwrap.dedent(script)]
    return workbench.run("sandbox", "run", "--", *bash, **options)


def python(workbench, source, *arguments, **options):
    script = write(workbench, "script.py", source)
    return workbench.run("sandbox", "run", "--", "python3", script, *arguments, **options)


def exported(workbench, *arguments):
    return Path(workbench.json("audit", "export", *arguments)["path"]).read_bytes()


def payloads(export, kind):
    return [entry["payload"] for entry in verify_export(export) if entry["event_type"] == kind]
