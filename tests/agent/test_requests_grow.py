"""Providers cache by exact prefix, so a request only ever adds to the one before it."""

import itertools
import re

import pytest

from support.data import declare
from support.jobs import GATED, job, wait_for_end
from support.model import editor, terminal
from support.providers import ChatCompletions, Messages, Responses
from support.providers.fixtures import connect, entries, only
from support.providers.script import Reply, Thought
from support.real import PEOPLE, data_run, release, rested, runs
from support.study import write
from support.turns import open_gate
from support.workbench import wait_until

pytestmark = only(ChatCompletions, Responses, Messages)

MARK = re.compile(rb',"cache_control":\{[^{}]*\}|"cache_control":\{[^{}]*\},')


def stem(request):
    """Its bytes, without the mark on its last block and the brackets that close it."""
    raw = request.raw
    if marks := list(MARK.finditer(raw)):
        raw = raw[: marks[-1].start()] + raw[marks[-1].end() :]
    return raw.rstrip(b"]}")


def breaks(provider):
    """What stood in a request, and what stands in the next, wherever one does not go on."""
    found = []
    for before, after in itertools.pairwise(map(stem, provider.requests)):
        if not after.startswith(before):
            pairs = enumerate(itertools.zip_longest(before, after))
            at = next(at for at, (old, new) in pairs if old != new)
            found.append([raw[max(at - 60, 0) : at + 60] for raw in (before, after)])
    return found


def turn(workbench, provider, *calls):
    """Each call is a step of its own, with reasoning."""
    provider.script(*(Reply(Thought("Next."), "One moment.", call) for call in calls))
    provider.script(Reply(Thought("That is all."), "Done."))
    view = workbench.ask()
    while view["pending"]:
        view = workbench.json("allow")
    assert (view["status"], view["answer"]) == ("idle", "Done.")


def assert_told(provider, news, since):
    """It is in a user's message that the request numbered `since` did not have."""
    assert breaks(provider) == []
    old, new = provider.requests[since].heard.said, provider.requests[-1].heard.said
    assert news in "\n".join(new[len(old) :])
    assert provider.refusals == []


def test_the_conversation_is_the_last_field(fresh, provider):
    turn(fresh, provider)
    assert list(provider.requests[0].body)[-1] in ("input", "messages")


def test_over_steps_a_rejection_turns_and_a_restart(fresh, provider):
    turn(fresh, provider, terminal("echo 1"), terminal("false"))
    provider.script(Reply(Thought(), terminal("echo 2")), Reply(Thought(), "Understood."))
    fresh.ask()
    fresh.run("stop")
    fresh.json("reject", "--reason", "Not now.")
    turn(fresh, provider, terminal("echo 3"))
    fresh.run("stop")
    turn(fresh, provider)
    assert (breaks(provider), len(provider.requests)) == ([], 8)


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_over_new_files(fresh, provider, restart):
    turn(fresh, provider, editor("create", "count.py", file_text="print(3)\n"))
    write(fresh, "wombats.R", "print(4)\n")
    if restart:
        fresh.run("stop")
    turn(fresh, provider)
    assert_told(provider, "wombats.R", since=1)
    turn(fresh, provider)
    assert (breaks(provider), provider.requests[-1].raw.count(b"wombats.R")) == ([], 1)


def test_over_a_newly_allowed_host(fresh, provider):
    turn(fresh, provider)
    fresh.run("sandbox", "allow", "--host", "packages.example.test")
    turn(fresh, provider)
    assert_told(provider, "packages.example.test", since=0)


def test_over_a_jobs_end(fresh, provider):
    turn(fresh, provider, job(f"{GATED}; echo $((6 * 7)) wombats"))
    provider.script(Reply(Thought(), "It has ended."))
    open_gate(fresh)
    wait_until(lambda: len(provider.requests) == 3)
    wait_for_end(fresh)
    turn(fresh, provider)
    assert_told(provider, "succeeded", since=1)
    assert b"42 wombats" in provider.requests[2].raw


def test_over_a_release(fresh, provider):
    declare(fresh)
    provider.script(Reply(Thought(), data_run(f"echo people = $(wc -l < {PEOPLE})")))
    provider.script(Reply(Thought(), "Counted."))
    fresh.ask()
    fresh.json("allow")
    [run] = runs(fresh)
    release(fresh, run, run["outputs"][0]["name"])
    assert rested(fresh)["answer"] == "Counted."
    turn(fresh, provider)
    assert_told(provider, "people = 138", since=0)


def test_only_condensing_starts_it_anew(fresh, provider):
    connect(fresh, provider, "--context-tokens", 8000)
    for number in range(3):
        turn(fresh, provider, *(terminal(f"seq {number}{n}000 {number}{n}500") for n in (1, 2, 3)))
    assert 0 < len(breaks(provider)) <= len(entries(fresh, "shortened")) < 6


def test_what_is_hidden_later_is_withheld_with_the_history(fresh, provider):
    write(fresh, "data/person.csv", "person_id,surname\n1,Quillfeather\n")
    turn(fresh, provider, terminal("cat data/person.csv"))
    assert b"Quillfeather" in provider.requests[-1].raw
    assert declare(fresh, files={})["withdrew"]
    provider.requests.clear()
    turn(fresh, provider)
    heard = provider.requests[0].heard
    assert (heard.calls, heard.results, heard.seals) == ([], [], [])
    fresh.run("stop")
    turn(fresh, provider)
    assert not any(b"Quillfeather" in request.raw for request in provider.requests)
    assert breaks(provider) == []
