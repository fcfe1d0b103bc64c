"""The plain conversation on a real pseudo-terminal."""

import io
import time

import pexpect

YOU = "You> "


class Screen:
    """`heartwood --plain` on a terminal without colour, where any escape character is a leak."""

    def __init__(self, workbench):
        env = {**workbench.env, "NO_COLOR": "1", "TERM": "xterm"}
        self.child = pexpect.spawn(
            str(workbench.executable),
            ["--plain"],
            cwd=workbench.project,
            env=env,
            encoding="utf-8",
            timeout=20,
        )
        self.child.delaybeforesend = None
        self.child.ptyproc.delayafterclose = 0.01
        self.child.logfile_read = io.StringIO()

    @property
    def text(self):
        return self.child.logfile_read.getvalue().replace("\r\n", "\n")

    def see(self, *texts):
        """Waits for one of these, and returns what came before it."""
        self.child.expect_exact(list(texts))
        return self.child.before.replace("\r\n", "\n")

    def answer(self, question, line):
        shown = self.see(question)
        self.child.sendline(line)
        return shown

    def press_enter(self):
        """After a person's delay, which is what tells a keystroke from a paste."""
        time.sleep(0.2)
        self.child.sendline()

    def exit_status(self):
        self.child.expect(pexpect.EOF)
        return self.child.wait()
