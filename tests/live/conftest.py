"""A real model behind a real llama-server, for the tests in this folder.

The first run downloads 6.2 GB and leaves 3.3 GB of model, and llama.cpp unless it is on PATH, in
`${XDG_CACHE_HOME:-~/.cache}/heartwood-test-live/`. A run that is cut short leaves nothing there
that a later one would take for complete. Install `requirements.txt` from this folder first.
"""

import fcntl
import http.client
import importlib.util
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pytest

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
MODEL_ID = "SmolLM3-3B"
CONTEXT_TOKENS = 8192
START_SECONDS = 300
HOST = "127.0.0.1"

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "heartwood-test-live"


@dataclass(frozen=True)
class LlamaServer:
    """How to reach the running model through chat completions."""

    base_url: str
    model_id: str
    api_key: str


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[LlamaServer]:
    """SmolLM3-3B on a loopback port, behind a key, with thinking switched off."""
    with locked_cache():
        executable = server_executable()
        model = model_file()

    port = free_port()
    api_key = secrets.token_hex(16)
    log = tmp_path_factory.mktemp("llama-server") / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            server_command(executable, model, port),
            env={**os.environ, "LLAMA_API_KEY": api_key},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        wait_until_healthy(process, port, log)
        yield LlamaServer(f"http://{HOST}:{port}/v1", MODEL_ID, api_key)
    finally:
        stop(process)


@contextmanager
def locked_cache() -> Iterator[None]:
    """Keep two test runs from filling the cache at once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def server_executable() -> Path:
    if found := shutil.which("llama-server"):
        return Path(found)

    # A conda environment cannot be moved into place, so a marker says that it is complete.
    prefix = CACHE / "llama.cpp"
    marker = prefix / ".complete"
    if not marker.exists():
        install_llama_cpp(prefix)
        marker.touch()
    return prefix / "bin" / "llama-server"


def install_llama_cpp(prefix: Path) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        skip_loudly("llama-server is not on PATH, and neither is micromamba to install it")

    packages = CACHE / "mamba"
    for leftover in (prefix, packages):
        shutil.rmtree(leftover, ignore_errors=True)
    result = subprocess.run(
        [
            *(micromamba, "create", "--yes", "--quiet"),
            *("--root-prefix", packages, "--prefix", prefix),
            *("--override-channels", "--channel", "conda-forge", "llama.cpp"),
        ],
        capture_output=True,
        text=True,
        check=False,
    )
    shutil.rmtree(packages, ignore_errors=True)
    if result.returncode != 0:
        skip_loudly(f"micromamba could not install llama.cpp:\n{result.stdout}{result.stderr}")


def model_file() -> Path:
    model = CACHE / f"{MODEL_ID}-{REVISION[:12]}-Q8_0.gguf"
    if model.exists():
        return model

    missing = [n for n in ("gguf", "huggingface_hub", "numpy") if not importlib.util.find_spec(n)]
    if missing:
        skip_loudly(f"{', '.join(missing)} missing: pip install -r {HERE / 'requirements.txt'}")

    source = CACHE / "download"
    partial = model.with_suffix(".partial")
    download(source)
    subprocess.run([sys.executable, HERE / "convert.py", source, partial], check=True)
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.rename(model)
    shutil.rmtree(source)
    return model


def download(folder: Path) -> None:
    # Imported late so that the other tests can be collected without it.
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(
            REPOSITORY,
            revision=REVISION,
            allow_patterns=["*.json", "*.jinja", "*.safetensors"],
            local_dir=folder,
        )
    except OSError as error:
        skip_loudly(f"could not download {REPOSITORY}: {error}")


def skip_loudly(reason: str) -> NoReturn:
    """Warn as well, because pytest hides the reason for a skip by default."""
    warnings.warn(f"the real-model tests did not run: {reason}", stacklevel=2)
    pytest.skip(reason)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def server_command(executable: Path, model: Path, port: int) -> list[str | Path]:
    return [
        executable,
        *("--model", model, "--alias", MODEL_ID),
        *("--host", HOST, "--port", str(port)),
        *("--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--cache-ram", "0"),
        *("--jinja", "--reasoning", "off", "--temp", "0"),
        *("--offline", "--no-ui", "--no-slots"),
    ]


def wait_until_healthy(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if is_healthy(port):
            return
        time.sleep(0.25)
    fate = "is still loading" if process.returncode is None else f"exited ({process.returncode})"
    pytest.fail(f"llama-server {fate}:\n{log.read_text(errors='replace')[-4000:]}", pytrace=False)


def is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
