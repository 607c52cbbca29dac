package poll

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

type mysql struct {
	isMariaDB bool
}

// start pins READ COMMITTED, under which a read takes no locks, and lets keys be sorted by their whole length.
func (m *mysql) start(ctx context.Context, s *session) (id int64, err error) {
	if err := s.db.QueryRowContext(ctx, "SELECT CONNECTION_ID(), VERSION() LIKE '%MariaDB%'").Scan(&id, &m.isMariaDB); err != nil {
		return 0, err
	}
	timeLimit := "max_execution_time"
	if m.isMariaDB {
		timeLimit = "max_statement_time"
	}
	if _, err := s.db.ExecContext(ctx, "SET lock_wait_timeout = 10, max_sort_length = 8192, sql_big_selects = 1, "+timeLimit+" = 0"); err != nil {
		return 0, err
	}
	_, err = s.db.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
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

const unknownThread = 1094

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

func (m *mysql) refine(ctx context.Context, s *session, shape *shape) error {
	shape.sortApart(sortsByNumber, func(t term) string { return "CAST(" + t.name + " + 0 AS UNSIGNED)" })
	shape.sortApart(sortsByBytes, func(t term) string { return "HEX(" + t.name + ")" })
	if !m.isMariaDB || shape.described.View || !slices.ContainsFunc(shape.columns, func(c *sqldb.Column) bool { return c.Type == "longtext" }) {
		return nil
	}
	// MariaDB's JSON is a longtext with a check, which the catalog hides from a role that can only read.
	var definition string
	err := s.db.QueryRowContext(ctx, "SHOW CREATE TABLE "+shape.quotedName).Scan(new(string), &definition)
	if fault.StatusOf(sqldb.Classify(err)) == fault.Usage {
		return nil // a role that may read only some columns may not see the definition either
	}
	for i, column := range shape.columns {
		if column.Type == "longtext" && strings.Contains(definition, "CHECK (json_valid("+sqldb.MySQL.Quote(column.Name)+"))") {
			shape.table.Columns[i].TypeID, shape.table.Columns[i].BaseID = pgtype.JSONOID, pgtype.JSONOID
		}
	}
	return err
}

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

func (*mysql) compare(cursor *sqldb.Column, a, b []byte) int { return compareTexts(cursor, a, b) }

func (*mysql) read(ctx context.Context, s *session, conn any, stmt statement, limit int, into *page) error {
	return s.readPrepared(ctx, conn, stmt, limit, into, func(values []driver.Value) {
		for i, value := range values {
			switch value := value.(type) {
			case nil:
				into.addNull()
			case int64:
				into.add(strconv.AppendInt(into.text, value, 10))
			case float32:
				into.add(appendFloat(into.text, float64(value), 32))
			case float64:
				into.add(appendFloat(into.text, value, 64))
			case []byte:
				if i < len(s.shape.columns) {
					into.add(appendMySQLText(into.text, s.shape.columns[i], value))
				} else {
					into.add(append(into.text, value...))
				}
			}
		}
	})
}

func appendMySQLText(dst []byte, column *sqldb.Column, text []byte) []byte {
	switch column.BaseID {
	case pgtype.ByteaOID:
		return appendBytea(dst, text)
	case pgtype.TimestampOID, pgtype.TimeOID:
		return append(dst, trimFraction(text)...)
	case pgtype.TimestamptzOID:
		if dst = append(dst, trimFraction(text)...); !bytes.HasPrefix(text, []byte("0000")) {
			dst = append(dst, "+00"...)
		}
		return dst
	case pgtype.NumericOID:
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
	case pgtype.BitOID:
		width, _ := strconv.Atoi(strings.Trim(column.Type, "bit()"))
		for bit := min(width, 8*len(text)) - 1; bit >= 0; bit-- {
			dst = append(dst, '0'+text[len(text)-1-bit/8]>>(bit%8)&1)
		}
		return dst
	}
	return append(dst, text...)
}

func appendBytea(dst, data []byte) []byte { return hex.AppendEncode(append(dst, `\x`...), data) }

func (*mysql) ceiling(ctx context.Context, s *session, _ []byte, _ []position) (ceiling []byte, err error) {
	cursor := s.shape.cursor().column
	if !cursor.IsTime() {
		return nil, nil
	}
	clock := "NOW(6)"
	if cursor.BaseID != pgtype.TimestamptzOID {
		// Where the zone of the stamps is unknown, the earlier clock is the safe one.
		if clock = "COALESCE(CONVERT_TZ(NOW(6), '+00:00', @@global.time_zone), NOW(6))"; !cursor.OnUpdate {
			clock = "LEAST(NOW(6), " + clock + ")"
		}
	}
	if cursor.BaseID == pgtype.DateOID {
		clock = "DATE(" + clock + ") - INTERVAL 1 DAY"
	}
	err = s.queryRow(ctx, statement{text: "SELECT " + clock}, &ceiling)
	return appendMySQLText(nil, cursor, ceiling), err
}

// writers cannot see other sessions with SELECT alone, but a dirty read counts the rows that they have yet to commit.
// Rows only leave an old range, so a count that grows in between shows some.
func (*mysql) writers(ctx context.Context, s *session, q query) ([]writer, error) {
	b := s.filter(q)
	count := statement{"SELECT COUNT(*)" + b.from(), b.args}
	var committed, dirty int64
	if err := s.queryRow(ctx, count, &committed); err != nil {
		return nil, err
	}
	isolate := func(level string) error {
		return s.watch(ctx, func(ctx context.Context) error {
			_, err := s.db.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL "+level)
			return err
		})
	}
	// A failure here ends the attempt and its connection, so no row is ever delivered from a dirty read.
	if err := isolate("READ UNCOMMITTED"); err != nil {
		return nil, err
	}
	if err := s.queryRow(ctx, count, &dirty); err != nil {
		return nil, err
	}
	if err := isolate("READ COMMITTED"); err != nil || dirty <= committed {
		return nil, err
	}
	return []writer{{ID: "uncommitted", OpenTransaction: capture.OpenTransaction{Application: "a session with uncommitted rows"}}}, nil
}
