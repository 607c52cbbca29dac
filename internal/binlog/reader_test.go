package binlog

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cdc/internal/dbtest"
	"cdc/internal/schema"
)

var record = flag.Bool("record", false, "write testdata's dumps anew, from real servers")

// tally reads every value, and counts.
type tally struct {
	discard
	tables                 map[*TableMap]*Table
	wanted                 []bool
	change                 Change
	rows, statements, gaps int
}

func newTally() *tally {
	h := &tally{tables: map[*TableMap]*Table{}, wanted: make([]bool, maxColumns)}
	for i := range h.wanted {
		h.wanted[i] = true
	}
	return h
}

func (h *tally) Statement(*Statement) error { h.statements++; return nil }
func (h *tally) Gap(*Gap) error             { h.gaps++; return nil }

func (h *tally) Rows(rows *Rows) (err error) {
	if h.tables[rows.Map] == nil {
		// The dumps' columns are named after their types.
		table, err := rows.Map.Parse(func(name string) *schema.Column { return &schema.Column{Base: schema.Base{Name: name}} })
		if err != nil {
			return err
		}
		h.tables[rows.Map] = table
	}
	for more := true; more; {
		if more, err = rows.Next(h.tables[rows.Map], h.wanted, &h.change); more {
			h.rows++
		}
	}
	return err
}

// replaying returns a reader of recorded packets. It fetches nothing, and takes every character for a question mark.
func replaying(dump []byte, mariaDB bool) *Reader {
	known := &charsets{ask: func(string, []byte) (*page, error) { return &page{'?': "?"}, nil }}
	known.list = func() (map[int]*charset, error) {
		byCollation := map[int]*charset{}
		for id, name := range map[int]string{8: "latin1", 13: "sjis", 45: "utf8mb4", 46: "utf8mb4", 54: "utf16", 63: "binary", 255: "utf8mb4"} {
			byCollation[id] = &charset{name: name, widest: 2, owner: known, pages: map[string]*page{}}
		}
		return byCollation, nil
	}
	return &Reader{
		server: &Server{MariaDB: mariaDB}, memory: new(Memory),
		log:     &events{wire: &wire{in: bufio.NewReaderSize(bytes.NewReader(dump), wireBuffer)}},
		content: content{mariaDB: mariaDB, fold: keepCase, charsets: known},
	}
}

// readAll stops at the end of an XA transaction, which may need a server.
func readAll(r *Reader, h Handler) error {
	for {
		e, err := r.log.next()
		if err != nil {
			return err
		}
		if q, _ := r.content.parseQuery(e); e.kind() == xaPrepareEvent || bytes.HasPrefix(q.text, []byte("XA ")) {
			return nil
		}
		if err := r.take(context.Background(), h, e); err != nil {
			return err
		}
	}
}

func dumpOf(t testing.TB, engine dbtest.Engine) []byte {
	dump, err := os.ReadFile(filepath.Join("testdata", string(engine)+".dump"))
	dbtest.Must(t, err)
	return dump
}

func recordDump(t *testing.T, engine dbtest.Engine) {
	columns, values, compress := ", j json, vector vector(1)", `, JSON_OBJECT('a', JSON_ARRAY(1, 2.5, 1e30, NULL, 'é'), 'b', CAST('2026-01-02' AS DATE), 'c', x'00'), x'0000803f'`, "SET binlog_transaction_compression = ON, gtid_next = 'AUTOMATIC:job'"
	if engine == dbtest.MariaDB {
		columns, values, compress = ", uuid uuid, inet6 inet6, z text COMPRESSED", ", UUID(), '::1', REPEAT('z', 200)", "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
	}
	source := dbtest.NewBinlog(t, engine, "binlog-checksum=NONE")
	db := source.Database(t)
	server := readServer(t, db.DSN())
	from, err := server.Position(t.Context())
	dbtest.Must(t, err)
	db.Session(t)("CREATE TABLE t (id int PRIMARY KEY, n decimal(20,11), f float, b bit(9), y year, d date, t time(3), dt datetime(6), ts timestamp(1) NULL,"+
		" e enum('a'), s set('a', 'b'), c char(3) CHARSET latin1, k text CHARSET sjis, u varchar(3) CHARSET utf16, bi binary(2), g point"+columns+")",
		"INSERT INTO t VALUES (1, -1.5, 2, 3, 2026, '2026-01-02', '-1:2:3.4', NOW(), NOW(), 'a', 'a,b', 'é', '日', '😀', 'a', POINT(1, 2)"+values+")",
		"BEGIN", "UPDATE t SET id = 2", "SAVEPOINT s", "COMMIT", compress, "DELETE FROM t", "TRUNCATE t")
	end, err := server.Position(t.Context())
	dbtest.Must(t, err)

	log, err := server.dump(t.Context(), &from, time.Hour)
	dbtest.Must(t, err)
	defer log.close()
	var dump bytes.Buffer
	log.wire.in.Reset(io.TeeReader(readerFunc(log.wire.receive), &dump))
	r := replaying(nil, server.MariaDB)
	for r.log, r.Mark.Position = log, from; !r.Mark.Position.Contains(end); {
		dbtest.Must(t, r.Next(t.Context(), discard{}))
	}
	dbtest.Must(t, os.WriteFile(filepath.Join("testdata", string(engine)+".dump"), dump.Bytes(), 0o644))
}

var recordedEngines = []dbtest.Engine{dbtest.MariaDB, dbtest.MySQL}

func TestARecordedLogIsReadWholeOnlyIfItIsWhole(t *testing.T) {
	for _, engine := range recordedEngines {
		if *record {
			recordDump(t, engine)
		}
		dump := dumpOf(t, engine)
		for size := len(dump); size >= 0; size-- {
			r, h := replaying(dump[:size], engine == dbtest.MariaDB), newTally()
			err := readAll(r, h)
			if whole := h.rows == 3 && h.statements == 2; err == nil || h.gaps > 0 || whole != (size == len(dump)) {
				t.Fatalf("%s, %d of %d bytes: %d rows, %d statements, %d gaps; %v", engine, size, len(dump), h.rows, h.statements, h.gaps, err)
			}
		}
	}
}

// repeater reads the first rows that it is given over and over.
type repeater struct {
	*tally
	allocations float64
}

func (h *repeater) Rows(rows *Rows) error {
	start := rows.in
	h.allocations = testing.AllocsPerRun(10, func() {
		rows.in = start
		_ = h.tally.Rows(rows)
	})
	return io.EOF
}

func TestARowCostsNoAllocation(t *testing.T) {
	for _, engine := range recordedEngines {
		h := &repeater{tally: newTally()}
		if _ = readAll(replaying(dumpOf(t, engine), engine == dbtest.MariaDB), h); h.rows != 11 || h.allocations != 0 {
			t.Errorf("%s: %d rows, and %v allocations for each", engine, h.rows, h.allocations)
		}
	}
}

func FuzzLog(f *testing.F) {
	for _, engine := range recordedEngines {
		f.Add(dumpOf(f, engine), engine == dbtest.MariaDB)
	}
	f.Fuzz(func(_ *testing.T, dump []byte, mariaDB bool) { _ = readAll(replaying(dump, mariaDB), newTally()) })
}

// mapKeeper keeps the first table map.
type mapKeeper struct {
	discard
	rows Rows
}

func (h *mapKeeper) Rows(rows *Rows) error {
	h.rows = *rows
	return io.EOF
}

func FuzzRows(f *testing.F) {
	for _, engine := range recordedEngines {
		first := new(mapKeeper)
		_ = readAll(replaying(dumpOf(f, engine), engine == dbtest.MariaDB), first)
		f.Add(first.rows.Map.columns, first.rows.in.rest, engine == dbtest.MariaDB, false)
	}
	f.Fuzz(func(t *testing.T, columns, values []byte, mariaDB, partial bool) {
		m := &TableMap{columns: columns, mariaDB: mariaDB, charsets: replaying(nil, mariaDB).content.charsets}
		in, h := cursor{rest: columns}, newTally()
		rows := &Rows{Map: m, in: cursor{rest: values}, width: in.below(maxColumns), whole: true, partial: partial}
		if _ = h.Rows(rows); h.rows > len(values) {
			t.Errorf("%d rows from %d bytes", h.rows, len(values))
		}
	})
}
