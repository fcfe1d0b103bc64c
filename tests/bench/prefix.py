"""How much of each request repeats the start of the one before, which a provider can cache."""

import itertools
import os
from contextlib import closing
from pathlib import Path

from bench.report import row
from support.model import editor, terminal
from support.providers import ChatCompletions, Messages, Responses
from support.providers.script import Reply, Thought
from support.research import CACHE
from support.workbench import ENGINE_VARIABLE, KEY_VARIABLE, Workbench

TURNS = 10


def measure(_workbench, _model):
    openhands = installed_openhands()
    for engine in ("native", "openhands") if openhands else ("native",):
        for kind in (ChatCompletions, Responses, Messages):
            with closing(kind()) as provider, closing(Workbench()) as workbench:
                workbench.env[KEY_VARIABLE] = provider.key
                workbench.setup(provider.url, "--api", provider.api, model_id=provider.model)
                if engine == "openhands":
                    workbench.borrow_engine(openhands)
                workbench.run("engine", "use", engine)
                work(workbench, provider)
                assert provider.faults + provider.refusals == []
            bodies = [request.raw for request in provider.requests]
            repeated = sum(itertools.starmap(shared_bytes, itertools.pairwise(bodies)))
            total = sum(map(len, bodies))
            name = f"{engine}, {provider.api}: bytes that repeat"
            row(name, [100 * repeated / total], "%", 95, is_least=True)
            row(f"  in all, over {len(bodies)} requests", [total / 1000], "kB")
    if not openhands:
        print("NOT MEASURED: OpenHands is not installed. `make test-live` installs it.", flush=True)


def shared_bytes(before, after):
    differing = (at for at, (a, b) in enumerate(zip(before, after, strict=False)) if a != b)
    return next(differing, min(len(before), len(after)))


def installed_openhands():
    """The one that is named, or else the one that the live tests installed."""
    if named := os.environ.get(ENGINE_VARIABLE):
        return Path(named)
    if (CACHE / "openhands/.complete").exists():
        return next(CACHE.glob("openhands/heartwood/engines/openhands-*"))
    return None


def work(workbench, provider):
    """Each turn has five steps and leaves two new files. The service restarts half-way."""
    for turn in range(TURNS):
        script, table = f"step_{turn}.py", f"table_{turn}.csv"
        code = f"for age in range(40, 60):\n    print(age, age * {turn + 7} % 97, sep=',')\n"
        calls = [
            editor("create", script, file_text=code),
            terminal(f"python3 {script} > {table}"),
            editor("view", table),
            terminal(f"wc -l {table}"),
        ]
        provider.script(*(Reply(Thought("This is the next thing to do."), it) for it in calls))
        provider.script(Reply(Thought("That is all."), f"The counts by age are in {table}."))
        if turn == TURNS // 2:
            workbench.run("stop")
        view = workbench.ask(f"Count the people of site {turn} by age, and save the table.")
        while view["pending"]:
            view = workbench.json("allow")
        assert table in view["answer"], view
