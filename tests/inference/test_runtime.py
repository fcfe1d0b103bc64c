"""Starting, watching and ending a runtime. A stand-in plays llama-server and vLLM."""

import os
import signal
import socket
import zipfile
from pathlib import Path

import pytest

from support import model_files, records
from support.confined import system_python
from support.local import L40S, STAND_IN, T4, V100
from support.model import Held, call, say, terminal
from support.routes import check
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, is_alive, wait_until

PLAN = ("runtime", "start", "--dry-run")
CACHES = [
    "HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "HF_HOME",
    "VLLM_CACHE_ROOT",
    "VLLM_CONFIG_ROOT",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "OUTLINES_CACHE_DIR",
]


@pytest.fixture
def tiny(site):
    site.runtime()
    site.import_gguf()
    return site


def option(command, name):
    return command[command.index(name) + 1]


def project_events(fresh, kind):
    return records.events(records.project_file(fresh.state), kind)


class TestLlamaCpp:
    @pytest.mark.parametrize(
        "user", ["own", pytest.param("nobody", marks=pytest.mark.unprivileged)]
    )
    def test_a_message_starts_it_once_and_stop_leaves_nothing(self, fresh, tiny, model, user):
        model.script(say("First."), say("Second."))
        service = fresh.service_pid()
        first = fresh.run("--prompt", "A private question.", env={KEY_VARIABLE: CANARY_KEY})
        assert "Local model. Loading: reading the weights." in first.stdout
        # More than one piece of the relay, each way.
        assert fresh.ask("x" * 60_000)["answer"] == "Second."
        (start,) = tiny.starts
        assert fresh.service_pid() == service
        assert start["folder_mode"] == 0o700
        assert option(start["command"], "--ctx-size") == "32768"
        assert CANARY_KEY not in str(start) + str(model.requests[0].headers)
        log = (fresh.state / "logs/runtime.log").read_text()
        assert log == "main: loading model\n"
        report = fresh.json("doctor", env={KEY_VARIABLE: CANARY_KEY})
        assert report["credential_boundary"] == "credential-free"

        fresh.run("stop")
        assert not any(map(is_alive, start["pids"]))
        tiny.assert_nothing_is_left()
        assert project_events(fresh, "runtime-started")[0]["digest"]
        assert project_events(fresh, "runtime-ended") == [{"type": "runtime-ended", "code": None}]
        assert fresh.json("audit", "verify")["valid"]

    @pytest.mark.parametrize("how", ["kill-service", "kill-keeper", "idle", "other-model", "stop"])
    def test_no_process_outlives_its_use(self, fresh, tiny, model, how):
        fresh.run("runtime", "start")
        (start,) = tiny.starts
        match how:
            case "kill-service":
                fresh.kill_service()
            case "kill-keeper":
                os.kill(start["keeper"], signal.SIGKILL)
            case "idle":
                fresh.limit(service_idle_seconds=1)
                fresh.run("status")
            case "other-model":
                fresh.setup(model.url)
            case "stop":
                assert fresh.json("runtime", "stop")["runtime"]["stage"] == "stopped"
        tiny.assert_nothing_is_left()

    @pytest.mark.parametrize("tier", ["namespaces", "supervised"])
    def test_an_action_reaches_neither_its_socket_nor_its_cache(self, fresh, tiny, tier):
        fresh.env["HEARTWOOD_SANDBOX"] = tier
        # Even where the cache lies in a folder that actions may read.
        fresh.env["XDG_CACHE_HOME"] = str(fresh.root / "big")
        fresh.run("stop")
        fresh.run("runtime", "start")
        fresh.run("sandbox", "allow", "--input", fresh.root / "big")
        (start,) = tiny.starts
        attempts = [
            f"import socket; socket.socket(socket.AF_UNIX).connect({start['socket']!r})",
            f"import os; os.listdir({start['environment']['HOME']!r})",
        ]
        for attempt in attempts:
            exec(attempt)
            failed = fresh.run("sandbox", "run", "--", system_python(), "-c", attempt, status=1)
            assert "Errno" in failed.stderr

    def test_only_the_service_may_use_its_end_of_the_relay(self, fresh, tiny):
        fresh.run("runtime", "start")
        own = Path(tiny.starts[0]["socket"])
        (relay,) = set(own.parents[1].glob(f"{own.parent.name[:-8]}*/model.sock")) - {own}
        with socket.socket(socket.AF_UNIX) as caller:
            caller.connect(str(relay))
            assert caller.recv(1) == b""

    def test_a_pause_closes_the_request_at_the_runtime(self, fresh, tiny, model):
        model.script(held := Held(say("Late."), first="Thinking"))
        process = fresh.start("--prompt", "Go.")
        assert held.reached.wait(20)
        fresh.run("pause")
        assert held.abandoned.wait(20)
        finish(process)

    @pytest.mark.parametrize(
        ("last_words", "code"),
        [
            ("ggml: failed to allocate buffer\nmain: failed to load model", "HW-RUNTIME-004"),
            ("RuntimeError: The NVIDIA driver on your system is too old", "HW-RUNTIME-005"),
            ("chat template parsing error: \x1b[2J", "HW-RUNTIME-006"),
            ("error: invalid argument: --no-ui", "HW-RUNTIME-007"),
            ("something new", "HW-RUNTIME-007"),
        ],
    )
    def test_one_that_dies_while_loading_is_explained(self, fresh, tiny, model, last_words, code):
        tiny.runtime(last_words=last_words)
        error = fresh.ask(status=1)["error"]
        assert (error["code"], len(tiny.starts)) == (code, 1)
        assert "while it was loading" in error["message"]
        log = (fresh.state / "logs/runtime.log").read_text()
        assert last_words.replace("\x1b", "<ESC>") in log
        tiny.assert_nothing_is_left()

        tiny.runtime()
        model.script(say("Back."))
        assert fresh.json("resume")["answer"] == "Back."

    def test_one_that_dies_in_a_reply_is_started_again_and_asked_again(self, fresh, tiny, model):
        model.script(held := Held(say("Lost."), first="Half"), say("Whole."))
        process = fresh.start("--json", "--prompt", "Go.")
        assert held.reached.wait(20)
        os.kill(tiny.starts[0]["pids"][0], signal.SIGKILL)
        assert finish(process).json["answer"] == "Whole."
        assert not is_alive(tiny.starts[0]["pids"][1])

    def test_it_is_started_again_only_twice(self, fresh, tiny):
        fresh.run("runtime", "start")
        for life in range(3):
            wait_until(lambda life=life: len(tiny.starts) > life)
            tiny.wait_for_stage("ready")
            os.kill(tiny.starts[life]["pids"][0], signal.SIGKILL)
        assert "three times" in tiny.wait_for_stage("failed")["error"]["message"]
        assert len(tiny.starts) == 3
        tiny.assert_nothing_is_left()

    def test_a_template_without_tools_gets_them_as_text_or_is_refused(self, fresh, tiny, model):
        tiny.runtime(has_tools=False)
        assert "no tool support" in fresh.json("runtime", "start")["runtime"]["detail"]
        model.script(say("Fine."))
        fresh.ask()
        assert "tools" not in model.requests[0].body
        assert "file_editor" in model.requests[0].messages[0]["content"]
        fresh.run("setup", "--yes", "--tool-calls", "native")
        assert fresh.ask(status=1)["error"]["code"] == "HW-RUNTIME-006"

    def test_files_are_hashed_again_only_when_they_have_changed(self, fresh, tiny):
        file = fresh.state / "models/tiny/tiny.gguf"
        (note,) = fresh.home.glob(".local/state/heartwood/models/files/*")

        def is_hashed():
            before = note.stat().st_ino
            fresh.run("runtime", "start")
            fresh.run("stop")
            return note.stat().st_ino != before

        assert not is_hashed()
        file.chmod(0o600)
        assert is_hashed()
        assert not is_hashed()

        before = file.stat()
        file.write_bytes(model_files.gguf(seed=1))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        fresh.refused("HW-MODEL-008", "runtime", "start", status=65)
        assert len(tiny.starts) == 3

    def test_a_program_that_the_agent_could_have_written_is_never_run(self, fresh, site, model):
        site.import_gguf()
        planted = model_files.write(fresh.project / "bin", {"llama-server": b"#!/bin/sh\n"})
        (planted / "llama-server").chmod(0o755)
        (site.bin / "llama-server").symlink_to(planted / "llama-server")
        env = {"PATH": f"bin:{planted}:{site.bin}", "LD_LIBRARY_PATH": f"{planted}::/opt"}
        plan = fresh.json(*PLAN, env=env)
        assert not plan["is_installed"]
        assert str(planted) not in str(plan)
        assert plan["environment"]["LD_LIBRARY_PATH"] == "/opt"
        fresh.refused("HW-RUNTIME-001", "runtime", "start", env=env)
        assert (
            check(fresh.json("doctor", env=env, status=64), "runtime")["code"] == "HW-RUNTIME-001"
        )

    def test_the_conversation_guides_from_an_empty_project_to_an_answer(
        self, fresh, site, hub, model
    ):
        site.runtime()
        hub.publish("lab/tiny", {"tiny.gguf": model_files.gguf()})
        model.script(say("Hello from here."))
        shown = fresh.run(typed="4\n1\nlab/tiny\ny\nHello.\n")
        assert "recommended here" in shown.stdout
        assert "needs an NVIDIA GPU" in shown.stderr
        assert "Hello from here." in shown.stdout
        assert fresh.json("models", "validate")["valid"]


class TestVllm:
    def test_the_callers_environment_cannot_change_its_caches_or_its_silence(self, fresh, site):
        site.gpus(L40S)
        site.import_safetensors()
        hostile = dict.fromkeys([*CACHES[2:], "PYTHONPATH", "TMPDIR"], str(fresh.project / "x"))
        hostile |= {
            "VLLM_V1_USE_OUTLINES_CACHE": "1",
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": CANARY_KEY,
        }
        plan = fresh.json(*PLAN, env=hostile | {KEY_VARIABLE: CANARY_KEY})
        environment = plan["environment"]
        assert (plan["runtime"], plan["is_installed"]) == ("vllm", False)
        assert environment["VLLM_V1_USE_OUTLINES_CACHE"] == "0"
        for name in ("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_OFFLINE"):
            assert environment[name] == "1"
        assert all(
            environment[name].startswith(f"{fresh.home}/.cache/heartwood/") for name in CACHES
        )
        assert str(fresh.project) not in str(environment)
        assert CANARY_KEY not in str(plan)
        assert not {"--host", "--port", "--trust-remote-code"} & set(plan["command"])

    @pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "XDG_DATA_HOME"])
    def test_a_folder_that_the_agent_can_write_is_refused(self, fresh, site, variable):
        site.gpus(L40S)
        site.import_safetensors()
        (fresh.root / "link").symlink_to(fresh.project)
        (fresh.project / "out").symlink_to(fresh.home)
        for folder in ("study/not/there", "link/cache", "study/out/cache"):
            fresh.refused("HW-RUNTIME-003", *PLAN, env={variable: str(fresh.root / folder)})
        assert "elsewhere" in str(fresh.json(*PLAN, env={variable: str(fresh.root / "elsewhere")}))

    @pytest.mark.unprivileged
    def test_another_users_cache_is_refused(self, fresh, site):
        site.import_gguf()
        if fresh.user is None:
            pytest.skip("only root can make a folder for another user")
        (fresh.root / "shared/heartwood").mkdir(parents=True)
        error = fresh.refused(
            "HW-RUNTIME-003", *PLAN, env={"XDG_CACHE_HOME": str(fresh.root / "shared")}
        )
        assert "another user" in error["message"]

    def test_it_is_spread_over_the_fewest_gpus_that_hold_it(self, fresh, site, hub):
        site.gpus(V100, T4, T4, T4, T4)
        managed = fresh.json("models", "managed")["models"]
        assert [row["id"] for row in managed if row["is_recommended"]] == ["qwen3-coder-30b-awq"]
        fresh.run("models", "connect", "heartwood", "qwen3-coder-30b-awq", status=None)
        plan = fresh.json(*PLAN, env={"CUDA_VISIBLE_DEVICES": "0,3,4"})
        assert (plan["context_tokens"], plan["is_downloaded"]) == (18432, False)
        assert plan["environment"]["CUDA_VISIBLE_DEVICES"] == "3,4"
        names = ("--tensor-parallel-size", "--tool-call-parser", "--dtype")
        assert [option(plan["command"], name) for name in names] == ["2", "qwen3_coder", "float16"]
        fresh.refused("HW-MODEL-005", *PLAN, "--gpus", 4)
        site.gpus(V100)
        assert "7.5" in fresh.refused("HW-MODEL-005", *PLAN)["message"]

    def test_it_is_installed_apart_and_runs_exactly_as_planned(self, fresh, site, model):
        site.gpus(L40S, L40S)
        site.import_safetensors()
        index = fresh.root / "index"
        index.mkdir()
        fresh.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
        assert (
            "vllm==" in fresh.refused("HW-RUNTIME-002", "runtime", "install", status=1)["message"]
        )
        assert not fresh.json(*PLAN)["is_installed"]

        with zipfile.ZipFile(index / "vllm-0.35.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr("vllm.py", STAND_IN)
            about = {
                "METADATA": "Metadata-Version: 2.1\nName: vllm\nVersion: 0.35.0\n",
                "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                "entry_points.txt": "[console_scripts]\nvllm = vllm:main\n",
                "RECORD": "",
            }
            for name, text in about.items():
                wheel.writestr(f"vllm-0.35.0.dist-info/{name}", text)
        assert "compile some kernels" in fresh.json("runtime", "install")["warnings"][0]
        plan = fresh.json(*PLAN, "--gpus", 2)
        site.bin = Path(plan["command"][0]).parent
        assert site.bin.is_relative_to(fresh.home / ".local/share/heartwood")
        site.runtime("unused")

        fresh.run("runtime", "start", "--gpus", 2)
        model.script(call(terminal("echo hi")), say("Done."))
        fresh.ask()
        assert fresh.json("allow")["answer"] == "Done."
        (start,) = site.starts
        # Each start draws a name for its socket's folder.
        drawn = start["environment"]["TMPDIR"], plan["environment"]["TMPDIR"]
        ran = str([start["command"], start["environment"]]).replace(*drawn)
        assert ran == str([plan["command"], plan["environment"]])
        assert (fresh.home / ".cache/heartwood").stat().st_mode & 0o777 == 0o700
