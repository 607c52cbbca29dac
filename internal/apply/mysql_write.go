package apply

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"cdc/internal/fault"
	"cdc/internal/sqldb"
)

const (
	// statementBytes is the size at which a statement or the queue is sent, well below any max_allowed_packet in use.
	statementBytes = 256 << 10
	// valueOutOfRange is the error that the guard of an upsert raises.
	valueOutOfRange = 1690
)

// appendLiteral relies on the session's pinned sql_mode and character set.
func appendLiteral(dst []byte, value cell) []byte {
	switch value.form {
	case asNull:
		return append(dst, "NULL"...)
	case asNumber:
		// In quotes a number would be compared as a double.
		switch value.column.kind {
		case exactKind, yearKind, bitsKind:
			return append(dst, value.text...)
		case float32Kind:
			return fmt.Appendf(dst, "CAST('%s' AS FLOAT)", value.text)
		}
	case asBytes:
		return append(hex.AppendEncode(append(dst, "X'"...), value.text), '\'')
	case asBits:
		return append(append(append(dst, "b'"...), value.text...), '\'')
	}
	dst = append(dst, '\'')
	plain := 0
	for at, char := range value.text {
		if char == '\'' || char == '\\' {
			dst, plain = append(dst, value.text[plain:at+1]...), at // so it stands twice
		}
	}
	return append(append(dst, value.text[plain:]...), '\'')
}

func (m *mysqlEngine) operand(value cell) string { return string(appendLiteral(nil, value)) }

func exactText(expression string) string {
	return "CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY)"
}

func (m *mysqlEngine) identical(value cell) string {
	c, operand := value.column, m.operand(value)
	switch {
	case strings.HasPrefix(c.declared, "char"):
		return exactText(c.quoted) + " <=> " + exactText("RTRIM("+operand+")")
	case c.kind == textKind:
		return exactText(c.quoted) + " <=> " + exactText(operand)
	case c.declared == "json":
		operand = "CAST(" + operand + " AS JSON)"
	}
	return c.quoted + " <=> " + operand
}

func (m *mysqlEngine) oneRow(_ *table, condition string) string { return condition + " LIMIT 1" }

func (m *mysqlEngine) write(ctx context.Context, c *change) error {
	m.queue = append(m.queue, statementFor(m, c)...)
	return m.endStatement(ctx, c)
}

func (m *mysqlEngine) insert(ctx context.Context, run []change, _ bool) error {
	first := &run[0]
	return m.writeList(ctx, run, "INSERT INTO "+first.table.quoted+" ("+columnList(first.set)+") VALUES ", ",", onDuplicateKey(first), func(c *change) {
		separator := byte('(')
		for _, value := range c.set {
			m.queue, separator = appendLiteral(append(m.queue, separator), value), ','
		}
		m.queue = append(m.queue, ')')
	})
}

// onDuplicateKey turns an INSERT into an upsert. MySQL would also overwrite a row that shares any other unique value,
// or a key that differs only for the collation, so the first assignment overflows unless it is the same row.
func onDuplicateKey(c *change) string {
	if c.keyless {
		return ""
	}
	sameKey := joined(c.where, " AND ", func(part cell) string {
		has, sent := part.column.quoted, "VALUES("+part.column.quoted+")"
		if part.column.kind == textKind && c.event.Table.Source.Type != sqldb.MySQL.SourceType() {
			has, sent = exactText(has), exactText(sent)
		}
		return has + " <=> " + sent
	})
	return fmt.Sprintf(" ON DUPLICATE KEY UPDATE %[1]s = IF(~0 + (NOT (%s)), %[1]s, %[1]s), %[3]s", c.set[0].column.quoted, sameKey,
		joined(c.set, ", ", func(value cell) string { return value.column.quoted + " = VALUES(" + value.column.quoted + ")" }))
}

func (m *mysqlEngine) remove(ctx context.Context, run []change) error {
	from := "DELETE FROM " + run[0].table.quoted + " WHERE "
	if key := run[0].where; len(key) == 1 {
		return m.writeList(ctx, run, from+key[0].column.quoted+" IN (", ",", ")", func(c *change) { m.queue = appendLiteral(m.queue, c.where[0]) })
	}
	return m.writeList(ctx, run, from, " OR ", "", func(c *change) { m.queue = append(m.queue, rowCondition(m, c)...) })
}

// writeList queues statements that each list as many of the changes as fit.
func (m *mysqlEngine) writeList(ctx context.Context, run []change, head, separator, tail string, appendItem func(*change)) error {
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

func (m *mysqlEngine) endStatement(ctx context.Context, counted *change) error {
	m.queue, m.queued = append(m.queue, ';'), append(m.queued, counted)
	if len(m.queue) < statementBytes {
		return nil
	}
	return m.flush(ctx)
}

func (m *mysqlEngine) flush(ctx context.Context) error {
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
					queued[i].found(rows)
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
