"""What actions changed, and putting it back without losing anything."""

import gzip
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from support.model import call, editor, say, terminal
from support.records import verify_export
from support.turns import act, allow, propose
from support.undo import LARGE, Study
from support.workbench import CANARY_KEY, KEY_VARIABLE, snapshot

NOTHING_TO_UNDO, EDITED_SINCE, BUSY = "HW-UNDO-002", "HW-UNDO-003", "HW-SESSION-004"
USERS = ["ourselves", pytest.param("nobody", marks=pytest.mark.unprivileged)]


class TestChanges:
    def test_each_action_has_its_own_changes_with_diffs(self, study, heartwood, model):
        edit = editor("str_replace", "notes.txt", old_str="two", new_str="three")
        act(heartwood, model, terminal("echo 1 > n.txt; rm data/ages.csv"), terminal("ls"), edit)
        assert [(c["action"], c["kind"], c["path"], c["diff"]) for c in study.changes()] == [
            (1, "removed", "data/ages.csv", "@@ -1,2 +0,0 @@\n-age\n-40\n"),
            (1, "made", "n.txt", "@@ -0,0 +1 @@\n+1\n"),
            (3, "changed", "notes.txt", "@@ -1,2 +1,2 @@\n one\n-two\n+three\n"),
        ]
        for spelling in ["notes.txt", "./notes.txt", study / "notes.txt"]:
            shown = heartwood.run("changes", spelling).stdout
            assert "+three" in shown
            assert "ages.csv" not in shown

    def test_an_edit_that_keeps_size_and_time_is_seen_and_a_rewrite_is_not(self, study):
        study.run(
            "cp -p notes.txt $TMPDIR/n; echo ONE 1<> notes.txt; touch -r $TMPDIR/n notes.txt",
            "printf 'age\\n40\\n' > data/ages.csv",
        )
        (change,) = study.changes()
        assert "-one\n+ONE\n" in change["diff"]

    def test_modes_links_and_folders_are_listed(self, study):
        study.run("chmod 700 notes.txt data; ln -s notes.txt link; mkdir empty")
        assert {change["path"]: change["kind"] for change in study.changes()} == {
            "data/": "changed",
            "empty/": "made",
            "link": "made",
            "notes.txt": "changed",
        }

    def test_odd_names_are_shown_safely_and_come_back(self, study, heartwood):
        for name in ["-rf", "a b", "line\nbreak", "\x1b[2Jred", "é", os.fsdecode(b"\xff")]:
            study.write(f"odd/{name}", "x")
        before = study.tree()
        study.run("rm -r odd")
        assert len(study.changes()) == 7
        assert "\x1b" not in heartwood.run("changes").stdout + heartwood.run("undo", "--yes").stdout
        assert study.tree() == before

    def test_the_researchers_own_edits_between_sets_are_not_listed(self, study):
        study.run("touch first")
        study.write("notes.txt", "mine")
        study.run("touch second")
        assert [change["path"] for change in study.changes()] == ["first", "second"]

    def test_files_that_run_later_are_flagged(self, study, heartwood):
        flagged = {".Rprofile", "data/.envrc", "lib/.git/hooks/pre-commit"}
        study.run(f"mkdir -p lib/.git/hooks; touch plot.R {' '.join(flagged)}")
        files = [change for change in study.changes() if not change["path"].endswith("/")]
        assert {change["path"] for change in files if change["runs_later"]} == flagged
        assert "outside the sandbox" in heartwood.run("changes", ".Rprofile").stdout
        assert "outside the sandbox" not in heartwood.run("changes", "plot.R").stdout

    def test_git_is_never_run(self, fresh, model):
        git, ran = fresh.root / "bin" / "git", fresh.root / "git-ran"
        git.parent.mkdir()
        git.write_text(f"#!/bin/sh\ntouch {ran}\n")
        git.chmod(0o755)
        fresh.env["PATH"] = f"{git.parent}:{fresh.env['PATH']}"
        study = Study(fresh, model)
        study.write(".git/HEAD", "ref: refs/heads/main\n")
        fresh.setup(model.url)
        study.run("echo x > notes.txt")
        assert study.changes()
        assert study.undo() == {"notes.txt": "restore"}
        assert not ran.exists()


class TestUndo:
    @pytest.mark.parametrize("user", USERS)
    def test_it_restores_exactly_set_after_set_and_after_a_restart(self, tier, study, user):
        trees = []
        for commands in [
            ["echo 3 >> notes.txt; mkdir -p out/deep", "echo r > out/deep/r; chmod 555 out/deep"],
            ["mv data moved; ln -s moved data; chmod 400 notes.txt"],
            ["rm -rf moved notes.txt; mkdir notes.txt"],
        ]:
            trees.append(study.tree())
            study.run(*commands)
        study.run("ls")
        while trees:
            study.undo()
            assert study.tree() == trees.pop()
            study.heartwood.run("stop")
        study.heartwood.refused(NOTHING_TO_UNDO, "undo", "--yes")
        assert study.changes() == []

    @pytest.mark.parametrize("seed", range(3))
    def test_random_file_operations_are_undone_exactly(self, anywhere, seed):
        study, chance = anywhere, random.Random(seed)
        names = ["a", "a.b", "b", "a/a", "a/b", "b/a", "a/a/a", "data", "data/ages.csv"]
        operations = [
            *["echo {n} > {0}", "echo {n} >> {0}", "rm -rf {0}", "mkdir -p {0}", "chmod 7{m} {0}"],
            *["mv -T {0} {1}", "cp -aT {0} {1}", "ln {0} {1}", "rm -rf {0}; ln -s {1} {0}"],
            *["rm -rf {0}; echo {n} > {0}", "rm -rf {0}; mkdir -p {0}; echo {n} > {0}/b"],
        ]

        def command():
            steps = [
                step.format(*chance.sample(names, 2), n=chance.random(), m=chance.choice([50, 55]))
                for step in chance.choices(operations, k=6)
            ]
            return "; ".join([*steps, "echo . >> count"])

        def untimed():
            # A file that is rewritten as it was has not changed, so it keeps its new time.
            tree = study.tree().items()
            return {n: v if isinstance(v, str) else (v[0], v[1] and v[1][0]) for n, v in tree}

        history = []
        for _ in range(6):
            history.append((untimed(), [command(), command()]))
            study.run(*history[-1][1])
        for tree, commands in reversed(history):
            study.undo()
            assert untimed() == tree, commands

    def test_it_asks_first(self, study, heartwood):
        study.run("rm notes.txt")
        assert "notes.txt" in heartwood.run("undo", status=64).stdout
        heartwood.refused("HW-USAGE-002", "undo")
        assert not (study / "notes.txt").exists()
        heartwood.run("undo", "--yes")
        assert (study / "notes.txt").exists()

    def test_the_model_is_told_and_the_export_has_no_paths(self, study, heartwood, model):
        study.run("touch patient-17.txt")
        study.undo()
        model.script(say("Noted."))
        heartwood.ask()
        told = [m["content"] for m in model.requests[-1].messages if m["role"] == "user"]
        assert any("undid" in text and "patient-17.txt" in text for text in told)
        content = Path(heartwood.json("audit", "export")["path"]).read_bytes()
        payloads = {record["event_type"]: record["payload"] for record in verify_export(content)}
        assert payloads["files.changed"]["count"] == payloads["files.undone"]["count"] == 1
        assert b"patient-17" not in content

    @pytest.mark.unprivileged
    def test_a_file_comes_back_into_a_read_only_folder(self, study):
        (study / "data").chmod(0o555)
        before = study.tree()
        study.run("echo 41 >> data/ages.csv")
        study.undo()
        assert study.tree() == before

    @pytest.mark.parametrize("ending", ["paused", "stopped", "killed"])
    def test_an_action_that_was_cut_short_can_be_undone(self, study, heartwood, ending):
        study.hold("echo spoiled > notes.txt")
        if ending == "killed":
            heartwood.kill_service()
        else:
            heartwood.run(*{"paused": ["pause", "--now"], "stopped": ["stop"]}[ending])
        study.undo()
        assert (study / "notes.txt").read_text() == "one\ntwo\n"


class TestLaterWork:
    def test_a_later_edit_refuses_the_undo_and_skip_edited_does_the_rest(self, study, heartwood):
        study.run("echo x > notes.txt; echo x > made.txt; rm data/ages.csv")
        study.write("notes.txt", "mine")
        study.write("made.txt", "mine too")
        edited = study.tree()
        heartwood.refused(EDITED_SINCE, "undo", "--yes")
        assert study.tree() == edited
        steps = study.undo("--skip-edited")
        assert steps == {"data/ages.csv": "restore", "made.txt": "edited", "notes.txt": "edited"}
        assert study.tree().items() > edited.items()

    def test_a_set_with_nothing_left_to_undo_stays_until_it_is_passed_over(
        self, tier, study, heartwood, model
    ):
        study.run("touch earlier")
        study.run("echo x > notes.txt")
        study.write("notes.txt", "mine")
        before = study.tree(), study.changes(), heartwood.json("audit", "verify")
        for options in ([], ["--skip-edited"]):
            error = heartwood.refused(EDITED_SINCE, "undo", "--yes", *options)
            assert "notes.txt" in error["message"]
            assert "--pass-over" in error["hint"]
        assert (study.tree(), study.changes(), heartwood.json("audit", "verify")) == before

        assert study.undo("--pass-over") == {"notes.txt": "edited"}
        assert study.tree() == before[0]
        model.script(say("Noted."))
        heartwood.ask()
        assert "undid" not in str(model.requests[-1].messages)
        assert study.undo() == {"earlier": "remove"}

    def test_passing_over_is_no_leave_to_undo_part_of_a_set(self, study, heartwood):
        study.run("echo x > notes.txt; touch made")
        study.write("notes.txt", "mine")
        heartwood.refused("HW-AGENT-005", "undo", "--yes", "--pass-over")
        assert (study / "made").exists()

    def test_only_what_the_action_made_is_removed(self, study):
        study.write_large("results/earlier.bin")
        study.run("mkdir out unused; touch out/made results/made")
        study.write("out/saved-later.txt", "mine")
        study.undo()
        kept = {"out", "out/saved-later.txt", "results", "results/earlier.bin"}
        assert set(study.tree()) == {"notes.txt", "data", "data/ages.csv", *kept}

    def test_a_file_saved_while_the_action_ran_is_not_lost(self, tier, study):
        allowing = study.hold("true")
        study.write("thesis.txt", "irreplaceable")
        study.release(allowing)
        study.undo()
        assert study.still_has()

    def test_a_renamed_file_is_kept_when_its_old_name_is_taken(self, study):
        study.write("draft.txt", "irreplaceable")
        study.run("mv draft.txt draft-1.txt")
        study.write("draft.txt", "a new draft")
        study.undo("--skip-edited", "--pass-over")
        assert study.still_has()

    @pytest.mark.unprivileged
    def test_opening_a_closed_folder_does_not_make_its_files_the_actions(self, study):
        study.write("locked/result.txt", "irreplaceable")
        (study / "locked").chmod(0o600)
        study.run("chmod 755 locked")
        study.undo()
        (study / "locked").chmod(0o755)
        assert study.still_has()

    def test_moving_the_folder_above_an_input_does_not_make_it_the_actions(self, tier, study):
        study.write("data/raw/reads.txt", "irreplaceable")
        study.heartwood.run("sandbox", "allow", "--input", "data/raw")
        study.run("mv data renamed; touch made")
        study.undo()
        assert study.still_has()

    @pytest.mark.parametrize(
        "command", ["rm data/ages.csv", "echo x > data/ages.csv", "touch data/made"]
    )
    def test_a_link_planted_since_is_not_followed(self, study, heartwood, command):
        study.run(command)
        outside = shutil.move(study / "data", heartwood.root / "elsewhere")
        (study / "data").symlink_to(outside)
        before = snapshot(outside)
        study.undo("--skip-edited", "--pass-over")
        assert snapshot(outside) == before
        assert (study / "data").is_symlink()

    def test_a_session_undoes_only_its_own_changes(self, study, heartwood, model):
        study.run("touch ours")
        heartwood.refused(NOTHING_TO_UNDO, "--session-id", "other", "undo", "--yes")
        model.script(call(terminal("touch theirs")), say("Done."))
        heartwood.ask("Go.", "--session-id", "other")
        heartwood.run("--session-id", "other", "allow")
        assert study.undo() == {"ours": "remove"}
        assert (study / "theirs").exists()

    def test_overlapping_actions_each_keep_their_own_changes(self, study, heartwood, model):
        other = ["--session-id", "other"]
        allowing = study.hold("touch ours")
        model.script(call(terminal("touch theirs")), say("Done."))
        heartwood.ask("Go.", *other)
        heartwood.run(*other, "allow")
        for session in [[], other]:
            assert heartwood.json(*session, "undo", "--yes", status=None)["error"]["code"] == BUSY
        study.release(allowing)
        assert study.undo() == {"ours": "remove", "gate.reached": "remove"}
        assert (study / "theirs").exists()


class TestAnotherPlace:
    @pytest.fixture(autouse=True)
    def _changed(self, tier, study):
        study.run("echo spoiled > notes.txt")
        study.heartwood.run("stop")

    def test_a_renamed_project_keeps_its_history_there_and_back(self, study, heartwood, model):
        study.run("touch made")
        heartwood.run("stop")
        first = heartwood.project
        heartwood.project = first.rename(heartwood.root / "renamed")
        heartwood.setup(model.url)
        assert study.undo() == {"made": "remove"}
        heartwood.run("stop")
        heartwood.project = heartwood.project.rename(first)
        study.undo()
        assert (study / "notes.txt").read_text() == "one\ntwo\n"

    def test_a_copy_has_none_and_takes_none_away(self, study, heartwood, model):
        copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
        heartwood.setup(model.url, cwd=copy)
        heartwood.refused(NOTHING_TO_UNDO, "undo", "--yes", cwd=copy)
        assert study.undo() == {"notes.txt": "restore"}


class TestFilesWithNoCopy:
    @pytest.fixture(autouse=True)
    def _reads(self, study):
        study.heartwood.limit(undo_mb=1)
        study.write_large("reads.bam")

    def test_what_cannot_be_restored_is_said_beforehand(self, study, heartwood, model):
        (action,) = propose(heartwood, model, terminal("rm reads.bam notes.txt"))
        assert "could not restore reads.bam" in action["risk_reason"]
        model.script(say("Done."))
        heartwood.run("allow")
        restorable = {change["path"]: change["restorable"] for change in study.changes()}
        assert restorable == {"notes.txt": True, "reads.bam": False}
        warning = heartwood.run("undo", status=64).stdout.partition("CANNOT be restored")[2]
        assert "reads.bam" in warning
        assert study.undo() == {"notes.txt": "restore", "reads.bam": "not-kept"}

    @pytest.mark.parametrize(
        "sets",
        [
            ["mkdir raw; mv reads.bam raw/"],
            ["mv reads.bam a.bam", "mv a.bam b.bam"],
            ["mv reads.bam notes.txt"],
            ["mv reads.bam real.bam; ln -s real.bam reads.bam"],
            ["chmod 400 reads.bam"],
            ["mv reads.bam old.bam; mv other.bam reads.bam"],
            ["mv reads.bam a.bam; mv other.bam reads.bam; mv a.bam other.bam"],
        ],
        ids=[
            "once",
            "twice",
            "over-a-file",
            "behind-a-link",
            "only-its-mode",
            "in-turn",
            "swapped",
        ],
    )
    def test_a_moved_one_moves_back(self, study, sets):
        study.write_large("other.bam", LARGE + 1)
        before = study.tree()
        for command in sets:
            study.run(command)
        for _ in sets:
            study.undo()
        assert study.tree() == before

    def test_moving_it_or_setting_its_time_blocks_no_undo(self, study):
        study.run("head -c 2000000 /dev/zero > notes.txt")
        study.run("mkdir out; mv notes.txt out; touch -c reads.bam")
        assert study.undo() == {"notes.txt": "restore", "out/": "remove", "out/notes.txt": "remove"}
        assert study.undo() == {"notes.txt": "restore"}

    def test_it_stays_where_it_was_moved_if_its_old_name_holds_later_work(self, study):
        study.run("mv reads.bam old.bam; echo new > reads.bam; touch made")
        study.write("reads.bam", "mine")
        assert study.undo("--skip-edited")["old.bam"] == "may-be-only-copy"

    def test_one_that_the_set_made_needs_none(self, study):
        study.run("head -c 2000000 /dev/zero > a.sam", "gzip -k a.sam", "rm *.sam")
        assert study.undo() == {"a.sam.gz": "remove"}

    def test_a_file_that_takes_its_name_is_not_at_stake_with_it(self, study):
        study.write("fixed", "x" * 500_000)
        study.run("mv fixed reads.bam; sed -i s/x/y/ reads.bam")
        assert study.undo()["fixed"] == "restore"

    def test_its_archive_is_kept_only_if_it_is_gone(self, study):
        study.run("gzip -1 --keep reads.bam")
        assert study.undo() == {"reads.bam.gz": "remove"}
        study.run("gzip -1 reads.bam")
        assert study.undo() == {"reads.bam": "not-kept", "reads.bam.gz": "may-be-only-copy"}
        assert len(gzip.decompress((study / "reads.bam.gz").read_bytes())) == LARGE

    @pytest.mark.parametrize(
        "sets",
        [
            ["rm -r data; mv reads.bam data"],
            ["mv reads.bam a.bam; mv notes.txt reads.bam; mv a.bam notes.txt"],
            ["cp reads.bam copy.bam", "rm reads.bam"],
        ],
        ids=["over-a-folder", "swapped", "copied-then-removed"],
    )
    def test_its_last_copy_is_never_destroyed(self, study, sets):
        for command in sets:
            study.run(command)
        for _ in sets:
            study.undo("--skip-edited", "--pass-over")
        assert study.still_has()

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can see what the service reads")
    def test_a_file_is_read_only_once_its_bytes_are_at_risk(self, study, heartwood):
        settings = heartwood.state / "config.toml"
        settings.write_text(settings.read_text().replace("undo_mb = 1", "undo_mb = 100"))

        def bytes_read():
            return int(Path(f"/proc/{heartwood.service_pid()}/io").read_text().split()[1])

        study.write_large("genome.fa", 10 << 30)
        # Up to 64 MiB, what an action writes is read once, for `why`.
        study.write_large("aligned.bam", 65 << 20)
        study.run("mv aligned.bam moved.bam; touch genome.fa")
        study.changes()
        study.undo()
        study.write_large("table.bin", 8 << 20)
        study.run("true")
        without = bytes_read()
        assert without < 8 << 20
        study.run("rm table.bin")
        assert bytes_read() - without >= 8 << 20


class TestStorage:
    def test_it_stays_bounded_and_the_last_set_can_be_undone(self, study, heartwood):
        heartwood.limit(undo_mb=1)
        for _ in range(9):
            before = study.tree()
            study.run("head -c 400000 /dev/urandom > noise")
        stored = sum(file.stat().st_size for file in (heartwood.state / "cache").iterdir())
        assert 400_000 < stored < 3_000_000
        study.undo()
        assert study.tree() == before

    def test_an_action_that_changes_nothing_does_not_cost_the_last_undo(self, study, heartwood):
        heartwood.limit(undo_mb=1)
        (study / "table.bin").write_bytes(os.urandom(990_000))
        study.run("head -c 990000 /dev/urandom > table.bin")
        assert study.changes()[0]["restorable"]
        study.run("ls")
        assert study.undo() == {"table.bin": "restore"}

    def test_past_the_limit_the_smallest_files_have_the_copies(self, study, heartwood):
        heartwood.limit(undo_mb=1)
        study.write_large("a.bin", 700_000)
        study.write_large("b.bin", 600_000)
        study.run("rm a.bin b.bin notes.txt")
        assert study.undo() == {"a.bin": "not-kept", "b.bin": "restore", "notes.txt": "restore"}

    @pytest.mark.parametrize("command", ["rm .env plain.txt", "rm .en? plain.txt"])
    def test_a_file_that_holds_the_key_is_not_copied(self, anywhere, command):
        study, heartwood = anywhere, anywhere.heartwood
        heartwood.env[KEY_VARIABLE] = CANARY_KEY
        study.write(".env", f"KEY={CANARY_KEY}\n")
        study.write("plain.txt", "an ordinary sentence")
        (action,) = propose(heartwood, study.model, terminal(command))
        assert "could not restore .env" in action["risk_reason"] or "?" in command
        allow(heartwood, study.model)
        stored = b"".join(filter(None, snapshot(heartwood.state).values()))
        assert b"an ordinary sentence" in stored
        assert stored.count(CANARY_KEY.encode()) == 0


def test_a_repeat_finishes_an_undo_that_was_recorded_and_cut_short(heartwood, model):
    act(heartwood, model, terminal("mkdir made; touch made/{1..3000}"))
    service, made = heartwood.service_pid(), heartwood.project / "made"
    client = heartwood.start(*(command := ("undo", "--yes", "--command-id", "once")))
    while (made / "1").exists() and (made / "999").exists():
        assert client.poll() in (None, 0)
    os.kill(service, signal.SIGKILL)
    client.communicate()
    heartwood.run(*command, status=None)
    assert not made.exists()
