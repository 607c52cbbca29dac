package debezium_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
)

var asDebezium = []string{"--format", "debezium"}

func withOptions(options ...string) []string {
	flags := slices.Clone(asDebezium)
	for _, option := range options {
		flags = append(flags, "-o", option)
	}
	return flags
}

func eachEngine(t *testing.T, test func(*testing.T, dbtest.Engine)) {
	t.Parallel()
	for _, engine := range append(dbtest.MySQLEngines(), dbtest.PostgreSQL) {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(t, engine)
		})
	}
}

func TestStandardOutputHasTheValuesThatABrokerGets(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine dbtest.Engine) {
		s := newSource(t, engine, "CREATE TABLE t (id int PRIMARY KEY, total decimal(6,2))", "INSERT INTO t VALUES (1, 19.90)").capture("--snapshot")
		s.write("INSERT INTO t VALUES (2, 1), (3, NULL)", "UPDATE t SET id = 4 WHERE id = 2", "DELETE FROM t WHERE id = 3", "TRUNCATE t")
		batches := s.listen().Want(0).Stdout
		for _, schemas := range []string{"true", "false"} {
			v := variant{name: "p", settings: map[string]string{"value.converter.schemas.enable": schemas}}
			printed := s.listen(v.flags()...).Want(0, "a truncate of", "skipped.operations=none").Stdout
			v.settings["key.converter.schemas.enable"] = schemas
			var values, keys string
			for _, m := range s.publish(batches, v) {
				if keys += *m.Key; m.Value != nil {
					values += *m.Value + "\n"
				}
			}
			if printed != values || strings.Count(printed, "\n") != 6 || strings.HasPrefix(printed, `{"schema":`) != (schemas == "true") {
				t.Errorf("with schemas %s it printed\n%s\nand published\n%s", schemas, printed, values)
			}
			if want := `{"id":1}{"id":2}{"id":3}{"id":2}{"id":2}{"id":4}{"id":3}{"id":3}`; schemas == "false" && keys != want {
				t.Errorf("the keys are %s, want %s", keys, want)
			}
		}
		all := s.listen(append(withOptions("skipped.operations=none"), "--exec", "cat")...).Want(0)
		cdctest.WantAll(t, all.Stdout, `{"before":null,"after":{"id":1,"total":"B8Y="},`, `"name":"`+s.Name+`"`, `"op":"t"`)
		cdctest.WantNone(t, all.Stderr, "a truncate of")
	})
}

func TestRowsOfTheBinaryLogSayWhereTheyWereLogged(t *testing.T) {
	t.Parallel()
	for _, engine := range dbtest.MySQLEngines() {
		s := newSource(t, engine, "CREATE TABLE t (id int PRIMARY KEY)").capture()
		s.write("INSERT INTO t VALUES (1), (2)", "TRUNCATE t")
		values, err := cdctest.ParseLines[struct {
			Source struct {
				File     string
				Pos, Row int
			}
		}](s.listen(withOptions("skipped.operations=none")...).Want(0).Stdout)
		dbtest.Must(t, err)
		var got []string
		for _, value := range values {
			event := s.Rows(t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 1", value.Source.File, value.Source.Pos))[0]
			got = append(got, fmt.Sprint(strings.TrimSuffix(event[2], "_v1"), " ", value.Source.Row))
		}
		if got := strings.Join(got, ", "); got != "Write_rows 0, Write_rows 1, Query 0" {
			t.Errorf("on %s they point at %s", engine, got)
		}
	}
}

func TestAValueWithoutASpellingStaysPendingUntilTheHintIsTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		engine                    dbtest.Engine
		column, value, with, cure string
		want                      string
	}{
		{dbtest.PostgreSQL, "numeric(5,2)", "'NaN'", "decimal.handling.mode=precise", "decimal.handling.mode=string", `"NAN"`},
		{dbtest.PostgreSQL, "numeric", "1e309", "decimal.handling.mode=double", "decimal.handling.mode=string", `"1000`},
		{dbtest.PostgreSQL, "timestamp", "'2300-01-01'", "time.precision.mode=nanoseconds", "time.precision.mode=isostring", `"2300-01-01T00:00:00Z"`},
		{dbtest.PostgreSQL, "interval", "'1000000 years'", "interval.handling.mode=numeric", "interval.handling.mode=string", `"P1000000Y0M0DT0H0M0S"`},
		{dbtest.PostgreSQL, "int[]", "'{{1},{2}}'", "value.converter.schemas.enable=true", "value.converter.schemas.enable=false", `[[1],[2]]`},
		{dbtest.MariaDB, "bigint unsigned", "18446744073709551615", "bigint.unsigned.handling.mode=long", "bigint.unsigned.handling.mode=precise", `"AP//////////"`},
		{dbtest.MariaDB, "time", "'-01:00:00'", "time.precision.mode=connect", "time.precision.mode=adaptive_time_microseconds", `-3600000000`},
	} {
		t.Run(c.column, func(t *testing.T) {
			t.Parallel()
			s := newSource(t, c.engine, "CREATE TABLE t (id int PRIMARY KEY, v "+c.column+")").capture()
			s.write("INSERT INTO t VALUES (1, " + c.value + ")")
			if refused := s.listen(append(withOptions(c.with), "--auto-ack")...).Want(5, "column v of", "-o "+c.cure); refused.Stdout != "" {
				t.Error("it printed", refused.Stdout)
			}
			cdctest.WantAll(t, s.listen(withOptions(c.with, c.cure)...).Want(0).Stdout, `"v":`+c.want)
		})
	}
}

func TestAMirrorsCopyIsRefusedSinceItsDeletesWouldBeLost(t *testing.T) {
	t.Parallel()
	s := newSource(t, dbtest.PostgreSQL, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)").capture("--mirror")
	s.listen(append(withOptions(), "--auto-ack")...).Want(5, "replaces the table public.t", "in place of --mirror")
	s.cdc.Pipe(s.listen().Want(0).Stdout, append([]string{"publish", "--to", "kafka://" + newBroker(t)}, withOptions("topic.prefix=p")...)...).
		Want(5, "replaces the table public.t")
}

func TestOptionsAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := newSource(t, dbtest.PostgreSQL).capture()
	s.listen(withOptions("snapshot.mode=never", "decimal.handling.mode=exact", "skipped.operations=r", "topic.prefix=a b", "tombstones.on.delete")...).
		Want(2, `no option "snapshot.mode"`, "precise, string, double", "-o skipped.operations", "-o topic.prefix", `no option "tombstones.on.delete"`)
	publish := func(flags ...string) cdctest.Result {
		return s.cdc.Pipe("", append([]string{"publish", "--to", "kafka://" + newBroker(t)}, flags...)...)
	}
	publish(asDebezium...).Want(2, "-o topic.prefix=NAME")
	publish(append(withOptions("topic.prefix=p"), "--topic", "t")...).Want(2, "takes no --topic")
	publish(withOptions("topic.prefix=p", "transforms=unwrap")...).Want(2, `no option "transforms"`)
	publish("-o", "topic.prefix=p").Want(2, `--format batch has no option "topic.prefix"`)
}

func TestPublishSendsOnlyWhatBothTheLineAndTheJournalHold(t *testing.T) {
	t.Parallel()
	s := newSource(t, dbtest.PostgreSQL, "CREATE TABLE t (id int PRIMARY KEY, v text)").capture()
	s.write("INSERT INTO t VALUES (1, 'private'), (2, 'public')")
	broker := newBroker(t)
	publish := "cdc publish --to kafka://" + broker + " --create-topics --format debezium -o topic.prefix=p"
	const listen = "cdc listen -c shop --once"

	s.cdc.Shell(listen+" | sed s/private/hidden/ | "+publish).Want(5, "is not as the journal has it", "--exclude-column")
	s.cdc.Shell(listen+" | "+publish+" --dir "+t.TempDir()).Want(5, "run this where the capture is")
	s.cdc.Shell(listen + " | tee batch | jq -c 'del(.Events[0])' | " + publish + " | cdc ack").Want(0)
	s.cdc.Shell(publish+" < batch").Want(5, "has been acknowledged")
	if sent := readAll(t, broker); len(sent) != 1 || !strings.Contains(*sent[0].Value, `"v":"public"`) {
		t.Errorf("the broker has %d messages, want the public row's", len(sent))
	}
}
