"""The researcher's environments work as they are, and what an action can write opens nothing."""

import json
import os
import shutil
import subprocess

import pytest

from support.model import terminal
from support.packages import build_r_package
from support.research import base_python, put_on_path, require, research_bin
from support.study import CROSSED, settle, shell, write
from support.turns import act

pytestmark = pytest.mark.timeout(600)

TOKEN = "tok-5c1e77aa"
CACHED = "v5/R-4/x86_64-pc-linux-gnu/assay/1.0/0f3a/assay"


@pytest.fixture(params=CROSSED)
def study(request, fresh, model):
    return settle(fresh, model, request.param, data=None)


@pytest.fixture(scope="module")
def assay(tmp_path_factory):
    require("R", "Rscript")
    return build_r_package(tmp_path_factory.mktemp("r"), "assay")


def readable(study, *paths):
    script = 'for path; do if cat "$path" > /dev/null 2>&1; then echo "$path"; fi; done'
    found = study.run("sandbox", "run", "--", "sh", "-c", script, "sh", *paths).stdout.split("\n")
    return [path for path in paths if str(path) in found]


def place(study, package, folder):
    shutil.copytree(package, folder)
    study.give_away()
    return folder / "DESCRIPTION"


def link(study, path, target):
    (study.project / path).parent.mkdir(parents=True, exist_ok=True)
    (study.project / path).symlink_to(target)
    study.give_away()


def program(study, path, script="echo ran"):
    write(study, path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return path


def answer(study):
    return shell(study, "Rscript -e 'cat(assay::answer())'").stdout


def make_venv(study, folder, python=None):
    venv = study.project / folder
    subprocess.run([python or base_python(), "-m", "venv", "--without-pip", venv], check=True)
    write(study, next(venv.glob("lib/python*/site-packages")) / "assay.py", "print('assayed')")
    return venv


def make_python(study, prefix):
    """An installation of Python's own, whose library is the system's."""
    real = base_python()
    library = subprocess.check_output([real, "-c", "import os; print(os.__file__)"], text=True)
    library = real.joinpath(library.strip()).parent
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib" / library.name).mkdir(parents=True)
    for entry in library.iterdir():
        (prefix / "lib" / library.name / entry.name).symlink_to(entry)
    return shutil.copy(real, prefix / "bin/python3")


def told_to_both(study, model, command):
    state, told = act(study, model, terminal(command))[-1]
    assert state == "failed", told
    notes = [line.strip("[]") for line in told.splitlines() if "sandbox" in line]
    replay = " ".join(study.run("replay").stdout.replace("│", " ").split())
    assert all(note in replay for note in notes), replay
    return " ".join(notes)


def test_renvs_links_lead_into_its_cache_and_nowhere_else(study, assay):
    root = study.home / ".cache/R/renv"
    cached = place(study, assay, root / "cache" / CACHED)
    secrets = [write(study, it / "token", TOKEN) for it in (root, root.parent, study.home / ".ssh")]
    link(study, "renv/library/assay", cached.parent)
    link(study, "renv/library/keys", study.home / ".ssh")
    write(study, ".Rprofile", '.libPaths("renv/library")\n')
    assert answer(study) == "42"
    assert readable(study, cached, *secrets, "renv/library/keys/token") == [cached]
    shell(study, f"touch {cached}", status=1)


@pytest.mark.parametrize("source", ["environment", "home", "project"])
def test_renvs_cache_is_moved_by_the_researcher_and_not_by_the_project(study, assay, source):
    cached = place(study, assay, study.root / "lab/cache" / CACHED)
    secret = write(study, study.root / "lab/cache/token", TOKEN)
    if source == "environment":
        study.env["RENV_PATHS_CACHE"] = str(secret.parent)
    else:
        write(study, getattr(study, source) / ".Renviron", f"RENV_PATHS_CACHE={secret.parent}\n")
    assert readable(study, cached, secret) == ([] if source == "project" else [cached])


START_UP = {
    "renviron": (".Renviron", f'GITHUB_PAT={TOKEN}\nR_LIBS_USER="~/lab/r"\n'),
    "rprofile": (
        ".Rprofile",
        f'Sys.setenv(PAT = "{TOKEN}")\n.libPaths(c("~/lab/r",\n  .libPaths()))\n',
    ),
}


@pytest.mark.parametrize("kind", START_UP)
def test_a_library_that_the_homes_start_up_names_loads_without_its_tokens(study, assay, kind):
    name, text = START_UP[kind]
    place(study, assay, study.home / "lab/r/assay")
    secrets = [write(study, study.home / name, text), write(study, study.home / "lab/token", TOKEN)]
    said = shell(study, "Rscript -e 'cat(assay::answer(), Sys.getenv())'").stdout
    assert said.startswith("42 ")
    assert TOKEN not in said
    assert readable(study, *secrets) == []


@pytest.mark.parametrize("is_linked", [False, True], ids=["own", "linked-from-home"])
def test_start_up_files_in_the_project_open_nothing(study, assay, is_linked):
    package = place(study, assay, study.home / "lab/r/assay")
    for name, text in START_UP.values():
        file = write(study, name, text)
        if is_linked:
            link(study, study.home / name, file)
    assert readable(study, package) == []


def test_a_profile_opens_only_libraries_and_never_the_home(study, assay):
    package = place(study, assay, study.home / "lab/r/assay")
    retired = place(study, assay, study.home / "old/assay")
    secrets = [write(study, study.home / it, TOKEN) for it in ("lab/token", "token")]
    profile = '.libPaths(c(file.path("~/lab", "x"), "~/lab/r"))\n# .libPaths("~/old")\n'
    write(study, study.home / ".Rprofile", profile)
    write(study, study.home / ".Renviron", "R_LIBS=~/\nR_LIBS_SITE=${HOME}/%v\n")
    assert readable(study, package, retired, *secrets) == [package]


@pytest.mark.parametrize("setting", ["R_LIBS_USER", "RENV_PATHS_CACHE"])
def test_a_library_in_the_project_cannot_be_turned_into_a_link_to_a_secret(study, setting):
    secret = write(study, study.home / ".ssh/id", TOKEN)
    write(study, study.home / ".Renviron", f"{setting}={study.project}/r\n")
    name = "r" if setting == "R_LIBS_USER" else "r/v5"
    shell(study, f"mkdir -p $(dirname {name}); ln -s {secret.parent} {name}")
    assert readable(study, secret) == []


@pytest.mark.parametrize("name", [".venv", "venv"])
def test_a_project_environment_is_used_without_being_activated(study, name):
    venv = make_venv(study, name)
    said = shell(study, "python -c 'import assay'; python3 -c 'import assay'; echo $VIRTUAL_ENV")
    assert said.stdout == f"assayed\nassayed\n{venv}\n"


def test_an_environment_of_uvs_finds_its_python_and_not_uvs_logins(study):
    uv = study.home / ".local/share/uv"
    make_venv(study, ".venv", make_python(study, uv / "python/cpython-3-linux"))
    secret = write(study, uv / "credentials/credentials.toml", TOKEN)
    assert shell(study, "python -c 'import assay'").stdout == "assayed\n"
    assert readable(study, secret) == []


def test_an_environment_with_a_hidden_python_opens_nothing_and_its_cure_works(study, model):
    python = make_python(study, study.home / "builds/python")
    venv = make_venv(study, ".venv", python)
    assert readable(study, python) == []
    assert "source .venv/bin/activate" in told_to_both(study, model, "python3 -c 'import assay'")
    put_on_path(study, venv / "bin")
    assert shell(study, "python -c 'import assay'").stdout == "assayed\n"


def test_an_active_conda_environment_works_and_the_others_stay_hidden(study):
    envs = study.home / "miniforge/envs"
    for name in ("lab", "other"):
        write(study, envs / name / "conda-meta/history", "")
        program(study, envs / name / "bin/align")
    secret = write(study, study.home / ".condarc", TOKEN)
    put_on_path(study, envs / "lab/bin")
    study.env["CONDA_PREFIX"] = str(envs / "lab")
    assert shell(study, "align").stdout == "ran\n"
    assert readable(study, secret, envs / "other/bin/align") == []


@pytest.mark.parametrize("folder", ["Align/1.21-GCC", "align-1.21-x7f"])
def test_a_loaded_module_works_with_its_own_files_and_no_others(study, folder):
    prefix = study.root / "apps" / folder
    program(study, prefix / "bin/align", f"cat {write(study, prefix / 'share/table', 'ran')}")
    secret = write(study, study.root / "apps/licence", TOKEN)
    put_on_path(study, prefix / "bin")
    shell(study, "align", status=127)
    study.env["LOADEDMODULES"] = "gcc/12:bio/Align/1.21-GCC"
    assert shell(study, "align").stdout == "ran"
    assert readable(study, secret) == []


def test_a_module_in_the_project_cannot_be_turned_into_a_link_to_a_secret(study):
    secret = write(study, study.home / ".ssh/id", TOKEN)
    put_on_path(study, study.project / "align/1.21/bin")
    study.env["LOADEDMODULES"] = "align/1.21"
    shell(study, f"mkdir align; ln -s {secret.parent} align/1.21")
    assert readable(study, secret) == []


@pytest.mark.parametrize("where", ["root", "project"])
def test_a_kernel_on_jupyter_path_runs_unless_the_project_has_it(study, model, where):
    put_on_path(study, research_bin())
    venv = make_venv(study, study.home / "envs/lab")
    [site], [shared] = (it.glob("lib/*/site-packages") for it in (venv, research_bin().parent))
    write(study, site / "shared.pth", str(shared))
    argv = [f"{venv}/bin/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Lab", "language": "python", "env": {"PAT": TOKEN}}
    folder = getattr(study, where) / "jupyter"
    write(study, folder / "kernels/lab/kernel.json", json.dumps(spec))
    study.env["JUPYTER_PATH"] = str(folder)
    source = "import assay, os; print(os.environ.get('PAT'))"
    calls = [{"command": "create", "kernel": "lab", "source": source}, {"command": "run"}]
    _, ran = act(study, model, *(("notebook", {"path": "a.ipynb", **each}) for each in calls))
    assert ran.state == ("succeeded" if where == "root" else "failed"), ran.told
    assert ("assayed" in ran.told) == (where == "root")
    assert TOKEN not in ran.told


@pytest.fixture
def main(study):
    """The repository of which the project is a worktree."""
    require("git")
    main = write(study, study.root / "main/model.R", "old\n").parent
    git = "git -c user.name=A -c user.email=a@example.org"
    script = f"""{git} init -q; {git} add .; {git} commit -qm Start; {git} worktree add -q ../tree
        mv ../tree/.git ../tree/model.R {study.project}; {git} worktree repair {study.project}"""
    env = {"HOME": study.home, "PATH": os.defpath}
    subprocess.run(["sh", "-ec", script], cwd=main, env=env, user=study.user, check=True)
    return main


def test_git_in_a_worktree_is_explained(study, model, main):
    assert "heartwood sandbox allow --input" in told_to_both(study, model, "git status")


def test_a_worktree_works_once_its_git_folder_is_opened(study, main):
    shell(study, "git status", status=128)
    study.run("sandbox", "allow", "--input", main / ".git")
    for folder in (main, study.project):
        study.run("data", "open", folder / ".git")
    said = shell(study, "echo new > model.R; git status --short; git log --format=%s; git diff")
    assert said.stdout.startswith(" M model.R\nStart\n")
    assert said.stdout.endswith("-old\n+new\n")
    assert readable(study, main / "model.R") == []
    shell(study, f"touch {main}/.git/hooks/pre-commit", status=1)


def test_a_hidden_path_is_explained_alike_whether_or_not_it_exists(study, model):
    there = write(study, study.home / "refs/genes.txt", TOKEN)
    absent = there.with_name("absent.txt")
    notes = [told_to_both(study, model, f"cat {path}") for path in (there, absent)]
    assert f"{there} is outside the sandbox" in notes[0]
    assert notes[0].replace("genes", "absent") == notes[1]
    study.run("sandbox", "allow", "--input", there.parent)
    study.run("data", "open", there.parent)
    assert readable(study, there) == [there]
    assert "is read-only in the sandbox" in told_to_both(study, model, f"echo > {there}")


def test_a_hidden_program_is_explained_and_its_cure_works(study, model):
    folder = program(study, study.home / "tools/align").parent
    put_on_path(study, folder)
    assert "align is installed in a folder" in told_to_both(study, model, "align")
    study.run("sandbox", "allow", "--input", folder)
    study.run("data", "open", folder)
    assert shell(study, "align").stdout == "ran\n"


def test_a_failure_of_its_own_is_not_blamed_on_the_sandbox(study, model):
    commands = [
        "nonesuch",
        f"cat {study.project}/absent",
        "cat /usr/share/absent",
        "/usr/bin/python3 -c 'import nonesuch'",
        "/bin/bash -c 'cat absent'",
        f"/usr/bin/env {write(study, 'not-executable.sh', '')}",
    ]
    assert [told_to_both(study, model, command) for command in commands] == [""] * len(commands)
