"""The machine misbehaves, or is crowded. `test_crash.py` has the single failures of the record."""

import json

import pytest

from support.confined import compile_probe
from support.island import island
from support.model import call, say, terminal
from support.soak import FullDiskSoak, Soak, agent
from support.turns import act
from support.workbench import finish, states

pytestmark = pytest.mark.timeout(600)


def test_a_short_soak_loses_and_repeats_nothing(heartwood, model):
    tally = Soak(heartwood, model, seed=1).run(30)
    assert any(ending == "cut short" for _, ending in tally)


def test_on_a_full_disk_nothing_runs_and_afterwards_the_review_is_still_there(fresh, model):
    with island(fresh, "300m") as disk:
        fresh.setup(model.url)
        model.script(call(terminal("echo 1 >> ran")), say("Done."))
        fresh.ask()
        with pytest.raises(OSError, match="No space"), (disk / "filler").open("wb", 0) as filler:  # noqa: PT012
            while True:
                filler.write(bytes(1 << 20))
        for _ in ("with the service running", "with none"):
            error = fresh.json("allow", status=1)["error"]
            assert "space" in error["message"] + error["hint"], error
            fresh.run("stop", status=None)
        assert not (fresh.project / "ran").exists()

        (disk / "filler").unlink()
        assert states(fresh.json("allow")) == ["succeeded"]
        assert (fresh.project / "ran").read_text() == "1\n"
        assert fresh.json("audit", "verify")["valid"]


def test_a_clock_that_steps_back_changes_only_the_times(heartwood, model):
    stepped = heartwood.root / "stepped"
    flags = ["-shared", "-fPIC", f'-DSTEPPED="{stepped}"']
    clock = compile_probe("clock.c", heartwood.root / "clock.so", *flags)
    heartwood.run("stop")
    service = heartwood.start("__service", env={"LD_PRELOAD": str(clock)})
    service.stdin.close()
    assert json.loads(service.stdout.readline()) == {"type": "ready"}

    act(heartwood, model, terminal("echo 1 > a"))
    before = heartwood.json("status")["updated_at"]
    stepped.touch()
    assert act(heartwood, model, terminal("echo 2 > a"))[-1].state == "succeeded"
    assert heartwood.json("status")["updated_at"] < before
    assert "echo 2" in heartwood.run("why", "a").stdout
    heartwood.run("undo", "--yes")
    assert (heartwood.project / "a").read_text() == "1\n"
    heartwood.run("audit", "verify")
    heartwood.run("stop")
    service.wait()


def test_twenty_clients_write_to_one_session_and_each_is_heard_once(heartwood, model):
    model.script(*[say("Noted.")] * 20)
    clients = [heartwood.start("--prompt", f"Note {number:02}.") for number in range(20)]
    for client in clients:
        finish(client)
    heard = [each["content"] for each in model.requests[-1].messages if each["role"] == "user"]
    assert sorted(" ".join(heard).split()[1::2]) == [f"{number:02}." for number in range(20)]
    heartwood.run("audit", "verify")


def test_fifty_projects_of_one_user_work_at_once(fresh, model):
    folders = [fresh.project / str(number) for number in range(50)]
    model.script(*[agent] * 100)

    def in_all(arguments):
        for client in [fresh.start(*arguments(folder), cwd=folder) for folder in folders]:
            finish(client, timeout=300)

    for folder in folders:
        folder.mkdir()
    in_all(lambda _: ["setup", "--yes", "--model-id", "scripted", "--base-url", model.url])
    in_all(lambda folder: ["--prompt", f"echo {folder.name} >> ran"])
    in_all(lambda _: ["allow"])
    assert [(folder / "ran").read_text() for folder in folders] == [f"{n}\n" for n in range(50)]
    in_all(lambda _: ["audit", "verify"])


def test_a_disk_that_fills_at_random_points_loses_nothing_acknowledged(fresh, model):
    with island(fresh, "300m") as disk:
        fresh.setup(model.url)
        tally = FullDiskSoak(fresh, model, 1, disk).run(30)
    assert {ending for _, ending in tally} == {"acknowledged", "cut short"}
