"""Skills from a folder in the project: read liberally, installed strictly and atomically."""

import os
import random
import shutil
import signal
import socket
import time

import pytest

from heartwood import HeartwoodError, skills
from support.skills import (
    NAME,
    approval,
    assert_nothing_is_installed,
    count,
    digest,
    installed,
    put,
    skill,
)
from support.study import exported, payloads
from support.workbench import finish, is_alive, snapshot, wait_until

PLAIN = "---\nname: notes\ndescription: Take notes, naïvely.\n---\nFirst.\n\n---\n\nSecond.\n"


def install(workbench, files, **options):
    put(workbench.project / NAME, files)
    return workbench.json("skills", "install-local", NAME, *approval(digest(files)), **options)


def inspect(workbench, text, **more):
    content = text if isinstance(text, bytes) else text.encode()
    put(workbench.project / "notes", {"SKILL.md": content, **more})
    return workbench.json("skills", "inspect-local", "notes", status=None)


def test_it_is_installed_as_unreviewed_and_removed_and_both_are_recorded(heartwood):
    assert install(heartwood, skill())["origin"] == "local"
    shutil.rmtree(heartwood.project / NAME)
    assert "local, unreviewed" in heartwood.run("skills", "list").stdout
    assert count(heartwood)["stdout"] == "counted by 1.0.0\n"
    heartwood.run("skills", "remove", NAME)
    assert_nothing_is_installed(heartwood)
    heartwood.refused("HW-SKILL-005", "skills", "remove", NAME)
    record = exported(heartwood, "--project")
    for kind in ("skill.installed", "skill.removed"):
        (payload,) = payloads(record, kind)
        assert (payload["digest"], payload["actor"]["uid"]) == (digest(skill()), os.geteuid())
    assert "A Skill was approved and installed" in heartwood.run("audit", "report").stdout


def test_looking_needs_no_project_and_writes_nothing(fresh):
    shown = inspect(fresh, PLAIN)
    assert (shown["warnings"], set(shown["declared"].values())) == ([], {None})
    assert fresh.run("skills", "inspect-local", "notes/SKILL.md").stdout.count("undeclared") == 8
    assert "table-one" in fresh.run("skills", "list").stdout
    assert set(snapshot(fresh.project)) == {"notes", "notes/SKILL.md"}


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        "\n" + PLAIN.replace("name:", "Name:"),
        PLAIN.replace("Take notes, ", ">-\n  Take notes,\n  "),
        PLAIN.replace("Take notes, ", "|\n  Take notes,\n  "),
    ],
    ids=["bom-crlf", "utf-16", "windows-1252", "blank-and-case", "folded", "literal"],
)
def test_it_reads_the_same_however_it_was_saved(fresh, content):
    shown = inspect(fresh, content)
    assert (shown["name"], shown["description"]) == ("notes", "Take notes, naïvely.")
    assert (shown["instructions"], shown["warnings"]) == ("First.\n\n---\n\nSecond.", [])


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("name: notes", "name: notes\ntriggers: [a, b]", "ignored: triggers"),
        ("name: notes", "name: notes\nmetadata: {a: {b: [1]}}", "maps or lists"),
        ("name: notes", "name: other", "unlike its folder"),
        ("name: notes", "name: My ../Notes", "called `my-notes`"),
        ("name: notes\n", "", "has no name"),
        ("Take notes,", "Use when: taking notes,", "should be in quotes"),
        ("Take notes,", "Use when: taking\n  notes,", "should be in quotes"),
        ("Take notes,", "[Beta] Take notes,", "should be in quotes"),
        ("name: notes", "name: notes\nmetadata:\n  a: b: c", "should be in quotes"),
        ("Take notes,", "Take note #1,", "cuts off"),
        ("name: notes", "name: notes\nmetadata: {heartwood.version: 1.10}", "reads 1.10 as 1.1"),
        ("Take", "Take" * 300, "over 1,024"),
        ("name: notes", "name: notes\nallowed-tools: Bash(git add:*) Read", "reviewed as usual"),
        ("First.", "!`touch ran`", "inline shell"),
        (
            "name: notes",
            "name: notes\nmetadata: {heartwood.controlled-data: approved}",
            "only the deployment",
        ),
    ],
)
def test_what_authors_really_write_is_loaded_with_a_warning(fresh, old, new, warning):
    shown = inspect(fresh, PLAIN.replace(old, new))
    assert [warning in each for each in shown["warnings"]] == [True]
    assert not shown["controlled_data_approved"]
    assert list(fresh.root.rglob("ran")) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "front matter"),
        ("---\nname: notes\n---\n", "no description"),
        ("---\nname: notes\ndescription: x\n", "never ends"),
        ("---\ndescription: 'unclosed\n---\n", "not YAML"),
        (b"\0\1\2" * 50, "not text"),
        (
            "---\ndescription: x\na0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
            + "---\n",
            "not YAML",
        ),
    ],
    ids=["empty", "no-description", "unended", "yaml", "binary", "alias-bomb"],
)
def test_a_definition_that_cannot_be_understood_is_refused(fresh, text, cause):
    error = inspect(fresh, text)["error"]
    assert (error["code"], cause in error["message"]) == ("HW-SKILL-006", True), error


def bind(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))


TREES = {
    "is a symbolic link": lambda path: path.symlink_to("SKILL.md"),
    "hard link": lambda path: os.link(path.parents[2] / "home/secret", path),
    "a pipe": os.mkfifo,
    "socket": bind,
    "8 MiB": lambda path: path.write_bytes(bytes((8 << 20) + 1)),
    "256 files": lambda path: put(path, {str(n): b"" for n in range(256)}),
    "one name": lambda path: put(path.parent, {"odd": b"", "ODD": b""}),
    "Git's own": lambda path: put(path, {".git/config": b""}),
    "control character": lambda path: path.with_name("odd\x1b[2J").touch(),
}


@pytest.mark.parametrize("cause", TREES)
def test_a_refusal_names_the_file_and_the_cause(heartwood, cause):
    (heartwood.home / "secret").touch()
    TREES[cause](put(heartwood.project / NAME, skill()) / "odd")
    result = heartwood.run("skills", "install-local", NAME, *approval(digest(skill())), status=64)
    assert all(text in result.stderr for text in (cause, "`odd", "HW-SKILL-006"))
    assert "\x1b" not in result.stderr
    assert_nothing_is_installed(heartwood)


def test_the_largest_that_people_publish_fits(heartwood):
    files = skill() | {f"a/b/c/d/e/.{n}": bytes([n]) * 70_000 for n in range(252)}
    assert len(install(heartwood, files)["files"]) == 256


@pytest.mark.parametrize("path", ["../outside", "link", ".heartwood/inside"])
def test_it_must_lie_in_the_project_and_outside_its_state(heartwood, path):
    put(heartwood.root / "outside", skill())
    put(heartwood.state / "inside", skill())
    (heartwood.project / "link").symlink_to("../outside")
    code = "HW-WORKSPACE-002" if "inside" in path else "HW-WORKSPACE-001"
    heartwood.refused(code, "skills", "install-local", path, *approval(digest(skill())))
    assert_nothing_is_installed(heartwood)


def test_its_text_stays_text_in_a_terminal(fresh):
    text = PLAIN.replace("Take notes, naïvely.", '"\\e[2J\\u202e"').replace("First.", "\x1b[31m")
    inspect(fresh, text)
    shown = fresh.run("skills", "inspect-local", "notes").stdout
    assert not {"\x1b", "\u202e"} & set(shown)


CHANGES = {
    "edited": lambda copy: (copy / "scripts/count.sh").write_text("#!/bin/sh\necho other"),
    "added": lambda copy: (copy / "scripts/more.py").touch(),
    "removed": lambda copy: (copy / "references-old.md").unlink(),
    "mode": lambda copy: (copy / "SKILL.md").chmod(0o700),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_approval_stops_the_install_or_the_skill(heartwood, change):
    CHANGES[change](put(heartwood.project / NAME, skill()))
    arguments = ("skills", "install-local", NAME, *approval(digest(skill())))
    heartwood.refused("HW-SKILL-008", *arguments, status=65)
    assert_nothing_is_installed(heartwood)

    shutil.rmtree(heartwood.project / NAME)
    install(heartwood, skill())
    CHANGES[change](next((heartwood.state / "skills").iterdir()))
    assert count(heartwood)["error"]["code"] == "HW-SKILL-008"
    install(heartwood, skill())
    assert count(heartwood)["status"] == 0


def test_a_skill_that_comes_with_a_copied_project_is_not_approved(heartwood, model):
    install(heartwood, skill())
    heartwood.run("stop")
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    heartwood.setup(model.url, cwd=copy)
    assert installed(heartwood, cwd=copy) == {}
    assert count(heartwood, cwd=copy)["error"]["code"] == "HW-SKILL-005"


def test_a_project_that_is_moved_away_and_back_still_has_its_skill(heartwood, model):
    install(heartwood, skill())
    heartwood.run("stop")
    moved = heartwood.project.rename(heartwood.root / "moved")
    heartwood.setup(model.url, cwd=moved)
    heartwood.run("status", cwd=moved)
    heartwood.run("stop", cwd=moved)
    moved.rename(heartwood.project)
    assert count(heartwood)["stdout"] == "counted by 1.0.0\n"


def test_a_refusal_at_the_review_is_recorded_and_a_look_is_not(tier, heartwood):
    put(heartwood.project / NAME, skill())
    heartwood.refused("HW-USAGE-002", "skills", "install-local", NAME)
    os.mkfifo(heartwood.project / NAME / "odd")
    for command in ("inspect-local", "install-local"):
        heartwood.refused("HW-SKILL-006", "skills", command, NAME)
    (refusal,) = payloads(exported(heartwood, "--project"), "skill.refused")
    assert refusal["code"] == "HW-SKILL-006"


def test_replacing_a_bundled_skill_is_said_and_can_be_taken_back(heartwood):
    files = skill(name="table-one")
    assert "replaces the Skill of this name that is bundled" in str(install(heartwood, files))
    assert count(heartwood, "table-one")["status"] == 0
    heartwood.run("skills", "remove", "table-one")
    assert heartwood.json("skills", "inspect", "table-one")["origin"] == "bundled"
    heartwood.refused("HW-SESSION-001", "skills", "remove", "table-one")


def test_kill_9_during_an_install_leaves_the_old_skill_or_the_new(tier, heartwood):
    filler = {f"assets/{n}": bytes(20_000) for n in range(100)}
    store, chance, was_cut = heartwood.state / "skills", random.Random(8), False

    def version(number):
        return skill(version=f"1.0.{number}") | filler

    install(heartwood, version(held := 0))
    for number in range(1, 13):
        put(heartwood.project / NAME, files := version(number))
        heartwood.run("status")
        pid, before = heartwood.service_pid(), set(os.listdir(store))
        # Half die as the copy is begun, and half as it gets its name.
        sign = ".draft-" if number % 2 else digest(files)[7:]
        client = heartwood.start("skills", "install-local", NAME, *approval(digest(files)))
        while client.poll() is None and sign not in str(set(os.listdir(store)) - before):
            pass
        time.sleep(chance.random() * 0.004)
        os.kill(pid, signal.SIGKILL)
        finish(client, status=None)
        wait_until(lambda pid=pid: not is_alive(pid))

        now = installed(heartwood)[NAME]
        assert now["tree_sha256"] in (digest(version(held)), digest(files))
        if now["tree_sha256"] == digest(files):
            held = number
        was_cut |= held != number
        assert count(heartwood)["stdout"] == f"counted by 1.0.{held}\n"
        heartwood.run("status")
        assert os.listdir(store) == [digest(version(held))[7:]]
    assert was_cut
    heartwood.run("audit", "verify")


def test_the_python_api_does_the_same(heartwood, repository, monkeypatch):
    heartwood.adopt(monkeypatch)
    project = heartwood.project
    assert skills.available(project) == skills.refresh(project, source="lab") != []
    offered = skills.inspect(NAME, project)
    assert (offered.declared.tools, offered.files[0].path) == (["terminal"], "SKILL.md")
    with pytest.raises(HeartwoodError, match="does not have the digest"):
        skills.install(NAME, "0" * 64, project)
    assert skills.install(NAME, offered.tree_sha256, project, source="lab").is_installed

    put(project / "-odd", skill(name="odd"))
    local = skills.inspect_local("-odd", project)
    assert skills.install_local("-odd", local.tree_sha256, project).origin == "local"
    skills.remove("odd", project)
    repository.revoke()
    (own,) = (each for each in skills.installed(project) if each.origin != "bundled")
    assert (own.name, own.problem.code) == (NAME, "HW-SKILL-009")
