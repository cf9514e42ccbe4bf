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
