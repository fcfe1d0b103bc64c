"""No small count can be worked out of a suppressed copy, by a solver that is not Heartwood's."""

import pytest

from support.count_tables import Cell, Inventor, Share, Table
from support.data import declare, on_real_data, reviewed
from support.recovery import Reading
from support.study import write


def released_copies(workbench, tables):
    declare(workbench)
    for name, table in tables.items():
        write(workbench, f"tables/{name}", table.text())
    run = on_real_data(workbench, "cp tables/* $HEARTWOOD_OUTPUT")
    outputs = reviewed(workbench, run["id"])
    assert outputs.keys() == tables.keys()
    copies = {name: each["suppressed"] for name, each in outputs.items() if each["suppressed"]}
    digests = [word for copy in copies.values() for word in ("--sha256", copy["sha256"])]
    workbench.run("data", "release", run["id"], *digests, "--reason", "test")
    return {name: (workbench.project / "released" / name).read_text() for name in copies}


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_keep_their_small_counts_and_hide_little_else(heartwood, seed):
    tables = Inventor(seed).tables()
    copies = released_copies(heartwood, tables)
    readings = {name: Reading.of(tables[name], copy) for name, copy in copies.items()}

    def compared(names):
        return "\n".join(f"{name}\n{tables[name].text()}\n{copies.get(name)}" for name in names)

    leaking = [name for name, reading in readings.items() if reading.recovered()]
    assert leaking == [], compared(leaking)

    unsafe = [name for name, table in tables.items() if table.small()]
    refused = [name for name in unsafe if name not in copies]
    assert len(unsafe) > 100
    assert len(refused) <= len(unsafe) / 20, compared(refused)

    hidden = {name: len(readings[name].hidden) for name in unsafe if name in copies}
    needed = {name: readings[name].needed() for name in hidden}
    wasteful = [name for name in hidden if hidden[name] > 2 * needed[name] + 2]
    assert wasteful == [], compared(wasteful)
    assert sum(hidden.values()) <= 1.5 * sum(needed.values())


def sites(*counts):
    everyone = frozenset(range(len(counts)))
    lines = [*zip("ABCD", (frozenset([n]) for n in everyone), strict=True), ("Total", everyone)]
    rows = [[name, Cell(each), Cell(share=Share(each, everyone, 100, 1))] for name, each in lines]
    return Table(list(counts), [["site", "n", "pct"], *rows])


def copy_of(table, *hidden):
    """Hides every cell that reads as one of these."""
    lines = [[table.written(cell) for cell in row] for row in table.rows]
    return "\n".join(",".join("suppressed" if x in hidden else x for x in line) for line in lines)


@pytest.mark.parametrize(
    ("hidden", "recovered"),
    [
        pytest.param(["4", "0.4"], [4, 16], id="shown, and by the total"),
        pytest.param(["4", "0.4", "16", "1.6"], [4, 16], id="by a small remainder"),
        pytest.param(["4", "0.4", "16", "380", "38.0"], [16], id="by its own share"),
        pytest.param(["4", "0.4", "16", "1.6", "380"], [4, 16], id="by another's share"),
        pytest.param(["4", "0.4", "16", "1.6", "1000"], [4, 16], id="by the total's shares"),
        pytest.param(["4", "0.4", "16", "1.6", "380", "38.0"], [], id="not at all"),
    ],
)
def test_the_solver_recovers_what_is_badly_suppressed(hidden, recovered):
    table = sites(600, 380, 16, 4)
    assert Reading.of(table, copy_of(table, *hidden)).recovered() == recovered


def test_the_solver_notices_a_hidden_label_and_needless_hiding():
    table = sites(600, 300, 96, 4)
    with pytest.raises(AssertionError, match="the label D"):
        Reading.of(table, copy_of(table, "D", "4"))
    assert Reading.of(table, copy_of(table, "600", "300", "96", "4")).needed() == 2
