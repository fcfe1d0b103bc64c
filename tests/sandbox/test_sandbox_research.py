"""Everyday research works in the sandbox, with interpreters wherever the researcher keeps them."""

import json
import os
import shutil
import subprocess

import pytest

from support.research import base_python, put_on_path, research_bin, skip_loudly
from support.study import EVERYWHERE, python, settle, shell, write

# The first test to run installs the environment.
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(params=EVERYWHERE)
def study(request, fresh, model):
    put_on_path(fresh, research_bin())
    return settle(fresh, model, request.param, data=None)


def needs(program):
    if not shutil.which(program):
        skip_loudly(f"{program} is not installed")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_has_pools_managers_and_shared_memory(study, method):
    source = """
        import multiprocessing, sys
        from multiprocessing.shared_memory import SharedMemory

        def fill(name, results, lock):
            memory = SharedMemory(name)
            with lock:
                memory.buf[0] = results["answer"] = 42
            memory.close()

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            memory, lock = SharedMemory(create=True, size=8), context.Lock()
            with context.Pool(2) as pool, context.Manager() as manager:
                results = manager.dict()
                worker = context.Process(target=fill, args=(memory.name, results, lock))
                worker.start()
                worker.join()
                print(pool.map(abs, [-1, -2]), results["answer"], memory.buf[0])
            memory.close()
            memory.unlink()
    """
    result = python(study, source, method)
    assert (result.stdout, result.stderr) == ("[1, 2] 42 42\n", "")


def test_asyncio_talks_to_its_own_server_and_to_a_subprocess(study):
    source = """
        import asyncio
        from asyncio.subprocess import PIPE

        async def shout(reader, writer):
            child = await asyncio.create_subprocess_exec("rev", stdin=PIPE, stdout=PIPE)
            writer.write((await child.communicate(await reader.readline()))[0])
            writer.close()

        async def main():
            async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
                port = server.sockets[0].getsockname()[1]
                reader, writer = await asyncio.open_connection("localhost", port)
                writer.write(b"gattaca\\n")
                print((await reader.read()).decode(), end="")

        asyncio.run(main())
    """
    assert python(study, source).stdout == "acattag\n"


def test_pandas_reads_a_table_and_matplotlib_draws_it(study):
    study.run("data", "open", write(study, "cohort.csv", "arm,age\na,30\na,50\nb,70\n"))
    source = """
        import pandas
        means = pandas.read_csv("cohort.csv").groupby("arm").age.mean()
        means.plot.bar().figure.savefig("ages.png")
        print(means.to_dict())
    """
    assert python(study, source).stdout == "{'a': 40.0, 'b': 70.0}\n"
    assert (study.project / "ages.png").read_bytes().startswith(b"\x89PNG")


def test_psutil_measures_the_machine_and_manages_a_child(study):
    source = """
        import psutil, subprocess
        child = subprocess.Popen(["sleep", "100"])
        # Popen returns a moment before the kernel shows the new arguments.
        while not psutil.Process(child.pid).cmdline():
            pass
        me = psutil.Process()
        assert me.memory_info().rss and me.num_fds() and me.cpu_affinity()
        assert psutil.virtual_memory().total and psutil.cpu_count() and psutil.disk_usage(".").total
        [found] = me.children(recursive=True)
        print(found.cmdline())
        found.terminate()
        print(child.wait())
    """
    assert python(study, source).stdout == "['sleep', '100']\n-15\n"


def test_psutil_lists_processes(study):
    source = "import psutil; print(*(p.info['name'] for p in psutil.process_iter(['name'])))"
    assert "python3" in python(study, source).stdout.split()


def test_sqlite_shares_a_database_through_its_write_ahead_log(study):
    source = """
        import sqlite3
        writer, reader = (sqlite3.connect("cohort.db", isolation_level=None) for _ in range(2))
        print(*writer.execute("pragma journal_mode = wal").fetchone())
        writer.executescript("create table ages (age); insert into ages values (30), (50); vacuum")
        print(*reader.execute("select sum(age) from ages").fetchone())
    """
    assert python(study, source).stdout == "wal\n80\n"


def test_a_notebook_runs_through_ipykernel(study):
    source = """
        import nbclient, nbformat
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("print(6 * 7)")])
        nbclient.NotebookClient(notebook, kernel_name="python3").execute()
        nbformat.write(notebook, "analysis.ipynb")
    """
    python(study, source)
    [cell] = json.loads((study.project / "analysis.ipynb").read_text())["cells"]
    assert "".join(cell["outputs"][0]["text"]) == "42\n"


def test_a_pseudo_terminal_works_as_a_notebooks_shell_escapes_need(study):
    source = "import pexpect; print(pexpect.run('echo escaped').decode().strip())"
    assert python(study, source).stdout == "escaped\n"


def test_git_shows_status_and_diff(study):
    needs("git")
    study.run("data", "open", ".")
    write(study, "model.R", "old\n")
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for command in (["init"], ["add", "model.R"], ["commit", "-m", "Start"]):
        subprocess.run(
            [*git, *command],
            cwd=study.project,
            env={"HOME": study.home, "PATH": os.defpath},
            user=study.user,
            check=True,
        )
    result = shell(study, "echo new > model.R; touch notes; git status --short; git diff")
    assert result.stdout.startswith(" M model.R\n?? notes\n")
    assert result.stdout.endswith("-old\n+new\n")
    assert result.stderr == ""


def test_gcc_builds_a_program_that_then_runs(study):
    needs("gcc")
    write(study, "hello.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    assert shell(study, "gcc -o hello hello.c; ./hello").stdout == "built\n"


# Each prints `ok`, and nothing else on either stream.
IDIOMS = {
    "pipeline": "printf 'zz\\nok\\nok\\n' | sort -u | awk 'NR == 1'",
    "/dev/stdin": "echo ok | cat /dev/stdin",
    "/dev/stdout": "echo ok > /dev/stdout",
    "/dev/stderr": "{ echo ok > /dev/stderr; } 2>&1",
    "here-document": "cat /dev/stdin <<END\nok\nEND",
    "process substitution": "diff <(echo a) <(echo a); echo ok > >(cat); wait $!",
    "FIFO": "mkfifo pipe; echo ok > pipe & cat pipe; wait",
    "tar": "tar czf a.tgz data; mkdir out; tar xzf a.tgz -C out; cat out/data/link",
    "cp -a": "cp -a data copy; [ -L copy/link -a ! copy/file -nt data/file ]; cat copy/link",
    "mv": 'cp -r data "$TMPDIR/d"; mv "$TMPDIR/d" here; mv here there; cat there/link',
    "sed -i": "echo no > edited; sed -i s/no/ok/ edited; cat edited",
    "mkdir -p": 'mkdir -p "$PWD/a/b/c"; cd a/b/c; echo ok',
    "mktemp": 'file=$(mktemp); echo ok > "$file"; cat "$file"',
    "rm -r": "mkdir -p gone/below; touch gone/below/file; rm -r gone; [ ! -e gone ]; echo ok",
    "new script": "printf '#!/bin/sh\\necho ok\\n' > new.sh; chmod +x new.sh; ./new.sh",
    "env script": "printf '#!/usr/bin/env python3\\nprint(\"ok\")' > new; chmod +x new; ./new",
    "grep -r": "grep -I -r ok . | grep -x ./data/file:ok | cut -d: -f2",
    "find": "find . -path ./data/file -exec cat {} +",
    "ls -l": "ls -laR > /dev/null; du -s . > /dev/null; echo ok",
}


def test_shell_idioms_work_without_a_complaint(study):
    write(study, "data/file", "ok\n").with_name("link").symlink_to("file")
    study.give_away()
    study.run("data", "open", "data")
    results = {name: shell(study, script, status=None) for name, script in IDIOMS.items()}
    assert {
        name: result
        for name, result in results.items()
        if (result.status, result.stdout, result.stderr) != (0, "ok\n", "")
    } == {}


def test_tar_unpacks_an_archive_that_another_user_made(study):
    shell(study, "mkdir data; echo ok > data/file")
    script = "tar cf a.tar --owner 4321 --group 4321 data; rm -r data; tar xf a.tar; cat data/file"
    assert shell(study, script).stdout == "ok\n"


def make_venv(folder):
    subprocess.run([base_python(), "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/python*/site-packages"))


def assert_hidden(study, *secrets):
    for secret in secrets:
        result = shell(study, f"cat {secret}", status=1)
        assert result.stdout == ""
        assert secret.name in result.stderr


def test_a_venv_in_the_home_is_usable_and_its_neighbours_are_hidden(study):
    venv = study.home / "envs" / "lab"
    write(study, make_venv(venv) / "labtools.py", "print('imported')")
    secrets = [write(study, folder / "token", "secret") for folder in (venv, venv.parent)]
    put_on_path(study, venv / "bin")
    assert python(study, "import labtools").stdout == "imported\n"
    assert_hidden(study, *secrets)
    shell(study, f"touch {venv}/bin/planted", status=1)


def test_a_user_library_is_usable_and_the_rest_of_dot_local_is_hidden(study):
    local = study.home / ".local"
    version = next(research_bin().parent.glob("lib/python*")).name
    write(study, local / "lib" / version / "site-packages" / "mine.py", "print('imported')")
    secrets = [write(study, local / name, "secret") for name in ("share/token", "lib/token")]
    put_on_path(study, local / "bin")
    assert shell(study, f"{base_python()} -c 'import mine'").stdout == "imported\n"
    assert_hidden(study, *secrets)


@pytest.mark.parametrize("claimed", [".", "notes"])
def test_a_project_venv_gains_nothing_by_naming_a_home_as_its_base(study, claimed):
    base = study.home / claimed
    secret = write(study, base / "bin" / "token", "secret")
    make_venv(study.project / ".venv")
    write(study, ".venv/pyvenv.cfg", f"home = {base}/bin\n")
    put_on_path(study, study.project / ".venv" / "bin")
    assert_hidden(study, secret)
