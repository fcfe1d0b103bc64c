"""Fetching a model from a hub that may be slow, broken or lying."""

import json
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from support import hub as faults
from support import model_files, records
from support.hub import COMMIT, Hub, Stall
from support.local import L40S
from support.research import skip_loudly
from support.routes import set_routes
from support.workbench import finish, wait_until

NAME = "lab/Coder"
WEIGHTS = model_files.safetensors({"model.norm.weight": ([200_000], range(200_000))})
FILES = model_files.transformers() | {"model.safetensors": WEIGHTS}
DOWNLOAD = ("models", "download", NAME, "--yes-download")
STARTER = "HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79"


@pytest.fixture(autouse=True)
def _published(site, hub):
    site.gpus(L40S)
    hub.publish(NAME, FILES | {"pytorch_model.bin": b"\x80\x02", "run.py": b"", "a/b.json": b""})


def stored_files(project, name="coder"):
    folder = project / ".heartwood/models" / name
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def second_project(fresh):
    other = fresh.root / "other"
    other.mkdir()
    fresh.run("setup", "--non-interactive", "--yes", cwd=other)
    return other


def test_inspecting_resolves_the_commit_and_fetches_no_weights(fresh, site, hub):
    plan = fresh.json("models", "inspect", f"https://huggingface.co/{NAME}/tree/main")
    assert (plan["revision"], plan["license"], plan["evidence"]) == (COMMIT, "mit", "untested")
    assert sorted(plan["files"]) == sorted(FILES)
    assert plan["download_bytes"] == sum(map(len, FILES.values()))
    assert "1 × NVIDIA L40S" in plan["fit"]  # noqa: RUF001
    assert (hub.weight_requests, site.stored) == ([], [])


def test_a_download_is_shown_agreed_to_verified_and_recorded(fresh, site, hub):
    refused = fresh.run("models", "download", NAME, typed="n\n", status=64)
    assert COMMIT in refused.stdout
    fresh.refused("HW-USAGE-002", "models", "download", NAME)
    assert (hub.weight_requests, site.stored) == ([], [])

    done = fresh.run("models", "download", NAME, typed="y\n", env={"HF_TOKEN": "hf_canary"})
    assert "Downloading coder" in done.stderr
    assert stored_files(fresh.project) == FILES
    assert fresh.json("models", "list")["model"]["id"] == "coder"
    assert not any("canary" in str(sent.headers) for sent in hub.requests)
    (added,) = records.events(records.project_file(fresh.state), "model-added")
    assert added["downloaded"] == [NAME, COMMIT]
    assert added["digest"] in done.stdout


def test_setup_downloads_only_with_its_own_consent(fresh, site, hub):
    flags = ("setup", "--non-interactive", "--yes", "--model-source", "heartwood")
    fresh.refused("HW-MODEL-003", *flags, "--model-id", "no such thing")
    fresh.refused("HW-USAGE-002", *flags, "--model-id", NAME, "--context-tokens", 9000)
    assert hub.weight_requests == []
    assert fresh.ask(status=1)["error"]["code"] == "HW-MODEL-002"

    report = fresh.json(*flags, "--model-id", NAME, "--yes-download")
    assert (report["model"]["id"], report["model"]["context_tokens"]) == ("coder", 9000)
    assert "runtime install" in report["warnings"][-1]


def test_a_cut_download_goes_on_from_where_it_was(fresh, hub):
    hub.misbehave(faults.cut(1000), faults.fail(503), faults.cut(2000), faults.ignore_range)
    fresh.run(*DOWNLOAD)
    assert hub.weight_requests == [0, 1000, 1000, 3000]
    assert stored_files(fresh.project) == FILES


def test_a_download_that_keeps_failing_publishes_nothing_and_is_resumed_later(fresh, site, hub):
    hub.misbehave(faults.cut(1000), *[faults.cut(0)] * 4)
    fresh.refused("HW-MODEL-007", *DOWNLOAD, status=1)
    assert [name[:9] for name in site.stored] == [".partial-"]
    assert fresh.json("models", "list")["model"] is None
    assert fresh.json("models", "inspect", NAME)["download_bytes"] == len(WEIGHTS) - 1000
    for other in ("typo", "lab/other"):
        fresh.refused("HW-MODEL-002", "models", "remove", other, "--yes")

    fresh.run(*DOWNLOAD)
    assert (hub.weight_requests[-1], site.stored) == (1000, ["coder"])


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_a_download_that_is_ended_midway_loses_nothing(fresh, site, hub, ending):
    hub.misbehave(stall := Stall())
    process = fresh.start(*DOWNLOAD)
    (partial,) = wait_until(lambda: list(fresh.state.glob("models/.partial-*/model.safetensors")))
    wait_until(lambda: partial.stat().st_size == len(WEIGHTS) // 2)
    if ending == "kill":
        fresh.kill_service()
    else:
        process.send_signal(signal.SIGINT)
        wait_until(lambda: "Stopping" in fresh.run("runtime", "status").stdout)
    stall.released.set()
    finish(process, status=130 if ending == "interrupt" else 1)
    assert "coder" not in site.stored

    fresh.run(*DOWNLOAD)
    assert hub.weight_requests.count(0) == 1
    assert stored_files(fresh.project) == FILES


def test_a_corrupted_download_is_deleted(fresh, site, hub):
    hub.misbehave(faults.corrupt)
    assert "model.safetensors" in fresh.refused("HW-MODEL-008", *DOWNLOAD, status=65)["message"]
    assert not list(fresh.state.glob("models/*/model.safetensors"))
    fresh.run(*DOWNLOAD)
    assert site.stored == ["coder"]


def test_a_small_file_is_checked_too(fresh, site, hub, monkeypatch):
    served = hub.file
    monkeypatch.setattr(hub, "file", lambda parts: served(parts).replace(b"tools", b"toolz"))
    error = fresh.refused("HW-MODEL-008", *DOWNLOAD, status=65)
    assert "tokenizer_config.json" in error["message"]


def test_a_bad_start_from_an_earlier_try_is_fetched_again(fresh, hub):
    hub.misbehave(faults.cut(1000), faults.fail(404))
    fresh.refused("HW-MODEL-007", *DOWNLOAD, status=1)
    next(fresh.state.glob("models/.partial-*/model.safetensors")).write_bytes(bytes(1000))
    fresh.run(*DOWNLOAD)
    assert stored_files(fresh.project) == FILES


def test_the_catalogs_hash_outranks_a_mirrors(fresh, site, hub):
    files = model_files.smollm({"model.norm.weight": ([8], range(8))})
    hub.publish(STARTER[0], files, STARTER[1])
    flags = ("models", "download", "smollm3-3b", "--yes")
    assert "tokenizer.json" in fresh.refused("HW-MODEL-008", *flags, status=65)["message"]


def test_a_redirect_is_followed_with_its_range(fresh, hub):
    with closing(Hub()) as store:
        store.publish(NAME, FILES)
        hub.misbehave(faults.cut(1000), faults.redirect(store.url))
        fresh.run(*DOWNLOAD)
    assert store.weight_requests == [1000]
    assert stored_files(fresh.project) == FILES


@pytest.mark.parametrize("target", ["http://models.invalid", "ftp://127.0.0.1", "loop"])
def test_a_redirect_to_plain_http_or_in_a_loop_is_not(fresh, site, hub, target):
    hub.misbehave(*[faults.redirect(hub.url if target == "loop" else target)] * 10)
    assert "redirected" in fresh.refused("HW-MODEL-007", *DOWNLOAD, status=1)["message"]
    assert "coder" not in site.stored


@pytest.mark.parametrize(
    ("files", "info", "code", "reason"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b"x"}, {}, "HW-MODEL-004", "pickle"),
        (model_files.transformers(auto_map={"A": "b.C"}), {}, "HW-MODEL-004", "code of its own"),
        (model_files.transformers("BertForMaskedLM"), {}, "HW-MODEL-003", "conversation"),
        ({"a.gguf": b"", "b.gguf": b""}, {}, "HW-MODEL-003", "a.gguf, b.gguf"),
        ({"../a.gguf": model_files.gguf()}, {}, "HW-MODEL-003", "no model weights"),
        (FILES, {"gated": "manual"}, "HW-MODEL-003", "gated"),
        (model_files.transformers(num_hidden_layers=9000), {}, "HW-MODEL-005", "needs about"),
    ],
    ids=["pickle", "remote-code", "no-chat", "which", "escape", "gated", "too-large"],
)
def test_what_is_unsafe_or_cannot_run_is_refused_first(fresh, site, hub, files, info, code, reason):
    hub.publish(NAME, files, **info)
    assert reason in fresh.refused(code, *DOWNLOAD)["message"]
    assert (hub.weight_requests, site.stored) == ([], [])


def test_one_gguf_file_of_several_is_fetched(fresh, hub):
    hub.publish(NAME, {"q4/m-Q4.gguf": model_files.gguf(), "m-Q8.gguf": model_files.gguf(seed=1)})
    assert fresh.json(*DOWNLOAD, "--file", "q4/m-Q4.gguf")["model"]["runtime"] == "llama.cpp"
    assert stored_files(fresh.project, "m-q4") == {"m-Q4.gguf": model_files.gguf()}


def test_a_model_can_be_fetched_for_another_computer(fresh, site):
    site.gpus()
    fresh.refused("HW-MODEL-005", *DOWNLOAD)
    fresh.run(*DOWNLOAD, "--for-runtime", "vllm")
    assert (site.stored, fresh.json("models", "list")["model"]) == (["coder"], None)


def test_the_policy_can_forbid_downloads_or_local_models(fresh, site, hub):
    set_routes(fresh, downloads=False)
    fresh.refused("HW-POLICY-002", *DOWNLOAD)
    fresh.refused("HW-POLICY-002", "runtime", "install", cwd=fresh.home)
    assert hub.requests == []
    site.import_gguf()
    set_routes(fresh, [])
    fresh.refused("HW-POLICY-002", *DOWNLOAD)
    assert fresh.ask(status=1)["error"]["code"] == "HW-POLICY-002"
    set_routes(fresh, [{"source": "heartwood"}])
    fresh.run(*DOWNLOAD)


def test_a_second_project_takes_the_verified_copy_even_when_the_first_has_gone(fresh, hub):
    fresh.run(*DOWNLOAD)
    fresh.run("stop")
    shutil.rmtree(fresh.state)
    other = second_project(fresh)
    hub.repositories.clear()
    # Nothing is fetched, so nothing is asked.
    fresh.json("models", "download", NAME, cwd=other)
    assert (stored_files(other), hub.weight_requests) == (FILES, [0])

    fresh.run("models", "remove", "coder", "--yes", cwd=other)
    assert not list(fresh.home.glob(".cache/heartwood/models/*"))


def test_a_model_for_another_host_displaces_none_here(fresh, site):
    site.import_gguf()
    fresh.run(*DOWNLOAD, "--for-runtime", "vllm")
    assert fresh.json("models", "list")["model"]["id"] == "tiny"


def test_one_of_several_gguf_files_is_picked_as_the_hint_says(fresh, site, hub):
    hub.publish("lab/many", {f"m-{kind}.gguf": model_files.gguf() for kind in ("Q4_K_M", "Q8_0")})
    assert "NAME:Q4_K_M" in fresh.refused("HW-MODEL-003", "models", "inspect", "lab/many")["hint"]
    assert fresh.json("models", "inspect", "lab/many:q4_k_m")["files"] == ["m-Q4_K_M.gguf"]
    fresh.run("models", "download", "lab/many:q4_k_m", "--yes-download")
    fresh.run("models", "remove", "lab/many:q8_0", "--yes", status=64)
    fresh.run("models", "remove", "lab/many:q4_k_m", "--yes")


def test_an_old_driver_is_named_before_the_download_and_gets_no_recommendation(fresh, site):
    def best():
        return next(m for m in fresh.json("models", "managed")["models"] if m["is_recommended"])

    assert best()["runtime"] == "vllm"
    site.gpus(L40S.replace("580.65", "535.10"))
    assert best()["runtime"] == "llama.cpp"
    assert "driver is version 535" in fresh.run("models", "inspect", NAME).stdout


def test_gpus_that_slurm_does_not_name_stop_no_download_and_are_described_once(fresh, site):
    site.gpus()
    site.slurm("gpu*|gpu:4|up|128000|16|2:00:00|idle")
    site.runtime("vllm")
    fresh.run(*DOWNLOAD)
    assert "--gpu-memory" in fresh.refused("HW-SLURM-002", "runtime", "start")["hint"]
    fresh.run(
        "runtime", "start", "--gpu-memory", 48, "--account", "lab", "--yes-request-allocation"
    )
    fresh.run("stop")
    assert "--account=lab" in fresh.json("runtime", "start", "--dry-run")["allocation"]["command"]
    fresh.refused("HW-SLURM-001", "runtime", "start")


def test_a_copy_that_has_changed_is_not_passed_on(fresh, hub):
    fresh.run(*DOWNLOAD)
    copy = fresh.state / "models/coder/model.safetensors"
    copy.chmod(0o600)
    copy.write_bytes(WEIGHTS[:-1] + b"!")
    other = second_project(fresh)
    fresh.refused("HW-MODEL-008", *DOWNLOAD, cwd=other, status=65)
    fresh.run(*DOWNLOAD, cwd=other)
    assert stored_files(other) == FILES


def test_downloads_at_once_fetch_the_weights_once(fresh, hub):
    other = second_project(fresh)
    hub.publish("lab/other", FILES)
    hub.misbehave(stall := Stall())
    first = fresh.start(*DOWNLOAD)
    assert stall.reached.wait(20)
    twin, neighbour = fresh.start(*DOWNLOAD), fresh.start(*DOWNLOAD, cwd=other)
    assert b"Downloading" in twin.stderr.readline()
    wait_until(lambda: "Waiting for your other" in fresh.run("runtime", "status", cwd=other).stdout)
    fresh.refused("HW-MODEL-010", "models", "download", "lab/other", "--yes", status=75)
    stall.released.set()
    for process in (first, twin, neighbour):
        finish(process)
    assert hub.weight_requests == [0]
    assert stored_files(fresh.project) == stored_files(other) == FILES


class TestAFullDisk:
    """The service, and so the download, sees a disk of 1 MB as the models' folder."""

    @pytest.fixture
    def small_disk(self, fresh):
        fresh.run("stop")
        mount = 'mount -t tmpfs -o size=1m,mode=700 none .heartwood/models && exec "$@"'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
        if not shutil.which("unshare") or subprocess.call([*prefix, "true"], cwd=fresh.project):
            skip_loudly("a small disk needs `unshare`, and user namespaces")
        # The service's own view of it is closed to others, so a process that shares it is kept.
        script = '"$0" status > /dev/null; echo; exec cat'
        holder = fresh.start(prefix=[*prefix, "sh", "-c", script])
        holder.stdout.readline()
        return fresh.root / f"/proc/{holder.pid}/root{fresh.state}/models"

    def test_is_noticed_before_anything_is_fetched(self, fresh, hub, small_disk):
        (small_disk / "filler").write_bytes(bytes(700_000))
        assert "is free" in fresh.refused("HW-MODEL-006", *DOWNLOAD)["message"]
        assert hub.weight_requests == []

    def test_that_fills_midway_is_named_and_loses_nothing(self, fresh, hub, small_disk):
        hub.misbehave(stall := Stall())
        process = fresh.start("--json", *DOWNLOAD)
        assert stall.reached.wait(20)
        (small_disk / "filler").write_bytes(bytes(750_000))
        stall.released.set()
        error = json.loads(finish(process, status=1).stdout)["error"]
        assert "No space left" in error["message"]
        assert not (small_disk / "coder").exists()

        (small_disk / "filler").unlink()
        fresh.run(*DOWNLOAD)
        assert hub.weight_requests[-1] > 0
        assert (small_disk / "coder/model.safetensors").read_bytes() == WEIGHTS
