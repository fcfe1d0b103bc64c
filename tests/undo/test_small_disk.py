"""Undo on a disk that is nearly full, or that an action fills."""

import os

import pytest

from support.island import island
from support.model import call, say, terminal
from support.turns import act

MB = 1_000_000


@pytest.fixture(params=["namespaces", "supervised"])
def disk(request, fresh, model):
    fresh.env["HEARTWOOD_SANDBOX"] = request.param
    with island(fresh, "200m") as disk:
        fresh.setup(model.url)
        yield disk


def free(disk):
    space = os.statvfs(disk)
    return space.f_bavail * space.f_frsize


def fill(file):
    with pytest.raises(OSError, match="No space"), file.open("wb", 0) as filler:  # noqa: PT012
        while True:
            filler.write(bytes(1 << 20))


def disk_check(workbench, status):
    checks = workbench.json("doctor", status=status)["checks"]
    return next((check for check in checks if check["name"] == "disk"), None)


def test_the_copies_leave_room_and_the_small_files_have_them(fresh, model, disk):
    (fresh.project / "analysis.R").write_text("mine")
    while free(disk) > 70 * MB:
        (fresh.project / f"{free(disk)}.bin").write_bytes(os.urandom(5 * MB))
    before = free(disk)
    act(fresh, model, terminal("ls"))
    assert before - free(disk) < MB
    # Each turns as many files into copies as there is room for.
    for _ in range(8):
        act(fresh, model, terminal("for f in *.bin; do head -c 5000000 /dev/urandom > $f; done"))
    assert 50 * MB < free(disk) < before - 5 * MB
    act(fresh, model, terminal("echo spoiled > analysis.R"))
    fresh.run("undo", "--yes")
    assert (fresh.project / "analysis.R").read_text() == "mine"


def test_nothing_is_overwritten_once_an_action_has_filled_the_disk(fresh, model, disk):
    (fresh.project / "r.csv").write_text("x" * 100_000)
    command = "cat /dev/zero > filler; echo spoiled > r.csv; rm r.csv; rm filler"
    assert "kept from changing `r.csv`" in act(fresh, model, terminal(command))[-1].told
    assert (fresh.project / "r.csv").read_text() == "x" * 100_000


def test_doctor_names_a_disk_that_is_short_or_full(fresh, disk):
    assert disk_check(fresh, status=0) is None
    fill(filler := disk / "filler")
    full = disk_check(fresh, status=1)
    assert (full["status"], "/mnt/study has 0 B free" in full["message"]) == ("fault", True)
    assert "delete or move" in full["hint"]
    os.truncate(filler, filler.stat().st_size - 20 * MB)
    assert "undo copies only small files" in disk_check(fresh, status=0)["message"]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_action_that_fills_the_disk_is_undone_once_there_is_room(fresh, model, disk, restarts):
    (fresh.project / "r.csv").write_text("the only copy")
    (fresh.project / "gone.R").write_text("mine")
    (own := fresh.project / "old.bin").write_bytes(bytes(40 * MB))
    model.script(
        call(terminal("echo spoiled > r.csv; rm gone.R; cat /dev/zero > filler")), say("Done.")
    )
    fresh.ask()
    fresh.run("allow", status=None)
    assert ((fresh.project / "r.csv").read_text(), free(disk) < MB) == ("spoiled\n", True)
    fresh.run("undo", "--yes", status=1)
    if restarts:
        fresh.run("stop", status=None)
    own.unlink()
    fresh.run("undo", "--yes")
    assert (fresh.project / "r.csv").read_text() == "the only copy"
    assert [file.name for file in sorted(fresh.project.glob("[!.]*"))] == ["gone.R", "r.csv"]
    fresh.run("audit", "verify")


def test_one_undo_follows_another_with_no_room_for_new_copies(fresh, model, disk):
    for word in ("first", "second", "third"):
        act(fresh, model, terminal(f"echo {word} > r.csv"))
    (disk / "filler").write_bytes(bytes(free(disk) - 10 * MB))
    for _ in range(2):
        fresh.run("undo", "--yes")
    assert (fresh.project / "r.csv").read_text() == "first\n"
