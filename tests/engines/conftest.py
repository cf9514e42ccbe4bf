from contextlib import closing

import pytest

from tests.engines import clients, data, servers

ENGINES = ["duckdb", "postgres", "spark"]


def started(request, server):
    try:
        with server() as found:
            yield found
    except servers.NotInstalledError as error:
        (pytest.fail if request.config.getoption("--no-skips") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def postgres_server(request):
    yield from started(request, servers.postgres)


@pytest.fixture(scope="session")
def spark_server(request):
    yield from started(request, servers.spark)


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, tmp_path_factory):
    """An empty warehouse on each engine in turn, for the tests of one file."""
    if request.param == "postgres":
        client = clients.Postgres(request.getfixturevalue("postgres_server"))
    elif request.param == "spark":
        client = clients.Spark(*request.getfixturevalue("spark_server"))
    else:
        client = clients.DuckDB(tmp_path_factory.mktemp("duckdb"))
    with closing(client):
        yield client


@pytest.fixture
def postgres(postgres_server):
    with closing(clients.Postgres(postgres_server)) as client:
        yield client


@pytest.fixture
def sampled(postgres, tmp_path):
    """A connection to PostgreSQL, whose sales have a sample."""
    postgres.load(tmp_path, stores=data.stores(), sales=data.sales(20_000))
    with postgres.aqua(error=0.15) as connection:
        connection.execute(data.SAMPLE)
        yield connection


@pytest.fixture
def spark(spark_server):
    with closing(clients.Spark(*spark_server)) as client:
        yield client
