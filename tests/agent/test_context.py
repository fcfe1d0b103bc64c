"""The prompt fits the model, holds nothing that is hidden, and outlasts condensing."""

import pytest

from support.data import cohort, declare, leaked
from support.held import plant, seen, sent
from support.model import call, editor, say, terminal
from support.providers.fixtures import entries
from support.real import PEOPLE, data_run, next_request, release, rested, run_for_real
from support.research import put_on_path, research_bin
from support.study import write
from support.turns import act, propose

ROOMY = "--context-tokens", 64_000
ONLY_WITH_ROOM = ["careful analyst", "How release works", "runs as python3", "has the columns"]
TABLES = {f"{name}.csv": f"person_id,{name}_date\n1,2020-01-01\n" for name in "abcd"}
HEADING = "mrn,wombat_titre"


@pytest.fixture
def roomy(fresh, model):
    fresh.setup(model.url, *ROOMY)
    return fresh


def system(workbench, model):
    next_request(workbench, model)
    return model.requests[-1].messages[0]["content"]


class TestRoom:
    @pytest.mark.parametrize("window", [63_999, 64_000, None])
    def test_only_a_large_window_gets_the_long_prompt(self, fresh, model, window):
        fresh.setup(model.url, *(["--context-tokens", window] if window else []))
        declare(fresh, files=TABLES)
        prompt, is_roomy = system(fresh, model), window == 64_000
        assert [words in prompt for words in ONLY_WITH_ROOM] == [is_roomy] * 4
        assert ("d.csv has the columns person_id, d_date." in prompt) == is_roomy
        assert len(prompt) < (8000 if is_roomy else 3000)

    @pytest.mark.timeout(600)
    def test_it_names_the_analysis_packages_and_no_others(self, roomy, model):
        put_on_path(roomy, research_bin())
        [line] = [it for it in system(roomy, model).splitlines() if "runs as python3" in it]
        present, absent = line.split("Not found")
        assert ("pandas 2." in present, "lifelines" in absent) == (True, True)
        assert "wcwidth" not in line

    def test_the_rule_is_the_projects_and_a_change_is_told(self, roomy, model):
        declare(roomy)
        before = system(roomy, model)
        roomy.run("data", "rule", 30)
        assert "from 1 to 29" in next_request(roomy, model)
        assert "from 1 to 29" not in before

    def test_a_smaller_model_gets_the_short_prompt_in_the_same_session(self, roomy, model):
        assert "careful analyst" in system(roomy, model)
        roomy.setup(model.url, "--context-tokens", 8000)
        assert "careful analyst" not in next_request(roomy, model)

    def test_a_large_project_does_not_make_it_large(self, roomy, model):
        heading = ",".join(f"gene_{number}" for number in range(500))
        for number in range(300):
            write(roomy, f"batch-{number % 30}/plate-{number}.csv", f"{heading}\n")
        assert len(system(roomy, model)) < 30_000


class TestWhatIsHidden:
    def test_nothing_of_a_held_file_or_a_real_row_is_in_it(self, fresh, model):
        fresh.setup(model.url, *ROOMY, data=None)
        planted = plant(fresh)
        write(fresh, "wombats.csv", f"{HEADING}\n1,2\n")
        bare = cohort().partition("\n")[2]
        declare(fresh, "raw", files={"person.csv": cohort(), "bare.csv": bare})
        assert "person_id, surname, birth_date" in system(fresh, model)
        assert (seen(model, planted), leaked(model)) == (set(), set())
        assert [it for it in ("wombat", "mrn", "visits", "labs") if it in sent(model)] == []

    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["unix", "windows", "mac"])
    def test_of_an_open_table_it_has_the_heading_and_no_row(self, roomy, model, end):
        (roomy.project / "person.csv").write_bytes(cohort().replace("\n", end).encode())
        assert "person_id,surname" in system(roomy, model)
        assert leaked(model) == set()

    def test_the_first_row_of_an_open_table_is_not_taken_for_a_heading(self, roomy, model):
        write(roomy, "person.csv", cohort().partition("\n")[2])
        assert "person.csv" in system(roomy, model)
        assert leaked(model) == set()

    @pytest.mark.parametrize("told", ["at first", "as news", "before a review", "never"])
    @pytest.mark.parametrize("closed", ["labs/wombats.csv", "."])
    def test_a_closed_table_leaves_it(self, roomy, model, closed, told):
        if told == "as news":
            next_request(roomy, model)
        write(roomy, "labs/wombats.csv", f"{HEADING}\n1,2\n")
        settings = roomy.state / "config.toml"
        unlimited = settings.read_text()
        if told == "before a review":
            propose(roomy, model, terminal("true"))
        elif told == "never":
            roomy.limit(session_dollars=1)
            roomy.ask(status=1)
            settings.write_text(unlimited)
        else:
            next_request(roomy, model)
        assert (HEADING in sent(model)) == (told != "never")
        roomy.run("data", "close", closed)
        model.requests.clear()
        model.script(say("Done."))
        roomy.run("allow" if told == "before a review" else "resume", status=None)
        next_request(roomy, model)
        roomy.run("stop")
        next_request(roomy, model)
        assert "wombat" not in sent(model)

    def test_a_table_that_is_declared_leaves_only_its_stand_in(self, roomy, model):
        write(roomy, "data/person.csv", cohort())
        act(roomy, model, terminal("head -3 data/person.csv"))
        assert leaked(model)
        declare(roomy, files={})
        model.requests.clear()
        assert "The first lines" not in system(roomy, model)
        assert leaked(model) == set()

    @pytest.mark.parametrize("change", ["another model", "revoked"])
    def test_an_approved_models_prompt_is_not_reused_without_approval(self, roomy, model, change):
        declare(roomy)
        roomy.run("data", "approve-route", "--yes")
        assert "real and read-only" in system(roomy, model)
        if change == "revoked":
            roomy.run("data", "approve-route", "--revoke")
        else:
            roomy.setup(model.url, *ROOMY, model_id="another")
        model.requests.clear()
        model.script(say("Hello."))
        roomy.ask(status=None)
        assert "real and read-only" not in sent(model)
        assert leaked(model) == set()


class TestCondensing:
    def fill(self, workbench, model):
        """Returns a request from which all the earlier steps have been left out."""
        workbench.run("actions", "set", "auto-approve-low-risk")
        model.script(*(call(terminal(f"seq {n}0000 {n}1500")) for n in range(1, 7)), say("Done."))
        assert workbench.ask("Look at the numbers.")["status"] == "idle"
        assert entries(workbench, "shortened")
        request = next_request(workbench, model)
        assert "10001" not in request
        return request

    def test_decisions_files_and_releases_are_still_known(self, fresh, model):
        fresh.setup(model.url, "--context-tokens", 12_000)
        declare(fresh)
        for question, answer in [("Study gout.", "Adults?"), ("Over 40 only.", "I use Cox.")]:
            model.script(say(answer))
            fresh.ask(question)
        propose(fresh, model, terminal("touch imputed"))
        model.script(say("Understood."))
        fresh.json("reject", "--reason", "Never impute.")
        model.script(call(editor("create", "src/fit.py", file_text="")), say("Written."))
        fresh.ask()
        fresh.json("allow")
        run = run_for_real(fresh, model, data_run(f"echo people = $(wc -l < {PEOPLE})"))
        model.script(say("Counted."))
        release(fresh, run, run["outputs"][0]["name"])
        rested(fresh)
        request = self.fill(fresh, model)
        known = ["Study gout.", "Over 40 only.", "I use Cox.", "Never impute.", "src/ fit.py"]
        assert [it for it in [*known, "people = 138"] if it not in request] == []
        assert leaked(model) == set()

    def test_a_choice_that_came_with_a_call_is_still_known(self, fresh, model):
        fresh.setup(model.url, "--context-tokens", 12_000)
        model.script(call(terminal("true"), text="I take a washout of 180 days."), say("Done."))
        fresh.ask()
        fresh.json("allow")
        assert "washout of 180 days" in self.fill(fresh, model)
