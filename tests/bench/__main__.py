import sys
from contextlib import closing

from bench import audit, checks, data, database, files, gateway, loop, prefix, real, sandbox, undo
from bench.report import machine
from support.model import ScriptedModel
from support.workbench import Workbench

print(f"Medians on {machine()}\n")
for benchmark in [loop, prefix, sandbox, undo, gateway, audit, data, real, database, checks, files]:
    if sys.argv[1:] and benchmark.__name__.removeprefix("bench.") not in sys.argv:
        continue
    with closing(ScriptedModel()) as model, closing(Workbench()) as workbench:
        workbench.setup(model.url, data="open" if benchmark is files else None)
        benchmark.measure(workbench, model)
        assert model.faults == []
