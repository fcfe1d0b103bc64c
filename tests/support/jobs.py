"""Taking a session through a long job, and a Slurm that is three scripts."""

from support.model import call, say
from support.workbench import wait_until

# A command that goes on until the test calls `open_gate`.
GATED = "echo begun; touch gate.reached; until [ -e gate.open ]; do sleep 0.02; done; echo through"

# It keeps the job's script for the test to run, and lists the job while there is a file `listed`.
SBATCH = """
echo submitted >> "$HERE/submissions"
printf '%s\\n' "$@" > "$HERE/sbatch.arguments"; env > "$HERE/sbatch.environment"
[ ! -e "$HERE/refusal" ] || { cat "$HERE/refusal" >&2; exit 1; }
for script; do :; done; printf '%s' "$script" > "$HERE/script"
echo '4711|PENDING|Priority' > "$HERE/listed"
while [ -e "$HERE/slow" ]; do sleep 0.02; done
echo '4711;cluster'
"""


def job(command, **arguments):
    return "job", {"command": command, **arguments}


def start(workbench, model, command, **arguments):
    """Has a job proposed and allowed, and returns its name. The turn is over by then."""
    model.script(call(job(command, **arguments)), say("It has started."))
    workbench.ask("Run the long analysis.")
    assert workbench.json("allow")["status"] == "idle"
    return jobs(workbench)[0]["name"]


def jobs(workbench):
    return workbench.json("jobs")["jobs"]


def wait_for_end(workbench, seconds=30):
    """Returns the latest job, once it has ended and its session rests."""
    ended = wait_until(lambda: (latest := jobs(workbench)[0])["ended_at"] and latest, seconds)
    wait_until(lambda: workbench.json("status")["status"] != "running")
    return ended


def endings(workbench):
    return [each for each in workbench.json("replay")["transcript"] if each["kind"] == "job-ended"]


def stand_in_slurm(site):
    site.program("sbatch", SBATCH)
    site.program("squeue", 'echo asked >> "$HERE/polls"; cat "$HERE/listed" 2> /dev/null; exit 0')
    site.program("scancel", 'echo "$@" >> "$HERE/cancelled"; rm -f "$HERE/listed"')
