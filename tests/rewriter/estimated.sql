SELECT count(*), sum(amount), avg(amount) FROM sales WHERE paid

SELECT count(discount), sum(discount), avg(discount), mean(quantity), sum(quantity) FROM sales

SELECT sum(1), count(1), count(), count_if(paid), sum(paid::INT) FROM sales WHERE quantity > 1

SELECT sum(amount) FILTER (WHERE paid), count(*) FILTER (quantity > 3) FROM sales

SELECT 100.0 * sum(CASE WHEN paid THEN amount ELSE 0 END) / sum(amount) AS share FROM sales

SELECT sum(amount) / count(*), sum(amount) - sum(quantity), -sum(amount) + 1 FROM sales

SELECT sum(amount) * avg(quantity) FROM sales

SELECT round(avg(amount), 1), sum(amount)::BIGINT, coalesce(sum(quantity), 0) FROM sales

SELECT sum(amount) / nullif(sum(quantity), 0), sqrt(sum(amount)), abs(sum(-amount)) FROM sales

SELECT sum(amount * (1 - coalesce(discount, 0))), avg(amount / quantity) FROM sales

SELECT sum(least(refund, 9)), avg(hour(sold_at)), avg(day - DATE '2020-01-01') FROM sales

-- One group has three rows.
SELECT kind, count(*) FROM sales GROUP BY kind

-- Three rows hold most of this column's sum.
SELECT sum(refund), avg(refund) FROM sales

SELECT main.sales.channel, count(shop.main.sales.amount) FROM shop.main.sales GROUP BY 1

SELECT channel, sum(amount) FROM sales GROUP BY channel ORDER BY channel

SELECT channel, paid, count(*) FROM sales GROUP BY ALL ORDER BY ALL

SELECT upper(channel) AS c, avg(amount) FROM sales GROUP BY c ORDER BY 1 DESC NULLS FIRST

SELECT sum(amount) FROM sales GROUP BY paid ORDER BY paid

SELECT year(day), count(*) FROM sales GROUP BY 1

SELECT date_trunc('quarter', sold_at) AS quarter, count(*) FROM sales GROUP BY 1

SELECT strftime(sold_at, '%Y'), sum(quantity) FROM sales GROUP BY 1

SELECT year(sold_at), count(*) FROM sales WHERE sold_at >= '2026-01-01' GROUP BY 1

SELECT CASE WHEN quantity < 5 THEN 'few' ELSE 'many' END, count(*) FROM sales GROUP BY 1

SELECT quantity, sum(amount) * quantity FROM sales WHERE quantity IN (1, 2) GROUP BY quantity

SELECT kind, count(*) FROM sales WHERE kind <> 'staff' GROUP BY kind

SELECT channel, count(*) FROM sales GROUP BY channel HAVING channel LIKE '%e%'

SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 2 DESC LIMIT 10001

SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 1 LIMIT 2 OFFSET 1

SELECT count(*) FROM sales WHERE day < DATE '2025-01-01' + INTERVAL '14 mon'

SELECT date_add(date_trunc('year', day)::DATE, 3), count(*) FROM sales GROUP BY 1

SELECT count(*) FROM sales WHERE day < current_date + 36500 AND sold_at < now() + INTERVAL 99 YEAR

SELECT count(*) FROM sales WHERE channel <> 'it''s; -- not a comment'

-- Unmatched and NULL keys drop out of an inner join.
SELECT count(*) FROM sales JOIN stores USING (store_id)

SELECT region, sum(amount)
FROM sales s, stores t, regions r
WHERE s.store_id = t.store_id AND r.region_id = t.region_id
GROUP BY region

-- One table by two paths.
SELECT count(*)
FROM sales
JOIN stores USING (store_id) JOIN customers USING (customer_id)
JOIN regions home ON home.region_id = customers.region_id
JOIN regions away ON away.region_id = stores.region_id
WHERE home.region = 'North' AND away.region <> 'North'

SELECT segment, avg(age), sum(amount / area)
FROM customers JOIN sales USING (customer_id) JOIN stores ON stores.store_id = sales.store_id
GROUP BY 1

-- A column that is not stored is joined back for.
SELECT sum(amount) FROM sales JOIN customers USING (customer_id) WHERE remark < '8'

-- A join that no synopsis holds.
SELECT region, count(*) FROM sales JOIN regions ON quantity = region_id WHERE region_id > 0 GROUP BY 1

SELECT y, sum(v) FROM (SELECT year(day) AS y, amount * quantity AS v FROM sales) GROUP BY y

SELECT count(*) FROM (SELECT * FROM (SELECT * FROM sales WHERE paid) a WHERE quantity > 2) b

WITH paid AS (FROM sales WHERE paid) SELECT sum(paid.amount) FROM paid

SELECT c AS name, n / 2 FROM (SELECT channel, count(*) FROM sales GROUP BY 1) t(c, n) WHERE c > 'p'

/* a tool's comment */ select "S"."Channel", SUM("S".AMOUNT) from "shop"."main"."Sales" "S" group by 1;

SELECT /* sqlglot.anonymous */ sum(amount /* sqlglot.anonymous */) /* sqlglot.anonymous */ FROM sales

SELECT median(amount), quantile_cont(amount, 0.9), quantile_disc(sale_id, 0.25) FROM sales

SELECT channel, percentile_cont(0.75) WITHIN GROUP (ORDER BY amount), median(amount) FILTER (paid)
FROM sales GROUP BY 1

SELECT paid, stddev(amount), var_pop(amount), variance(discount), stddev_pop(balance)
FROM sales GROUP BY 1

SELECT stddev(sale_id + 1000000000000) FROM sales

SELECT corr(amount * quantity, amount), covar_samp(amount * quantity, quantity),
       regr_slope(amount + discount, amount) FROM sales

SELECT CASE WHEN sum(quantity) = 0 THEN NULL ELSE sum(amount) / sum(quantity) END,
       greatest(count(*), 5), pow(avg(amount), 2), log10(sum(amount)) FROM sales

SELECT count(*), count(store), count(stores.store_id) FROM sales LEFT JOIN stores USING (store_id)

SELECT region, sum(amount)
FROM sales LEFT JOIN stores USING (store_id) LEFT JOIN regions USING (region_id) GROUP BY 1

SELECT segment, sum(amount) FROM sales LEFT JOIN customers USING (customer_id) GROUP BY 1

SELECT count(*) FROM sales LEFT JOIN stores USING (store_id) WHERE stores.store_id IS NULL

SELECT count(*), count(area) FROM sales LEFT JOIN stores t ON t.store_id = sales.store_id AND area > 55

SELECT count(*), count(area) FROM sales LEFT JOIN (FROM stores WHERE area > 55) USING (store_id)

SELECT count(*) FROM sales s LEFT JOIN stores t USING (store_id) WHERE s.store_id = t.store_id

-- A join that fans out.
SELECT count(*), sum(area), avg(amount) FROM sales JOIN stores ON stores.region_id = sales.quantity

SELECT channel, count(*) FROM sales LEFT JOIN stores ON stores.region_id = sales.quantity GROUP BY 1

SELECT count(*) FROM sales WHERE amount > (SELECT avg(amount) FROM sales)

SELECT sum(amount) / (SELECT max(area) FROM stores) FROM sales

SELECT store_id, count(*) FROM sales WHERE store_id IN (SELECT store_id FROM stores WHERE area > 58)
GROUP BY 1

SELECT count(*) FROM sales s WHERE NOT EXISTS (FROM stores WHERE store_id = s.store_id)

SELECT channel, sum(amount) FROM sales GROUP BY 1 HAVING count(1) > 0

SELECT quantity, avg(amount) FROM sales GROUP BY 1 HAVING sum(quantity) > 300000 AND NOT quantity = 9

SELECT quantity FROM sales GROUP BY 1 HAVING sum(quantity) BETWEEN 100000 AND 170000

SELECT sum(amount) FROM sales HAVING count(*) > 0

SELECT quantity, sum(amount * quantity) AS s FROM sales GROUP BY 1 ORDER BY s DESC LIMIT 3

SELECT quantity, paid, count(*) FROM sales GROUP BY 1, 2 ORDER BY paid, sum(quantity) LIMIT 3 OFFSET 1

SELECT paid, channel, count(*), grouping(channel) FROM sales GROUP BY ROLLUP (paid, channel)

SELECT coalesce(channel, 'all'), kind, sum(amount) FROM sales GROUP BY CUBE (channel, kind)

SELECT paid, channel, avg(amount) FROM sales GROUP BY GROUPING SETS ((paid), (channel), ()) ORDER BY 1, 2

SELECT channel, 100.0 * sum(amount) / sum(sum(amount)) OVER () FROM sales GROUP BY 1

SELECT paid, year(day), sum(count(*)) OVER w, avg(avg(amount)) OVER (PARTITION BY paid)
FROM sales GROUP BY 1, 2 WINDOW w AS (PARTITION BY paid ORDER BY year(day))

SELECT quantity, sum(quantity) / lag(sum(quantity)) OVER (ORDER BY quantity),
       avg(count(*)) OVER (ORDER BY quantity DESC ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING),
       first_value(count(*)) OVER (ORDER BY quantity), count(*) OVER ()
FROM sales GROUP BY 1

SELECT * FROM (
    SELECT quantity, sum(quantity) AS s, row_number() OVER (ORDER BY s DESC) AS place
    FROM sales WHERE quantity IN (1, 2, 4, 8) GROUP BY 1
) WHERE place <= 2

SELECT avg(total), count(*) FROM (SELECT day, sum(amount) AS total FROM sales GROUP BY day)

SELECT paid, sum(n) FROM (SELECT paid, channel, count(*) AS n FROM sales GROUP BY ALL) GROUP BY 1

SELECT 'paid' AS what, count(*) AS n FROM sales WHERE paid
UNION ALL SELECT channel, sum(amount) FROM sales GROUP BY 1
UNION ALL SELECT 'stores', count(*) FROM stores
ORDER BY what NULLS FIRST LIMIT 5

SELECT n FROM (SELECT count(*) AS n FROM sales WHERE paid UNION ALL SELECT sum(quantity) FROM sales)

SELECT year(day), quantity, sum(amount) FROM sales
JOIN (SELECT quantity AS q, sum(quantity) AS m FROM sales GROUP BY 1 ORDER BY m DESC LIMIT 2) ON quantity = q
GROUP BY 1, 2

WITH everything AS (SELECT sum(amount) AS total FROM sales)
SELECT paid, sum(amount / 2) FROM sales, everything WHERE amount < total GROUP BY 1

SELECT region, sum(total) FROM located GROUP BY 1

SELECT * FROM by_channel WHERE channel <> 'web'

SELECT date_trunc('year', sold_at::TIMESTAMP), CASE WHEN sold_at < '2026-01-01' THEN 'old' END, count(*)
FROM sales GROUP BY ALL

SELECT date_trunc('year', sold_at + INTERVAL '45 days') - INTERVAL 45 DAY, avg(amount) FROM sales GROUP BY 1

SELECT time_bucket(INTERVAL '6 months', sold_at), count(*) FROM sales GROUP BY 1

SELECT floor(epoch(sold_at) / 31536000), date_diff('year', DATE '2020-01-01', sold_at), avg(age)
FROM sales JOIN customers USING (customer_id) GROUP BY ALL

SELECT dayname(sold_at AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'), count(*) FROM sales GROUP BY 1

WITH p AS (SELECT DATE '2025-06-01' AS since)
SELECT count(*) FROM sales, p
WHERE day >= since AND channel IN (SELECT unnest(['web', 'shop'])) AND amount > (SELECT 6)

SELECT * FROM (SELECT channel, count(*) AS n FROM sales GROUP BY 1 LIMIT 10001)
WHERE channel <> 'web' ORDER BY channel LIMIT 5::INT OFFSET CAST(1 AS BIGINT)

SELECT sum(amount) FROM (SELECT * EXCLUDE (note) FROM sales) LIMIT ALL

WITH v AS (SELECT paid, sum(amount) AS s FROM sales GROUP BY 1)
SELECT paid, s / (SELECT sum(s) FROM v) FROM v

SELECT odd, count(*) FROM sales
LEFT JOIN (SELECT store_id, coalesce(area, 0) % 2 AS odd FROM stores) USING (store_id) GROUP BY 1

SELECT store, n FROM (SELECT store_id, avg(amount) AS n FROM sales GROUP BY 1)
LEFT JOIN stores USING (store_id) ORDER BY store, store_id

SELECT channel, median(amount * quantity) FROM sales GROUP BY ROLLUP (channel) ORDER BY 1 DESC

SELECT sum(x), avg(x), count(*) FROM (
    SELECT amount AS x FROM sales WHERE paid UNION ALL SELECT quantity FROM sales WHERE NOT paid
)

SELECT source, count(*), avg(x) FROM (
    SELECT 'sales' AS source, quantity AS x FROM sales UNION ALL SELECT 'customers', age FROM customers
) WHERE source <> 'customers' GROUP BY 1

WITH everything AS (
    SELECT store_id, day, amount FROM sales
    UNION ALL SELECT store_id, DATE '2025-06-01', 1000 * area FROM stores
    UNION ALL SELECT 1, DATE '2026-06-01', 5
)
SELECT year(day), sum(amount) FROM everything LEFT JOIN stores USING (store_id)
WHERE area IS DISTINCT FROM 52 GROUP BY 1 ORDER BY 1

SELECT region_id, count(*), avg(n) FROM (
    SELECT * FROM (SELECT region_id, area AS n FROM located JOIN stores USING (store_id) UNION ALL SELECT region_id, area FROM stores)
    UNION ALL SELECT region_id, 55 FROM regions
) GROUP BY ROLLUP (region_id)

SELECT count(DISTINCT customer_id), count(DISTINCT sale_id) FROM sales WHERE paid
