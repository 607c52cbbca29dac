-- add defaults of many types (copies nothing)
ALTER TABLE @ ADD at timestamptz NOT NULL DEFAULT now(), ADD ok boolean DEFAULT false, ADD price numeric(10,2) DEFAULT 9.90,
  ADD raw bytea DEFAULT '\x00ff', ADD tags text[] DEFAULT '{a,"b c"}', ADD doc jsonb DEFAULT '{"k": [1]}',
  ADD blank text DEFAULT '', ADD word text DEFAULT 'NULL', ADD path text DEFAULT 'a\b', ADD ratio float8 DEFAULT 0.1;

-- add a default and then change it (copies nothing)
ALTER TABLE @ ADD d int NOT NULL DEFAULT 7; ALTER TABLE @ ALTER d SET DEFAULT 8;

-- add a default for the old rows alone (copies nothing)
ALTER TABLE @ ADD d int NOT NULL DEFAULT 7; ALTER TABLE @ ALTER d DROP DEFAULT;

-- add a default for the new rows alone (copies nothing)
ALTER TABLE @ ADD d int; ALTER TABLE @ ALTER d SET DEFAULT 7;

-- add a column whose domain has a default
CREATE DOMAIN @_level AS int DEFAULT 3; ALTER TABLE @ ADD d @_level;

-- add a volatile default
ALTER TABLE @ ADD token uuid NOT NULL DEFAULT gen_random_uuid();

-- add a serial column
ALTER TABLE @ ADD n bigserial;

-- add a default and then rewrite
ALTER TABLE @ ADD d int DEFAULT 7;
VACUUM FULL @;

-- add a default to a table without a key
before: CREATE TABLE @ (n int, b text); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES (0, 'twin'), (0, 'twin');
ALTER TABLE @ ADD c int DEFAULT 7;

-- drop a column of a table without a key
before: CREATE TABLE @ (n int, b text, c int); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES (0, 'twin', 1), (0, 'twin', 2);
ALTER TABLE @ DROP c;
DELETE FROM @ WHERE ctid = (SELECT min(ctid) FROM @);

-- rewrite a table without a key
before: CREATE TABLE @ (n int, a int); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES (0, 1), (0, 1);
ALTER TABLE @ ALTER a TYPE int USING a * 2;

-- drop and add a column in one statement
ALTER TABLE @ DROP c, ADD c varchar(10);

-- change a column's letter case (copies nothing)
ALTER TABLE @ RENAME a TO "A";

-- widen a varchar (copies nothing)
ALTER TABLE @ ALTER c TYPE varchar(20); INSERT INTO @ VALUES (-1, 1, NULL, 'twenty letters, just');

-- varchar to text (copies nothing)
ALTER TABLE @ ALTER c TYPE text; INSERT INTO @ VALUES (-1, 1, NULL, repeat('long', 100));

-- widen a numeric (copies nothing)
before: CREATE TABLE @ (id int PRIMARY KEY, price numeric(10,2));
ALTER TABLE @ ALTER price TYPE numeric(24,2); INSERT INTO @ VALUES (-1, 1234567890123456789012.34);

-- widen a varchar and narrow it again
ALTER TABLE @ ALTER c TYPE varchar(20); INSERT INTO @ VALUES (-1, 1, NULL, 'twenty letters, just');
ALTER TABLE @ ALTER c TYPE varchar(10) USING left(c, 10);

-- round a numeric
before: CREATE TABLE @ (id int PRIMARY KEY, price numeric(10,2));
ALTER TABLE @ ALTER price TYPE numeric(10,1);

-- widen the key
ALTER TABLE @ ALTER id TYPE bigint; INSERT INTO @ VALUES (9007199254740993, 1, NULL, NULL);

-- retype to the same type
ALTER TABLE @ ALTER a TYPE int USING a * 100;

-- renumber the key
ALTER TABLE @ ALTER id TYPE int USING -id;

-- the key becomes text
ALTER TABLE @ ALTER id TYPE varchar(20) USING 'k' || id;

-- text to a number
ALTER TABLE @ ALTER c TYPE int USING length(c);

-- a number to a boolean and then to text
ALTER TABLE @ ALTER a TYPE boolean USING a > 500;
ALTER TABLE @ ALTER a TYPE text USING a::text;

-- a time gains its zone without a rewrite
before: CREATE TABLE @ (id int PRIMARY KEY, at timestamp);
ALTER TABLE @ ALTER at TYPE timestamptz;

-- a retyping that keeps the bytes and changes the text
before: CREATE TABLE @ (id int PRIMARY KEY, a int, n int); INSERT INTO @ VALUES (0, 0, -1);
ALTER TABLE @ ALTER n TYPE oid;

-- allow nulls (copies nothing)
before: CREATE TABLE @ (id int PRIMARY KEY, a int NOT NULL);
ALTER TABLE @ ALTER a DROP NOT NULL; INSERT INTO @ VALUES (-1, NULL);

-- fill the nulls and forbid them (copies nothing)
UPDATE @ SET b = 'none' WHERE b IS NULL; INSERT INTO @ VALUES (-1, NULL, 'x', 'x'); UPDATE @ SET a = 0 WHERE a IS NULL;
  ALTER TABLE @ ALTER a SET NOT NULL;

-- constraints, comments and statistics (copies nothing)
ALTER TABLE @ ADD CHECK (a > 0), ADD UNIQUE (c), ALTER b SET STORAGE EXTERNAL, SET (fillfactor = 70);
  COMMENT ON TABLE @ IS 'x'; GRANT SELECT ON @ TO PUBLIC; ANALYZE @; REINDEX TABLE @;

-- a migration that is rolled back (copies nothing)
BEGIN; ALTER TABLE @ ALTER a TYPE bigint USING 0; ALTER TABLE @ RENAME TO @_never; ROLLBACK;

-- writes and changes of shape in one transaction
INSERT INTO @ VALUES (-1, 1, 'before', NULL); ALTER TABLE @ ADD d int DEFAULT 7; INSERT INTO @ VALUES (-2, 2, 'between', NULL, 8);
  ALTER TABLE @ RENAME a TO e; UPDATE @ SET e = 0 WHERE id = -1; ALTER TABLE @ DROP b;

-- a generated column becomes a plain one
before: CREATE TABLE @ (id int PRIMARY KEY, a int, twice int GENERATED ALWAYS AS (a * 2) STORED);
ALTER TABLE @ ALTER twice DROP EXPRESSION;

-- cluster
CLUSTER @ USING @_pkey;

-- write while unlogged (all tables)
ALTER TABLE @ SET UNLOGGED;
UPDATE @ SET a = 0 WHERE id < 5; DELETE FROM @ WHERE id = 6;
ALTER TABLE @ SET LOGGED;

-- truncate (copies nothing)
TRUNCATE @; INSERT INTO @ VALUES (1, 1, 'after', NULL);

-- truncate, fill and rewrite
TRUNCATE @; INSERT INTO @ VALUES (1, 1, 'after', NULL), (2, 2, 'after', NULL), (3, 3, 'after', NULL);
ALTER TABLE @ ALTER a TYPE int USING a * 100;

-- truncate, fill and rewrite in one transaction
TRUNCATE @; INSERT INTO @ VALUES (1, 1, 'after', NULL), (2, 2, 'after', NULL); ALTER TABLE @ ALTER a TYPE int USING a * 100;

-- truncate, and write while unlogged (all tables)
TRUNCATE @;
ALTER TABLE @ SET UNLOGGED; INSERT INTO @ VALUES (1, 1, 'unlogged', NULL); ALTER TABLE @ SET LOGGED;

-- a new key in one statement
ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (a); INSERT INTO @ SELECT min(id), -1, 'same id', NULL FROM @;

-- a wider key
ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (a, id); INSERT INTO @ SELECT min(id), -1, 'same id', 'other' FROM @;

-- a new key, step by step
ALTER TABLE @ ADD token uuid NOT NULL DEFAULT gen_random_uuid();
CREATE UNIQUE INDEX CONCURRENTLY @_token ON @ (token);
ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY USING INDEX @_token;
ALTER TABLE @ DROP id;

-- a wider key column takes the old one's name
ALTER TABLE @ ADD id_new bigint;
UPDATE @ SET id_new = id; ALTER TABLE @ DROP id, ADD PRIMARY KEY (id_new); ALTER TABLE @ RENAME id_new TO id;

-- the key is dropped and comes back
ALTER TABLE @ DROP CONSTRAINT @_pkey;
INSERT INTO @ VALUES (-1, 1, 'keyless', NULL);
ALTER TABLE @ ADD PRIMARY KEY (id);

-- the key is dropped for good
ALTER TABLE @ REPLICA IDENTITY FULL, DROP CONSTRAINT @_pkey; INSERT INTO @ SELECT * FROM @ ORDER BY id LIMIT 2;

-- a table gains a key after its duplicates go
before: CREATE TABLE @ (id int, b text); ALTER TABLE @ REPLICA IDENTITY FULL;
INSERT INTO @ VALUES (0, 'keep'), (0, 'duplicate');
DELETE FROM @ WHERE ctid = (SELECT max(ctid) FROM @ WHERE id = 0);
ALTER TABLE @ ADD PRIMARY KEY (id);

-- the replica identity changes
before: CREATE TABLE @ (id int PRIMARY KEY, a int NOT NULL, b text); CREATE UNIQUE INDEX @_a ON @ (a);
ALTER TABLE @ REPLICA IDENTITY USING INDEX @_a; UPDATE @ SET id = -id WHERE id < 4;
ALTER TABLE @ REPLICA IDENTITY FULL; UPDATE @ SET a = -a WHERE id < 6;
ALTER TABLE @ REPLICA IDENTITY DEFAULT;

-- a table made from a query
CREATE TABLE @_made AS SELECT id, a FROM @;
ALTER TABLE @_made ADD PRIMARY KEY (id);

-- move a table to another schema (copies nothing)
CREATE SCHEMA @_schema; ALTER TABLE @ SET SCHEMA @_schema;

-- rename a schema (copies nothing)
before: CREATE SCHEMA @_one; CREATE TABLE @_one.@ (id int PRIMARY KEY, a int);
ALTER SCHEMA @_one RENAME TO @_two;

-- add an enum label (copies nothing)
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
ALTER TYPE @_mood ADD VALUE 'meh' BEFORE 'ok';
INSERT INTO @ VALUES (-1, 1, 'meh');

-- rename an enum label
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
ALTER TYPE @_mood RENAME VALUE 'sad' TO 'blue';

-- rename an enum label there and back
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
ALTER TYPE @_mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE @_mood RENAME VALUE 'blue' TO 'sad';

-- add an enum label, use it and rename it
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
ALTER TYPE @_mood ADD VALUE 'hapy';
INSERT INTO @ VALUES (-1, 1, 'hapy');
ALTER TYPE @_mood RENAME VALUE 'hapy' TO 'happy';

-- swap the labels of an enum inside an array and a domain
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE DOMAIN @_feeling AS @_mood;
before: CREATE TABLE @ (id int PRIMARY KEY, a int, moods @_mood[] DEFAULT '{sad,sad,ok}');
before: CREATE TABLE @_domain (id int PRIMARY KEY, a int, feeling @_feeling DEFAULT 'sad');
ALTER TYPE @_mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE @_mood RENAME VALUE 'ok' TO 'sad'; ALTER TYPE @_mood RENAME VALUE 'x' TO 'ok';

-- replace an enum, to drop a label
before: CREATE TYPE @_mood AS ENUM ('sad', 'gone', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
CREATE TYPE @_new AS ENUM ('ok', 'sad'); ALTER TABLE @ ALTER mood DROP DEFAULT, ALTER mood TYPE @_new USING mood::text::@_new;
  ALTER TYPE @_mood RENAME TO @_old; ALTER TYPE @_new RENAME TO @_mood; DROP TYPE @_old;

-- a composite type gains a field
before: CREATE TYPE @_pair AS (x int, y int); CREATE TABLE @ (id int PRIMARY KEY, a int, pair @_pair DEFAULT '(1,2)');
ALTER TYPE @_pair ADD ATTRIBUTE z int;

-- a new, empty partition (copies nothing)
before: PARTITIONED
CREATE TABLE @_0 PARTITION OF @ FOR VALUES FROM (-9) TO (0);

-- a new partition that is then filled
before: PARTITIONED
CREATE TABLE @_0 PARTITION OF @ FOR VALUES FROM (-9) TO (0); INSERT INTO @ VALUES (-1, 1);

-- a partition comes, is filled and goes
before: PARTITIONED
CREATE TABLE @_0 PARTITION OF @ FOR VALUES FROM (-9) TO (0); INSERT INTO @ VALUES (-1, 1), (-2, 2), (-3, 3), (-4, 4);
DROP TABLE @_0;

-- add a default to a partitioned table (copies nothing)
before: PARTITIONED
ALTER TABLE @ ADD d int DEFAULT 7;

-- truncate a partition
before: PARTITIONED
TRUNCATE @_1;

-- drop a partition
before: PARTITIONED
DROP TABLE @_1;

-- detach a partition
before: PARTITIONED
ALTER TABLE @ DETACH PARTITION @_1;

-- attach a filled partition
before: PARTITIONED
CREATE TABLE @_0 (a int, id int NOT NULL); INSERT INTO @_0 VALUES (1, -1), (2, -2); ALTER TABLE @ ATTACH PARTITION @_0 FOR VALUES FROM (-9) TO (0);

-- detach a partition, change it and attach it again
before: PARTITIONED
ALTER TABLE @ DETACH PARTITION @_1; UPDATE @_1 SET a = 0; ALTER TABLE @ ATTACH PARTITION @_1 FOR VALUES FROM (0) TO (7);

-- a table becomes a partition of its successor
before: CREATE TABLE @ (id int PRIMARY KEY, a int);
ALTER TABLE @ RENAME TO @_1; CREATE TABLE @ (id int, a int, CONSTRAINT @_key PRIMARY KEY (id)) PARTITION BY RANGE (id);
  ALTER TABLE @ ATTACH PARTITION @_1 DEFAULT;

-- a child inherits a new default
before: STANDARD; CREATE TABLE @_kid (PRIMARY KEY (id), extra int) INHERITS (@);
ALTER TABLE @ ADD d int DEFAULT 7;

-- allow nulls for a while
before: CREATE TABLE @ (id int PRIMARY KEY, a int NOT NULL);
ALTER TABLE @ ALTER a DROP NOT NULL; INSERT INTO @ VALUES (-1, NULL);
UPDATE @ SET a = 0 WHERE a IS NULL; ALTER TABLE @ ALTER a SET NOT NULL;

-- empty a table to add a required column
DELETE FROM @; ALTER TABLE @ ADD d int NOT NULL;

-- replace the only column
before: CREATE TABLE @ (n int); ALTER TABLE @ REPLICA IDENTITY FULL;
ALTER TABLE @ DROP n, ADD c text DEFAULT 'same';

-- a domain loses its check
before: CREATE DOMAIN @_positive AS int NOT NULL CONSTRAINT positive CHECK (VALUE > 0); CREATE TABLE @ (id int PRIMARY KEY, a @_positive);
ALTER DOMAIN @_positive DROP CONSTRAINT positive; ALTER DOMAIN @_positive DROP NOT NULL; INSERT INTO @ VALUES (-1, -1), (-2, NULL);

-- rename an enum and give its name to another
before: CREATE TYPE @_mood AS ENUM ('sad', 'ok'); CREATE TABLE @ (id int PRIMARY KEY, a int, mood @_mood DEFAULT 'sad');
ALTER TYPE @_mood RENAME TO @_feeling; CREATE DOMAIN @_mood AS int; ALTER TABLE @ ADD d @_mood;

-- add a column of a new enum
CREATE TYPE @_mood AS ENUM ('sad', 'ok'); ALTER TABLE @ ADD mood @_mood NOT NULL DEFAULT 'ok';

-- a composite type trades a field for another
before: CREATE TYPE @_pair AS (x int, y int); CREATE TABLE @ (id int PRIMARY KEY, a int, pair @_pair DEFAULT '(1,2)');
ALTER TABLE @ ALTER pair DROP DEFAULT; ALTER TYPE @_pair DROP ATTRIBUTE y, ADD ATTRIBUTE z text; INSERT INTO @ VALUES (-1, 1, '(1,word)');

-- the key becomes an identity (copies nothing)
ALTER TABLE @ ALTER id ADD GENERATED BY DEFAULT AS IDENTITY (START 1000);

-- a text key is widened and collated otherwise
before: CREATE TABLE @ (code varchar(10) PRIMARY KEY, a int);
ALTER TABLE @ ALTER code TYPE varchar(300) COLLATE "POSIX"; INSERT INTO @ VALUES (repeat('k', 300), 1), ('a', 2), ('A', 3), ('a ', 4);

-- a value stored out of line lives through renames
before: CREATE TABLE @ (id int PRIMARY KEY, doc text, a int); ALTER TABLE @ ALTER doc SET STORAGE EXTERNAL;
before: INSERT INTO @ VALUES (1000, repeat('d', 3000), 0);
ALTER TABLE @ RENAME doc TO body; UPDATE @ SET a = 1 WHERE id = 1000;
ALTER TABLE @ RENAME TO @_renamed; ALTER TABLE @_renamed RENAME body TO content; UPDATE @_renamed SET id = 1001 WHERE id = 1000;

-- names that are long and odd
ALTER TABLE @ RENAME TO "@ as long as a name can be, é, with 100% of its bytes used";
ALTER TABLE "@ as long as a name can be, é, with 100% of its bytes used" ALTER a TYPE bigint, ADD "select $1 ?" int DEFAULT 7;

-- the key is dropped, and rows share its value for a while
before: STANDARD; ALTER TABLE @ REPLICA IDENTITY FULL;
ALTER TABLE @ DROP CONSTRAINT @_pkey; INSERT INTO @ VALUES (-1, 1, 'keep', NULL), (-1, 2, 'go', NULL); DELETE FROM @ WHERE b = 'go';
  ALTER TABLE @ ADD PRIMARY KEY (id);
