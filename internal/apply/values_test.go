package apply_test

import (
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cdc/internal/batchline/batchtest"
	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

func TestTextUnderATypeOfTheUsersIsNeverReadAsABooleanOrANumber(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		const custom = ":16400="
		d.Exec(t, "CREATE TABLE n (id int PRIMARY KEY, v int, amount decimal(9,2), flag boolean)")
		d.apply(d.Commit("insert", "n", "*id=1|v"+custom+"9|amount"+custom+"1.50|flag"+custom+"t"))
		d.want("SELECT v FROM n WHERE flag AND amount = 1.5", "9")
		d.refuse(7, []string{d.Commit("insert", "n", "*id=2|v"+custom+"00501")}, "column v", "key id=2")
		if d.Engine != dbtest.SQLite {
			d.refuse(7, []string{d.Commit("insert", "n", "*id=2|v"+custom+"f")}, "key id=2")
			d.refuse(7, []string{d.Commit("insert", "n", "*id=2|flag=yes")}, "column flag")
			return
		}
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, v sex, zip zip, doc json)")
		d.apply(d.Commit("insert", "t", "*id=1|v"+custom+"f"))
		d.want("SELECT v FROM t", "f")
		for _, value := range []string{"zip" + custom + "00501", "zip" + custom + "1.10", "zip" + custom + "1e3", "doc:114=1.0"} {
			d.refuse(7, []string{d.Commit("insert", "t", "*id=2|"+value)}, "column "+value[:3])
		}
	})
}

func TestBitsAreTheirValueAndMoneyIsItsAmount(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, bits integer, price numeric(12,2), rough double precision)")
		d.apply(d.Commit("insert", "t", "*id=1|bits:1560=00000101|price:790=$1,234.50|rough:790=-$0.25"))
		d.want("SELECT bits, rough FROM t WHERE price = 1234.5", "5|-0.25")
		if d.Engine != dbtest.SQLite {
			d.refuse(7, []string{d.Commit("insert", "t", "*id=2|price:790=$1.234")}, "column price", "rounded")
		}
		if d.Engine == dbtest.PostgreSQL {
			d.Exec(t, "CREATE TABLE b (v bit(2), list numeric[])")
			d.refuse(7, []string{d.Commit("insert", "b", "v:23=10")}, "taken for bits")
			d.apply(d.Commit("insert", "b", `list:791={"$1,234.50",NULL}`))
			d.want("SELECT list FROM b", "{1234.50,NULL}")
		}
	})
}

func TestMoneyKeepsItsAmountInADatabaseOfAnotherCurrency(t *testing.T) {
	t.Parallel()
	db := dbtest.NewMoneyPostgres(t).Database(t)
	db.Exec(t, "ALTER DATABASE "+db.Name+" SET lc_monetary = '"+dbtest.Yen+"'")
	d := newDestination(t, db)
	d.apply(d.Commit("insert", "t", `*id=1|v:790=$1,000.00|list:791={"$1,000.00",$5.00}`))
	d.refuse(7, []string{d.Commit("insert", "t", "*id=2|v:790=$0.50")}, "column v", "rounded")
	d.want("SELECT set_config('lc_monetary', '"+dbtest.Yen+"', true) <> '', v::numeric, list::numeric[] FROM t", "t|1000|{1000,5}")
}

func TestAKeyOfAnyTypeFindsItsRow(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	d.Exec(t, "CREATE TYPE mood AS ENUM ('a', 'b', 'c', 'd')", "CREATE DOMAIN feeling AS mood", "CREATE DOMAIN word AS text",
		"CREATE SCHEMA apart", "CREATE EXTENSION ltree SCHEMA apart")
	for i, keyType := range []string{"feeling", "apart.ltree", "feeling[]", "word[]"} {
		table := fmt.Sprint("t", i)
		key := func(value string) string {
			if strings.HasSuffix(keyType, "[]") {
				value = "{" + value + "}"
			}
			return "*k:16400=" + value
		}
		d.Exec(t, "CREATE TABLE "+table+" (k "+keyType+" PRIMARY KEY, v text, doc text)")
		d.apply(d.Commit("insert", table, key("a")+"|v=1|doc=x"), d.Also("insert", table, key("b")+"|v=1|doc=x"), d.Also("insert", table, key("c")+"|v=1|doc=x"),
			d.Commit("update", table, key("d")+"|v=2|doc=~", key("a")), d.Also("delete", table, key("b")), d.Also("delete", table, key("c")))
		d.want("SELECT trim(k::text, '{}'), v, doc FROM "+table, "d|2|x")
		d.apply(d.Commit("delete", table, key("d")))
		d.want("TABLE " + table)
	}
}

func TestANameOverPostgreSQLsLimitIsCutOrRefused(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.PostgreSQL.Database(t))
	long := strings.Repeat("n", 62)
	d.apply(d.Commit("insert", long+"tt", "*"+long+"é=1"), d.Also("insert", long+"tt", "*"+long+"é=2|"+long+"xx=a"))
	d.want("TABLE "+long+"t", `1|\N`, "2|a")
	d.refuse(7, []string{d.Commit("insert", "u", "*id=1|"+long+"xa=a|"+long+"xb=b")}, "first 63 bytes", "--exclude-column")
	d.refuse(7, []string{d.Commit("insert", long+"tt", "*"+long+"é=3|"+long+"xx=a|"+long+"xy=b")}, "first 63 bytes")
}

func TestAKeyIsAsWideAsItsSourcesAndATableMayHaveManyColumns(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		long := strings.Repeat("é", 500)
		keyed := d.newModel("keyed", "*a integer", "*b integer", "*c character varying(500)")
		d.apply(append(keyed.copy("1|2|"+long), d.Commit("insert", "bare", "*a:23=1|*b:23=2|*c:1043="+long))...)
		d.want("SELECT c FROM keyed UNION ALL SELECT c FROM bare", long, long)

		for _, size := range []int{3, 20, 5000} {
			var columns []string
			for i := range 400 {
				columns = append(columns, fmt.Sprintf("c%d character varying(%d)", i, size))
			}
			wide, values := d.newModel(fmt.Sprint("wide", size), columns...), strings.Repeat("abc|", 399)+"end"
			d.apply(append(wide.copy(values), d.Commit("insert", "undescribed", wide.row(values)))...)
			d.want("SELECT c399 FROM "+wide.name, "end")
		}
	})
}

func TestAnUpdateOfALeadingTextColumnIsWrittenThoughItsLengthStays(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		d.apply(d.Commit("insert", "t", "v=a|*id=1"), d.Also("insert", "b", `v:17=\x01|*id=1`))
		d.apply(d.Commit("update", "t", "v=b|*id=1"), d.Also("update", "b", `v:17=\x02|*id=1`))
		d.want("SELECT v FROM t", "b")
		shown, _ := d.show("v", typed{column: "bytea"})
		d.want("SELECT "+shown+" FROM b", "02")
	})
}

func TestAValueThatTheEngineLacksIsRefusedWithItsColumnAndTheCure(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *destination) {
		values := map[dbtest.Engine][]string{dbtest.PostgreSQL: {"1082=2026-00-15", "25=a\x00b"}, dbtest.SQLite: {}}[d.Engine]
		if d.isMySQL() {
			values = []string{"1184=infinity", "1082=0044-03-15 BC", "701=NaN"}
		}
		for i, value := range values {
			insert := d.Commit("insert", fmt.Sprint("t", i), "*id=1|v:"+value)
			d.followHint(d.pipe(batchtest.Line("r", insert), "--create").Want(7, "column v", "key id=1"), "ALTER TABLE")
			d.apply(insert)
		}
	})
}

func TestADestinationThatIsReadOnlyForAWhileIsWaitedFor(t *testing.T) {
	t.Parallel()
	t.Run("mariadb", func(t *testing.T) {
		t.Parallel()
		d := newDestination(t, dbtest.NewMySQL(t, dbtest.MariaDB, "innodb_flush_log_at_trx_commit=1").Database(t))
		d.Exec(t, "CREATE USER writer@'127.0.0.1'", "GRANT ALL ON "+d.Name+".* TO writer@'127.0.0.1'")
		d.dsn = d.DSNFor("writer", "")
		process, send := d.follow()
		for _, table := range []string{"log", "log", "other"} { // before the first table, before a row, and before a later table
			d.Exec(t, "SET GLOBAL read_only = 1")
			before := strings.Count(process.Stderr(), "trying again")
			send(d.Commit("insert", table, "v=a"))
			cdctest.Eventually(t, "apply has met the refusal", func() bool { return strings.Count(process.Stderr(), "trying again") > before || !process.Running() })
			d.Exec(t, "SET GLOBAL read_only = 0")
			process.Line()
		}
		d.want("SELECT count(*) FROM log", "2")
	})
	t.Run("postgresql", func(t *testing.T) {
		t.Parallel()
		first, second := dbtest.NewPostgres(t).Database(t), dbtest.PostgreSQL.Database(t)
		second.Exec(t, "CREATE DATABASE "+first.Name+"_twin")
		first.Exec(t, "CREATE DATABASE "+first.Name+"_twin")
		d := newDestination(t, first)
		d.dsn = (&url.URL{Scheme: "postgres", User: url.User("postgres"), Host: first.Addr + "," + second.Addr, Path: first.Name + "_twin"}).String()
		process, send := d.follow()
		send(d.Commit("insert", "log", "v=a"))
		process.Line()
		first.Exec(t, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
		cdctest.Eventually(t, "the first server is read-only", func() bool { return first.Value(t, "SHOW default_transaction_read_only") == "on" })
		cdctest.Eventually(t, "apply has moved on to the second", func() bool {
			send(d.Commit("insert", "log", "v=b"))
			process.Line()
			return second.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = '"+first.Name+"_twin' AND application_name = 'cdc'") != "0"
		})
	})
}

func TestWideRowsOfNullsTakeLittleMemory(t *testing.T) {
	t.Parallel()
	d := newDestination(t, dbtest.SQLite.Database(t))
	var row strings.Builder
	for i := range 400 {
		fmt.Fprintf(&row, `|a_column_with_a_rather_long_name_%d=\N`, i)
	}
	const rows = 4000
	// The rows differ only in their ids, so one is spelt and the others are made from it.
	first := d.Copy("upsert", "t", "*id=1"+row.String())
	head, tail, _ := strings.Cut(batchtest.Line("r", "@"), "@")
	command := d.cdc.Command("apply", "--to", d.dsn, "--create")
	input, err := command.StdinPipe()
	dbtest.Must(t, err)
	process := d.cdc.StartCommand(command)
	for i := 1; i <= rows; i, head = i+1, "," {
		_, err := io.WriteString(input, head+strings.NewReplacer(`"first-1"`, fmt.Sprintf(`"first-%d"`, i), `"Value":"1"`, fmt.Sprintf(`"Value":"%d"`, i)).Replace(first))
		dbtest.Must(t, err)
	}
	_, _ = io.WriteString(input, tail)
	dbtest.Must(t, input.Close())
	process.Wait().Want(0)
	d.want("SELECT count(*) FROM t", fmt.Sprint(rows))
	if kibibytes := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; kibibytes > 256<<10 {
		t.Fatalf("apply took %d MiB", kibibytes>>10)
	}
}

func TestARestoredPollingCaptureWithoutACursorLosesNoRow(t *testing.T) {
	t.Parallel()
	s := newSource(t, dbtest.SQLite, false, "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0), (2, 0)")
	s.capture[slices.Index(s.capture, "version")] = "none"
	d := newDestination(t, dbtest.SQLite.Database(t))
	s.drain(d)
	capture, backup := filepath.Join(d.cdc.Dir, "c"), filepath.Join(t.TempDir(), "c")
	d.cdc.Shell(fmt.Sprintf("cp -a '%s' '%s'", capture, backup)).Want(0)
	for range 3 {
		s.Exec(t, "UPDATE t SET n = n + 1 WHERE id = 1")
		s.drain(d)
	}
	d.cdc.Shell(fmt.Sprintf("rm -r '%[1]s' && cp -a '%[2]s' '%[1]s'", capture, backup)).Want(0)
	s.Exec(t, "UPDATE t SET n = 9 WHERE id = 2")
	s.drain(d)
	d.want("SELECT * FROM t", "1|3", "2|9")
}
