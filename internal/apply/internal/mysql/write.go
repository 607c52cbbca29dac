package mysql

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"cdc/internal/apply/internal/engine"
	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const (
	// statementBytes is the size at which a statement or the queue is sent, well below any max_allowed_packet in use.
	statementBytes = 256 << 10
	// minPlainRows is where a plain INSERT saves enough to be worth a second attempt if it fails.
	minPlainRows = 50
	// valueOutOfRange is the error that the guard of an upsert raises.
	valueOutOfRange = 1690
)

// appendLiteral relies on the session's pinned sql_mode and character set.
func appendLiteral(dst []byte, value engine.Cell) []byte {
	switch value.Form {
	case engine.AsNull:
		return append(dst, "NULL"...)
	case engine.AsNumber:
		// In quotes a number would be compared as a double.
		switch value.Column.Kind {
		case engine.ExactKind, engine.YearKind, engine.BitsKind:
			return append(dst, value.Text...)
		case engine.Float32Kind:
			// A FLOAT is compared as a double too, so this is the double that the column will hold. MySQL 5.7 has no cast to FLOAT.
			float, _ := strconv.ParseFloat(string(value.Text), 32)
			return strconv.AppendFloat(dst, float, 'e', -1, 64)
		}
	case engine.AsBytes:
		return append(hex.AppendEncode(append(dst, "X'"...), value.Text), '\'')
	case engine.AsBits:
		return append(append(append(dst, "b'"...), value.Text...), '\'')
	}
	dst = append(dst, '\'')
	plain := 0
	for at, char := range value.Text {
		if char == '\'' || char == '\\' {
			dst, plain = append(dst, value.Text[plain:at+1]...), at // so it stands twice
		}
	}
	return append(append(dst, value.Text[plain:]...), '\'')
}

func (m *Engine) Operand(value engine.Cell) string { return string(appendLiteral(nil, value)) }

func exactText(expression string) string {
	return "CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY)"
}

func (m *Engine) Identical(value engine.Cell) string {
	c, operand := value.Column, m.Operand(value)
	switch {
	case strings.HasPrefix(c.Declared, "char"):
		return exactText(c.Quoted) + " <=> " + exactText("RTRIM("+operand+")")
	case c.Kind == engine.TextKind, c.Kind == engine.LabelKind:
		return exactText(c.Quoted) + " <=> " + exactText(operand)
	case c.Declared == "json":
		operand = "CAST(" + operand + " AS JSON)"
	}
	return c.Quoted + " <=> " + operand
}

func (m *Engine) OneRow(_ *engine.Table, condition string) string { return condition + " LIMIT 1" }

func (m *Engine) Write(ctx context.Context, c *engine.Change) error {
	m.queue = append(m.queue, engine.StatementFor(m, c)...)
	return m.endStatement(ctx, c)
}

func (m *Engine) Insert(ctx context.Context, run []engine.Change, assumeNew bool) error {
	first, upsert := &run[0], ""
	if !assumeNew || len(run) < minPlainRows {
		upsert = onDuplicateKey(first)
	}
	err := m.writeList(ctx, run, "INSERT INTO "+first.Table.Quoted+" ("+engine.ColumnList(first.Set)+") VALUES ", ",", upsert, func(c *engine.Change) {
		separator := byte('(')
		for _, value := range c.Set {
			m.queue, separator = appendLiteral(append(m.queue, separator), value), ','
		}
		m.queue = append(m.queue, ')')
	})
	if err != nil || upsert != "" || first.Keyless {
		return err
	}
	return m.Flush(ctx) // so that the caller learns here whether the rows were new
}

// onDuplicateKey turns an INSERT into an upsert. MySQL would also overwrite a row that shares any other unique value,
// or a key that differs only for the collation, so the first assignment overflows unless it is the same row.
func onDuplicateKey(c *engine.Change) string {
	if c.Keyless {
		return ""
	}
	sameKey := engine.Joined(c.Where, " AND ", func(part engine.Cell) string {
		has, sent := part.Column.Quoted, "VALUES("+part.Column.Quoted+")"
		if part.Column.Kind == engine.TextKind && c.Event.Table.Source.Type != sqldb.MySQL.SourceType() {
			has, sent = exactText(has), exactText(sent)
		}
		return has + " <=> " + sent
	})
	assign := func(value engine.Cell) string {
		return ", " + value.Column.Quoted + " = VALUES(" + value.Column.Quoted + ")"
	}
	first, rest := c.Set[0].Column, c.Set
	guarded := first.Quoted // which a plain assignment follows, since IF may change a value's type
	if first.Kind == engine.TextKind || first.Kind == engine.BytesKind || first.Kind == engine.JSONKind {
		// When a long value is assigned twice and keeps its length, MariaDB finds the row unchanged and does not write it.
		guarded, rest = "VALUES("+first.Quoted+")", c.Set[1:]
	}
	return fmt.Sprintf(" ON DUPLICATE KEY UPDATE %s = IF(~0 + (NOT (%s)), %s, %[3]s)%s", first.Quoted, sameKey, guarded, engine.Joined(rest, "", assign))
}

func (m *Engine) Remove(ctx context.Context, run []engine.Change) error {
	from := "DELETE FROM " + run[0].Table.Quoted + " WHERE "
	if key := run[0].Where; len(key) == 1 {
		return m.writeList(ctx, run, from+key[0].Column.Quoted+" IN (", ",", ")", func(c *engine.Change) { m.queue = appendLiteral(m.queue, c.Where[0]) })
	}
	return m.writeList(ctx, run, from, " OR ", "", func(c *engine.Change) { m.queue = append(m.queue, engine.RowCondition(m, c)...) })
}

// writeList queues statements that each list as many of the changes as fit.
func (m *Engine) writeList(ctx context.Context, run []engine.Change, head, separator, tail string, appendItem func(*engine.Change)) error {
	for len(run) > 0 {
		for lead := head; len(run) > 0 && (lead == head || len(m.queue) < statementBytes); lead, run = separator, run[1:] {
			m.queue = append(m.queue, lead...)
			appendItem(&run[0])
		}
		m.queue = append(m.queue, tail...)
		if err := m.endStatement(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// UpdateFrom needs no test for rows that have their values already: the server leaves those alone.
func (m *Engine) UpdateFrom(ctx context.Context, t, stage *engine.Table, set, match []engine.Pair) error {
	assignments := engine.Joined(set, ", ", func(pair engine.Pair) string { return t.Quoted + "." + engine.StagedValues([]engine.Pair{pair}) })
	return m.Exec(ctx, "UPDATE "+t.Quoted+" JOIN "+stage.Quoted+" staged ON "+engine.Matching(t, match)+" SET "+assignments)
}

func (m *Engine) Scanning(ctx context.Context, statements ...string) error {
	return m.Exec(ctx, strings.Join(statements, "; "))
}

func (m *Engine) endStatement(ctx context.Context, counted *engine.Change) error {
	m.queue, m.queued = append(m.queue, ';'), append(m.queued, counted)
	if len(m.queue) < statementBytes {
		return nil
	}
	return m.Flush(ctx)
}

func (m *Engine) Flush(ctx context.Context) error {
	if len(m.queued) == 0 {
		return nil
	}
	// The server would answer by closing the connection.
	if len(m.queue) >= m.maxPacket {
		return fault.New(fault.Destination, "its statement of %d bytes is over the server's max_allowed_packet", len(m.queue)).
			Hint("SET GLOBAL max_allowed_packet = %d", 2*len(m.queue))
	}
	statements, queued := string(m.queue[:len(m.queue)-1]), m.queued
	m.queue, m.queued = m.queue[:0], nil
	err := m.conn.Raw(func(raw any) error {
		conn, ok := raw.(driver.ExecerContext)
		if !ok {
			return fmt.Errorf("the driver's connection is a %T", raw)
		}
		result, err := conn.ExecContext(ctx, statements, nil)
		if counts, ok := result.(mysql.Result); ok {
			for i, rows := range counts.AllRowsAffected() {
				if queued[i] != nil {
					queued[i].Found(rows)
				}
			}
		}
		return err
	})
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return fault.New(fault.Destination, "its statement of %d bytes is over the driver's limit", len(statements)).Hint("add maxAllowedPacket=0 to the parameters of --to")
	}
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok && server.Number == valueOutOfRange && strings.Contains(server.Message, "~") {
		return errors.New("another row has the same value in a unique index, or a key that the column's collation takes for the same")
	}
	return err
}
