import pytest

from support.bigquery import BigQuery
from support.databases import Source, canaries
from support.postgres import Postgres


@pytest.fixture(scope="session")
def _postgres():
    with Postgres() as server:
        server.load_eunomia()
        server.sql(canaries("cdm"))
        yield server


@pytest.fixture
def postgres(_postgres):
    """One server serves every test, so a test that changes it makes a schema of its own."""
    return Source(_postgres, "postgresql", _postgres.url())


@pytest.fixture
def bigquery():
    """With the canaries alone, and in another location than the default."""
    with BigQuery(location="europe-west2") as server:
        server.sql(canaries("omop"))
        yield Source(server, "bigquery", server.url)


@pytest.fixture(params=["postgres", "bigquery"])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def eunomia(source):
    if not source.is_postgres:
        source.server.load_eunomia()
    return source


@pytest.fixture
def study(fresh, model):
    """A project as it is by default."""
    fresh.setup(model.url, data="guarded")
    return fresh
