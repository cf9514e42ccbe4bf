"""A real server, through a plain HTTP client."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import httpx
import pytest

import aqua
from tests.support import contents, run, serving

TOTAL = "SELECT paid, sum(amount) AS total FROM sales WHERE quantity > ? GROUP BY 1 ORDER BY 1"


@pytest.fixture(scope="module")
def address(built_shop):
    with serving(built_shop) as address:
        yield address


def post(address, headers=None, **body):
    return httpx.post(f"{address}/v1/query", json=body, headers=headers)


def test_health(address):
    assert address.startswith("http://127.0.0.1:")
    assert httpx.get(f"{address}/health").status_code == 200


def test_an_estimate(address):
    body = post(address, sql=TOTAL, params=[2], confidence=0.99, min_gain=0).json()
    assert [(c["name"], c["type"]) for c in body["columns"]] == [
        ("paid", "BOOLEAN"),
        ("total", "DECIMAL(38,2)"),
    ]
    assert (body["exact"], body["confidence"], body["reason"]) == (False, 0.99, None)
    assert body["synopses"] == ["sales_sample"]
    assert body["elapsed_ms"] > 0
    for (_, total), (key, (low, high)) in zip(body["rows"], body["bounds"], strict=True):
        assert key is None
        assert Decimal(low) < Decimal(total) < Decimal(high)


def test_no_request_leaves_a_setting_behind(address):
    post(address, sql="SET aqua.error = 0")
    assert not post(address, sql=TOTAL, params=[2], min_gain=0).json()["exact"]


def test_requests_at_once_get_the_same_answers(address):
    def ask(least):
        return least, str(post(address, sql=TOTAL, params=[least], min_gain=0).json()["rows"])

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(ask, [1, 4, 6, 7] * 10))) == 4


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"sql": "SELEC"}', "syntax error"),
        (b'{"sql": "SELECT 1", "error": 2}', "error must be"),
        (b'{"sql": "SELECT 1", "eror": 0.1}', "no setting 'eror'"),
        (b'{"sql": 1}', "sql"),
        (b"{}", "sql"),
        (b'{"sql": "SELECT ?", "params": 1}', "params"),
        (b'{"sql": "SELECT ?", "params": ["x"], "param_encodings": ["date"]}', "param_encodings"),
        (b"SELECT 1", "JSON"),
        (b"[" * 100_000, "JSON"),
    ],
    ids=range(9),
)
def test_bad_requests(address, content, words):
    response = httpx.post(f"{address}/v1/query", content=content)
    assert response.status_code == 400
    assert response.json()["error"]["code"] == "ProgrammingError"
    assert words in response.json()["error"]["message"]


def test_other_failures_have_the_same_form(address):
    assert httpx.get(f"{address}/v1/query").json()["error"]["message"] == "Method Not Allowed"
    assert post(address, sql=" " * 2**24).status_code == 413


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM sales",
        "SELECT 1; DROP TABLE sales",
        "WITH d AS (DELETE FROM sales RETURNING 1) SELECT count(*) FROM d",
        "DROP SYNOPSES",
        "SET threads = 1",
        "CREATE TEMP TABLE sales (x INT)",
        "COPY stores TO '{folder}/out.csv'",
        "ATTACH '{folder}/other.duckdb'",
        "FROM read_text('{folder}/private.csv')",
        "FROM '{folder}/private.csv'",
        "SELECT size FROM \"Read_Blob\" /* é */ ('{database}')",
        "FROM query('SELECT 1')",
        "FROM enable_logging()",
    ],
)
def test_read_only_by_default(address, built_shop, tmp_path, sql):
    (tmp_path / "private.csv").write_text("a\n1\n")
    before = contents(tmp_path)
    response = post(address, sql=sql.format(folder=tmp_path, database=built_shop))
    assert 400 <= response.status_code < 500
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "sql",
    [
        "SHOW SYNOPSES",
        "SHOW TABLES",
        "DESCRIBE sales",
        "FROM information_schema.columns",
        "FROM range(3)",
        "PIVOT stores ON region_id USING sum(area)",
        "EXPLAIN ANALYZE SELECT count(*) FROM stores",
        "SELECT lower_bound(max(area)) FROM stores",
    ],
)
def test_reading_is_allowed(address, sql):
    assert post(address, sql=sql).json()["rows"]


def test_views_over_files_are_readable(tmp_path):
    with duckdb.connect(tmp_path / "w.duckdb") as plain:
        plain.execute(f"COPY (SELECT 7) TO '{tmp_path}/t.parquet'")
        plain.execute(f"CREATE VIEW v AS FROM read_parquet('{tmp_path}/t.parquet')")
    with serving(tmp_path / "w.duckdb") as address:
        assert post(address, sql="FROM v").json()["rows"] == [[7]]


@pytest.mark.parametrize("header", [{"Host": "site.invalid"}, {"Origin": "http://site.invalid"}])
def test_web_pages_are_kept_out(address, header):
    assert post(address, header, sql="SELECT 1").status_code == 403


def test_token():
    with serving(":memory:", "--token", "sesame") as address:
        assert post(address, sql="SELECT 1").status_code == 401
        with pytest.raises(aqua.OperationalError, match="token"):
            aqua.connect(address, token="wrong")
        with aqua.connect(address, token="sesame") as con:
            assert con.execute("SELECT 1").fetchall() == [(1,)]


def test_beyond_loopback_needs_a_token():
    done = run("serve", ":memory:", "--host", "0.0.0.0")
    assert done.returncode == 1
    assert "--token" in done.stderr


def test_writes_when_allowed(plain_copy):
    with serving(plain_copy, "--allow-writes") as address, aqua.connect(address, min_gain=0) as con:
        con.execute("CREATE SYNOPSIS s ON sales USING uniform WITH (rate = 0.05)")
        with pytest.raises(aqua.NotSupportedError, match="rolled back"):
            con.execute("BEGIN; DELETE FROM sales")
        assert not con.execute(TOTAL, [2]).answer.exact
        con.execute("BEGIN; DELETE FROM sales; COMMIT")
        assert con.execute(TOTAL, [2]).fetchall() == []
