-- no aggregate
SELECT max(amount), min(amount) FROM sales

-- no aggregate
SELECT channel FROM sales GROUP BY 1

-- MAX
SELECT max(amount), sum(amount) FROM sales

-- needs a distinct sample
SELECT count(DISTINCT balance) FROM sales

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

-- over a LIMIT
SELECT count(*) FROM (FROM sales LIMIT 10)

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

-- least or greatest
SELECT quantile_cont(amount, 1) FROM sales

-- type
SELECT median(day) FROM sales

-- RIGHT JOIN
SELECT count(*) FROM sales RIGHT JOIN stores USING (store_id)

-- UNION
SELECT count(*) FROM sales UNION SELECT count(*) FROM stores

-- too small
SELECT channel, rank() OVER (ORDER BY count(*)) FROM sales GROUP BY 1

-- MAX
SELECT max(n) FROM (SELECT count(*) AS n FROM sales GROUP BY channel)

-- not a number
SELECT day - lag(day) OVER (ORDER BY day), count(*) FROM sales GROUP BY day

-- too small
SELECT sum(quantity)::SMALLINT FROM sales WHERE sale_id < 9

-- no group has enough rows
SELECT sale_id, sum(amount) FROM sales GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3

-- too small
SELECT * FROM (SELECT quantity, count(*) FROM sales GROUP BY 1 ORDER BY 1 LIMIT 3) WHERE quantity > 1

-- may repeat
SELECT n, area FROM (SELECT quantity, count(*) AS n FROM sales GROUP BY 1) JOIN stores ON quantity = region_id

-- too many or too fine
SELECT year(sold_at + INTERVAL 1 SECOND), count(*) FROM sales GROUP BY 1

-- too many or too fine
SELECT year(sold_at), year(sold_at AT TIME ZONE 'Asia/Tokyo'), count(*) FROM sales GROUP BY ALL
