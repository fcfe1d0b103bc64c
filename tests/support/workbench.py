"""The installed `heartwood`, run as a researcher would, with a home and a project of its own."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# Names another installation to test than this Python's.
EXECUTABLE_VARIABLE = "HEARTWOOD_TEST_EXECUTABLE"
INSTALLED = Path(os.environ.get(EXECUTABLE_VARIABLE) or Path(sys.executable).with_name("heartwood"))
KEY_VARIABLE = "HEARTWOOD_CUSTOM_MODEL_API_KEY"
CANARY_KEY = "sk-canary-5f1d0c7e9a2b4c6d8e0f"
NOBODY = 65534
# Names an installed OpenHands, with which every project of a test run is then set up.
ENGINE_VARIABLE = "HEARTWOOD_TEST_ENGINE"


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Workbench:
    """With `unprivileged`, a test that runs as root runs Heartwood as `nobody`."""

    def __init__(self, *, unprivileged=False, executable=INSTALLED):
        self.root = Path(tempfile.mkdtemp(prefix="heartwood-test-")).resolve()
        self.home = self.root / "home"
        self.project = self.root / "study"
        self.executable = executable
        self.user = NOBODY if unprivileged and os.geteuid() == 0 else None
        self.home.mkdir()
        self.project.mkdir()
        path = [str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin"]
        if self.user is not None:
            # The installation may lie in a folder that only root can enter.
            self.executable = Path(shutil.copy(executable, self.root))
            path[0] = str(self.root)
            self.give_away()
        self.env = {"HOME": str(self.home), "PATH": os.pathsep.join(path), "LANG": "C.UTF-8"}
        self._started = []

    @property
    def state(self):
        return self.project / ".heartwood"

    def adopt(self, monkeypatch):
        """Gives this process the workbench's home, for calls to the Python API."""
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def give_away(self):
        """Hands everything that the test has made so far to the user that Heartwood runs as."""
        if self.user is not None:
            # The service may remove a folder meanwhile, which `rglob` would raise.
            walk = os.walk(self.root)
            below = [os.path.join(at, it) for at, folders, files in walk for it in folders + files]
            for path in [self.root, *below]:
                with contextlib.suppress(FileNotFoundError):
                    os.chown(path, self.user, self.user, follow_symlinks=False)

    def start(self, *arguments, cwd=None, env=None, prefix=(), **options):
        """Starts a command without waiting for it. In `env`, None removes a variable."""
        merged = {**self.env, **(env or {})}
        if self.user is not None:
            options |= {"user": self.user, "group": self.user, "extra_groups": []}
        process = subprocess.Popen(
            [*prefix, self.executable, *map(str, arguments)],
            cwd=cwd or self.project,
            env={name: value for name, value in merged.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )
        self._started.append(process)
        return process

    def run(self, *arguments, status=0, typed="", timeout=60, **options):
        """Runs a command and checks its exit status, unless `status` is None."""
        return finish(self.start(*arguments, **options), status, typed, timeout)

    def json(self, *arguments, **options):
        return self.run("--json", *arguments, **options).json

    def refused(self, code, *arguments, status=64, **options):
        """Runs a command that must fail with this code, and returns the error."""
        error = self.json(*arguments, status=status, **options)["error"]
        assert error["code"] == code, error
        assert error["message"]
        assert error["hint"]
        return error

    def setup(self, url, *arguments, model_id="scripted", data="open", **options):
        """Most tests are about something other than held files, so the project is open."""
        model = ["--model-source", "custom", "--model-id", model_id, "--base-url", url]
        model += ["--data", data] if data else []
        done = self.run("setup", "--non-interactive", "--yes", *model, *arguments, **options)
        if done.status == 0 and (engine := os.environ.get(ENGINE_VARIABLE)):
            self.borrow_engine(Path(engine))
            self.run("engine", "use", "openhands", **options)
        return done

    def borrow_engine(self, installed):
        link = self.home / ".local/share/heartwood/engines" / installed.name
        if not link.exists():
            link.parent.mkdir(parents=True)
            link.symlink_to(installed)
            self.give_away()

    def limit(self, **limits):
        lines = "".join(f"{name} = {value}\n" for name, value in limits.items())
        with (self.state / "config.toml").open("a") as settings:
            settings.write(f"\n[limits]\n{lines}")

    def ask(self, text="Go ahead.", *arguments, **options):
        return self.json("--prompt", text, *arguments, **options)

    def service_pid(self, **options):
        service = self.json("doctor", status=None, **options)["service"]
        return service and service["pid"]

    def service_peak(self):
        """The most memory that the service has held, in KiB."""
        status = Path(f"/proc/{self.service_pid()}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0])

    def action_processes(self):
        """The live processes of actions, by the host's numbers, which a sandbox's are not."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                name = (process / "comm").read_text().strip()
                is_ours = name in ("heartwood", "hw-gateway", "hw-warden")
                folder = (process / "cwd").readlink()
                if (folder == self.project or folder.is_relative_to(self.state)) and not is_ours:
                    found.append(int(process.name))
        return found

    def kill_service(self):
        pid = self.service_pid()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))

    def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
                process.communicate()
        for address in list(self.root.rglob(".heartwood/runtime/service.json")):
            self.run("stop", cwd=address.parents[2], status=None)
        # A job on the real data outlives the service.
        for claim in self.state.glob("jobs/*/claim"):
            claim.with_name("cancelled").touch()
            with contextlib.suppress(AssertionError), claim.open() as file:
                wait_until(lambda file=file: not is_locked(file), 2)
        shutil.rmtree(self.root, ignore_errors=True)


def finish(process, status=0, typed="", timeout=60):
    stdout, stderr = process.communicate(typed.encode(), timeout=timeout)
    result = Result(process.returncode, stdout.decode(), stderr.decode())
    assert status in (None, result.status), result
    return result


def states(view):
    return [action["state"] for action in view["actions"]]


def is_locked(file):
    try:
        return fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, seconds=20):
    """Returns the first true value of the condition. The limit only guards against hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def snapshot(folder):
    """Every path below `folder`, with the bytes of each file."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
