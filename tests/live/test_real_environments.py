"""A real renv, a real uv, and the package index that pip is configured with."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from support.model import terminal
from support.network import Proxy
from support.packages import ADDRESS, PackageHost, install, pip_wheel
from support.research import base_python, from_conda, put_on_path, research_bin
from support.study import BOTH_TIERS, set_policy, settle, shell, write
from support.turns import act

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(params=BOTH_TIERS)
def study(request, fresh, model):
    return settle(fresh, model, request.param, data=None)


@pytest.fixture
def index(study):
    with PackageHost() as index:
        set_policy(study, hosts=[], mirrors=[index.host])
        yield index


def outside(study, *command, **env):
    """As the researcher runs it, with no sandbox. Any host but the test's stops at a proxy."""
    env |= {name: study.env[name] for name in ("HOME", "PATH", "LANG")}
    with closing(Proxy()) as proxy:
        env |= {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": ADDRESS}
        subprocess.run(command, env=env, cwd=study.project, user=study.user, check=True)
    assert proxy.targets == []


def succeeded(study, model, call):
    state, told = act(study, model, call)[-1]
    assert state == "succeeded", told
    return told


@pytest.fixture
def renv(study, index):
    """A project of renv's, in which `assay` is a link into the cache."""
    put_on_path(study, from_conda("r-with-renv", "r-base", "r-renv") / "bin")
    index.add_r("assay")
    index.add_r("buffer")
    write(study, study.home / ".Rprofile", f'options(repos = c(CRAN = "{index.url}/cran"))\n')
    write(study, "analysis.R", "cat(assay::answer())\n")
    steps = "renv::init(bare = TRUE); renv::install('assay'); renv::snapshot()"
    outside(study, "Rscript", "-e", steps, RENV_CONFIG_PPM_ENABLED="FALSE")
    [package] = study.project.glob("renv/library/**/assay")
    assert package.resolve().is_relative_to(study.home)
    return package.parent


def test_an_renv_project_loads_a_package_from_the_cache(study, renv):
    secret = write(study, study.home / ".cache/R/renv/token", "secret")
    said = shell(study, "Rscript analysis.R")
    assert said.stdout == "42"
    shell(study, f"cat {secret}", status=1)
    assert "settings.json" not in said.stderr


def test_a_package_goes_into_renvs_library(study, model, renv):
    assert "buffer-1.0" in succeeded(study, model, install("r", "buffer"))
    assert (renv / "buffer/DESCRIPTION").exists()
    assert shell(study, "Rscript -e 'cat(buffer::answer())'").stdout.endswith("42")


@pytest.fixture
def uv(study, index):
    """A project of uv's that has `assay`, and is not activated."""
    put_on_path(study, from_conda("uv", "uv") / "bin")
    index.add_wheel("assay")
    index.add_wheel("buffer")
    index.add(*pip_wheel())
    study.env["PIP_INDEX_URL"] = f"{index.url}/simple"
    settings = {"UV_PYTHON": str(base_python()), "UV_PYTHON_DOWNLOADS": "never"}
    outside(study, "uv", "init", "--bare", **settings)
    outside(study, "uv", "add", "--default-index", f"{index.url}/simple", "assay", **settings)


def test_a_uv_project_works_without_being_activated(study, uv):
    for python in ("python", "uv run --offline python"):
        assert shell(study, f"{python} -c 'import assay; print(assay.answer)'").stdout == "42\n"


def test_a_package_goes_into_uvs_environment(study, model, uv):
    assert "buffer-1.0" in succeeded(study, model, install("python", "buffer"))
    assert shell(study, "python -c 'import assay, buffer; print(buffer.answer)'").stdout == "42\n"


def test_one_decision_installs_a_real_package_from_pips_own_index(study, model):
    put_on_path(study, research_bin())
    passed = ["PIP_INDEX_URL", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "HTTPS_PROXY", "NO_PROXY"]
    study.env |= {name: os.environ[name] for name in passed if name in os.environ}
    asked = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    if configured := subprocess.run(asked, capture_output=True, text=True).stdout.strip():
        study.env.setdefault("PIP_INDEX_URL", configured)
    # A cache of packages may be on a private network.
    hosts = study.json("sandbox", "allow", "--preset", "pip")["hosts"]
    study.run("sandbox", "revoke", "--preset", "pip")
    set_policy(study, hosts=[], mirrors=hosts)

    assert "tabulate-0.9.0" in succeeded(study, model, install("python", "tabulate==0.9.0"))
    check = "python3 -c 'import pandas; print(pandas.Series([42]).to_markdown())'"
    assert "42 |" in succeeded(study, model, terminal(check))
    assert study.json("sandbox", "show")["hosts"] == []
