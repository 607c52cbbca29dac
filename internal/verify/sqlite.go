package verify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"

	"cdc/internal/catalog"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

type sqlite struct{}

// start gives no hasher: a file's rows cross no network.
func (sqlite) start(context.Context, *scan.Session) (hasher, error) { return nil, nil }

func (sqlite) describe(_ context.Context, _ *scan.Session, table *sqldb.Table) ([]schema.Column, error) {
	return catalog.Declared(table).Description.Columns, nil
}

func (sqlite) hidesColumns(context.Context, *scan.Session, *sqldb.Table) (bool, error) {
	return false, nil
}

func (sqlite) hasHeirs(context.Context, *scan.Session, *sqldb.Table) (bool, error) { return false, nil }

// splitByPlace cuts by rowid. Short statements matter here, since without WAL a reader keeps every writer waiting.
func (sqlite) splitByPlace(ctx context.Context, session *scan.Session, table *scan.Table) (splitter, error) {
	var hasRowid bool
	err := session.QueryRow(ctx, "SELECT type = 'table' AND NOT wr FROM pragma_table_list("+sqldb.SQLite.Literal(table.Described.Name)+")", &hasRowid)
	if err != nil || !hasRowid || table.Described.Column("_rowid_") != nil {
		return inOnePart, err
	}
	start := int64(math.MinInt64)
	return func(ctx context.Context, rows int) (scan.Part, bool, error) {
		part := scan.Part{Condition: fmt.Sprintf("_rowid_ >= %d", start)}
		next := fmt.Sprintf("SELECT _rowid_ FROM %s WHERE %s ORDER BY _rowid_ LIMIT 1 OFFSET %d", table.Name, part.Condition, rows)
		err := session.QueryRow(ctx, next, &start)
		if errors.Is(err, sql.ErrNoRows) {
			return part, true, nil
		}
		return part.Where(fmt.Sprintf("_rowid_ < %d", start)), false, err
	}, nil
}

func (sqlite) refusesValue(error) bool { return false }

func (sqlite) explain(err error) error { return err }

func (sqlite) followsFailover() bool { return false }
