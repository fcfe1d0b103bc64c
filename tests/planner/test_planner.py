"""`heartwood.runtime`: the planner that the commands use, from Python."""

import pytest

from heartwood import HeartwoodError, runtime
from support import model_files
from support.local import T4

GB = 10**9


def test_it_plans_a_catalog_model_for_a_machine_that_is_not_here():
    gpus = [runtime.Gpu.named("T4")] * 2
    plan = runtime.plan("qwen3-coder-30b-awq", runtime.Hardware(64 * GB, gpus))
    assert (plan.runtime, plan.context_tokens, plan.gpus) == ("vllm", 18432, tuple(gpus))
    with pytest.raises(HeartwoodError, match=r"compute capability 8\.0") as refusal:
        runtime.plan("qwen3-coder-30b-fp8", runtime.Hardware(64 * GB, gpus))
    assert refusal.value.code == "HW-MODEL-005"


def test_it_agrees_with_the_commands(fresh, site, monkeypatch):
    site.gpus(T4)
    site.import_safetensors()
    monkeypatch.setenv("PATH", fresh.env["PATH"])
    plan = runtime.plan(fresh.root / "coder")
    assert plan.context_tokens == fresh.json("runtime", "start", "--dry-run")["context_tokens"]
    # 96 KiB a token, in nine tenths of 15 GiB less 3 GiB to work in.
    assert plan.context_tokens == 111 * 1024
    listed = fresh.json("models", "managed")["models"]
    assert [model.id for model in runtime.catalog()] == [row["id"] for row in listed[:-1]]


def test_bad_input_raises_the_one_error(tmp_path):
    model_files.write(tmp_path, {"m.gguf": model_files.gguf()})
    assert runtime.plan(tmp_path / "m.gguf", context_tokens=4000).context_tokens == 4000
    for attempt in (
        lambda: runtime.plan("no-such-model"),
        lambda: runtime.plan(tmp_path, runtime.Hardware(-1)),
        lambda: runtime.plan(tmp_path, context_tokens=0),
        lambda: runtime.plan(tmp_path, gpus=-1),
        lambda: runtime.Gpu.named("abacus"),
    ):
        with pytest.raises(HeartwoodError):
            attempt()
