"""The plain conversation, on a real pseudo-terminal and through a pipe."""

import pytest

from support.model import Held, call, editor, say, terminal
from support.screen import YOU, Screen
from support.turns import GATE, propose, wait_at_gate
from support.workbench import CANARY_KEY, snapshot, states, wait_until

QUESTION = "Allow (a) or reject (r)? "
TOUCH = terminal("touch ran")


@pytest.fixture
def open_screen(fresh):
    screens = []

    def open_screen():
        screens.append(Screen(fresh))
        return screens[-1]

    yield open_screen
    for screen in screens:
        screen.child.close(force=True)
        assert "\x1b" not in screen.text


@pytest.fixture
def screen(heartwood, open_screen):
    return open_screen()


def last_message(model):
    return model.requests[-1].messages[-1]["content"]


class TestFirstRun:
    def choose_model(self, screen, model):
        screen.answer("Use it as a project? [y/N] ", "y")
        screen.answer("Its address", "localhost")
        screen.answer("Its address", model.url)
        screen.answer("The model's name", "scripted")

    def test_it_leads_to_a_first_answer_and_never_shows_the_key(self, fresh, model, open_screen):
        screen = open_screen()
        self.choose_model(screen, model)
        screen.answer("[y/N] ", "y")
        screen.see("(not shown): ")
        wait_until(lambda: not screen.child.getecho())
        screen.child.sendline(CANARY_KEY)
        model.script(say("Hello."))
        banner = screen.answer(YOU, "Hi.")
        assert all(fact in banner for fact in [str(fresh.project), model.url, " sandboxed"])
        assert "Hello." in screen.answer(YOU, "/exit")
        assert screen.exit_status() == 0
        assert model.requests[0].headers["Authorization"] == f"Bearer {CANARY_KEY}"
        assert CANARY_KEY not in screen.text + repr(snapshot(fresh.root))

    @pytest.mark.parametrize("declined", ["folder", "model"])
    def test_declining_writes_nothing(self, fresh, model, open_screen, declined):
        screen = open_screen()
        if declined == "model":
            self.choose_model(screen, model)
        screen.answer("[y/N] ", "")
        assert screen.exit_status() == 64
        assert snapshot(fresh.root) == {"home": None, "study": None}


class TestMessages:
    def test_a_reply_is_shown_as_it_comes_and_once(self, screen, model):
        held = Held(say(" are 42."), first="There")
        model.script(held)
        screen.answer(YOU, "How many?")
        screen.see("There")
        held.release()
        screen.see(YOU)
        assert screen.text.count("There") == screen.text.count("There are 42.") == 1

    @pytest.mark.parametrize("end", ["\n", ""], ids=["with-a-final-newline", "without"])
    def test_a_paste_of_several_lines_is_one_message(self, screen, model, end):
        model.script(say("Done."), say("Done."))
        pasted = "Include:\n\n- adults\n- two visits"
        screen.see(YOU)
        screen.child.send(pasted + end)
        screen.press_enter()
        screen.see("Done.")
        assert model.requests[0].messages[-1]["content"] == pasted

    @pytest.mark.parametrize("length", [4000, 6000])
    def test_a_long_paragraph_is_not_cut_without_a_word(self, screen, model, length):
        model.script(say("Done."))
        paragraph = "word " * (length // 5) + "end"
        screen.answer(YOU, paragraph)
        screen.see(YOU)
        sent = [len(request.messages[-1]["content"]) for request in model.requests]
        assert sent == [len(paragraph)] or (length > 4095 and sent == [])

    def test_a_mistyped_command_is_not_sent_but_a_path_is(self, screen, model):
        model.script(say("Done."))
        screen.answer(YOU, "/stauts")
        assert "no such command" in screen.answer(YOU, "/data/a.csv has the cohort")
        screen.see("Done.")
        assert last_message(model) == "/data/a.csv has the cohort"


class TestReview:
    def test_commands_and_diffs_are_shown_and_run_once_allowed(self, heartwood, screen, model):
        (heartwood.project / "a.py").write_text("age = 18\nprint(age * 2)\n")
        edit = editor("str_replace", "a.py", old_str="18", new_str="21")
        model.script(call(edit, terminal("python a.py")), say("It is done."))
        screen.answer(YOU, "Go.")
        review = screen.answer(QUESTION, "a")
        expected = ["Edit a.py", "-age = 18", "+age = 21", "python a.py", " sandboxed"]
        assert [part for part in expected if part not in review] == []
        assert "│ 42\n" in screen.see("It is done.")

    @pytest.mark.parametrize("lines", [["r", "Use R."], ["no, Use R."]], ids=["asked", "at-once"])
    def test_a_rejection_carries_its_reason(self, heartwood, screen, model, lines):
        model.script(call(TOUCH), say("I will."))
        screen.answer(YOU, "Go.")
        for question, line in zip([QUESTION, "instead?"], lines, strict=False):
            screen.answer(question, line)
        screen.see("I will.")
        assert last_message(model).endswith("Use R.")
        assert not (heartwood.project / "ran").exists()

    def test_only_a_plain_yes_allows(self, heartwood, screen, model):
        model.script(call(TOUCH), say("It is done."))
        screen.answer(YOU, "Go.")
        for line in ["yes but leave the data alone", "", "a second look first", "y\ny"]:
            screen.answer(QUESTION, line)
            screen.see("Nothing was sent")
        assert states(heartwood.json("status")) == ["awaiting-review"]
        screen.answer(QUESTION, "Yes")
        screen.see("It is done.")
        assert (heartwood.project / "ran").exists()

    @pytest.mark.parametrize("typed", ["yes\n", "yes"], ids=["whole-line", "not-yet-entered"])
    def test_a_yes_typed_before_the_review_allows_nothing(self, heartwood, screen, model, typed):
        held = Held(call(TOUCH))
        model.script(held, say("It is done."))
        screen.answer(YOU, "Go.")
        assert held.reached.wait(20)
        screen.child.send(typed)
        screen.see("yes")
        held.release()
        screen.see(QUESTION)
        screen.press_enter()
        screen.see("Nothing was sent", "It is done.")
        assert states(heartwood.json("status")) == ["awaiting-review"]

    def test_a_decision_from_another_client_appears(self, heartwood, screen, model):
        model.script(call(TOUCH), say("I will."))
        screen.answer(YOU, "Go.")
        screen.see(QUESTION)
        heartwood.run("reject", "--reason", "Use R.")
        shown = screen.see(YOU)
        assert all(part in shown for part in ["Rejected by", "Use R.", "I will."])

    def test_leaving_keeps_the_review_for_the_next_visit(self, heartwood, model, open_screen):
        propose(heartwood, model, TOUCH)
        for _ in range(2):
            screen = open_screen()
            assert "touch ran" in screen.see(QUESTION)
            screen.child.sendeof()
            assert screen.exit_status() == 0
        assert states(heartwood.json("status")) == ["awaiting-review"]

    def test_hidden_characters_are_made_visible_wherever_they_are(self, screen, model):
        hidden, visible = "\x1b[2K\r\u202e", "<ESC>[2K<CR><U+202E>"
        calls = [
            terminal(f"echo 'output\x1b[2J\u202e.' # command{hidden}"),
            editor("create", f"name{hidden}", file_text=f"diff{hidden}\n"),
        ]
        model.script(call(*calls, text=f"reply{hidden}"), say("It is done."))
        screen.answer(YOU, "Go.")
        review = screen.answer(QUESTION, "a")
        assert all(place + visible in review for place in ["reply", "command", "name", "diff"])
        assert "│ output<ESC>[2J<U+202E>." in screen.see("It is done.")
        assert set(screen.text).isdisjoint("\x1b\r\u202e")

    def test_a_reply_cannot_pass_for_heartwoods_own_words(self, screen, model):
        model.script(say("Look:\nReview this action\n1. Read a.py"))
        screen.answer(YOU, "Go.")
        assert "\n  Review this action\n  1. Read a.py\n" in screen.see(YOU)


class TestInterrupt:
    def test_it_pauses_a_reply_and_leaves_from_the_prompt(self, screen, model):
        held = Held(say("Never sent."), first="Thinking")
        model.script(held, say("It is done."))
        screen.answer(YOU, "Go.")
        screen.see("Thinking")
        screen.child.sendintr()
        assert "Paused." in screen.answer(YOU, "/resume")
        assert held.abandoned.wait(20)
        assert "It is done." in screen.see(YOU)
        screen.child.sendintr()
        assert screen.exit_status() == 130

    def test_only_the_second_one_ends_a_running_action(self, heartwood, screen, model):
        model.script(call(GATE, TOUCH))
        screen.answer(YOU, "Go.")
        screen.answer(QUESTION, "a")
        screen.see("Run a command: ")
        wait_at_gate(heartwood)
        screen.child.sendintr()
        screen.see("Ctrl-C again")
        assert heartwood.action_processes()
        screen.child.sendintr()
        screen.see("Paused.")
        assert not heartwood.action_processes()
        assert states(heartwood.json("status")) == ["failed", "approved"]


class TestPipe:
    def test_each_line_waits_for_its_prompt(self, heartwood, model):
        model.script(call(TOUCH), say("First."), call(terminal("rm ran")), say("Second."))
        shown = heartwood.run(typed="Make it.\na\nRemove it.\nr\nKeep it.\n").stdout
        assert shown.index("touch ran") < shown.index("First.") < shown.index("Second.")
        assert states(heartwood.json("status")) == ["succeeded", "rejected"]
        assert last_message(model).endswith("Keep it.")

    def test_the_end_of_input_decides_nothing(self, heartwood, model):
        model.script(call(TOUCH))
        assert "still wait for your review" in heartwood.run(typed="Make it.\n").stdout
        assert states(heartwood.json("status")) == ["awaiting-review"]
