"""The names that programs rely on: commands, flags, routes and the Python API.

Before a release, `python -m support.names > tests/fixtures/released-names.txt` records them.
"""

import importlib
import inspect
import pkgutil
import re

import heartwood
from support.gateway import Gateway
from support.workbench import Workbench

EVERYWHERE = {"--command-id", "--help", "--json", "--session-id"}


def commands(workbench, *words):
    shown = workbench.run(*words, "--help").stdout
    command = " ".join(["heartwood", *words])
    flags = set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", shown))
    assert flags >= EVERYWHERE, command
    yield from (command, *(f"{command} {flag}" for flag in flags - EVERYWHERE))
    listed = shown.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for word in set(re.findall(r"(?m)^  (\S+)", listed)) - {"help"}:
        yield from commands(workbench, *words, word)


def routes(workbench):
    for path, verbs in Gateway(workbench).json("GET", "/api/openapi.json")["paths"].items():
        yield from (f"{verb.upper()} {path}" for verb in verbs)


def python_names():
    modules = [each.name for each in pkgutil.iter_modules(heartwood.__path__, "heartwood.")]
    for module in (importlib.import_module(it) for it in ["heartwood", *modules] if "._" not in it):
        for name in getattr(module, "__all__", []):
            yield f"{module.__name__}.{name}"
            if inspect.isclass(value := getattr(module, name)):
                members = [*vars(value), *getattr(value, "__annotations__", [])]
                public = (member for member in members if not member.startswith("_"))
                yield from (f"{module.__name__}.{name}.{member}" for member in public)


def names(workbench):
    return {*commands(workbench), *routes(workbench), *python_names()}


if __name__ == "__main__":
    workbench = Workbench()
    try:
        print("\n".join(sorted(names(workbench))))
    finally:
        workbench.close()
