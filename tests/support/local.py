"""A project with stand-ins for the runtimes, the GPUs and Slurm, on a PATH of its own."""

import json
import os
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import model_files
from support.confined import system_python
from support.hub import Hub
from support.workbench import is_alive, wait_until

STAND_IN = Path(__file__).with_name("runtime_stand_in.py").read_text()
T4 = "Tesla T4, 15360, 7.5, 580.65"
L40S = "NVIDIA L40S, 46068, 8.9, 580.65"
V100 = "Tesla V100-SXM2-16GB, 16384, 7.0, 580.65"
# As a real Slurm printed them.
PARTITIONS = (
    "gpu*|gpu:nvidia_l40s:2|up|128000|16|2:00:00|idle",
    "closed|gpu:nvidia_l40s:2|down|128000|16|infinite|idle",
)
# It waits while there is a file `queue`, and gives the job no variable but its GPUs.
SRUN = """
printf '%s\\n' "$@" > "$HERE/srun.arguments"
env > "$HERE/srun.environment"; echo $$ > "$HERE/srun.pid"
while [ -e "$HERE/queue" ]; do sleep 0.05; done
[ ! -e "$HERE/refusal" ] || { cat "$HERE/refusal" >&2; exit 1; }
while [ "${1#--}" != "$1" ]; do shift; done
echo "A prolog greets you."
env -i CUDA_VISIBLE_DEVICES=1 "$@"
cat "$HERE/epilogue" >&2 2> /dev/null
"""


class Site:
    def __init__(self, workbench, model):
        self.workbench, self.model = workbench, model
        self.bin = workbench.root / "bin"
        self.bin.mkdir()
        # Whatever this machine really has of these is not found.
        self.program("nvidia-smi", "")
        self.program("sinfo", "")
        self.program("srun", "exit 1")
        workbench.env["PATH"] = f"{self.bin}{os.pathsep}{workbench.env['PATH']}"

    def program(self, name, script, interpreter="/bin/sh"):
        start = f"HERE={self.bin}\n" if interpreter == "/bin/sh" else ""
        (self.bin / name).write_text(f"#!{interpreter}\n{start}{script}\n")
        (self.bin / name).chmod(0o755)

    def runtime(self, name="llama-server", *, last_words=None, has_tools=True):
        self.program(name, STAND_IN, system_python())
        port = urlsplit(self.model.url).port
        plan = {"port": port, "last_words": last_words, "has_tools": has_tools}
        (self.bin / "plan.json").write_text(json.dumps(plan))

    def gpus(self, *rows):
        self.program("nvidia-smi", "cat <<END\n" + "\n".join(rows) + "\nEND")

    def slurm(self, *rows):
        self.program("sinfo", "cat <<END\n" + "\n".join(rows or PARTITIONS) + "\nEND")
        self.program("srun", SRUN)
        queued = '[ -e "$HERE/queue" ] && echo "7|PENDING|Priority" || echo "7|RUNNING|None"'
        self.program("squeue", queued)
        self.program("scancel", 'echo "$@" >> "$HERE/cancelled"')

    def files(self, name, files):
        folder = model_files.write(self.workbench.root / name, files)
        self.workbench.give_away()
        return folder

    def import_gguf(self, name="tiny", **options):
        folder = self.files("original", {f"{name}.gguf": model_files.gguf(**options)})
        return self.workbench.json("models", "import", folder / f"{name}.gguf")

    def import_safetensors(self, *arguments, **settings):
        folder = self.files("coder", model_files.transformers(*arguments, **settings))
        return self.workbench.json("models", "import", folder)

    @property
    def starts(self):
        file = self.bin / "starts.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def stored(self):
        return sorted(path.name for path in (self.workbench.state / "models").iterdir())

    def status(self):
        return self.workbench.json("runtime", "status")["runtime"]

    def wait_for_stage(self, stage):
        return wait_until(lambda: (status := self.status())["stage"] == stage and status)

    def assert_nothing_is_left(self):
        assert self.starts
        for start in self.starts:
            wait_until(
                lambda start=start: not any(map(is_alive, [*start["pids"], start["keeper"]]))
            )
            wait_until(lambda start=start: not Path(start["socket"]).parent.exists())


@pytest.fixture
def site(fresh, model):
    """A confirmed project with no model yet, no runtime, no GPU and no Slurm."""
    site = Site(fresh, model)
    fresh.give_away()
    fresh.run("setup", "--non-interactive", "--yes")
    return site


@pytest.fixture
def hub(fresh, nothing_leaves):
    with closing(Hub()) as hub:
        fresh.env["HF_ENDPOINT"] = hub.url
        yield hub
