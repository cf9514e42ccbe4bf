SELECT sum(l_extendedprice * l_discount) AS revenue
FROM lineitem
WHERE l_shipdate >= :date AND l_shipdate < :date + INTERVAL 1 YEAR
    AND l_discount BETWEEN :discount - 0.01 AND :discount + 0.01
    AND l_quantity < :quantity
