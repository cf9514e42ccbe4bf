import shutil
from pathlib import Path

import duckdb
import pytest

import aqua
from aqua.warehouse.duckdb.logs import Log

SYNOPSES = """
    CREATE SYNOPSES ON orders BUDGET 60%;
    CREATE SYNOPSIS even ON orders USING uniform WITH (rate = 0.1);
    CREATE SYNOPSIS fair ON orders USING congressional(kind, day) WITH (rate = 0.2);
    CREATE SYNOPSIS whole ON orders USING join_key(user_id) WITH (rate = 0.1);
    CREATE SYNOPSIS users ON orders USING distinct(user_id) WITH (rate = 0.05);
    CREATE SYNOPSIS daily ON orders USING hll(user_id) BY (day, kind);
    CREATE SYNOPSIS busy ON orders USING count_min(user_id) WITH (heavy = 20, error = 0.001);
    CREATE SYNOPSIS weights ON orders USING count_min(shop_id);
    CREATE SYNOPSIS seen ON orders USING bloom(user_id);
    CREATE SYNOPSIS numbered ON tickets USING uniform WITH (rate = 0.4);
    CREATE SYNOPSIS keyed ON accounts USING outlier WITH (rate = 0.5)
"""


@pytest.fixture(scope="session")
def markets(tmp_path_factory):
    """The market without synopses, and with one of each kind. Do not change them."""
    folder = tmp_path_factory.mktemp("markets")
    with duckdb.connect(folder / "plain.duckdb") as connection:
        connection.execute(Path(__file__).with_name("market.sql").read_text())
    with aqua.connect(shutil.copy(folder / "plain.duckdb", folder / "market.duckdb")) as connection:
        connection.execute(SYNOPSES)
    return folder


@pytest.fixture
def market_file(markets, tmp_path):
    return Path(shutil.copy(markets / "market.duckdb", tmp_path))


@pytest.fixture
def market(market_file):
    with aqua.connect(market_file, min_gain=0, background=False) as connection:
        connection.execute("SHOW SYNOPSES")  # which verifies the copy
        yield connection


@pytest.fixture
def twin(markets, tmp_path):
    """The same tables in DuckDB alone."""
    with duckdb.connect(shutil.copy(markets / "plain.duckdb", tmp_path)) as connection:
        yield connection


@pytest.fixture
def scans(monkeypatch):
    """The tables that were read whole to see if they had changed."""
    found, version = [], Log.version
    monkeypatch.setattr(Log, "version", lambda log: found.append(log.source.name) or version(log))
    return found
