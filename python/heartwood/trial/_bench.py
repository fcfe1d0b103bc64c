"""A temporary folder in which projects with the operator's model are made and removed."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from heartwood._error import HeartwoodError
from heartwood._session import Session

from ._origin import Origin
from ._process import refusal, report, require, undisturbed

_JOB_END_SECONDS = 15
_FIRST_READABLE = 'for path; do if [ -r "$path" ]; then printf %s "$path"; break; fi; done'


class Bench:
    def __init__(self, origin: Origin, root: Path) -> None:
        self._origin, self._root = origin, root
        self.study = root / "study"

    def check(self) -> bool:
        """Raises unless the model can be tried safely. Returns whether rows may be opened."""
        with self._project() as project:
            sandbox = report(project, "sandbox", "check")
            holds = [it["enforced"] for it in sandbox.get("properties", [])]
            if sandbox["error"] or sandbox["tier"] == "none" or not all(holds):
                raise HeartwoodError(
                    "HW-SANDBOX-001",
                    "the trial runs a model's code unread, and there is no proven sandbox here",
                    "`heartwood sandbox check` says what is missing; try the model on a host "
                    "where that passes",
                )
            paths = map(str, self._origin.private)
            probe = require(
                project, "sandbox", "run", "--", "sh", "-c", _FIRST_READABLE, "", *paths
            )
            if probe["stdout"]:
                raise refusal(
                    f"the model's code could read {probe['stdout']}, which lies among the "
                    "system's or an interpreter's files",
                    "move it elsewhere before you run the trial on this host",
                )
            require(project, "doctor")
            return bool(require(project, "data", "list")["may_open"])

    @contextmanager
    def session(self, rows: str) -> Iterator[Session]:
        """In a new project with a copy of the study, and with its model ready."""
        with self._project() as project:
            shutil.copytree(self.study, project, dirs_exist_ok=True)
            session = Session(project)
            if rows == "hidden":
                session.data.add(session.data.preview("data", "data", references=["concept.csv"]))
            else:
                session.data.open(".")
            if self._origin.is_local:
                require(project, "runtime", "start")
            yield session

    @contextmanager
    def _project(self) -> Iterator[Path]:
        # One path for all, since a runtime's caches go by it.
        project = self._root / "project"
        state = project / ".heartwood"
        with _tidy() as undo:
            with undisturbed():
                project.mkdir()
                undo.callback(_remove, project)
                if self._origin.is_local:
                    # A move leaves the files' times alone, so they are hashed only once.
                    undo.callback(_move, state / "models", self._root / "models")
                undo.callback(_stop, project)
                require(project, "setup", "--non-interactive", "--yes")
                _move(self._root / "models", state / "models")
                (state / "config.toml").write_bytes(self._origin.settings)
                require(project, "setup", "--non-interactive", "--yes")
                if self._origin.engine != "native":
                    require(project, "engine", "use", self._origin.engine)
            yield project


@contextmanager
def bench(origin: Origin) -> Iterator[Bench]:
    """Changes this process's environment, so that no note of its projects outlasts the folder."""
    with _tidy() as undo:
        with undisturbed():
            root = _make_root(origin)
            undo.callback(_remove, root)
        os.environ.update(XDG_STATE_HOME=str(root / "state"), XDG_CACHE_HOME=str(root / "cache"))
        yield Bench(origin, root)


def _make_root(origin: Origin) -> Path:
    """A local model's files get second names in it, which needs their own file system."""
    parents = [Path(tempfile.gettempdir()).resolve()]
    parents += [origin.folder.parent] if origin.is_local else []
    for parent in (it for it in parents if not it.is_relative_to(origin.folder)):
        with suppress(OSError), ExitStack() as undo:
            root = Path(tempfile.mkdtemp(prefix="heartwood-trial-", dir=parent))
            undo.callback(_remove, root)
            if origin.weights:
                (root / "models").mkdir(mode=0o700)
                shutil.copytree(
                    origin.weights, root / "models" / origin.model, copy_function=os.link
                )
            undo.pop_all()
            return root
    where = ", on the project's file system" if origin.is_local else ""
    raise refusal(
        "there is no place for the trial's temporary projects",
        f"set TMPDIR to a folder that you can write to, outside every project{where}",
    )


@contextmanager
def _tidy() -> Iterator[ExitStack]:
    """Its callbacks run to their end, however often Ctrl-C is pressed."""
    undo = ExitStack()
    try:
        yield undo
    finally:
        with undisturbed():
            undo.close()


def _stop(project: Path) -> None:
    """A job on the real data would outlive the service."""
    try:
        if any(project.glob(".heartwood/jobs/*")):
            report(project, "pause", "--now")
            deadline = time.monotonic() + _JOB_END_SECONDS
            while time.monotonic() < deadline and (names := _unfinished_jobs(project)):
                for name in names:
                    report(project, "jobs", "cancel", name)
                time.sleep(0.1)
    finally:
        report(project, "stop")


def _unfinished_jobs(project: Path) -> list[str]:
    return [it["name"] for it in report(project, "jobs").get("jobs", []) if not it["ended_at"]]


def _move(source: Path, target: Path) -> None:
    if source.exists():
        source.rename(target)


def _remove(folder: Path) -> None:
    """The model's code may have left folders that are closed even to their owner."""
    folder.chmod(0o700)
    for parent, folders, _ in os.walk(folder):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)
