-- retype by making the table again
BEGIN; CREATE TABLE @_new (id int PRIMARY KEY, a text, b text, c int); INSERT INTO @_new SELECT id, 'a' || a, b, length(c) FROM @;
  DROP TABLE @; ALTER TABLE @_new RENAME TO @; COMMIT;

-- a new key, by making the table again
BEGIN; CREATE TABLE @_new (id int, a int PRIMARY KEY, b text, c varchar(10)); INSERT INTO @_new SELECT * FROM @;
  DROP TABLE @; ALTER TABLE @_new RENAME TO @; COMMIT;

-- add a generated column
ALTER TABLE @ ADD twice int AS (a * 2);
