"""R and conda in the sandbox. Without Rscript on PATH, micromamba installs R once."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.model import terminal
from support.research import from_conda, is_public, put_on_path, research_bin, skip_loudly
from support.study import EVERYWHERE, settle, shell, write
from support.turns import act


def usable(program):
    """The program on PATH, if the tests' users can all run it."""
    found = shutil.which(program)
    is_usable = found and (os.geteuid() != 0 or is_public(Path(found).resolve()))
    return Path(found).resolve() if is_usable else None


@pytest.fixture(scope="session")
def rscript():
    return usable("Rscript") or from_conda("r-with-kernel", "r-base", "r-irkernel") / "bin/Rscript"


@pytest.fixture(params=EVERYWHERE)
def study(request, fresh, model, rscript):
    put_on_path(fresh, rscript.parent)
    return settle(fresh, model, request.param, data=None)


def r(study, source):
    return shell(study, f"Rscript {write(study, 'script.R', source)}").stdout


def outside(study, *command):
    """What a command prints for the researcher, with no sandbox."""
    env = {name: study.env[name] for name in ("HOME", "PATH", "LANG")}
    return subprocess.check_output(command, env=env, cwd=study.home, user=study.user, text=True)


def test_r_summarises_a_data_frame_and_plots_it(study):
    study.run("data", "open", write(study, "cohort.csv", "arm,age\na,30\na,50\nb,70\n"))
    source = """
        means <- aggregate(age ~ arm, read.csv("cohort.csv"), mean)
        png("ages.png"); barplot(means$age, names.arg = means$arm); invisible(dev.off())
        cat(means$age)
    """
    assert r(study, source) == "40 70"
    assert (study.project / "ages.png").read_bytes().startswith(b"\x89PNG")


def test_r_runs_a_socket_cluster_and_forked_workers(study):
    source = """
        library(parallel)
        cluster <- makeCluster(2, setup_timeout = 30)
        cat(parSapply(cluster, 1:3, function(x) x^2), unlist(mclapply(1:2, abs, mc.cores = 2)))
        stopCluster(cluster)
    """
    assert r(study, source) == "1 4 9 1 2"


def test_r_loads_a_package_from_the_user_library_and_sees_nothing_beside_it(study):
    package = study.home / "assay"
    write(study, package / "DESCRIPTION", "Package: assay\nVersion: 1.0\n")
    write(study, package / "NAMESPACE", "export(answer)\n")
    write(study, package / "R" / "answer.R", "answer <- function() 42\n")
    library = outside(study, "Rscript", "-e", "cat(path.expand(Sys.getenv('R_LIBS_USER')))")
    Path(library).mkdir(parents=True)
    secret = write(study, study.home / "R" / "token", "secret")
    outside(study, "R", "CMD", "INSTALL", f"--library={library}", package)
    assert r(study, "cat(assay::answer())") == "42"
    shell(study, f"cat {secret}", status=1)


def test_the_cran_preset_allows_the_mirror_that_r_names(study):
    mirror = outside(study, "Rscript", "-e", "cat(getCRANmirrors(local.only = TRUE)$URL[1])")
    assert urlsplit(mirror).hostname in study.json("sandbox", "allow", "--preset", "cran")["hosts"]


def test_the_conda_preset_allows_the_channels_that_micromamba_names(study):
    micromamba = usable("micromamba") or skip_loudly("micromamba is not on PATH")
    put_on_path(study, micromamba.parent)
    channels = json.loads(outside(study, micromamba, "info", "--json"))["channels"]
    expected = {urlsplit(channel).hostname for channel in channels}
    assert expected
    assert expected <= set(study.json("sandbox", "allow", "--preset", "conda")["hosts"])


def test_a_notebook_runs_with_the_r_kernel(study, model, rscript):
    if not (rscript.parents[1] / "share/jupyter/kernels/ir").exists():
        skip_loudly("this R has no IRkernel")
    put_on_path(study, research_bin())
    calls = [
        {"command": "create", "kernel": "ir", "source": "hist(1:9); 6 * 7"},
        {"command": "run"},
    ]
    _, ran = act(study, model, *(("notebook", {"path": "a.ipynb", **each}) for each in calls))
    assert ran.state == "succeeded", ran.told
    assert "42" in ran.told
    assert "image/png" in (study.project / "a.ipynb").read_text()


def test_why_names_the_r_that_ran(study, model, rscript):
    write(study, "run.sh", "Rscript -e 'cat(1)' > n.md")
    act(study, model, terminal("sh run.sh"))
    found = study.json("why", "n.md")["steps"][-1]["environment"]
    assert found["interpreters"] == [str(rscript)]
    assert any(each.startswith("stats 4.") for each in found["packages"])
