import shutil
from pathlib import Path

import duckdb
import pytest
from hypothesis import settings

import aqua

pytest.register_assert_rewrite(
    "tests.support", "tests.engines.clients", "tests.tracker.audit", "tests.tracker.market"
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if an engine is not installed.")
    parser.addoption("--kills", type=int, default=10, help="How often the crash test kills Aqua.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process has each file's tests, in order, and one has all that need the servers."""
    for item in items:
        is_served = item.path.parent.name == "engines"
        item.add_marker(pytest.mark.xdist_group("engines" if is_served else item.path.stem))


@pytest.fixture(autouse=True)
def no_rewritten_query_fails(caplog):
    """Users get the exact answer when one does, which would hide the fault from a test."""
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "aqua"]


@pytest.fixture(scope="session")
def plain_shop(tmp_path_factory):
    """The shop with no synopses. Do not change it."""
    path = tmp_path_factory.mktemp("plain") / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(Path(__file__).with_name("shop.sql").read_text())
    return path


@pytest.fixture(scope="session")
def built_shop(plain_shop, tmp_path_factory):
    """The shop with default synopses. Do not change it."""
    path = Path(shutil.copy(plain_shop, tmp_path_factory.mktemp("built")))
    with aqua.connect(path) as connection:
        connection.execute("CREATE SYNOPSES")
    return path


@pytest.fixture
def shop(built_shop):
    with aqua.connect(built_shop, read_only=True, min_gain=0) as connection:
        yield connection


@pytest.fixture(scope="session")
def oracle(plain_shop):
    with duckdb.connect(plain_shop, read_only=True) as connection:
        yield connection


@pytest.fixture
def plain_copy(plain_shop, tmp_path):
    return Path(shutil.copy(plain_shop, tmp_path))


@pytest.fixture
def built_copy(built_shop, tmp_path):
    return Path(shutil.copy(built_shop, tmp_path))


@pytest.fixture
def memory():
    with aqua.connect(min_gain=0) as connection:
        yield connection
