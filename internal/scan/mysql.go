package scan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

// The server's numbers for errors.
const (
	outOfSortMemory = 1038
	unknownThread   = 1094
)

type mysql struct {
	isMariaDB  bool
	sortBuffer int64 // the session's sort_buffer_size
	prepared   map[string]driver.Stmt
}

// start pins READ COMMITTED, under which a read takes no locks, and lets keys be sorted by their whole length.
func (m *mysql) start(ctx context.Context, s *Session) (id int64, err error) {
	m.prepared = map[string]driver.Stmt{}
	err = s.DB.QueryRowContext(ctx, "SELECT CONNECTION_ID(), VERSION() LIKE '%MariaDB%', @@sort_buffer_size").Scan(&id, &m.isMariaDB, &m.sortBuffer)
	if err != nil {
		return 0, err
	}
	timeLimit := "max_execution_time"
	if m.isMariaDB {
		timeLimit = "max_statement_time"
	}
	if _, err := s.DB.ExecContext(ctx, "SET lock_wait_timeout = 10, max_sort_length = 8192, sql_big_selects = 1, "+timeLimit+" = 0"); err != nil {
		return 0, err
	}
	_, err = s.DB.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	return id, err
}

func (m *mysql) busy(ctx context.Context, other *sqldb.DB, id int64) (busy bool, err error) {
	err = other.QueryRowContext(ctx, `SELECT command <> 'Sleep' AND COALESCE(state, '') NOT IN ('Writing to net', 'Sending to client')
		FROM information_schema.processlist WHERE id = ?`, id).Scan(&busy)
	if !errors.Is(err, sql.ErrNoRows) {
		return busy, err
	}
	// Inside a DEFINER function the session is listed as the definer's, and so hidden. Asking for its plan tells that from one that is gone.
	explain := "EXPLAIN FOR CONNECTION "
	if m.isMariaDB {
		explain = "SHOW EXPLAIN FOR "
	}
	_, err = other.ExecContext(ctx, explain+strconv.FormatInt(id, 10))
	if server, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return server.Number != unknownThread, nil
	}
	return err == nil, err
}

// sortsByNumber reports whether the column sorts by a number, yet compares with text as text.
func sortsByNumber(column *sqldb.Column) bool {
	return column.BaseID == pgtype.BitOID || strings.HasPrefix(column.Type, "enum(") || strings.HasPrefix(column.Type, "set(")
}

var survivesUTF8 = regexp.MustCompile(`^(binary$|utf|ucs2_|latin1_|ascii_)`)

// sortsByBytes reports whether the column's text may come back from UTF-8 as another character, which sorts elsewhere.
// Its sort value is its bytes in hex, or textMark and its text where only that is known.
func sortsByBytes(column *sqldb.Column) bool {
	return column.Collation != "" && !sortsByNumber(column) && !survivesUTF8.MatchString(column.Collation)
}

const textMark = "="

func (m *mysql) prepare(ctx context.Context, s *Session, t *Table, _ Spec) error {
	t.eachTerm(func(term *Term) {
		switch column := term.Column; {
		case sortsByNumber(column):
			term.Sorting = column.Type
			t.sortApart(term, "CAST("+term.Name+" + 0 AS UNSIGNED)")
		case sortsByBytes(column):
			term.Sorting = column.Collation
			t.sortApart(term, "HEX("+term.Name+")")
		}
	})
	if m.isMariaDB && !t.Described.View && slices.ContainsFunc(t.Columns, isLongText) {
		return markJSON(ctx, s, t)
	}
	return nil
}

func isLongText(column *sqldb.Column) bool { return column.Type == "longtext" }

// markJSON finds MariaDB's JSON columns. Each is a longtext with a check, which the catalog hides from a role that can only read.
func markJSON(ctx context.Context, s *Session, t *Table) error {
	var definition string
	err := s.DB.QueryRowContext(ctx, "SHOW CREATE TABLE "+t.Name).Scan(new(string), &definition)
	if fault.StatusOf(sqldb.Classify(err)) == fault.Usage {
		return nil // a role that may read only some columns may not see the definition either
	}
	for i, column := range t.Columns {
		if isLongText(column) && strings.Contains(definition, "CHECK (json_valid("+sqldb.MySQL.Quote(column.Name)+"))") {
			t.Event.Columns[i].TypeID, t.Event.Columns[i].BaseID = pgtype.JSONOID, pgtype.JSONOID
		}
	}
	return err
}

// comparesRows is false, since MySQL scans the whole table for a comparison of rows.
func (*mysql) comparesRows() bool { return false }

func (*mysql) seeksPastTies(Order) bool { return true }

func (*mysql) withAlternatives(_ context.Context, _ *Session, work func() error) error { return work() }

var decimalType = regexp.MustCompile(`^decimal\(\d+,\d+\)`)

// bind sends numbers as numbers: beside text, MySQL would compare them as doubles and lose digits.
func (*mysql) bind(column *sqldb.Column, value []byte, _ int) (string, any) {
	text := string(value)
	switch {
	case sortsByBytes(column):
		if text, isText := strings.CutPrefix(text, textMark); isText {
			return "?", text
		}
		characterSet, _, _ := strings.Cut(column.Collation, "_")
		return "CONVERT(UNHEX(?) USING " + sqldb.MySQL.Quote(characterSet) + ") COLLATE " + sqldb.MySQL.Quote(column.Collation), text
	case column.IsInteger() || sortsByNumber(column):
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			return "?", number
		}
		if number, err := strconv.ParseUint(text, 10, 64); err == nil {
			return "?", number
		}
	case column.BaseID == pgtype.NumericOID:
		return "CAST(? AS " + decimalType.FindString(column.Type) + ")", text
	case column.BaseID == pgtype.Float4OID || column.BaseID == pgtype.Float8OID:
		bits := map[uint32]int{pgtype.Float4OID: 32, pgtype.Float8OID: 64}[column.BaseID]
		if number, err := strconv.ParseFloat(text, bits); err == nil {
			return "?", number
		}
	case column.BaseID == pgtype.ByteaOID:
		return "UNHEX(?)", strings.TrimPrefix(text, `\x`)
	case column.BaseID == pgtype.TimestamptzOID:
		return "?", strings.TrimSuffix(text, "+00")
	}
	return "?", text
}

var memberLabel = regexp.MustCompile(`'((?:[^']|'')*)'`)

func (*mysql) sortValue(column *sqldb.Column, text string, _ bool) ([]byte, error) {
	if sortsByBytes(column) {
		return []byte(textMark + text), nil
	}
	if !sortsByNumber(column) {
		return []byte(text), nil
	}
	if column.BaseID == pgtype.BitOID {
		number, err := strconv.ParseUint(text, 2, 64)
		return strconv.AppendUint(nil, number, 10), err
	}
	var number uint64
	for i, match := range memberLabel.FindAllStringSubmatch(column.Type, -1) {
		label := strings.NewReplacer("''", "'", `\\`, `\`).Replace(match[1])
		if isSet := strings.HasPrefix(column.Type, "set("); isSet && slices.Contains(strings.Split(text, ","), label) {
			number |= 1 << i
		} else if !isSet && label == text {
			number = uint64(i) + 1
		}
	}
	if number == 0 && text != "" {
		return nil, errors.New("no such label")
	}
	return strconv.AppendUint(nil, number, 10), nil
}

func (m *mysql) readings(column *sqldb.Column, text string) [][]byte {
	return soleReading(m.sortValue(column, text, true))
}

func (*mysql) compare(cursor *sqldb.Column, a, b []byte) int { return compareTexts(cursor, a, b) }

// maxSortBuffer is where the session's room for sorting stops growing.
const maxSortBuffer = 16 << 30

// read gives the server more room to sort whenever it asks for that. MySQL sorts whole rows, with their JSON values,
// and fails if a few of them do not fit. It does so before the first row, and takes only as much of the room as it needs.
func (m *mysql) read(ctx context.Context, conn driver.Conn, t *Table, stmt statement, into *Page, wantsMore func() bool) error {
	prepared, err := m.statement(ctx, conn, stmt.text)
	if err != nil {
		return err
	}
	for before := t.session.RowsRead(); ; {
		err := t.readPrepared(ctx, prepared, stmt.args, wantsMore, func(values []driver.Value) error { return addMySQLRow(into, t.Columns, values) })
		server, fromServer := errors.AsType[*mysqldriver.MySQLError](err)
		if !fromServer || server.Number != outOfSortMemory || m.sortBuffer >= maxSortBuffer || t.session.RowsRead() != before {
			return err
		}
		m.sortBuffer *= 2
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, "SET sort_buffer_size = "+strconv.FormatInt(m.sortBuffer, 10), nil); err != nil {
			return err
		}
	}
}

// statementsKept bounds what a session has prepared: the server has one limit for all its clients.
const statementsKept = 64

// statement prepares even a query without arguments, since the text protocol prints a FLOAT with fewer digits.
func (m *mysql) statement(ctx context.Context, conn driver.Conn, text string) (driver.Stmt, error) {
	if prepared := m.prepared[text]; prepared != nil {
		return prepared, nil
	}
	if len(m.prepared) >= statementsKept {
		for _, prepared := range m.prepared {
			_ = prepared.Close()
		}
		clear(m.prepared)
	}
	prepared, err := conn.(driver.ConnPrepareContext).PrepareContext(ctx, text)
	if err == nil {
		m.prepared[text] = prepared
	}
	return prepared, err
}

func addMySQLRow(into *Page, columns []*sqldb.Column, values []driver.Value) error {
	for i, value := range values {
		switch value := value.(type) {
		case nil:
			into.addNull()
		case int64:
			into.add(strconv.AppendInt(into.text, value, 10))
		case uint64:
			into.add(strconv.AppendUint(into.text, value, 10))
		case float32:
			into.add(AppendFloat(into.text, float64(value), 32))
		case float64:
			into.add(AppendFloat(into.text, value, 64))
		case []byte:
			if i < len(columns) {
				into.add(AppendMySQL(into.text, columns[i], value))
			} else {
				into.add(append(into.text, value...))
			}
		default:
			// To pass over it would move every later value into another column.
			return fault.New(fault.Usage, "the driver turned a value into a %T, which may have changed it", value).
				Hint("leave the driver's parameters out of the DSN")
		}
	}
	return nil
}
