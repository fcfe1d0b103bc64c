import pytest

from support.model import ScriptedModel
from support.workbench import Workbench

pytest_plugins = ["support.browser", "support.providers.fixtures"]


@pytest.fixture
def model():
    model = ScriptedModel()
    yield model
    model.close()
    assert model.faults == []


@pytest.fixture
def fresh(request):
    """An empty folder that is not a project yet. Mark a test `unprivileged` to leave root."""
    workbench = Workbench(unprivileged=bool(request.node.get_closest_marker("unprivileged")))
    yield workbench
    workbench.close()


@pytest.fixture
def heartwood(fresh, model):
    """A confirmed project, connected to the scripted model."""
    fresh.setup(model.url)
    return fresh
