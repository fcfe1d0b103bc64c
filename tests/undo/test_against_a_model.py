"""Random actions, edits by hand, renames and undos, against a simple model of the folder."""

import itertools
import os
import random
from collections import defaultdict
from typing import NamedTuple

import pytest

NAMES = ["a", "b", "c", "data/a", "data/b"]
ROUNDS = int(os.environ.get("HEARTWOOD_TEST_ROUNDS", "25"))


class File(NamedTuple):
    text: str
    # The last action to have written or moved it, since the researcher last wrote it.
    action: int | None
    is_moved_by_hand: bool = False


class Folder:
    def __init__(self, study, seed):
        self.study, self.chance = study, random.Random(seed)
        self.files, self.sets, self.done = {}, [], []
        self.words, self.actions = (f"{n}." for n in itertools.count()), itertools.count(1)
        # The actions that have ever left each text.
        self.authors = defaultdict(set)

    def command(self, action):
        """One that changes the model as it will the folder."""
        name, other = self.chance.sample(NAMES, 2)
        word, file = next(self.words), self.files.get(name)
        kind = (
            self.chance.choice(["write", "append", "edit", "move", "remove"]) if file else "write"
        )
        if kind in ("move", "remove"):
            del self.files[name]
        name, text, command = {
            "write": (name, word, f"printf {word} > {name}"),
            "append": (name, file and file.text + word, f"printf {word} >> {name}"),
            "edit": (name, file and word + file.text, f"sed -i s/^/{word}/ {name}"),
            "move": (other, file and file.text, f"mv {name} {other}"),
            "remove": (name, None, f"rm {name}"),
        }[kind]
        if text:
            self.files[name] = File(text, action)
            self.authors[text].add(action)
        return command

    def act(self):
        before, commands = dict(self.files), []
        for action in itertools.islice(self.actions, self.chance.randint(1, 2)):
            commands.append(f"{self.command(action)}; echo {action} >> count")
        self.study.run(*commands)
        self.sets.append((before, dict(self.files)))
        return commands

    def edit(self):
        name, word = self.chance.choice(NAMES), next(self.words)
        self.study.write(name, word)
        self.files[name] = File(word, None)
        return name

    def rename(self):
        name, other = self.chance.sample(NAMES, 2)
        if name in self.files:
            (self.study / name).rename(self.study / other)
            self.files[other] = self.files.pop(name)._replace(is_moved_by_hand=True)
        return name, other

    def undo(self):
        if not self.sets:
            return self.study.heartwood.refused("HW-UNDO-002", "undo", "--yes")
        before, after = self.sets.pop()
        old, new, now = (texts(files) for files in (before, after, self.files))
        pending = [name for name in NAMES if new.get(name) != old.get(name) != now.get(name)]
        edited = [name for name in pending if now.get(name) != new.get(name)]
        # What the set made may then be all that is left of a file that it removed.
        spares = any(name not in new for name in edited)
        # A file that it moved stays, unless it comes back where it was.
        staying = list(edited)
        for source in staying:
            is_it = [name for name in pending if source in old and new.get(name) == old[source]]
            staying += set(is_it) - set(staying)
        for name in set(pending) - set(staying):
            if name in before:
                self.files[name] = before[name]
            elif not spares:
                del self.files[name]
        plan = self.study.undo("--skip-edited")
        assert {name for name in NAMES if plan.get(name) == "edited"} == set(edited), self.done
        if spares and not self.sets:
            (self.study / "count").unlink()
        return plan

    def check(self):
        found = {name: (self.study / name) for name in NAMES if (self.study / name).exists()}
        assert {name: file.read_text() for name, file in found.items()} == texts(self.files)
        for name, file in self.files.items():
            why = self.study.heartwood.json("why", name, status=None)
            is_claimed = "steps" in why and not why["file"]["changed_since"]
            action = why["steps"][-1]["action"] if is_claimed else None
            if file.is_moved_by_hand:
                assert action in {None, *self.authors[file.text]}, (name, self.done)
            else:
                assert action == file.action, (name, self.done)


def texts(files):
    return {name: file.text for name, file in files.items()}


@pytest.mark.parametrize("seed", range(2))
def test_undo_and_why_agree_with_the_model(tiered, seed, request):
    folder = Folder(tiered, f"{seed}{request.node.name}")
    moves = [folder.act, folder.edit, folder.rename, folder.undo]
    for move in folder.chance.choices(moves, weights=[4, 1, 1, 3], k=ROUNDS):
        folder.done.append((move.__name__, move()))
        folder.check()
