package watch

import (
	"context"

	"cdc/internal/peek"
	"cdc/internal/pg"
)

// loggedTable is a table whose changes reach the WAL.
type loggedTable struct {
	OID          uint32
	Schema, Name string
	Parents      []uint32
	HoldsRows    bool // it is not partitioned
	Owned        bool
}

const loggedTablesQuery = `
SELECT c.oid, n.nspname::text, c.relname::text, ARRAY(SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid), c.relkind = 'r',
	pg_catalog.pg_has_role(c.relowner, 'USAGE') AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND c.oid >= 16384 ORDER BY 2, 3`

// listTables gives each table twice: as it was read, and with its ancestors, as a filter takes it.
func listTables(ctx context.Context, session *pg.Session) (logged []loggedTable, named []pg.PublishedTable, err error) {
	err = pg.Ask(ctx, func(ctx context.Context) (err error) {
		logged, err = pg.Collect[loggedTable](ctx, session.Conn, loggedTablesQuery)
		return err
	})
	byOID := map[uint32]loggedTable{}
	for _, one := range logged {
		byOID[one.OID] = one
	}
	for _, one := range logged {
		table := pg.PublishedTable{OID: one.OID, Name: pg.TableName{Schema: one.Schema, Name: one.Name}}
		for above := one.Parents; len(above) > 0; {
			parent, known := byOID[above[0]]
			if above = append(above[1:], parent.Parents...); known {
				table.Ancestors = append(table.Ancestors, pg.TableName{Schema: parent.Schema, Name: parent.Name})
			}
		}
		named = append(named, table)
	}
	return logged, named, err
}

func chooseTables(ctx context.Context, session *pg.Session, typed []string) (*peek.TableFilter, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	_, named, err := listTables(ctx, session)
	if err != nil {
		return nil, err
	}
	return peek.NewTableFilter(session, typed, named, "whose changes reach the WAL")
}
