SELECT k, count(*) FROM t GROUP BY k ORDER BY sum(x) - sum(y) DESC LIMIT 1

SELECT k, count(*) FROM t GROUP BY k ORDER BY sum(y) DESC NULLS FIRST LIMIT 1

SELECT k, count(*) FROM t GROUP BY k QUALIFY row_number() OVER (ORDER BY sum(y)) = 1

SELECT k, count(*) FROM t GROUP BY k HAVING sum(x) - sum(y) IS NULL

SELECT k, count(*) FROM t GROUP BY k HAVING coalesce(sum(x) - sum(y), 0) < 1000

SELECT k, count(*) FROM t GROUP BY k QUALIFY avg(sum(y)) OVER () > 960000

SELECT k, count(*) FROM t GROUP BY k QUALIFY row_number() OVER (ORDER BY k) * 0.1 <= 0.3

SELECT k, rank() OVER (ORDER BY sum(y)) FROM t GROUP BY k

SELECT count(*) + sum(y) FROM t WHERE k = 0

SELECT sum(x) FROM t WHERE k IN (SELECT k FROM t GROUP BY k ORDER BY sum(y) LIMIT 1)

SELECT sum(x) FROM t WHERE EXISTS (SELECT 1 FROM (SELECT count(*) FROM dim WHERE dim.k = t.k))

SELECT sum(x) FROM t, (SELECT 30 AS w, count(*) FROM dim WHERE k > 9) m WHERE x > m.w OR k = 0

SELECT 'a', sum(x) FROM t UNION ALL SELECT 'b', 0 FROM (SELECT count(*) FROM dim)

SELECT round(median(k + 0.5)) FROM t

SELECT k, round(count(*) OVER () / 2), sum(x) FROM t GROUP BY k

SELECT a, b, sum(x) FROM (SELECT k a, k b, j, x FROM t) GROUP BY GROUPING SETS ((a), (b, j))

SELECT p, k % 2, sum(x) FROM (SELECT k % 2 AS p, k, x FROM t) GROUP BY ROLLUP (p, k)

SELECT k, nullif(sum(x), lag(sum(x)) OVER (ORDER BY k)) FROM t GROUP BY k

SELECT big, sum(x), lag(big) OVER (ORDER BY big) FROM t GROUP BY big

SELECT quantile_disc(big, 0.5) FROM t

SELECT sum(x) FROM t WHERE d IN (SELECT d FROM t GROUP BY d ORDER BY sum(x) DESC LIMIT 2)

SELECT q.k, sum(x) FROM t JOIN (SELECT k FROM t GROUP BY k) q ON t.k = q.k GROUP BY ROLLUP (t.k, q.k)

SELECT avg(s) FROM (SELECT sum(x) AS s FROM t GROUP BY k) WHERE EXISTS (FROM dim WHERE k * 300000 > s)

SELECT sum(x) FROM t JOIN (SELECT code FROM codes GROUP BY code) ON k = code

SELECT k, median(y), median(x) FROM t GROUP BY ROLLUP (k)

SELECT k, median(x) FROM t WHERE x < 0 GROUP BY k

SELECT v::TEXT, count(*) FROM (SELECT k AS v FROM t UNION ALL SELECT j + 0.0::DOUBLE FROM t) GROUP BY 1

SELECT v, sum(x) FROM (SELECT k AS v, x FROM t UNION ALL SELECT 99, x FROM t WHERE big = 0) GROUP BY 1

SELECT v, count(*) FROM (SELECT k::TEXT AS v FROM t UNION ALL SELECT code FROM codes) GROUP BY 1

SELECT count(*) FROM dim LEFT JOIN (SELECT k FROM t UNION ALL SELECT 7) USING (k)

SELECT count(*) FROM (SELECT k, x FROM t UNION ALL SELECT j, y FROM t) u
WHERE EXISTS (FROM dim WHERE dim.k = u.k)

SELECT avg(n) FROM (SELECT k, count(*) AS n FROM (SELECT k FROM t UNION ALL SELECT j FROM t) GROUP BY k)

SELECT count(x), sum(x) FROM (SELECT x FROM t UNION ALL SELECT NULL FROM t)

SELECT count(*) FROM t WHERE k IN (SELECT * FROM (SELECT k FROM dim UNION ALL SELECT 9))

SELECT k, count(*) FROM t JOIN (SELECT k FROM dim UNION ALL SELECT 1) USING (k) GROUP BY 1

SELECT nullif(k, 2) AS a, ['b', 'É', 'Z'][j + 1] AS b, count(*) FROM t GROUP BY ALL ORDER BY b DESC, a NULLS FIRST LIMIT 7

SELECT nullif(k, 2) AS a, count(*) FROM t GROUP BY ALL ORDER BY a DESC LIMIT 4

SELECT ['b', 'a', 'Z'][j + 1] COLLATE nocase AS b, count(*) FROM t GROUP BY ALL ORDER BY b LIMIT 2

SELECT k, count(*) FROM ((SELECT k FROM t UNION ALL SELECT j::DECIMAL(4, 1) FROM t) UNION ALL SELECT 'z') GROUP BY k
