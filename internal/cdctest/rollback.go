package cdctest

// LargeRollback writes to the table t (id int, doc text) and undoes it all. With logical_decoding_work_mem at 64kB, a reader
// passes that limit just after the savepoint. PostgreSQL 18 then tells its plugin of the end of parts that were never sent.
const LargeRollback = `BEGIN; INSERT INTO t SELECT n, repeat('x', 600) FROM generate_series(101, 170) n;
	SAVEPOINT a; INSERT INTO t SELECT n, repeat('x', 600) FROM generate_series(201, 300) n; ROLLBACK`
