import pytest

from support.data import declare
from support.study import BOTH_TIERS, settle


@pytest.fixture
def guarded(fresh, model):
    """A project as it is by default, with the dataset `cohort`."""
    fresh.setup(model.url, data="guarded")
    declare(fresh)
    return fresh


@pytest.fixture(params=BOTH_TIERS)
def everywhere(request, fresh, model):
    declare(settle(fresh, model, request.param, data="guarded"))
    return fresh
