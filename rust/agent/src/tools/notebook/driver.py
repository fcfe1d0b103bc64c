"""Runs a notebook's cells in the sandbox, and prints what they made. It writes no notebook."""

import json
import os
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


def execute(notebook: Any, order: dict[str, Any]) -> int:
    place = {"metadata": {"path": order["folder"]}}
    client = NotebookClient(notebook, kernel_name=order["kernel"], resources=place)
    try:
        client.execute()
    except CellExecutionError:
        print("A cell failed, and those after it were not run.", file=sys.stderr)
    except DeadKernelError:
        print("The kernel died, perhaps for lack of memory.", file=sys.stderr)
    except NoSuchKernel:
        sys.exit(f"No kernel named {order['kernel']} is installed here.")
    except (OSError, RuntimeError) as error:
        sys.exit(f"The kernel {order['kernel']} could not be started: {error}")
    else:
        return 0
    return 1


def main() -> int:
    order = json.load(sys.stdin)
    # The kernel inherits standard output, and what it writes there is not a result.
    results = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    # A kernel then draws its plots in the notebook.
    os.environ.pop("MPLBACKEND", None)
    warnings.simplefilter("ignore")
    if order["argv"]:
        install(order["kernel"], order["argv"])
    notebook = nbformat.reads(order["notebook"], as_version=4)  # type: ignore[no-untyped-call]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    status = execute(notebook, order)
    saved = json.loads(nbformat.writes(notebook))["cells"]  # type: ignore[no-untyped-call]
    made = [
        {"index": index, "execution_count": cell["execution_count"], "outputs": cell["outputs"]}
        for index, cell in enumerate(saved)
        if cell["cell_type"] == "code"
    ]
    with results:
        json.dump(made, results)
    return status


sys.exit(main())
