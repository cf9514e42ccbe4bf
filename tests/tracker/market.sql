-- Orders with no key and many identical rows, a chain of two dimensions, and tables with keys.
CREATE MACRO pick(i, salt, n) AS (hash(hash(i, salt)) % n)::INT;

CREATE TABLE cities AS SELECT i::INT AS city_id, 'Land ' || i % 3 AS country FROM range(8) t(i);

CREATE TABLE shops AS
SELECT i::INT AS shop_id, (i % 8)::INT AS city_id, 10 + i::INT AS area FROM range(40) t(i);

CREATE MACRO made(first, n) AS TABLE
SELECT
    DATE '2026-01-01' + pick(j, 1, 60) AS day,
    day + to_seconds(pick(j, 2, 86400)) AS placed_at,
    pick(j, 3, 40) AS shop_id,
    CASE pick(j, 4, 20) WHEN 0 THEN NULL WHEN 1 THEN 7 ELSE pick(j, 5, 9000) END AS user_id,
    CASE WHEN pick(j, 6, 500) = 0 THEN 'gift' ELSE ['web', 'shop'][pick(j, 7, 2) + 1] END AS kind,
    (10 + pick(j, 8, 9000) / 100)::DECIMAL(12, 2) AS amount,
    pick(j, 9, 5) / 2 AS weight
FROM (SELECT CASE WHEN i % 10 = 0 THEN i % 700 ELSE i END AS j FROM range(first, first + n) t(i));

CREATE TABLE orders AS FROM made(0, 125000);

CREATE TABLE accounts (account_id INT PRIMARY KEY, tier TEXT, balance INT);
INSERT INTO accounts SELECT i, ['a', 'b'][i % 2 + 1], 50 + pick(i, 1, 100) FROM range(6000) t(i);

CREATE TABLE tickets AS SELECT i::INT AS ticket_id, 1 + pick(i, 1, 9) AS seats FROM range(5000) t(i);

CREATE TABLE staged AS SELECT 5990 + i::INT AS account_id, 'c' AS tier, 70 AS balance FROM range(300) t(i);
