"""A thousand kills."""

from support.soak import Soak


def test_no_acknowledged_event_is_lost_no_action_repeated_and_every_chain_verifies(
    heartwood, model
):
    tally = Soak(heartwood, model, seed=2).run(kills=1000)
    print(
        "",
        *(f"{kind}, {ending}: {count}" for (kind, ending), count in sorted(tally.items())),
        sep="\n",
    )
    assert len(tally) == 10
