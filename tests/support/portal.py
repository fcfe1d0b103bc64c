"""Open OnDemand's part in a Batch Connect job: rendering the app, and the script around its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from support.jupyter import HOST, START_SECONDS, free_port, keep_lab_offline
from support.replicas import OnDemand
from support.research import skip_loudly
from support.workbench import wait_until

APP = Path(__file__).parents[2] / "docs/ondemand"

# Templates see their values by name, except those in `template/`, which go through `context`.
RENDER = """
values = JSON.parse(STDIN.read)
context = Struct.new(*values.keys.map(&:to_sym)).new(*values.values)
print ERB.new(File.read(ARGV[0]), trim_mode: "-").result_with_hash(values.merge(context: context))
"""

# The order of the portal's `basic` template, and the helpers that it gives an app.
JOB = """
find_port() { echo "$TEST_PORT"; }
create_passwd() { tr -dc a-zA-Z0-9 < /dev/urandom 2> /dev/null | head -c "${TEST_LENGTH:-$1}"; }
wait_until_port_used() { sleep 0.1; (: < "/dev/tcp/${1/://}") 2> /dev/null; }
clean_up() { exit "$1"; }
host=$TEST_HOST
source before.sh
./script.sh &
SCRIPT_PID=$!
source after.sh
printf '{"host": "%s", "port": %s, "password": "%s"}' "$host" "$port" "$password" > partial
mv partial connection.json
wait "$SCRIPT_PID"
"""


def ruby(code, *arguments, given="", home=None):
    if shutil.which("ruby") is None:
        skip_loudly("the OnDemand app's templates need Ruby")
    command = ["ruby", "-rerb", "-rjson", "-ryaml", "-e", code, *arguments]
    env = {**os.environ, "HOME": str(home or Path.home()), "LANG": "C.UTF-8"}
    return subprocess.check_output(command, input=given, env=env, text=True)


def render(template, values, home=None):
    return ruby(RENDER, template, given=json.dumps(values), home=home)


def parse_yaml(text):
    return json.loads(ruby("print YAML.safe_load(STDIN.read).to_json", given=text))


class Job:
    """The app, launched with the form's `answers`, behind a replica of the portal."""

    def __init__(self, workbench, answers, env=None):
        self.port = free_port()
        self.portal = OnDemand(self.port)
        self.base_url = f"{self.portal.prefix}/"
        self.folder = shutil.copytree(APP / "template", workbench.home / "job")
        for template in self.folder.glob("*.erb"):
            text = render(template, {"portal": self.portal.origin, **answers}, workbench.home)
            template.rename(template.with_suffix("")).write_text(text)

        keep_lab_offline(workbench.home)
        with (workbench.home / ".jupyter/jupyter_config.py").open("a") as settings:
            settings.write("\nc.ServerApp.allow_root = True\n")
        node = {"PATH": "/usr/bin:/bin", "TMPDIR": str(workbench.root)}
        given = {"TEST_HOST": HOST, "TEST_PORT": str(self.port), **(env or {})}
        with (self.folder / "output.log").open("wb") as log:
            self.process = subprocess.Popen(
                ["bash", "-c", JOB],
                cwd=self.folder,
                env=workbench.env | node | given,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def log(self):
        return (self.folder / "output.log").read_text()

    def connection(self):
        """What the portal learns once the job is ready, or None if the job ends first."""
        file = self.folder / "connection.json"
        wait_until(lambda: file.exists() or self.process.poll() is not None, START_SECONDS)
        return json.loads(file.read_text()) if file.exists() else None

    def arguments(self):
        """The command lines of the job's script and of all that descends from it."""
        pids, found = [self.process.pid], []
        for pid in pids:
            with contextlib.suppress(OSError):
                found.append(Path(f"/proc/{pid}/cmdline").read_text())
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    pids += children.read_text().split()
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.portal.close()
        # pytest shows this when the test has failed.
        print(self.log)
