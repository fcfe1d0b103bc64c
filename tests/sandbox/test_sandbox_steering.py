"""What one action leaves in the project cannot weaken the next one's sandbox."""

import os

import pytest

pytestmark = pytest.mark.unprivileged


@pytest.fixture(params=["namespaces", "supervised"])
def shell(request, heartwood):
    heartwood.env["HEARTWOOD_SANDBOX"] = request.param
    return lambda script, **options: heartwood.run("sandbox", "run", "sh", "-c", script, **options)


@pytest.mark.parametrize("part", ["lib", "bin/python", "etc"])
def test_a_link_in_a_project_environment_opens_nothing(heartwood, shell, part):
    secret = heartwood.home / ".ssh/id"
    secret.parent.mkdir()
    secret.write_text("secret")
    heartwood.give_away()
    heartwood.env["PATH"] = f"{heartwood.project}/.venv/bin{os.pathsep}{heartwood.env['PATH']}"
    target = secret if part == "bin/python" else secret.parent
    shell(
        f"mkdir -p .venv/bin; echo home = /usr/bin >.venv/pyvenv.cfg; ln -s {target} .venv/{part}"
    )
    assert shell(f"cat {secret}", status=1).stdout == ""
    assert shell(f"cat {secret}", env={"HEARTWOOD_SANDBOX": "none"}).stdout == "secret"


def test_a_project_that_cannot_be_listed_runs_nothing(heartwood, shell):
    shell("chmod 300 .")
    assert "HW-PROJECT-001" in shell("cat .heartwood/config.toml", status=1).stderr
    heartwood.project.chmod(0o700)
    shell("true")


def test_an_input_behind_a_closed_folder_stays_protected(heartwood, shell):
    shell("mkdir -p data/raw; echo rows > data/raw/a.csv")
    heartwood.run("sandbox", "allow", "--input", "data/raw")
    shell("chmod 0 data")
    shell("chmod 700 data; rm data/raw/a.csv", status=1)
    (heartwood.project / "data").chmod(0o700)
    assert shell("cat data/raw/a.csv").stdout == "rows\n"


def test_a_link_named_like_old_state_does_not_switch_the_sandbox_off(heartwood, shell):
    shell("ln -s /usr .heartwood-python")
    assert heartwood.json("sandbox", "check")["tier"] == heartwood.env["HEARTWOOD_SANDBOX"]


def test_a_project_environment_cannot_claim_a_folder_beside_an_installation(heartwood, shell):
    other = heartwood.home / "other"
    for name in ["conda-meta/state", "lib/python3.11/os.py", "data.csv"]:
        (other / name).parent.mkdir(parents=True, exist_ok=True)
        (other / name).write_text("rows")
    heartwood.give_away()
    heartwood.env["PATH"] = f"{heartwood.project}/.venv/bin{os.pathsep}{heartwood.env['PATH']}"
    shell(f"mkdir -p .venv/bin; echo home = {other}/bin > .venv/pyvenv.cfg")
    assert shell(f"cat {other}/lib/python3.11/os.py").stdout == "rows"
    assert shell(f"cat {other}/data.csv {other}/conda-meta/state", status=1).stdout == ""


@pytest.mark.parametrize("link", ["/proc/self .venv/include", ".git .git"])
def test_a_link_that_leads_nowhere_useful_stops_no_later_action(heartwood, shell, link):
    heartwood.env["PATH"] = f"{heartwood.project}/.venv/bin{os.pathsep}{heartwood.env['PATH']}"
    shell(f"mkdir -p .venv/bin; echo home = /usr/bin > .venv/pyvenv.cfg; ln -s {link}")
    assert shell("echo on").stdout == "on\n"
