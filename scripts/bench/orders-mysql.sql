-- The table of orders.sql for MySQL and MariaDB, and a procedure that fills it: CALL fill(transactions, rows_each).
CREATE TABLE orders (
  id          bigint PRIMARY KEY,
  customer_id integer NOT NULL,
  status      text NOT NULL,
  total       decimal(12,2) NOT NULL,
  paid        boolean NOT NULL,
  note        text,
  attrs       json,
  updated_at  timestamp(6) NOT NULL DEFAULT current_timestamp(6),
  INDEX (updated_at, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE PROCEDURE fill(transactions int, rows_each int)
BEGIN
  DECLARE t bigint DEFAULT 0;
  SET SESSION /*!80000 cte_max_recursion_depth */ /*M! max_recursive_iterations */ = 4294967295;
  WHILE t < transactions DO
    START TRANSACTION;
    INSERT INTO orders (id, customer_id, status, total, paid, note, attrs)
    WITH RECURSIVE series (g) AS (
      SELECT CAST(t * rows_each + 1 AS UNSIGNED) UNION ALL SELECT g + 1 FROM series WHERE g < (t + 1) * rows_each)
    SELECT g, g % 9973, ELT(1 + g % 3, 'new', 'paid', 'shipped'), (g % 100000) / 100.0, g % 2 = 0,
           CASE WHEN g % 5 > 0 THEN CONCAT('note "', LEFT(SHA2(g, 256), 32), '" é') END,
           JSON_OBJECT('n', g % 7, 'tag', 'web')
    FROM series;
    COMMIT;
    SET t = t + 1;
  END WHILE;
END
