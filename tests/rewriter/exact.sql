-- no COUNT, SUM or AVG
SELECT max(amount), min(amount) FROM sales

-- no COUNT, SUM or AVG
SELECT channel FROM sales GROUP BY 1

-- function max
SELECT max(amount), sum(amount) FROM sales

-- function median
SELECT median(amount), count(*) FROM sales

-- COUNT with DISTINCT
SELECT count(DISTINCT customer_id) FROM sales

-- SUM with DISTINCT
SELECT sum(DISTINCT quantity) FROM sales

-- too few rows
SELECT sum(amount) FROM sales WHERE quantity > 100

-- too small
SELECT sum(amount) FROM sales WHERE day = '2025-03-01'

-- signed number
SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY -(-1) DESC

-- too small
SELECT sum(balance) FROM sales

-- too small
SELECT sum(CASE WHEN sale_id = 5 THEN 1e9 ELSE 1 END) FROM sales

-- too small
SELECT sum(CASE WHEN quantity > 100 THEN 1 END) FROM sales

-- no known bound
SELECT sum(amount / balance) FROM sales WHERE balance <> 0

-- a group that could exist
SELECT quantity, count(*) FROM sales WHERE quantity > 1 OR sale_id = 3 GROUP BY 1

-- too many
SELECT customer_id, count(*) FROM sales GROUP BY 1

-- not stored
SELECT count(*) FROM sales WHERE note < '8'

-- one row at most
SELECT count(*) FROM sales JOIN stores ON stores.region_id = sales.quantity

-- LEFT JOIN
SELECT count(*) FROM sales LEFT JOIN stores USING (store_id)

-- LIMIT
SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 2 DESC LIMIT 2

-- over a LIMIT
SELECT count(*) FROM (FROM sales LIMIT 10)

-- DISTINCT
SELECT count(*) FROM (SELECT DISTINCT channel FROM sales)

-- aggregate of aggregates
SELECT avg(n) FROM (SELECT count(*) AS n FROM sales GROUP BY customer_id)

-- HAVING
SELECT channel, count(*) FROM sales GROUP BY 1 HAVING count(*) > 150000

-- subquery
SELECT count(*) FROM sales WHERE amount > (SELECT avg(amount) FROM sales)

-- window
SELECT channel, sum(sum(amount)) OVER () FROM sales GROUP BY 1

-- ROLLUP
SELECT paid, count(*) FROM sales GROUP BY ROLLUP (paid)

-- UNION
SELECT count(*) FROM sales UNION ALL SELECT count(*) FROM stores

-- volatile
SELECT count(*) FROM sales WHERE random() < 2

-- TABLESAMPLE
SELECT count(*) FROM sales USING SAMPLE 100 ROWS

-- CAST of an aggregate
SELECT sum(amount)::TEXT FROM sales

-- no synopsis
SELECT count(*) FROM stores

-- function or a list
SELECT count(*) FROM range(10)

-- not a plain column
SELECT count(*) FROM sales WHERE rowid < 300000

-- no synopsis
WITH sales AS (FROM stores) SELECT count(*) FROM sales
