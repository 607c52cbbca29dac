package listen_test

import (
	"testing"

	"cdc/internal/cdctest"
)

func TestPeekKeepsToTheTablesNamed(t *testing.T) {
	s := shared(t, keyed, "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id)", "CREATE TABLE one PARTITION OF parts FOR VALUES IN (1)",
		"CREATE TABLE unpublished (id int)", "CREATE PUBLICATION p FOR TABLE t, parts")
	s.publish()
	s.exec("INSERT INTO t VALUES (7)", "INSERT INTO parts VALUES (1)", "ALTER TABLE t RENAME TO later", "INSERT INTO later VALUES (8)")
	tables := func(flags ...string) (names string) {
		for _, row := range s.peek(flags...).Want(0).Rows() {
			names += row.Table + " "
		}
		return names
	}
	equal(t, "a renamed table", tables("--table", "LATER"), "t later ")
	equal(t, "a partition, and the limit counts only those", tables("--table", "public.parts", "--limit", "1"), "one ")
	equal(t, "a list", tables("--table", "one, later"), "t one later ")
	cdctest.WantMatch(t, s.peek("--table", "one", "--format", "diff").Want(0).Stdout, `\A.* UTC  transaction \d+\n  insert public.one id=1\n\z`)
	s.peek("--table", "unpublished").Want(2, "matches no table that is published")
	s.peek("--table", "one", "--summary").Want(2, "--table")
}

func TestPeekAndInspectTakeACapture(t *testing.T) {
	s, other := shared(t, "CREATE TABLE t (id int PRIMARY KEY, secret text)"), cdctest.New(t)
	s.publish()
	s.cdc.OK(s.first("--once")...)
	s.exec("INSERT INTO t VALUES (1, 'hush')")
	equal(t, "rows", len(s.cdc.OK("peek", "-c", s.slot).Rows()), 1)
	equal(t, "rows with --dir", len(other.OK("peek", "-c", s.slot, "--dir", s.cdc.Dir).Rows()), 1)
	wantText(t, s.cdc.OK("inspect", "-c", s.slot, "--format", "json").Stdout, `"Slots":[{"Name":"`+s.slot+`"`)
	for _, command := range []string{"peek", "inspect"} {
		s.cdc.OK(command, "-c", s.slot, "--dsn", s.dsn)
		s.cdc.Run(command, "-c", s.slot, "--dsn", s.server.Admin.DSN()).Want(2, "is bound to")
		s.cdc.Run(command, "-c", "nobody").Want(2, "nobody")
	}
	s.cdc.Shell("CDC_CAPTURE=nobody cdc inspect --dsn " + s.dsn).Want(0)

	s.cdc.OK("poll", "-c", "polled", "--dsn", s.dsn, "--table", "t", "--cursor", "id", "--once")
	s.cdc.Run("peek", "-c", "polled").Want(2, "has no slot")
	wantText(t, s.cdc.OK("inspect", "-c", "polled").Stdout, "public.t")

	s.cdc.OK("listen", "-c", s.slot, "--once", "--exclude-column", "t.secret")
	equal(t, "output", s.cdc.Run("peek", "-c", s.slot).Want(2, "--summary").Stdout, "")
	wantText(t, s.cdc.OK("peek", "-c", s.slot, "--summary").Stdout, "1 event in 1 transaction\n")
}
