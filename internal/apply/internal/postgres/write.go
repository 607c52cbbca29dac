package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/apply/internal/engine"
)

// minCopyRows is where COPY's speed outweighs its round trip.
const minCopyRows = 50

// Operand adds an argument.
func (p *Engine) Operand(value engine.Cell) string {
	text := value.Text
	if text == nil && value.Form != engine.AsNull {
		text = []byte{}
	}
	p.args = append(p.args, text)
	return "$" + strconv.Itoa(len(p.args)) + "::" + value.Column.Cast
}

// Identical compares as text where a type may have no equality, or a loose one.
func (p *Engine) Identical(value engine.Cell) string {
	if c := value.Column; c.Scale != engine.AnyScale && c.Kind != engine.IntervalKind || c.Kind == engine.BytesKind {
		return c.Quoted + " IS NOT DISTINCT FROM " + p.Operand(value)
	}
	return value.Column.Quoted + `::text COLLATE "C" IS NOT DISTINCT FROM ` + p.Operand(value) + "::text"
}

// OneRow finds a row by its place.
func (p *Engine) OneRow(t *engine.Table, condition string) string {
	return "(tableoid, ctid) = (SELECT tableoid, ctid FROM " + t.Alone + " WHERE " + condition + " LIMIT 1)"
}

func (p *Engine) Write(ctx context.Context, c *engine.Change) error {
	if c.Action != engine.Update || c.Where == nil || !slices.ContainsFunc(c.Set, engine.IsFixed) {
		return p.enqueue(ctx, engine.StatementFor(p, c), pgtype.TextFormatCode, c)
	}
	// One of the two parts finds the row: by whether its identity columns already have their values.
	statement := "WITH " + p.renumber(c) + ", kept AS ("
	if settable := slices.DeleteFunc(slices.Clone(c.Set), engine.IsFixed); len(settable) > 0 {
		statement += "UPDATE " + c.Table.Alone + " SET " + engine.Assignments(p, settable) + " WHERE " + p.hasIdentity(c) + " AND " + engine.RowCondition(p, c) + " RETURNING 1)"
	} else {
		statement += "SELECT FROM " + c.Table.Alone + " WHERE " + p.hasIdentity(c) + " AND " + engine.RowCondition(p, c) + ")"
	}
	return p.enqueue(ctx, statement+" SELECT FROM renumbered UNION ALL SELECT FROM kept", pgtype.TextFormatCode, c)
}

func (p *Engine) hasIdentity(c *engine.Change) string {
	return "(" + engine.Equalities(p, slices.DeleteFunc(slices.Clone(c.Set), func(value engine.Cell) bool { return !engine.IsFixed(value) })) + ")"
}

// renumber spells the only way to change a column that is GENERATED ALWAYS AS IDENTITY: to delete the row and insert it again.
func (p *Engine) renumber(c *engine.Change) string {
	columns := slices.DeleteFunc(slices.Clone(c.Table.Columns), func(each *engine.Column) bool { return each.Generated })
	values := engine.Joined(columns, ", ", func(each *engine.Column) string {
		if i := slices.IndexFunc(c.Set, func(value engine.Cell) bool { return value.Column == each }); i >= 0 {
			return p.Operand(c.Set[i])
		}
		return each.Quoted
	})
	return fmt.Sprintf("taken AS (DELETE FROM %s WHERE NOT %s AND %s RETURNING *), renumbered AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM taken RETURNING 1)",
		c.Table.Alone, p.hasIdentity(c), engine.RowCondition(p, c), c.Table.Quoted, engine.Joined(columns, ", ", (*engine.Column).SQL), values)
}

func (p *Engine) Insert(ctx context.Context, run []engine.Change, assumeNew bool) error {
	first := &run[0]
	if assumeNew && len(run) >= minCopyRows {
		_, err := p.copy(ctx, &textFormat, first, func() *engine.Change {
			if run = run[1:]; len(run) == 0 {
				return nil
			}
			return &run[0]
		})
		return err
	}
	if !first.Keyless && slices.ContainsFunc(first.Set, func(value engine.Cell) bool {
		return engine.IsFixed(value) && !engine.HasColumn(first.Where, value.Column)
	}) {
		for i := range run {
			if err := p.enqueue(ctx, "WITH "+p.renumber(&run[i])+" SELECT", pgtype.TextFormatCode, nil); err != nil {
				return err
			}
		}
	}
	into := "INSERT INTO " + first.Table.Quoted + " (" + engine.ColumnList(first.Set) + ") OVERRIDING SYSTEM VALUE "
	if len(run) == 1 {
		return p.enqueue(ctx, into+"VALUES ("+engine.Joined(first.Set, ", ", p.Operand)+")"+engine.OnConflict(first), pgtype.TextFormatCode, nil)
	}
	// Each column travels as one array, so the statement is the same for any number of rows.
	var values, arrays []string
	p.buffer = p.buffer[:0]
	for i, value := range first.Set {
		p.addArray(run, func(c *engine.Change) *engine.Cell { return &c.Set[i] })
		values = append(values, fmt.Sprintf("c%d::%s", i, value.Column.Cast))
		arrays = append(arrays, fmt.Sprintf("unnest($%d::text[]) c%d", i+1, i))
	}
	statement := into + "SELECT " + strings.Join(values, ", ") + " FROM (SELECT " + strings.Join(arrays, ", ") + ") sent" + engine.OnConflict(first)
	return p.enqueue(ctx, statement, pgtype.BinaryFormatCode, nil)
}

func (p *Engine) Remove(ctx context.Context, run []engine.Change) error {
	if key := run[0].Where; len(key) == 1 && !key[0].Column.Array && len(run) > 1 {
		p.buffer = p.buffer[:0]
		p.addArray(run, func(c *engine.Change) *engine.Cell { return &c.Where[0] })
		statement := fmt.Sprintf("DELETE FROM %s WHERE %s (ARRAY(SELECT unnest($1::text[])::%s))", run[0].Table.Alone, key[0].Column.Is("ANY"), key[0].Column.Cast)
		return p.enqueue(ctx, statement, pgtype.BinaryFormatCode, nil)
	}
	for i := range run {
		if err := p.enqueue(ctx, engine.StatementFor(p, &run[i]), pgtype.TextFormatCode, nil); err != nil {
			return err
		}
	}
	return nil
}

// UpdateFrom leaves a row alone that has its values already, so that a fresh copy does not double the table's size.
func (p *Engine) UpdateFrom(ctx context.Context, t, stage *engine.Table, set, match []engine.Pair) error {
	shown := engine.Joined(set, ", ", func(pair engine.Pair) string { return t.Quoted + "." + pair.Shown.Quoted })
	staged := engine.Joined(set, ", ", func(pair engine.Pair) string { return "staged." + pair.Staged.Quoted })
	return p.Scanning(ctx, fmt.Sprintf(`UPDATE %s SET %s FROM %s staged WHERE %s AND ROW(%s)::text COLLATE "C" <> ROW(%s)::text COLLATE "C"`,
		t.Alone, engine.StagedValues(set), stage.Quoted, engine.Matching(t, match), shown, staged))
}

// Scanning lifts the session's ban on sequential scans for the while.
func (p *Engine) Scanning(ctx context.Context, statements ...string) error {
	return p.Exec(ctx, "SET LOCAL enable_seqscan = on; "+strings.Join(statements, "; ")+"; SET LOCAL enable_seqscan = off")
}

// addArray adds an argument: one value of each Change, as a text[] in the binary format, which needs no escapes.
func (p *Engine) addArray(run []engine.Change, pick func(*engine.Change) *engine.Cell) {
	const dimensions, hasNulls, lowerBound, null = 1, 1, 1, 0xffffffff
	start := len(p.buffer)
	for _, word := range [...]uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(run)), lowerBound} {
		p.buffer = binary.BigEndian.AppendUint32(p.buffer, word)
	}
	for i := range run {
		if value := pick(&run[i]); value.Form == engine.AsNull {
			p.buffer = binary.BigEndian.AppendUint32(p.buffer, null)
		} else {
			p.buffer = append(binary.BigEndian.AppendUint32(p.buffer, uint32(len(value.Text))), value.Text...)
		}
	}
	p.args = append(p.args, p.buffer[start:])
}
