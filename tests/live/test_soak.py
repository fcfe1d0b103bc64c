"""Many kills, and many full disks."""

import pytest

from support.island import island
from support.soak import FullDiskSoak, Soak


@pytest.fixture(params=["kills", "full disks"])
def tally(request, fresh, model):
    if request.param == "kills":
        fresh.setup(model.url)
        return Soak(fresh, model, seed=2).run(1200)
    with island(fresh, "300m") as disk:
        fresh.setup(model.url)
        return FullDiskSoak(fresh, model, 2, disk).run(600)


def test_no_acknowledged_event_is_lost_no_action_repeated_and_every_chain_verifies(tally):
    print(
        "",
        *(f"{kind}, {ending}: {count}" for (kind, ending), count in sorted(tally.items())),
        sep="\n",
    )
    assert len(tally) == 12
