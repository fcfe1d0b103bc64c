"""What Heartwood passes to vLLM, and looks for in its output, against that version's own source.

The wheel is only read. This shows that each name is vLLM's, and not that it runs.
"""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.local import T4
from support.research import cached

RUST = Path(__file__).parents[2] / "rust"
VERSION = re.search(
    r'VLLM_VERSION: &str = "(.*)"', (RUST / "inference/src/runtime/install.rs").read_text()
)[1]


@pytest.fixture(scope="module")
def source():
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    wanted = ["--python-version=3.12", f"vllm=={VERSION}"]
    folder = cached(
        f"vllm-{VERSION}", lambda to: subprocess.run([*pip, *wanted, "-d", to], check=True)
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {
            name: wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".py")
        }


@pytest.fixture
def plan(fresh, site):
    site.gpus(T4, T4)
    site.import_safetensors()
    return fresh.json("runtime", "start", "--dry-run", "--gpus", 2)


def test_every_option_is_one_of_vllm_serve(source, plan):
    engine, server = (
        source["vllm/engine/arg_utils.py"],
        source["vllm/entrypoints/common/cli_args.py"],
    )
    options = [word for word in plan["command"] if word.startswith("--")]
    assert len(options) > 8
    for option in [*options, "--reasoning-parser"]:
        assert f'"{option}"' in engine or f"\n    {option[2:].replace('-', '_')}: " in server


def test_every_variable_of_its_own_is_one_that_it_reads(source, plan):
    own = [name for name in plan["environment"] if name.startswith("VLLM_")]
    assert own
    assert [name for name in own if f'"{name}": ' not in source["vllm/envs.py"]] == []
    assert 'os.environ.get("VLLM_V1_USE_OUTLINES_CACHE", "0") == "1"' in source["vllm/envs.py"]


def test_every_parser_is_one_that_it_has(source):
    rules = (RUST / "planner/src/config.rs").read_text()
    parsers = set(re.findall(r'=> "(\w+)",', rules))
    assert "qwen3_coder" in parsers
    assert [
        name for name in parsers if f'"{name}": ' not in source["vllm/tool_parsers/__init__.py"]
    ] == []


def test_the_failures_that_are_explained_are_ones_that_it_words_so(source):
    signs, everything = (
        (RUST / "inference/src/runtime/output.rs").read_text(),
        "".join(source.values()).lower(),
    )
    for sign in (
        "no available memory for the cache",
        "larger than the available kv cache",
        "less than desired gpu memory",
        "failed to infer device type",
        "not supported for the current gpu",
        "are not supported for now",
    ):
        assert sign in signs
        assert sign in everything
