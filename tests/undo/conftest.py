import pytest

from support.study import BOTH_TIERS, places, settle
from support.undo import Study


@pytest.fixture
def study(heartwood, model):
    return Study(heartwood, model)


@pytest.fixture(params=BOTH_TIERS)
def tiered(request, fresh, model):
    return Study(settle(fresh, model, request.param), model)


@pytest.fixture(params=[*BOTH_TIERS, *places("no-listener")])
def anywhere(request, fresh, model):
    """Also where there is no supervisor, and the project is scanned."""
    return Study(settle(fresh, model, request.param), model)
