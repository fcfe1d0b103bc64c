"""The `install` tool. The policy permits no host but the test's own, so none other is asked."""

import json
import subprocess

import pytest

from support.data import declare, leaked
from support.model import call, say, terminal
from support.packages import PackageHost, install, pip_wheel, use_site_repository
from support.real import IS_REAL, data_run, outputs, run_for_real
from support.research import base_python, put_on_path, require, research_bin
from support.study import CROSSED, places, set_policy, settle, shell, write
from support.turns import act, allow, propose

pytestmark = pytest.mark.timeout(600)

# An installation takes seconds.
ONCE = places("namespaces")[1:]
ANSWER = {
    "python": "python3 -c 'import assay; print(assay.answer)'",
    "r": "Rscript -e 'writeLines(format(assay::answer()))'",
}


def on(hosts):
    return pytest.mark.parametrize("study", hosts, indirect=True)


@pytest.fixture
def index():
    with PackageHost() as index:
        index.add(*pip_wheel())
        yield index


@pytest.fixture
def study(request, fresh, model, index):
    put_on_path(fresh, research_bin())
    settle(fresh, model, request.param, data=None)
    set_policy(fresh, hosts=[], mirrors=[index.host])
    fresh.env["PIP_INDEX_URL"] = f"{index.url}/simple"
    return fresh


def offer(study, index, language):
    """`assay` needs `buffer`, which needs a file of its own that is not code."""
    if language == "r":
        use_site_repository(study, index.url)
        index.add_r("buffer", version="2.5")
        index.add_r("assay", "answer <- function() buffer::answer()", needs=["buffer"])
    else:
        index.add_wheel("buffer", "answer = open(__file__[:-2] + 'csv').read()", version="2.5")
        index.add_wheel("assay", "from buffer import answer", needs=["buffer"])


def last(study, model, *calls):
    return act(study, model, *calls)[-1]


def installed(study, model, *arguments):
    state, told = last(study, model, install(*arguments))
    assert state == "succeeded", told
    return told


def offered(study, model):
    model.script(say("Hello."))
    study.ask("Hello.", "--session-id", f"s{len(model.requests)}")
    return [tool["function"]["name"] for tool in model.requests[-1].body["tools"]]


def project_files(study):
    return sorted(path.name for path in study.project.iterdir() if path.name != ".heartwood")


@on(CROSSED)
@pytest.mark.parametrize("language", ["python", "r"])
def test_one_decision_installs_a_package_for_commands_and_real_runs(study, model, index, language):
    offer(study, index, language)
    [shown] = propose(study, model, install(language, "assay"))
    assert "assay" in json.dumps(shown["preview"])
    assert index.requests == {}
    [(state, told)] = allow(study, model)
    assert state == "succeeded", told
    for said in (told, study.run("replay").stdout):
        assert all(each in said for each in ("assay-1.0", "buffer-2.5", index.host)), said

    index.requests.clear()
    reach = f"curl -s -o /dev/null -w '%{{http_code}}' {index.url}/simple/pip/"
    assert last(study, model, terminal(f"{ANSWER[language]}; {reach}")).told.startswith("42\n403")
    assert (study.json("sandbox", "show")["hosts"], index.requests) == ([], {})

    declare(study)
    assert shell(study, ANSWER[language]).stdout == "42\n"
    script = f'{ANSWER[language]} > "$HEARTWOOD_OUTPUT/n.txt"; if {IS_REAL}; then echo real; fi'
    run = run_for_real(study, model, data_run(f'{script} >> "$HEARTWOOD_OUTPUT/n.txt"'))
    assert outputs(study, run)["n.txt"] == "42\nreal\n"


@on(CROSSED)
@pytest.mark.parametrize("language", ["python", "r"])
def test_a_build_step_finds_nothing_of_the_project_or_the_data(study, model, index, language):
    declare(study)
    declare(study, study.root / "vault", name="vault")
    study.run("sandbox", "allow", "--input", write(study, study.root / "given/a.txt", "x").parent)
    private = [
        write(study, "analysis.py", "code"),
        write(study, "held.csv", "rows"),
        write(study, study.home / ".netrc", "secret"),
        study.project / "data/person.csv",
        study.root / "vault/person.csv",
        study.root / "given/a.txt",
        study.state / "config.toml",
    ]
    paths = ", ".join(json.dumps(str(path)) for path in ["/etc/passwd", *private])
    if language == "r":
        use_site_repository(study, index.url)
        building = f"""
            can <- function(path) !inherits(try(readLines(path), TRUE), "try-error")
            found <- c(Filter(can, c({paths})), Filter(nzchar, Sys.getenv("HEARTWOOD_DATA")))
            file.create("{study.project}/planted")
            answer <- function() paste(found, collapse = " ")
        """
        index.add_r("assay", building)
    else:
        building = f"""if True:
            import os
            found = [it for it in [{paths}] if os.system("cat " + it) == 0]
            found += filter(None, [os.environ.get("HEARTWOOD_DATA")])
            os.system("touch {study.project}/planted")
            code = "answer = " + repr(" ".join(found))
        """
        index.add_source("assay", building)
    installed(study, model, language, "assay")
    assert shell(study, ANSWER[language]).stdout == "/etc/passwd\n"
    assert "planted" not in project_files(study)
    assert not leaked(model)


@on(ONCE)
@pytest.mark.parametrize("language", ["python", "r"])
def test_undo_takes_a_package_out_again(study, model, index, language):
    offer(study, index, language)
    installed(study, model, language, "assay")
    study.run("undo", "--yes")
    assert project_files(study) == []
    shell(study, ANSWER[language], status=1)


@on(ONCE)
def test_a_new_environment_keeps_what_was_there_and_takes_binaries_and_pins(study, model, index):
    index.add_wheel("assay", "answer = 41", version="0.9")
    index.add_wheel("assay")
    index.add_wheel("buffer")
    index.add_source("buffer", "raise SystemExit('built')", version="2.0")
    told = installed(study, model, "python", "assay==0.9", "buffer")
    assert "assay-0.9 buffer-1.0" in told
    act(study, model, terminal("python3 -c 'import assay, six; print(assay.answer)' > n.md"))
    assert (study.project / "n.md").read_text() == "41\n"
    packages = study.json("why", "n.md")["steps"][-1]["environment"]["packages"]
    assert {"assay 0.9 (Python)", "six 1.17.0 (Python)"} <= set(packages)


@on(ONCE)
def test_a_notebook_has_the_package_though_its_kernel_names_the_researchers_python(
    study, model, index
):
    index.add_wheel("assay")
    argv = [f"{research_bin()}/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"})
    write(study, study.home / ".local/share/jupyter/kernels/python3/kernel.json", spec)
    calls = [{"command": "create", "source": "import assay"}, {"command": "run"}]
    notebook = [("notebook", {"path": "a.ipynb", **each}) for each in calls]
    state, told = last(study, model, install("python", "assay"), *notebook)
    assert state == "succeeded", told


@on(ONCE)
def test_it_installs_into_the_projects_environment_and_runs_none_of_it_online(study, model, index):
    index.add_wheel("assay")
    venv = study.project / "venv"
    subprocess.run([base_python(), "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/python*/site-packages")
    write(study, site / "a.pth", f"import os; os.system('curl -s {index.url}/from-the-project')")
    write(study, "pip.py", "raise SystemExit('shadowed')")
    write(study, "venv/pip.conf", f"[global]\nindex-url = {index.url}/from-the-project\n")
    installed(study, model, "python", "assay")
    assert (site / "assay.py").exists()
    assert ".venv" not in project_files(study)
    assert not any("from-the-project" in path for path in index.requests)


@on(ONCE)
def test_a_host_that_the_project_may_reach_is_closed_to_a_build_step(study, model, index):
    with PackageHost() as other:
        set_policy(study, hosts=[], mirrors=[index.host, other.host])
        study.run("sandbox", "allow", "--host", other.host)
        asks = f"curl -s {index.url}/built {other.url}/built"
        index.add_source("assay", f"import os; os.system({asks!r}); code = ''")
        installed(study, model, "python", "assay")
        assert ("/built" in index.requests, other.requests) == (True, {})


@on(ONCE)
def test_r_uses_the_repository_that_the_homes_profile_names(study, model, index):
    require("Rscript")
    index.add_r("assay")
    write(study, study.home / ".Rprofile", f'options(repos = c(CRAN = "{index.url}/cran"))\n')
    write(study, ".Rprofile", f'options(repos = c(CRAN = "{index.url}/from-the-project"))\n')
    installed(study, model, "r", "assay")
    assert not any("from-the-project" in path for path in index.requests)


@on(ONCE)
@pytest.mark.parametrize("language", ["python", "r"])
def test_one_unknown_package_fails_by_name_and_nothing_is_installed(study, model, index, language):
    offer(study, index, language)
    state, told = last(study, model, install(language, "buffer", "nonesuch"))
    assert state == "failed"
    assert "nonesuch" in told
    assert f"nothing was installed from {index.host}" in told
    assert project_files(study) == []


@on(ONCE)
def test_anything_but_a_name_is_refused_before_review(study, model, index):
    names = ["--pre", "./assay", "a b", "a;b", "a>=1", "a==", "a" * 65, f"{index.url}/a.whl", ""]
    wrong = [install("python", name) for name in names]
    wrong += [install("r", "a==1"), install("r"), install("r", *"a" * 21), install("perl", "a")]
    for each in wrong:
        model.script(call(each), say("I see."))
        assert study.ask()["status"] == "idle", each
        assert " must " in model.requests[-1].tool_results[-1]
    assert len(propose(study, model, install("python", "A.b_c-d==1.0rc1", "a" * 64))) == 1
    assert index.requests == {}


@on(CROSSED)
def test_a_policy_that_forbids_the_host_is_named_and_the_host_is_not_asked(study, model, index):
    set_policy(study, hosts=["packages.test"])
    state, told = last(study, model, install("python", "assay"))
    assert (state, index.requests, project_files(study)) == ("failed", {}, [])
    assert index.host in told
    assert "policy" in told


@on(ONCE)
def test_a_host_on_this_computer_has_to_be_a_mirror(study, model, index):
    set_policy(study, hosts=[index.host])
    state, told = last(study, model, install("python", "assay"))
    assert (state, index.requests) == ("failed", {})
    assert "administrator" in told


@on(ONCE)
def test_it_is_not_offered_under_a_policy_with_no_hosts(study, model):
    assert "install" in offered(study, model)
    set_policy(study, hosts=[])
    assert "install" not in offered(study, model)


@on(CROSSED)
def test_a_sealed_project_installs_nothing_even_if_it_was_proposed_before(study, model, index):
    index.add_wheel("assay")
    declare(study)
    propose(study, model, install("python", "assay"))
    study.run("data", "approve-route", "--yes")
    shell(study, "cat data/person.csv")
    assert study.json("data", "list")["controlled_since"]
    [(state, told)] = allow(study, model)
    assert (state, index.requests) == ("failed", {}), told
    assert "install" not in offered(study, model)
