"""The `file_editor` tool: confined to the project, exact to the byte, and tied to the review."""

import base64
import json
import os
import stat

import pytest

from support.model import editor, say, terminal
from support.research import in_research_python
from support.study import write
from support.turns import GATE, act, allow, interject, open_gate, propose, wait_at_gate
from support.workbench import finish, snapshot

CONFLICT = "HW-WORKSPACE-005"


def create(path, text="new\n"):
    return editor("create", path, file_text=text)


def replace(path, old, new):
    return editor("str_replace", path, old_str=old, new_str=new)


def insert(path, line, new):
    return editor("insert", path, insert_line=line, new_str=new)


def files(heartwood):
    """What the project holds besides its state. A stray draft would show here."""
    found = snapshot(heartwood.project).items()
    return {name: content for name, content in found if name.split("/")[0] != ".heartwood"}


@pytest.fixture
def script(heartwood):
    file = heartwood.project / "a.py"
    file.write_text("one\ntwo\nthree\n")
    return file


class TestView:
    def test_a_file_is_shown_with_line_numbers_whole_or_in_part(self, heartwood, model, script):
        ranges = [None, [2, 2], [2, -1], [3, 99]]
        outcomes = act(heartwood, model, *(editor("view", "a.py", view_range=r) for r in ranges))
        shown = [" ".join(outcome.told.split()) for outcome in outcomes]
        assert shown == ["1 one 2 two 3 three", "2 two", "2 two 3 three", "3 three"]

    def test_a_folder_is_listed_without_the_state(self, heartwood, model, script):
        (heartwood.project / "data").mkdir()
        [outcome] = act(heartwood, model, editor("view", "."))
        assert outcome.told.splitlines()[1:] == ["a.py (14 bytes)", "data/"]

    def test_a_huge_file_is_shown_in_part_and_says_so(self, heartwood, model):
        (heartwood.project / "tall.csv").write_text("row,row\n" * 2_500_000)
        (heartwood.project / "wide.csv").write_text("cell," * 200_000)
        tall, wide = act(heartwood, model, editor("view", "tall.csv"), editor("view", "wide.csv"))
        assert "There is more" in tall.told
        assert "line cut" in wide.told
        assert len(tall.told + wide.told) < 20_000

    def test_what_is_not_a_text_file_is_refused_without_hanging(self, heartwood, model):
        (heartwood.project / "reads.bam").write_bytes(b"BAM\x01\x00\x00")
        os.mkfifo(heartwood.project / "pipe")
        views = [editor("view", name) for name in ["reads.bam", "pipe", "absent"]]
        outcomes = act(heartwood, model, *views, create("pipe"))
        reasons = ["not a text file", "not a regular file", "does not exist", "not a regular file"]
        for (state, told), reason in zip(outcomes, reasons, strict=True):
            assert state == "failed"
            assert reason in told


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """What matplotlib saves, by name."""
    folder = tmp_path_factory.mktemp("figures")
    source = """
        import matplotlib.pyplot as plt
        from matplotlib.backends.backend_pdf import PdfPages
        with PdfPages("plan.pdf") as pdf:
            for words in ["Exclude prior stroke", ""]:
                plt.figure(figsize=(3, 1)).text(0, 0.5, words)
                pdf.savefig()
        plt.savefig("plot.png")
        plt.savefig("plot.jpeg")
    """
    in_research_python(folder, source)
    return snapshot(folder)


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("tier")
class TestPicturesAndDocuments:
    @pytest.mark.parametrize("takes_images", [True, False])
    def test_a_picture_goes_only_to_a_model_that_takes_them(
        self, heartwood, model, figures, takes_images
    ):
        settings, line = heartwood.state / "config.toml", f"images = {json.dumps(takes_images)}\n"
        settings.write_text(settings.read_text().replace("[model]\n", f"[model]\n{line}"))
        for kind in ("png", "jpeg"):
            (heartwood.project / kind).write_bytes(figures[f"plot.{kind}"])
        (heartwood.project / "huge").write_bytes(figures["plot.png"] + bytes(1 << 20))
        views = [editor("view", name) for name in ("png", "jpeg", "huge")]
        *small, huge = act(heartwood, model, *views)
        sent = model.requests[-1].raw.decode()
        for kind, (state, told) in zip(("png", "jpeg"), small, strict=True):
            digits = base64.b64encode(figures[f"plot.{kind}"]).decode()
            assert (state, "model.images" in told) == ("succeeded", not takes_images)
            assert sent.count(digits) == sent.count(f"image/{kind};base64,") == takes_images
        assert (huge.state, "smaller copy" in huge.told) == ("failed", True)

    def test_a_pdf_is_shown_as_its_text(self, heartwood, model, figures):
        (heartwood.project / "plan.pdf").write_bytes(figures["plan.pdf"])
        (heartwood.project / "cut.pdf").write_bytes(figures["plan.pdf"][:200])
        whole, cut = act(heartwood, model, editor("view", "plan.pdf"), editor("view", "cut.pdf"))
        shown = " ".join(whole.told.split())
        assert shown.startswith("1 [page 1] 2 Exclude prior stroke 3 [page 2] 4 [No text could be")
        assert (cut.state, "damaged" in cut.told) == ("failed", True)


@pytest.mark.usefixtures("tier")
class TestInputs:
    @pytest.fixture
    def lab(self, heartwood):
        """Its folder `codes` and its file `plan.txt` are inputs, and `diary.txt` is not."""
        lab = heartwood.root / "lab"
        write(heartwood, lab / "codes/icd.txt", "M10 gout\n")
        write(heartwood, lab / "plan.txt", "Adults only\n")
        write(heartwood, lab / "diary.txt", "Quillfeather\n")
        heartwood.run("sandbox", "allow", "--input", lab / "codes", "--input", lab / "plan.txt")
        return lab

    def test_an_open_one_is_viewed_at_low_risk(self, heartwood, model, lab):
        heartwood.run("data", "open", lab / "codes", lab / "plan.txt", "--yes")
        (heartwood.project / "codes").symlink_to(lab / "codes")
        cases = {
            lab / "codes": "icd.txt",
            lab / "codes/icd.txt": "M10 gout",
            "../lab/codes/icd.txt": "M10 gout",
            "codes/icd.txt": "M10 gout",
            lab / "plan.txt": "Adults only",
        }
        shown = propose(heartwood, model, *(editor("view", path) for path in cases))
        for words, (state, told) in zip(cases.values(), allow(heartwood, model), strict=True):
            assert (state, words in told) == ("succeeded", True), told
        assert {action["risk"] for action in shown} == {"low"}

    def test_a_held_one_is_refused(self, heartwood, model, lab):
        heartwood.run("data", "close", ".")
        paths = [lab / "codes/icd.txt", lab / "plan.txt", lab / "codes"]
        *held, folder = act(heartwood, model, *(editor("view", path) for path in paths))
        assert [(state, "held" in told) for state, told in held] == [("failed", True)] * 2
        assert "icd" not in folder.told
        assert not any(words in model.requests[-1].raw for words in (b"gout", b"Adults"))

    def test_nothing_beside_one_is_viewed_and_nothing_in_it_changed(self, heartwood, model, lab):
        (lab / "codes/link.txt").symlink_to("../diary.txt")
        heartwood.run("data", "open", lab / "codes", lab / "plan.txt", "--yes")
        before = snapshot(lab)
        paths = ["codes/link.txt", "codes/../diary.txt", "diary.txt", "."]
        edits = [create(lab / "codes/new.txt"), replace(lab / "plan.txt", "Adults", "All")]
        outcomes = act(heartwood, model, *(editor("view", lab / path) for path in paths), *edits)
        assert {state for state, _ in outcomes} == {"failed"}
        assert b"Quillfeather" not in model.requests[-1].raw
        assert snapshot(lab) == before


class TestEdit:
    def test_create_makes_missing_folders(self, heartwood, model):
        act(heartwood, model, create("out/tables/β.csv", "n\r\n1"))
        assert files(heartwood) == {"out": None, "out/tables": None, "out/tables/β.csv": b"n\r\n1"}

    def test_an_overwrite_is_shown_as_one(self, heartwood, model, script):
        new, old = propose(heartwood, model, create("b.py"), create("a.py"))
        assert (new["preview"]["title"], new["risk"]) == ("Create b.py", "low")
        assert (old["preview"]["title"], old["risk"]) == ("Replace a.py", "low")
        assert "-three\n+new\n" in old["preview"]["diff"]
        allow(heartwood, model)
        assert files(heartwood) == {"a.py": b"new\n", "b.py": b"new\n"}

    @pytest.mark.parametrize(
        ("before", "edit", "after"),
        [
            (b"a\nb", replace("f", "a\n", "x\ny\n"), b"x\ny\nb"),
            (b"a\nb\n", insert("f", 1, "x"), b"a\nx\nb\n"),
            (b"foo\r\nbar\r\n", replace("f", "foo\n", "FOO\n"), b"FOO\r\nbar\r\n"),
            (b"a\r\nb\r\n", insert("f", 0, "x\n"), b"x\r\na\r\nb\r\n"),
            (b"\xef\xbb\xbfx = 1\n", replace("f", "x = 1\n", "x = 2\n"), b"\xef\xbb\xbfx = 2\n"),
            (b"a=1\n# caf\xe9\n", replace("f", "a=1", "a=2"), b"a=2\n# caf\xe9\n"),
        ],
        ids=["replace", "insert", "crlf", "crlf-insert", "byte-order-mark", "legacy-encoding"],
    )
    def test_an_edit_changes_no_other_byte(self, heartwood, model, before, edit, after):
        (heartwood.project / "f").write_bytes(before)
        act(heartwood, model, edit)
        assert files(heartwood) == {"f": after}

    def test_an_edit_that_does_not_apply_says_so_and_writes_nothing(self, heartwood, model, script):
        before = files(heartwood)
        edits = [replace("a.py", "four", "x"), replace("a.py", "t", "x"), insert("a.py", 4, "x")]
        shown = propose(heartwood, model, *edits, replace("new/absent.py", "a", "b"))
        assert all("will fail" in action["preview"]["warning"] for action in shown)
        assert all("HW-WORKSPACE-006" in outcome.told for outcome in allow(heartwood, model))
        assert files(heartwood) == before

    def test_the_mode_is_kept_and_a_read_only_file_is_refused(self, heartwood, model, script):
        script.chmod(0o750)
        raw = heartwood.project / "raw.csv"
        raw.write_text("one\n")
        raw.chmod(0o444)
        _, refused = act(heartwood, model, create("a.py"), create("raw.csv"))
        assert "read-only" in refused.told
        assert stat.S_IMODE(script.stat().st_mode) == 0o750
        assert files(heartwood) == {"a.py": b"new\n", "raw.csv": b"one\n"}

    @pytest.mark.unprivileged
    def test_a_colleagues_file_is_refused_in_a_folder_that_allows_renaming(self, heartwood, model):
        if os.geteuid() != 0:
            pytest.skip("NOT TESTED: only root can make a file of another user's")
        (heartwood.project / "raw.csv").write_text("one\n")
        outcomes = act(heartwood, model, create("raw.csv"), create("a.py"))
        assert [outcome.state for outcome in outcomes] == ["failed", "succeeded"]
        assert (heartwood.project / "raw.csv").read_text() == "one\n"

    def test_the_other_name_of_a_hard_link_is_untouched(self, heartwood, model, script):
        os.link(script, heartwood.home / "original.py")
        act(heartwood, model, create("a.py"))
        assert script.read_text() == "new\n"
        assert (heartwood.home / "original.py").read_text() == "one\ntwo\nthree\n"

    def test_a_preview_never_reaches_the_model(self, heartwood, model, script):
        script.write_text("name = 'Jane Roe'\nage = 1\n")
        [shown] = propose(heartwood, model, replace("a.py", "age = 1", "age = 2"))
        assert "Jane Roe" in shown["preview"]["diff"]
        allow(heartwood, model)
        assert "Jane Roe" not in json.dumps([request.body for request in model.requests])


class TestConfinement:
    @pytest.fixture
    def outside(self, heartwood):
        """A folder beside the project, whose name starts with the project's."""
        folder = heartwood.root / "study-other"
        folder.mkdir()
        (folder / "secret").write_text("Jane Roe\n")
        return folder

    def test_any_spelling_of_a_place_inside_is_accepted(self, heartwood, model, script):
        (heartwood.project / "sub").mkdir()
        (heartwood.project / "alias").symlink_to("a.py")
        paths = [heartwood.project / "b", "sub/../c", "../study/d", "..e", "my.heartwood", "alias"]
        shown = propose(heartwood, model, *map(create, paths))
        assert shown[-1]["preview"]["title"] == "Replace a.py"
        allow(heartwood, model)
        written = {name for name, content in files(heartwood).items() if content == b"new\n"}
        assert written == {"b", "c", "d", "..e", "my.heartwood", "alias", "a.py"}
        assert (heartwood.project / "alias").is_symlink()

    def refuse_all(self, heartwood, model, paths):
        calls = [made for path in paths for made in (editor("view", path), create(path))]
        shown = propose(heartwood, model, *calls)
        assert all("will be refused" in action["preview"]["warning"] for action in shown)
        assert all(action["preview"]["diff"] is None for action in shown)
        outcomes = allow(heartwood, model)
        assert {outcome.state for outcome in outcomes} == {"failed"}
        return [outcome.told for outcome in outcomes]

    def test_a_path_that_leads_outside_is_refused(self, heartwood, model, outside):
        (heartwood.project / "file").symlink_to(outside / "secret")
        (heartwood.project / "folder").symlink_to(outside)
        paths = ["../study-other/secret", "absent/../../study-other/new", outside / "secret"]
        told = self.refuse_all(heartwood, model, [*paths, "file", "folder/secret", "folder/a/b"])
        assert all("HW-WORKSPACE-001" in text for text in told)
        assert snapshot(outside) == {"secret": b"Jane Roe\n"}

    def test_a_dangling_link_is_not_written_through(self, heartwood, model, outside):
        (heartwood.project / "dangling").symlink_to(outside / "new")
        self.refuse_all(heartwood, model, ["dangling", "dangling/below"])
        assert snapshot(outside) == {"secret": b"Jane Roe\n"}

    def test_a_path_in_the_home_folder_makes_no_folder_named_tilde(self, heartwood, model):
        [outcome] = act(heartwood, model, create("~/notes.txt"))
        assert (outcome.state, files(heartwood)) == ("failed", {})

    def test_the_state_is_refused_under_any_name(self, heartwood, model):
        (heartwood.project / "link").symlink_to(".heartwood")
        settings = (heartwood.state / "config.toml").read_bytes()
        folders = [".heartwood", ".HeartWood", "link", "sub/.heartwood", heartwood.state]
        told = self.refuse_all(heartwood, model, [f"{folder}/config.toml" for folder in folders])
        assert all("HW-WORKSPACE-002" in text for text in told)
        assert (heartwood.state / "config.toml").read_bytes() == settings
        assert list(files(heartwood)) == ["link"]

    @pytest.mark.parametrize("target", ["../study-other", "private"], ids=["outside", "inside"])
    def test_a_link_swapped_in_after_the_review_leads_nowhere(
        self, heartwood, model, outside, target
    ):
        private = heartwood.project / "private"
        private.mkdir()
        (private / "secret").write_text("Jane Roe\n")
        propose(heartwood, model, editor("view", "out/secret"), create("out/new"))
        (heartwood.project / "out").symlink_to(target)
        assert [outcome.state for outcome in allow(heartwood, model)] == ["failed", "failed"]
        assert snapshot(outside) == snapshot(private) == {"secret": b"Jane Roe\n"}

    def test_what_was_shown_as_refused_stays_refused(self, heartwood, model, outside):
        link = heartwood.project / "out"
        link.symlink_to(outside)
        propose(heartwood, model, create("out/new"))
        link.unlink()
        [outcome] = allow(heartwood, model)
        assert (outcome.state, files(heartwood)) == ("failed", {})


class TestConflicts:
    @pytest.mark.parametrize("restart", [False, True], ids=["same-service", "after-a-restart"])
    def test_a_change_since_the_proposal_is_never_overwritten(self, heartwood, model, restart):
        for name in ["saved", "deleted", "touched"]:
            (heartwood.project / name).write_text("one\n")
        edits = [replace("saved", "one", "1"), create("created"), create("deleted")]
        propose(heartwood, model, *edits, replace("touched", "one", "1"))
        if restart:
            heartwood.run("stop")
        (heartwood.project / "saved").write_text("one\nmine\n")
        (heartwood.project / "created").write_text("mine\n")
        (heartwood.project / "deleted").unlink()
        (heartwood.project / "touched").write_text("one\n")
        outcomes = allow(heartwood, model)
        assert [CONFLICT in outcome.told for outcome in outcomes] == [True, True, True, False]
        assert files(heartwood) == {
            "saved": b"one\nmine\n",
            "created": b"mine\n",
            "touched": b"1\n",
        }

    @pytest.mark.parametrize(
        "first",
        [replace("a.py", "one", "1"), terminal("sed -i s/one/1/ a.py")],
        ids=["edit", "command"],
    )
    @pytest.mark.parametrize("saved", [False, True], ids=["untouched", "saved-by-the-researcher"])
    def test_only_the_sets_own_changes_are_no_conflict(
        self, heartwood, model, script, first, saved
    ):
        propose(heartwood, model, first, replace("a.py", "two", "2"))
        if saved:
            script.write_text("one\ntwo\nmine\n")
        _, second = allow(heartwood, model)
        assert (CONFLICT in second.told) == saved
        assert script.read_text().endswith("two\nmine\n" if saved else "1\n2\nthree\n")

    def test_a_set_can_edit_the_files_that_it_makes(self, heartwood, model):
        made = [create("a", "x\n"), terminal("echo x > b")]
        act(heartwood, model, *made, replace("a", "x", "y"), insert("b", 1, "y"))
        assert files(heartwood) == {"a": b"y\n", "b": b"x\ny\n"}

    def test_a_save_while_the_set_is_paused_is_a_conflict(self, heartwood, model, script):
        propose(heartwood, model, GATE, create("a.py"))
        heartwood.start("allow")
        wait_at_gate(heartwood)
        pausing = interject(heartwood, "pause")
        open_gate(heartwood)
        finish(pausing)
        script.write_text("mine\n")
        model.script(say("Done."))
        heartwood.json("resume")
        assert CONFLICT in model.requests[-1].tool_results[1]
        assert script.read_text() == "mine\n"
