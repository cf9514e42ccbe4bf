-- A small shop with the faults of real data: no declared keys, NULL and unmatched foreign keys,
-- a rare group, and a column with a heavy tail. Hashes stand in for random numbers.
CREATE TEMP MACRO pick(i, salt, n) AS (hash(hash(i, salt)) % n)::INT;

CREATE TABLE regions AS
SELECT i::INT AS region_id, ['North', 'East', 'South', 'West'][i + 1] AS region FROM range(4) t(i);

CREATE TABLE stores AS
SELECT i::INT AS store_id, 'Store ' || i AS store, (i % 4)::INT AS region_id, 50 + i::INT AS area
FROM range(12) t(i);

CREATE TABLE customers AS
SELECT
    i::INT AS customer_id,
    ['private', 'business', 'public'][pick(i, 1, 3) + 1] AS segment,
    pick(i, 2, 4) AS region_id,
    18 + pick(i, 3, 60) AS age,
    md5(i::TEXT) AS remark
FROM range(120000) t(i);

CREATE TABLE sales AS
SELECT
    i AS sale_id,
    DATE '2025-01-01' + pick(i, 4, 730) AS day,
    day + to_seconds(pick(i, 5, 86400)) AS sold_at,
    CASE pick(i, 6, 20) WHEN 0 THEN NULL WHEN 1 THEN 99 ELSE pick(i, 7, 12) END AS store_id,
    pick(i, 8, 120000) AS customer_id,
    ['web', 'phone', 'shop', NULL][pick(i, 9, 4) + 1] AS channel,
    CASE WHEN i % 250000 = 7 THEN 'staff' ELSE 'normal' END AS kind,
    1 + pick(i, 10, 9) AS quantity,
    ((500 + pick(i, 11, 9500)) / 100)::DECIMAL(9, 2) AS amount,
    CASE WHEN pick(i, 12, 5) > 0 THEN pick(i, 13, 30) / 100 END AS discount,
    pick(i, 14, 2) = 0 AS paid,
    CASE WHEN i % 200000 = 11 THEN 5000000 ELSE pick(i, 15, 10) END AS refund,
    pick(i, 16, 2001) - 1000 AS balance,
    md5(i::TEXT) || md5((-i)::TEXT) AS note
FROM range(600000) t(i);

CREATE VIEW located AS
SELECT sales.*, amount * quantity AS total, region
FROM sales JOIN stores USING (store_id) JOIN regions USING (region_id);

CREATE VIEW by_channel (channel, n) AS SELECT channel, count(*) FROM located GROUP BY ALL;
