"""A project to change and to change back."""

import os
import stat

from support.model import say, terminal
from support.turns import GATE, act, open_gate, propose, wait_at_gate
from support.workbench import finish

# With `undo_mb` at 1, this has no copy.
LARGE = 2_000_000


class Study:
    """A project with a few files, and short ways to change it and to change it back."""

    def __init__(self, heartwood, model):
        self.heartwood, self.model = heartwood, model
        self.write("notes.txt", "one\ntwo\n")
        self.write("data/ages.csv", "age\n40\n")

    def __truediv__(self, name):
        return self.heartwood.project / name

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(text)
        self.heartwood.give_away()

    def write_large(self, name, size=LARGE):
        self.write(name, "irreplaceable")
        os.truncate(self / name, size)

    def run(self, *commands):
        """One set, which must succeed."""
        ended = act(self.heartwood, self.model, *map(terminal, commands))[-len(commands) :]
        assert {outcome.state for outcome in ended} == {"succeeded"}, ended

    def hold(self, command):
        """Starts an action that runs the command and then waits at the gate."""
        propose(self.heartwood, self.model, terminal(f"{command}; {GATE[1]['command']}"))
        allowing = self.heartwood.start("allow")
        wait_at_gate(self.heartwood)
        return allowing

    def release(self, allowing):
        self.model.script(say("Done."))
        open_gate(self.heartwood)
        finish(allowing)

    def changes(self, *file):
        return self.heartwood.json("changes", *file)["changes"]

    def undo(self, *options):
        plan = self.heartwood.json("undo", "--yes", *options)
        return {item["path"]: item["step"] for item in plan["files"]}

    def tree(self):
        """Each name's type and mode, with a link's target or a file's bytes and time."""

        def describe(path):
            status = path.lstat()
            if path.is_symlink():
                return os.readlink(path)
            content = (path.read_bytes(), status.st_mtime_ns) if path.is_file() else None
            return stat.filemode(status.st_mode), content

        names = (path.relative_to(self / ".") for path in (self / ".").rglob("*"))
        return {str(name): describe(self / name) for name in names if name.parts[0] != ".heartwood"}

    def still_has(self, start=b"irreplaceable"):
        """Whether a file that begins so is anywhere in the project."""
        files = (path for path in (self / ".").rglob("*") if path.is_file())
        return any(path.read_bytes().startswith(start) for path in files)
