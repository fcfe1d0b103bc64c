"""Kills the service, or fills its disk, at random points of turns, installs, undos and releases."""

import contextlib
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from support.data import declare, on_real_data, reviewed
from support.model import call, say, terminal
from support.records import events, project_file, session_file
from support.skills import NAME, approval, digest, installed, put, sha256, skill
from support.workbench import finish, is_alive, wait_until

ROUNDS_IN_A_SESSION = 50


def agent(exchange):
    """Runs the lines of the researcher's message, which may follow a note about an undo."""
    last = exchange.messages[-1]
    step = (
        call(*map(terminal, last["content"].split("\n\n")[-1].splitlines()))
        if last["role"] == "user"
        else say("Done.")
    )
    step(exchange)


class Soak:
    def __init__(self, workbench, model, seed):
        self.study, self.model, self.chance = workbench, model, random.Random(seed)
        # How long each command takes when it is left alone, and how the others ended.
        self.durations, self.tally = {}, Counter()
        self.number, self.skill, self.reply = 0, None, None
        declare(workbench)

    def run(self, mishaps):
        rounds = [self.prompt, self.allow, self.install, self.overwrite, self.undo, self.release]
        while self.tally.total() < mishaps:
            self.number += 1
            self.session = f"soak-{self.number // ROUNDS_IN_A_SESSION}"
            self.model.script(*[agent] * 4)
            self.model.requests.clear()
            rounds[self.number % len(rounds)]()
        self.check_actions()
        assert self.study.json("audit", "verify")["valid"]
        return self.tally

    def json(self, *arguments):
        return self.study.json("--session-id", self.session, *arguments)

    def struck(self, kind, *arguments):
        """Says whether the command was acknowledged. The first of each kind is only timed."""
        self.json("status")
        self.service, began = self.study.service_pid(), time.monotonic()
        client = self.study.start("--json", "--session-id", self.session, *arguments)
        if kind not in self.durations:
            self.reply = finish(client)
            self.durations[kind] = time.monotonic() - began
            return True
        time.sleep(self.chance.uniform(0, 1.3 * self.durations[kind]))
        with self.mishap():
            self.reply = finish(client, None)
        is_acknowledged = self.reply.status == 0
        self.tally[kind, "acknowledged" if is_acknowledged else "cut short"] += 1
        return is_acknowledged

    @contextlib.contextmanager
    def mishap(self):
        os.kill(self.service, signal.SIGKILL)
        yield
        wait_until(lambda: not is_alive(self.service))

    def events(self, file, kind=None):
        return events(file, kind)

    def recorded(self, kind):
        return self.events(session_file(self.study.state, self.session), kind)

    def work(self):
        return "\n".join(f"echo {self.number}.{part} >> ran" for part in range(3))

    def settle(self):
        while (status := self.json("status")["status"]) != "idle":
            self.json("allow" if status == "waiting-for-review" else "resume")

    def prompt(self):
        command = "--prompt", self.work(), "--command-id", f"prompt-{self.number}"
        is_acknowledged = self.struck("prompt", *command)
        assert not is_acknowledged or self.json("status")["status"] == "waiting-for-review"
        self.json(*command)
        assert [each["text"] for each in self.recorded("user-message")].count(self.work()) == 1
        self.settle()

    def allow(self):
        self.json("--prompt", self.work())
        command = "allow", "--command-id", f"allow-{self.number}"
        is_acknowledged = self.struck("allow", *command)
        self.json(*command)
        assert not is_acknowledged or self.json("status")["actions"] == self.reply.json["actions"]
        self.settle()

    def install(self):
        files = skill(version=f"1.0.{self.number}") | {
            f"assets/{n}": bytes(9000) for n in range(20)
        }
        put(self.study.project / NAME, files)
        is_acknowledged = self.struck(
            "install", "skills", "install-local", NAME, *approval(digest(files))
        )
        now = installed(self.study)[NAME]["tree_sha256"]
        assert now == digest(files) or (now == self.skill and not is_acknowledged)
        assert now in str(self.events(project_file(self.study.state), "skill-installed"))
        self.skill = now

    def propose_damage(self):
        """Returns a way to ask whether the project is as it was."""
        self.json("--prompt", "mkdir made; touch made/{1..30}; echo changed > data.txt")
        (kept := self.study.project / "data.txt").write_text("original")
        return lambda: kept.read_text() == "original" and not (self.study.project / "made").exists()

    def overwrite(self):
        is_whole = self.propose_damage()
        self.struck("overwrite", "allow")
        self.settle()
        if not is_whole():
            self.json("undo", "--yes")
        assert is_whole()

    def undo(self):
        is_whole = self.propose_damage()
        self.json("allow")
        command = "undo", "--yes", "--command-id", f"undo-{self.number}"
        if not self.struck("undo", *command):
            # If it had finished, the repeat would name the set before, and is refused.
            self.study.run("--session-id", self.session, *command, status=None)
        assert is_whole()

    def release(self):
        name = f"out-{self.number}.txt"
        run = on_real_data(self.study, f'echo {name} > "$HEARTWOOD_OUTPUT/{name}"')["id"]
        wanted = reviewed(self.study, run)[name]["sha256"]
        is_acknowledged = self.struck("release", "data", "release", run, "--sha256", wanted)
        self.json("status")
        out = list(self.study.project.glob(f"released/out-{self.number}[.-]*"))
        found = [f"sha256:{sha256(file.read_bytes())}" for file in out]
        assert found == [wanted] or (found == [] and not is_acknowledged)
        assert not out or wanted in str(self.events(project_file(self.study.state)))
        self.json("data", "discard", run)

    def check_actions(self):
        """What succeeded ran, what ran was started after a decision, and nothing ran twice."""
        started, succeeded = [], set()
        for folder in self.study.state.glob("sessions/soak-*"):
            record = self.events(session_file(self.study.state, folder.name))
            commands, allowed = {}, set()
            for event in record:
                if event["type"] == "action-proposed":
                    commands[event["action"]["id"]] = event["action"]["arguments"]["command"]
                elif event["type"] == "review-decided":
                    allowed.update(event["actions"])
                elif event["type"] == "action-started":
                    assert event["action"] in allowed
                    started.append(commands[event["action"]])
                elif event["type"] == "action-finished" and event["outcome"] == "succeeded":
                    succeeded.add(commands[event["action"]])
        ran = [f"echo {line} >> ran" for line in (self.study.project / "ran").read_text().split()]
        assert len(ran) == len(set(ran))
        assert {each for each in succeeded if each.endswith("ran")} <= set(ran) <= set(started)


class FullDiskSoak(Soak):
    """The disk has so little room that it fills at once, to within a few pages."""

    PAGE = 4096

    def __init__(self, workbench, model, seed, disk):
        super().__init__(workbench, model, seed)
        self.disk = disk

    def events(self, file, kind=None):
        """SQLite would follow the link through which the test reaches the disk."""
        return events(Path(shutil.copy(file, self.study.root)), kind)

    def fill(self, name, left):
        space = os.statvfs(self.disk)
        with (self.disk / name).open("ab") as filler, contextlib.suppress(OSError):
            os.posix_fallocate(filler.fileno(), 0, space.f_bavail * space.f_frsize - left)

    def struck(self, kind, *arguments):
        self.fill("ballast", 2_000_000)
        is_acknowledged = super().struck(kind, *arguments)
        for name in ("ballast", "filler"):
            (self.disk / name).unlink(missing_ok=True)
        return is_acknowledged

    @contextlib.contextmanager
    def mishap(self):
        self.fill("filler", self.chance.randrange(3) * self.PAGE)
        yield
