package sqlite

import (
	"context"
	"strconv"
	"strings"

	"cdc/internal/apply/internal/engine"
)

// valuesPerInsert bounds a statement's arguments, since the driver's time to bind them grows with their square.
const valuesPerInsert = 128

func argument(value engine.Cell) any {
	switch value.Form {
	case engine.AsNull:
		return nil
	case engine.AsBytes:
		return value.Text
	case engine.AsNumber:
		if integer, err := strconv.ParseInt(string(value.Text), 10, 64); err == nil {
			return integer
		}
		if float, err := strconv.ParseFloat(string(value.Text), 64); err == nil {
			return float
		}
	}
	return string(value.Text)
}

func (s *Engine) Operand(value engine.Cell) string {
	s.args = append(s.args, argument(value))
	return "?"
}

func (s *Engine) Identical(value engine.Cell) string {
	return value.Column.Quoted + " IS " + s.Operand(value) + " COLLATE BINARY"
}

func (s *Engine) OneRow(t *engine.Table, condition string) string {
	return "_rowid_ = (SELECT _rowid_ FROM " + t.Quoted + " WHERE " + condition + " LIMIT 1)"
}

// run executes a statement with the arguments that spelling it has gathered.
func (s *Engine) run(ctx context.Context, statement string) (rows int64, err error) {
	prepared := s.prepared[statement]
	if prepared == nil {
		if prepared, err = s.conn.PrepareContext(ctx, statement); err != nil {
			return 0, err
		}
		s.prepared[statement] = prepared
	}
	// The driver would start a goroutine for each statement that can be canceled.
	result, err := prepared.ExecContext(context.WithoutCancel(ctx), s.args...)
	if s.args = s.args[:0]; err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *Engine) Write(ctx context.Context, c *engine.Change) error {
	// A table's own ON CONFLICT clause could drop or replace rows silently.
	statement := engine.StatementFor(s, c)
	if c.Action == engine.Update {
		statement = "UPDATE OR ABORT" + strings.TrimPrefix(statement, "UPDATE")
	}
	rows, err := s.run(ctx, statement)
	c.Found(rows)
	return err
}

func (s *Engine) Insert(ctx context.Context, run []engine.Change, _ bool) error {
	first := &run[0]
	row := "(" + engine.Joined(first.Set, ",", func(engine.Cell) string { return "?" }) + ")"
	for _, size := range [...]int{max(1, valuesPerInsert/len(first.Set)), 1} {
		if len(run) < size {
			continue
		}
		statement := "INSERT OR ABORT INTO " + first.Table.Quoted + " (" + engine.ColumnList(first.Set) + ") VALUES " + row + strings.Repeat(","+row, size-1) + engine.OnConflict(first)
		for ; len(run) >= size; run = run[size:] {
			for i := range size {
				for _, value := range run[i].Set {
					s.Operand(value)
				}
			}
			if _, err := s.run(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Engine) Remove(ctx context.Context, run []engine.Change) error {
	for i := range run {
		if err := s.Write(ctx, &run[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Engine) Flush(context.Context) error {
	if len(s.prepared) >= engine.MaxPrepared {
		s.Close()
		clear(s.prepared)
	}
	return nil
}

func (s *Engine) UpdateFrom(ctx context.Context, t, stage *engine.Table, set, match []engine.Pair) error {
	return s.Exec(ctx, "UPDATE OR ABORT "+t.Quoted+" SET "+engine.StagedValues(set)+" FROM "+stage.Quoted+" staged WHERE "+engine.Matching(t, match))
}

func (s *Engine) Scanning(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if rest, isInsert := strings.CutPrefix(statement, "INSERT"); isInsert {
			statement = "INSERT OR ABORT" + rest
		}
		if err := s.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
