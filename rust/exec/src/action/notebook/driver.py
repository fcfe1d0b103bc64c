"""Runs a notebook's cells in the sandbox, and prints what they made, or saves it in a copy."""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from typing import Any

import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError


def install(name: str, argv: list[str]) -> None:
    """Put the researcher's kernel where Jupyter looks first."""
    os.environ["JUPYTER_PATH"] = tempfile.mkdtemp()
    os.makedirs(folder := os.path.join(os.environ["JUPYTER_PATH"], "kernels", name.lower()))
    with open(os.path.join(folder, "kernel.json"), "w", encoding="utf-8") as file:
        json.dump({"argv": argv, "display_name": name, "language": ""}, file)


def own_python(project: str) -> str | None:
    """Return the Python of the project's environment, if that can be a kernel."""
    python = os.path.join(os.environ.get("VIRTUAL_ENV", ""), "bin", "python")
    if not (python.startswith(project + os.sep) and os.path.exists(python)):
        return None
    question = "import importlib.util as u; exit(not u.find_spec('ipykernel'))"
    return None if subprocess.run([python, "-c", question]).returncode else python


def execute(notebook: Any, order: dict[str, Any], started: list[int]) -> str | None:
    """Return why it stopped early, if it did."""
    client = NotebookClient(
        notebook,
        kernel_name=order["kernel"],
        record_timing=False,
        coalesce_streams=bool(order["save"]),
        resources={"metadata": {"path": order["folder"]}},
        on_cell_execute=lambda cell, cell_index: started.append(cell_index),
    )
    # A kernel that works still warns of the sandbox's network, so its log is kept for failures.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            client.execute(stdout=log, stderr=log)
        except CellExecutionError as error:
            if order["save"]:
                trace = re.sub(r"\x1b\[[0-9;]*m", "", error.traceback)
                return f"Cell {started[-1]} failed.\n{trace}\n{error.ename}: {error.evalue}"
            return "A cell failed. Those after it were not run, and their old outputs were cleared."
        except NoSuchKernel:
            return f"No kernel named {order['kernel']} is in ~/.local, JUPYTER_PATH or PATH."
        except DeadKernelError:
            why = "The kernel died, perhaps for lack of memory."
        except (OSError, RuntimeError) as error:
            why = f"The kernel {order['kernel']} could not be started: {error}"
        else:
            return None
        log.seek(0)
        return log.read()[-2000:] + why


def main() -> str | None:
    order = json.load(sys.stdin)
    results, sys.stdout = sys.stdout, sys.stderr
    # A kernel then draws its plots in the notebook.
    os.environ.pop("MPLBACKEND", None)
    warnings.simplefilter("ignore")
    if order["kernel"] == "python3" and (python := own_python(order["project"])):
        order["argv"] = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    if order["argv"]:
        install(order["kernel"], order["argv"])
    notebook = nbformat.reads(order["notebook"], as_version=4)  # type: ignore[no-untyped-call]
    started: list[int] = []
    if order["save"]:
        os.makedirs(order["folder"], exist_ok=True)
    why = execute(notebook, order, started)
    if order["save"]:
        # A large one is a link to the project's own.
        if os.path.lexists(order["save"]):
            os.remove(order["save"])
        notebook.metadata.kernelspec = {"name": order["kernel"], "display_name": order["kernel"]}
        nbformat.write(notebook, order["save"])  # type: ignore[no-untyped-call]
        return why
    cells = json.loads(nbformat.writes(notebook))["cells"]  # type: ignore[no-untyped-call]
    if started or not why:
        fields = ("execution_count", "outputs")
        made = [{"index": at} | {key: cells[at][key] for key in fields} for at in started]
        # They would look like the results of the cells above them.
        later = range(started[-1] + 1 if started else len(cells), len(cells))
        stale = [at for at in later if cells[at]["cell_type"] == "code"]
        made += [{"index": at, "execution_count": None, "outputs": []} for at in stale]
        json.dump(made, results)
    return why


sys.exit(main())
