"""The full-screen terminal, in tmux at 80 by 24. Its snapshots are among the Rust tests."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from support.model import Held, call, editor, say, terminal
from support.research import skip_loudly
from support.turns import act, allow, propose
from support.workbench import wait_until


class Tmux:
    """A server of its own, with one shell in the project."""

    def __init__(self, workbench):
        self._workbench = workbench
        self._run("new-session", "-d", "-x", "80", "-y", "24", "PS1='$ ' sh")

    def _run(self, *arguments, text=None):
        workbench = self._workbench
        command = ["tmux", "-u", "-f", "/dev/null", "-S", workbench.root / "tmux", *arguments]
        options = {"cwd": workbench.project, "env": workbench.env, "encoding": "utf-8"}
        return subprocess.check_output(command, input=text, **options)

    def start(self, prefix="", flags=""):
        self.enter(f"{prefix} {shlex.quote(str(self._workbench.executable))} {flags}; echo left=$?")

    def press(self, *keys):
        self._run("send-keys", *keys)

    def enter(self, line):
        self.press("-l", line)
        self.press("Enter")
        # What follows a line break at once counts as pasted.
        time.sleep(0.2)

    def paste(self, text, *flags):
        self._run("load-buffer", "-", text=text)
        self._run("paste-buffer", *flags)

    def resize(self, columns, rows):
        self._run("resize-window", "-x", str(columns), "-y", str(rows))

    def see(self, text, *flags):
        try:
            wait_until(lambda: text in self._run("capture-pane", "-p", *flags))
        finally:
            print(shown := self._run("capture-pane", "-p", *flags))
        return shown

    @property
    def is_taken_over(self):
        return self._run("display-message", "-p", "#{alternate_on}") == "1\n"

    def close_window(self):
        self._run("new-window", "-d", "cat", ";", "kill-window")

    def close(self):
        self._run("kill-server")


@pytest.fixture
def tmux(heartwood):
    if not shutil.which("tmux"):
        skip_loudly("the full-screen terminal needs tmux: run `tests/install-programs`")
    heartwood.env.pop("NO_COLOR", None)
    with closing(Tmux(heartwood)) as tmux:
        yield tmux


def test_from_the_example_project_to_a_released_answer(tmux, heartwood, model):
    example = heartwood.root / "example"
    subprocess.run([sys.executable, "-m", "heartwood.example", example], check=True)
    heartwood.setup(model.url, data=None, cwd=example)
    count = "echo people,$(tail -n +2 $HEARTWOOD_DATA/data/person.csv | wc -l)"
    model.script(
        call(("data_run", {"command": count})),
        say("There are 3,000."),
    )
    tmux.enter("cd ../example")
    tmux.start()
    assert "8 tables in data/" in tmux.see("These look like data")
    for line, then in [
        ("k", "Is this stand-in right?"),
        ("y", "only a stand-in"),
        ("How many people are there?", "type a to allow"),
        ("a", "release what is clear: printed.txt"),
        ("y", "There are 3,000."),
    ]:
        tmux.enter(line)
        tmux.see(then)
    told = ["people,3000" in request.raw.decode() for request in model.requests]
    assert told == [False, True]


def test_the_main_job(tmux, heartwood, model):
    script = "".join(f"print({number})\n" for number in range(30))
    plan = {"command": "plan", "task_list": [{"title": "Count them", "status": "in_progress"}]}
    model.script(
        call(("task_tracker", plan)),
        call(terminal("touch wrong")),
        call(editor("create", "count.py", file_text=script), terminal("python3 count.py")),
        say("There are thirty. " * 8),
    )
    tmux.start()
    tmux.see("Ready")
    tmux.paste("Count:\n\tadults\nonly", "-p")
    tmux.see("> Count:\n      adults\n  only")
    tmux.press("Enter")
    tmux.see("type a to allow")
    assert model.requests[0].messages[-1]["content"] == "Count:\n\tadults\nonly"
    tmux.enter("yes, but")
    tmux.see("> yes, but")
    tmux.press("C-u")
    tmux.enter("r Write a script")

    assert "Review these 2 actions" in tmux.see("read on with PgDn").splitlines()[2]
    tmux.see("m+print(0)", "-e")
    tmux.enter("a")
    tmux.see("Not allowed yet")
    assert heartwood.json("status")["status"] == "waiting-for-review"
    tmux.press("End")
    tmux.see("type a to allow")
    tmux.enter("a")
    tmux.see("Ready")
    assert sorted(path.name for path in heartwood.project.glob("[!.]*")) == ["count.py"]

    tmux.resize(50, 12)
    tmux.see("\n  There are thirty. There are thirty. There are\n  thirty.")
    tmux.resize(80, 24)
    for keys, text in [
        (["Tab"], "count.py"),
        (["Enter"], "│ print(0)"),
        (["Tab"], "made    count.py"),
        (["Tab"], "[>] Count them"),
    ]:
        tmux.press(*keys)
        tmux.see(text)
    tmux.enter("/undo")
    tmux.see("Type /undo yes")
    tmux.enter("/undo yes")
    tmux.see("Undone.")
    assert not (heartwood.project / "count.py").exists()
    tmux.press("C-d")
    tmux.see("to come back.\nleft=0")
    assert not tmux.is_taken_over


def test_it_shows_the_past_and_what_others_do_and_is_given_back_on_a_signal(tmux, heartwood, model):
    act(heartwood, model, terminal("echo earlier"))
    tmux.start("""sh -c 'echo $$ > ../pid; exec "$0"'""")
    tmux.see("│ earlier")
    model.script(held := Held(say("Never."), first="Thinking aloud."))
    heartwood.start("--prompt", "From elsewhere.")
    assert "From elsewhere." in tmux.see("Thinking aloud.")
    tmux.press("C-c")
    tmux.see("Paused: type /resume")
    assert held.abandoned.wait(20)
    tmux.paste("an\tunmarked\n\tpaste")
    tmux.see("> an    unmarked\n      paste")
    os.kill(int((heartwood.project.parent / "pid").read_text()), signal.SIGTERM)
    assert "This was not sent:\n  an" in tmux.see("left=0")
    assert not tmux.is_taken_over


def test_a_late_answer_is_not_sent_and_a_closed_terminal_leaves_no_process(tmux, heartwood, model):
    propose(heartwood, model, terminal("true"))
    tmux.start("""trap '' HUP; sh -c 'echo $$ > ../pid; exec "$0"'""")
    tmux.see("type a to allow")
    tmux.press("y")
    tmux.see("> y")
    allow(heartwood, model)
    tmux.see("Ready")
    tmux.press("Enter")
    tmux.see("decided elsewhere")
    assert len(model.requests) == 2
    process = os.pidfd_open(int((heartwood.project.parent / "pid").read_text()))
    tmux.close_window()
    assert select.select([process], [], [], 20)[0]


@pytest.mark.parametrize(("prefix", "flags"), [("", "--plain"), ("TERM=dumb", "")])
def test_the_plain_interface_is_the_fallback(tmux, prefix, flags):
    tmux.start(prefix, flags)
    tmux.see("You>")
    assert not tmux.is_taken_over
