-- add a column in front
ALTER TABLE @ ADD z int DEFAULT 7 AFTER id;

-- move a column
before: CREATE TABLE @ (id int PRIMARY KEY, x int, y int);
ALTER TABLE @ MODIFY y int AFTER id;

-- add a column stamped with the time
ALTER TABLE @ ADD at datetime(6) NOT NULL DEFAULT current_timestamp(6);

-- add a required column without a default
ALTER TABLE @ ADD d int NOT NULL, ADD e varchar(10) NOT NULL;

-- add a default and then change it
ALTER TABLE @ ADD d int DEFAULT 7;
ALTER TABLE @ ALTER d SET DEFAULT 8;

-- add a generated column
ALTER TABLE @ ADD twice int AS (a * 2) STORED;

-- drop and add a column in one statement
ALTER TABLE @ DROP c, ADD c varchar(10);

-- swap the names of two columns in one statement
before: CREATE TABLE @ (id int PRIMARY KEY, x int, y int);
ALTER TABLE @ CHANGE x y int, CHANGE y x int;

-- rename and retype a column
ALTER TABLE @ CHANGE a amount decimal(12,2);

-- widen a varchar
ALTER TABLE @ MODIFY c varchar(20); INSERT INTO @ VALUES (-1, 1, NULL, 'twenty letters, just');

-- round a decimal
before: CREATE TABLE @ (id int PRIMARY KEY, price decimal(10,2));
SET SESSION sql_mode = ''; ALTER TABLE @ MODIFY price decimal(10,0); SET SESSION sql_mode = DEFAULT;
ALTER TABLE @ MODIFY price decimal(10,2);

-- widen the key
ALTER TABLE @ MODIFY id bigint; INSERT INTO @ VALUES (9007199254740993, 1, NULL, NULL);

-- change the character set
ALTER TABLE @ CONVERT TO CHARACTER SET latin1;

-- reorder an enum
before: CREATE TABLE @ (id int PRIMARY KEY, a int, mood enum('sad', 'ok') DEFAULT 'sad');
ALTER TABLE @ MODIFY mood enum('meh', 'ok', 'sad') DEFAULT 'meh';

-- a new key
ALTER TABLE @ DROP PRIMARY KEY, ADD PRIMARY KEY (a); INSERT INTO @ SELECT min(id), -1, 'same id', NULL FROM @;

-- a table gains a counted key
before: CREATE TABLE @ (n int, b text);
ALTER TABLE @ ADD id int AUTO_INCREMENT PRIMARY KEY;

-- truncate
TRUNCATE @; INSERT INTO @ VALUES (1, 1, 'after', NULL);

-- an online change through a shadow table
CREATE TABLE @_shadow LIKE @; ALTER TABLE @_shadow ADD d int DEFAULT 7;
REPLACE INTO @_shadow (id, a, b, c) SELECT * FROM @; RENAME TABLE @ TO @_old, @_shadow TO @;
DROP TABLE @_old;

-- a table made from a query
CREATE TABLE @_made (PRIMARY KEY (id)) SELECT id, a FROM @;

-- truncate and drop partitions
before: CREATE TABLE @ (id int PRIMARY KEY, a int) PARTITION BY RANGE (id)
  (PARTITION p1 VALUES LESS THAN (4), PARTITION p2 VALUES LESS THAN (8), PARTITION p3 VALUES LESS THAN MAXVALUE);
ALTER TABLE @ TRUNCATE PARTITION p2;
ALTER TABLE @ DROP PARTITION p1;

-- exchange a partition
before: CREATE TABLE @ (id int PRIMARY KEY, a int) PARTITION BY RANGE (id) (PARTITION p1 VALUES LESS THAN MAXVALUE);
before: CREATE TABLE @_other (id int PRIMARY KEY, a int);
ALTER TABLE @ EXCHANGE PARTITION p1 WITH TABLE @_other;
