-- Events by users of very unlike activity, on products of Zipf popularity.
CREATE TEMP MACRO share(i, salt) AS (hash(hash(i, salt)) % 1000000007) / 1000000007;

CREATE TABLE places AS
SELECT i::INT AS place_id, ['EU', 'US'][i % 2 + 1] AS region FROM range(6) t(i);

CREATE TABLE events AS
SELECT
    2 * (i * 7919 % 400009) AS event_id,
    DATE '2026-01-01' + floor(90 * share(i, 1))::INT AS day,
    floor(6 * share(i, 2))::INT AS place_id,
    CASE WHEN i % 50 = 0 THEN NULL WHEN i % 4 = 1 THEN 7 ELSE floor(60000 * share(i, 3))::INT END
        AS user_id,
    CASE WHEN i % 1000 > 0 THEN floor(pow(50000, share(i, 4)))::INT END AS product_id,
    (1 + 99 * share(i, 5))::DECIMAL(9, 2) AS amount
FROM range(400000) t(i);

CREATE TABLE products AS SELECT i::INT AS product_id, 'Product ' || i AS product FROM range(50000) t(i);

CREATE VIEW located AS SELECT * FROM events JOIN places USING (place_id);
