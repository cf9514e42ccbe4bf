import duckdb
import pytest

import aqua
from tests.support import ROOT

EVENTS = (ROOT / "tests/events.sql").read_text()


@pytest.fixture(scope="session")
def truth():
    return duckdb.connect().execute(EVENTS)


@pytest.fixture(scope="module")
def events(request):
    """With the synopses that the test's module names."""
    with aqua.connect(min_gain=0) as connection:
        connection.execute(f"{EVENTS} {request.module.SYNOPSES}")
        yield connection
