import signal
from contextlib import closing

import pytest

from support.network import Proxy
from support.routes import ListedModel
from support.workbench import Workbench

pytest_plugins = [
    "support.browser",
    "support.evidence",
    "support.local",
    "support.providers.fixtures",
    "support.skills",
]

# A shell's background job ignores interrupts, and would pass that on to what the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def model():
    with closing(ListedModel()) as model:
        yield model
    assert model.faults == []


@pytest.fixture
def fresh(request):
    """An empty folder that is not a project yet. Mark a test `unprivileged` to leave root."""
    workbench = Workbench(unprivileged=bool(request.node.get_closest_marker("unprivileged")))
    yield workbench
    workbench.close()


@pytest.fixture(params=["namespaces", "supervised"])
def tier(request, fresh):
    """Name it before any fixture that starts the service."""
    fresh.env["HEARTWOOD_SANDBOX"] = request.param
    if fresh.run("sandbox", "check", status=None).status:
        pytest.skip(f"this host has no {request.param} tier")


@pytest.fixture
def heartwood(fresh, model):
    """A confirmed project, connected to the scripted model."""
    fresh.setup(model.url)
    return fresh


@pytest.fixture
def nothing_leaves(fresh):
    """A request to any address but loopback stops at a proxy, and fails the test."""
    with closing(Proxy()) as proxy:
        fresh.env |= proxy.env
        yield
    assert proxy.targets == []
