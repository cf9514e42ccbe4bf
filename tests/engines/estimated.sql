SELECT count(*), sum(amount), avg(amount), sum(quantity), avg(quantity), avg(discount) FROM sales WHERE paid

SELECT channel, kind, count(*) AS n, sum(amount * quantity) FROM sales GROUP BY 1, 2 ORDER BY 1 DESC, 2

SELECT sum(refund) FROM sales

SELECT region, sum(amount) FROM sales JOIN stores USING (store_id) GROUP BY region ORDER BY region

SELECT region, count(*) FROM sales s LEFT JOIN stores t ON s.store_id = t.store_id GROUP BY 1

SELECT segment, avg(amount) FROM sales, customers
WHERE sales.customer_id = customers.customer_id AND day >= DATE '2025-03-01' + INTERVAL '1' MONTH GROUP BY 1

SELECT segment, count(*) FROM customers c
WHERE EXISTS (SELECT 1 FROM sales s WHERE s.customer_id = c.customer_id AND quantity > 3) GROUP BY 1

SELECT date_trunc('quarter', sold_at), sum(amount) FROM sales GROUP BY 1 ORDER BY 1

SELECT extract(quarter FROM day) AS q, count(*) FILTER (WHERE paid) FROM sales GROUP BY 1 ORDER BY q

-- A quotient is whole on some engines, and a cast rounds on some.
SELECT sum(quantity) / (2 * count(*)), sum(quantity / 2), CAST(0.55 * avg(quantity) AS INT), round(avg(amount), 1) FROM sales

SELECT stddev_samp(amount), var_pop(quantity), corr(amount, amount + quantity) FROM sales

SELECT channel, percentile_cont(0.25) WITHIN GROUP (ORDER BY amount) FROM sales GROUP BY 1

SELECT channel, paid, grouping(channel), count(*) FROM sales GROUP BY ROLLUP (channel, paid)

SELECT channel, 100.0 * sum(amount) / sum(sum(amount)) OVER () FROM sales GROUP BY channel

SELECT kind, sum(amount) FROM sales GROUP BY kind HAVING count(*) > 1000

SELECT avg(n) FROM (SELECT customer_id, count(*) AS n FROM sales GROUP BY 1) AS each_one

WITH both_ways AS (SELECT amount FROM sales WHERE paid UNION ALL SELECT amount FROM sales WHERE quantity > 4)
SELECT sum(amount) FROM both_ways

SELECT 'paid' AS part, count(*) FROM sales WHERE paid UNION ALL SELECT 'web', count(*) FROM sales WHERE channel = 'web' ORDER BY 1 DESC

SELECT region, sum(total) FROM located GROUP BY 1

SELECT product_id, sum(quantity) FROM sales GROUP BY 1 ORDER BY 2 DESC NULLS FIRST LIMIT 2

-- A join that repeats rows.
SELECT sum(amount) FROM sales JOIN stores ON stores.area % 10 = sales.quantity

SELECT count(*) FROM sales WHERE upper(channel) LIKE 'W%' OR substring(kind, 1, 1) || 'x' IN ('sx') OR discount IS NULL

SELECT channel, count(DISTINCT customer_id), sum(amount) FROM sales WHERE quantity > 2 GROUP BY 1

SELECT kind, count(DISTINCT product_id) FROM sales WHERE kind = 'normal' GROUP BY 1

SELECT product_id, count(*) FROM sales GROUP BY 1 ORDER BY 2 DESC LIMIT 3

SELECT count(*) FROM sales WHERE product_id IN (2, 4000)

SELECT sale_id, amount FROM sales WHERE product_id = 33
