"""`files list` and `files show`: the project as the agent's editor sees it."""

import os

import pytest


@pytest.fixture
def study(heartwood):
    project = heartwood.project
    (project / "data").mkdir()
    (project / "data/person.csv").write_bytes(b"\xef\xbb\xbfid,name\r\n1,Zo\xc3\xab\r\n")
    (project / "reads.bam").write_bytes(b"BAM\x01\x00")
    (heartwood.home / "secret").write_text("Jane Roe")
    (project / "home").symlink_to(heartwood.home)
    os.mkfifo(project / "pipe")
    return heartwood


def test_list_gives_kinds_and_sizes_and_leaves_the_state_out(study):
    entries = study.json("files", "list")["entries"]
    assert [(entry["name"], entry["kind"], entry["bytes"]) for entry in entries] == [
        ("data", "folder", None),
        ("home", "link", None),
        ("pipe", "other", None),
        ("reads.bam", "file", 5),
    ]
    assert study.run("files", "list", "data").stdout.split() == ["20", "B", "person.csv"]


def test_show_prints_a_text_file(study):
    assert study.run("files", "show", "data/person.csv").stdout == "id,name\n1,Zoë\n"
    assert study.json("files", "show", study.project / "data/person.csv") == {
        "path": "data/person.csv",
        "text": "id,name\r\n1,Zoë\r\n",
        "truncated": False,
    }


def test_show_says_when_it_gives_only_the_start(heartwood):
    (heartwood.project / "big.txt").write_text("x" + "é" * 1_000_000)
    result = heartwood.run("--json", "files", "show", "big.txt")
    assert result.json["truncated"]
    assert set(result.json["text"]) == {"x", "é"}
    assert "first 1 MiB" in result.stderr


@pytest.mark.parametrize(
    ("command", "path", "code"),
    [
        ("list", "..", "HW-WORKSPACE-001"),
        ("list", "home", "HW-WORKSPACE-001"),
        ("show", "home/secret", "HW-WORKSPACE-001"),
        ("list", ".heartwood", "HW-WORKSPACE-002"),
        ("show", ".heartwood/config.toml", "HW-WORKSPACE-002"),
        ("show", "absent", "HW-WORKSPACE-003"),
        ("show", "data", "HW-WORKSPACE-003"),
        ("show", "pipe", "HW-WORKSPACE-003"),
        ("list", "reads.bam", "HW-WORKSPACE-003"),
        ("show", "reads.bam", "HW-WORKSPACE-004"),
    ],
)
def test_what_the_editor_cannot_use_is_refused(study, command, path, code):
    assert path in study.refused(code, "files", command, path)["message"]


def test_control_characters_in_names_and_text_are_made_visible(heartwood):
    name = "a\n\x1b[2J\u202eb"
    (heartwood.project / name).write_text("rm x\r\x1b[2Kls\n")
    assert heartwood.run("files", "list").stdout.endswith("a<LF><ESC>[2J<U+202E>b\n")
    assert heartwood.run("files", "show", name).stdout == "rm x<CR><ESC>[2Kls\n"
