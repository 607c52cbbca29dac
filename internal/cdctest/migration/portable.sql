-- add a column (copies nothing)
ALTER TABLE @ ADD d int;

-- add a column with a default (copies nothing)
ALTER TABLE @ ADD d int DEFAULT 7;

-- add a required text (copies nothing)
ALTER TABLE @ ADD d varchar(20) NOT NULL DEFAULT 'it''s {"é",}';

-- rename a column (copies nothing)
ALTER TABLE @ RENAME COLUMN a TO amount;

-- rename the key (copies nothing)
ALTER TABLE @ RENAME COLUMN id TO code;

-- rename a table (copies nothing)
ALTER TABLE @ RENAME TO @_renamed;

-- drop a column (copies nothing)
ALTER TABLE @ DROP COLUMN b;

-- add an index (copies nothing)
CREATE INDEX @_index ON @ (a);

-- drop a column and add its name again
ALTER TABLE @ DROP COLUMN c;
ALTER TABLE @ ADD c varchar(10);

-- add a column and drop it again
ALTER TABLE @ ADD d int DEFAULT 7;
ALTER TABLE @ DROP COLUMN d;

-- add a column and rename it
ALTER TABLE @ ADD d int DEFAULT 7;
ALTER TABLE @ RENAME COLUMN d TO e;

-- rename a column there and back
ALTER TABLE @ RENAME COLUMN a TO z;
ALTER TABLE @ RENAME COLUMN z TO a;

-- rename a column and give its name to a new one
ALTER TABLE @ RENAME COLUMN a TO a_old;
ALTER TABLE @ ADD a int;

-- swap the names of two columns
before: CREATE TABLE @ (id int PRIMARY KEY, x int, y int);
ALTER TABLE @ RENAME COLUMN x TO z; ALTER TABLE @ RENAME COLUMN y TO x; ALTER TABLE @ RENAME COLUMN z TO y;

-- swap the names of two columns there and back
before: CREATE TABLE @ (id int PRIMARY KEY, x int, y int);
ALTER TABLE @ RENAME COLUMN x TO z; ALTER TABLE @ RENAME COLUMN y TO x; ALTER TABLE @ RENAME COLUMN z TO y;
ALTER TABLE @ RENAME COLUMN x TO z; ALTER TABLE @ RENAME COLUMN y TO x; ALTER TABLE @ RENAME COLUMN z TO y;

-- expand and contract
ALTER TABLE @ ADD c_new bigint;
UPDATE @ SET c_new = a * 2;
ALTER TABLE @ DROP COLUMN c;
ALTER TABLE @ RENAME COLUMN c_new TO c;

-- rename a table there and back
ALTER TABLE @ RENAME TO @_away;
ALTER TABLE @_away RENAME TO @;

-- swap the names of two tables
before: STANDARD; CREATE TABLE @_other (id int PRIMARY KEY, price decimal(10,2));
ALTER TABLE @ RENAME TO @_spare; ALTER TABLE @_other RENAME TO @; ALTER TABLE @_spare RENAME TO @_other;

-- archive a table and start a new one
ALTER TABLE @ RENAME TO @_2025; STANDARD;

-- swap in a new table and keep the old
CREATE TABLE @_new (id bigint PRIMARY KEY, total decimal(12,2), c varchar(20));
INSERT INTO @_new SELECT id, a * 0.25, c FROM @ WHERE id NOT IN (SELECT id FROM @_new);
ALTER TABLE @ RENAME TO @_old; ALTER TABLE @_new RENAME TO @;

-- swap in a new table and drop the old
CREATE TABLE @_new (id bigint PRIMARY KEY, a int, b text); INSERT INTO @_new SELECT id, a + 1, b FROM @ WHERE id > 3;
DROP TABLE @; ALTER TABLE @_new RENAME TO @;

-- make a table again, empty
DROP TABLE @; STANDARD;

-- make a table again, with another key
DROP TABLE @; CREATE TABLE @ (code varchar(20) PRIMARY KEY, id int); INSERT INTO @ VALUES ('x', 1);

-- drop a table and make it again later
before: STANDARD; CREATE TABLE @_other (id int PRIMARY KEY, a int);
DROP TABLE @;
STANDARD; INSERT INTO @ VALUES (2, 2, 'again', NULL);

-- a new table, filled and empty
CREATE TABLE @_filled (id int PRIMARY KEY, c varchar(10)); INSERT INTO @_filled SELECT id, c FROM @;
  CREATE TABLE @_empty (id int PRIMARY KEY, a int);

-- a short-lived table
CREATE TABLE @_scratch (id int PRIMARY KEY, a int);
DROP TABLE @_scratch;
