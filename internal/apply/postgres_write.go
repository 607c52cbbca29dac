package apply

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// minCopyRows is where COPY's speed outweighs its round trip.
const minCopyRows = 50

func (p *postgres) operand(value cell) string {
	text := value.text
	if text == nil && value.form != asNull {
		text = []byte{}
	}
	p.args = append(p.args, text)
	return "$" + strconv.Itoa(len(p.args)) + "::" + value.column.cast
}

// identical compares as text where a type may have no equality, or a loose one.
func (p *postgres) identical(value cell) string {
	if c := value.column; c.scale != anyScale && c.kind != intervalKind || c.kind == bytesKind {
		return c.quoted + " IS NOT DISTINCT FROM " + p.operand(value)
	}
	return value.column.quoted + `::text COLLATE "C" IS NOT DISTINCT FROM ` + p.operand(value) + "::text"
}

func (p *postgres) oneRow(t *table, condition string) string {
	return "(tableoid, ctid) = (SELECT tableoid, ctid FROM " + t.alone + " WHERE " + condition + " LIMIT 1)"
}

func (p *postgres) write(ctx context.Context, c *change) error {
	if c.action != update || !slices.ContainsFunc(c.set, isFixed) {
		return p.enqueue(ctx, statementFor(p, c), pgtype.TextFormatCode, c)
	}
	// One of the two parts finds the row: by whether its identity columns already have their values.
	statement := "WITH " + p.renumber(c) + ", kept AS ("
	if settable := slices.DeleteFunc(slices.Clone(c.set), isFixed); len(settable) > 0 {
		statement += "UPDATE " + c.table.alone + " SET " + equations(p, settable, ", ") + " WHERE " + p.hasIdentity(c) + " AND " + rowCondition(p, c) + " RETURNING 1)"
	} else {
		statement += "SELECT FROM " + c.table.alone + " WHERE " + p.hasIdentity(c) + " AND " + rowCondition(p, c) + ")"
	}
	return p.enqueue(ctx, statement+" SELECT FROM renumbered UNION ALL SELECT FROM kept", pgtype.TextFormatCode, c)
}

func isFixed(value cell) bool { return value.column.fixed }

func (p *postgres) hasIdentity(c *change) string {
	return "(" + equations(p, slices.DeleteFunc(slices.Clone(c.set), func(value cell) bool { return !isFixed(value) }), " AND ") + ")"
}

// renumber spells the only way to change a column that is GENERATED ALWAYS AS IDENTITY: to delete the row and insert it again.
func (p *postgres) renumber(c *change) string {
	columns := slices.DeleteFunc(slices.Clone(c.table.columns), func(each *column) bool { return each.generated })
	values := joined(columns, ", ", func(each *column) string {
		if i := slices.IndexFunc(c.set, func(value cell) bool { return value.column == each }); i >= 0 {
			return p.operand(c.set[i])
		}
		return each.quoted
	})
	return fmt.Sprintf("taken AS (DELETE FROM %s WHERE NOT %s AND %s RETURNING *), renumbered AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM taken RETURNING 1)",
		c.table.alone, p.hasIdentity(c), rowCondition(p, c), c.table.quoted, joined(columns, ", ", (*column).sql), values)
}

func (p *postgres) insert(ctx context.Context, run []change, assumeNew bool) error {
	first := &run[0]
	if assumeNew && len(run) >= minCopyRows {
		return p.copy(ctx, run)
	}
	if !first.keyless && slices.ContainsFunc(first.set, func(value cell) bool { return isFixed(value) && !hasColumn(first.where, value.column) }) {
		for i := range run {
			if err := p.enqueue(ctx, "WITH "+p.renumber(&run[i])+" SELECT", pgtype.TextFormatCode, nil); err != nil {
				return err
			}
		}
	}
	into := "INSERT INTO " + first.table.quoted + " (" + columnList(first.set) + ") OVERRIDING SYSTEM VALUE "
	if len(run) == 1 {
		return p.enqueue(ctx, into+"VALUES ("+joined(first.set, ", ", p.operand)+")"+onConflict(first), pgtype.TextFormatCode, nil)
	}
	// Each column travels as one array, so the statement is the same for any number of rows.
	var values, arrays []string
	p.buffer = p.buffer[:0]
	for i, value := range first.set {
		p.addArray(run, func(c *change) *cell { return &c.set[i] })
		values = append(values, fmt.Sprintf("c%d::%s", i, value.column.cast))
		arrays = append(arrays, fmt.Sprintf("unnest($%d::text[]) c%d", i+1, i))
	}
	statement := into + "SELECT " + strings.Join(values, ", ") + " FROM (SELECT " + strings.Join(arrays, ", ") + ") sent" + onConflict(first)
	return p.enqueue(ctx, statement, pgtype.BinaryFormatCode, nil)
}

func (p *postgres) remove(ctx context.Context, run []change) error {
	if key := run[0].where; len(key) == 1 && !key[0].column.array {
		p.buffer = p.buffer[:0]
		p.addArray(run, func(c *change) *cell { return &c.where[0] })
		statement := fmt.Sprintf("DELETE FROM %s WHERE %s = ANY (ARRAY(SELECT unnest($1::text[])::%s))", run[0].table.alone, key[0].column.quoted, key[0].column.cast)
		return p.enqueue(ctx, statement, pgtype.BinaryFormatCode, nil)
	}
	for i := range run {
		if err := p.write(ctx, &run[i]); err != nil {
			return err
		}
	}
	return nil
}

// addArray adds an argument: one value of each change, as a text[] in the binary format, which needs no escapes.
func (p *postgres) addArray(run []change, pick func(*change) *cell) {
	const dimensions, hasNulls, lowerBound, null = 1, 1, 1, 0xffffffff
	start := len(p.buffer)
	for _, word := range [...]uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(run)), lowerBound} {
		p.buffer = binary.BigEndian.AppendUint32(p.buffer, word)
	}
	for i := range run {
		if value := pick(&run[i]); value.form == asNull {
			p.buffer = binary.BigEndian.AppendUint32(p.buffer, null)
		} else {
			p.buffer = append(binary.BigEndian.AppendUint32(p.buffer, uint32(len(value.text))), value.text...)
		}
	}
	p.args = append(p.args, p.buffer[start:])
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// copy fails if the table has one of the rows.
func (p *postgres) copy(ctx context.Context, run []change) error {
	if err := p.flush(ctx); err != nil {
		return err
	}
	rows := p.buffer[:0]
	for i := range run {
		for _, value := range run[i].set {
			if value.form == asNull {
				rows = append(rows, `\N`...)
			}
			plain := 0
			for at, char := range value.text {
				if escape := copyEscapes[char]; escape != 0 {
					rows, plain = append(append(rows, value.text[plain:at]...), '\\', escape), at+1
				}
			}
			rows = append(append(rows, value.text[plain:]...), '\t')
		}
		rows[len(rows)-1] = '\n'
	}
	p.buffer = rows
	return p.withConn(func(conn *pgconn.PgConn) error {
		_, err := conn.CopyFrom(ctx, bytes.NewReader(rows), "COPY "+run[0].table.quoted+" ("+columnList(run[0].set)+") FROM STDIN")
		return err
	})
}
