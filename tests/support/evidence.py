"""Fixtures for the tests of the record."""

from contextlib import closing

import pytest

from support.model import call, say, terminal
from support.records import session_file
from support.signer import Signer


@pytest.fixture
def record(heartwood, model):
    """The file of a session in which one action was allowed. No service is running."""
    model.script(call(terminal("echo 17")), say("Seventeen people."))
    heartwood.ask("How many?")
    heartwood.run("allow")
    heartwood.run("stop")
    return session_file(heartwood.state)


@pytest.fixture
def signer():
    with closing(Signer()) as signer:
        yield signer


@pytest.fixture
def office(fresh, signer):
    """The signer, as the default of the user's registry."""
    return signer.enlist(fresh)
