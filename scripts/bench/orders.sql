-- The table that the benchmarks capture, and a procedure that fills it.
CREATE TABLE orders (
  id          bigint PRIMARY KEY,
  customer_id integer NOT NULL,
  status      text NOT NULL,
  total       numeric(12,2) NOT NULL,
  paid        boolean NOT NULL,
  note        text,
  attrs       jsonb,
  updated_at  timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON orders (updated_at, id);
CREATE PUBLICATION bench FOR TABLE orders;

CREATE PROCEDURE fill(transactions int, rows_each int) LANGUAGE plpgsql AS $$
BEGIN
  FOR done IN 0..transactions - 1 LOOP
    INSERT INTO orders (id, customer_id, status, total, paid, note, attrs)
    SELECT n,
           n % 9973,
           (ARRAY['new', 'paid', 'shipped'])[1 + n % 3],
           (n % 100000) / 100.0,
           n % 2 = 0,
           CASE WHEN n % 5 > 0 THEN 'note "' || md5(n::text) || '" é' END,
           jsonb_build_object('n', n % 7, 'tag', 'web')
    FROM generate_series(done::bigint * rows_each + 1, (done + 1)::bigint * rows_each) n;
    COMMIT;
  END LOOP;
END $$;
