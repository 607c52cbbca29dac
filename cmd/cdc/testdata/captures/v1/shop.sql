PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE products(id integer primary key, name text, image blob, version int not null);
INSERT INTO products VALUES(1,'tea',X'00ff',1);
INSERT INTO products VALUES(2,'coffee',NULL,4);
CREATE INDEX by_version on products(version, id);
COMMIT;
