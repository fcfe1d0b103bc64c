"""The shape that the architecture page describes."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pytest

from heartwood import _native
from support import CHECKOUT
from support.names import names

LARGE_LINES = 3000


def code(file):
    return re.sub(r"//.*", "", file.read_text())


def imports(source):
    """For each top-level module of a crate, the others that it names."""
    root = code(source / "lib.rs")
    owners = {name: name for name in re.findall(r"(?m)^(?:pub\S* )?mod (\w+);", root)}
    modules = set(owners)
    for module, items in re.findall(r"(?m)^pub\S* use (?:crate::|self::)?(\w+)::([^;]+);", root):
        owners = dict.fromkeys(re.findall(r"\w+", items), module) | owners
    graph = defaultdict(set)
    for file in source.rglob("*.rs"):
        own = file.relative_to(source).parts[0].removesuffix(".rs")
        for path in re.findall(r"crate::(\{[^;]*\}|\w+)", code(file)):
            graph[own] |= {owners.get(name) for name in re.findall(r"(?<!:)\b\w+", path)}
        graph[own] &= modules - {own}
    return graph


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(source, id=source.parent.name)
        for source in sorted(CHECKOUT.glob("rust/*/src"))
        if sum(file.read_text().count("\n") for file in source.rglob("*.rs")) > LARGE_LINES
    ],
)
def test_a_large_crates_modules_import_each_other_in_no_circle(source):
    assert len(list(TopologicalSorter(imports(source)).static_order())) > 3


def test_a_circle_is_found_through_a_re_export(tmp_path):
    (tmp_path / "lib.rs").write_text("mod a;\nmod b;\npub use a::Thing;")
    (tmp_path / "a.rs").write_text("use crate::b::other;")
    (tmp_path / "b.rs").write_text("use crate::{Error, Thing};")
    with pytest.raises(CycleError):
        TopologicalSorter(imports(tmp_path)).prepare()


def test_python_calls_only_methods_of_the_table():
    source = "".join(file.read_text() for file in CHECKOUT.glob("python/heartwood/*.py"))
    called = set(re.findall(r'\.(?:call|follow|send)\(\s*"(\w+)"', source))
    assert (len(called) > 15, called - set(_native.methods())) == (True, set())


def test_every_released_command_flag_route_and_python_name_is_there(fresh):
    released = (CHECKOUT / "tests/fixtures/released-names.txt").read_text().splitlines()
    assert set(released) - names(fresh) == set()
