package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc/internal/pg"
	"cdc/internal/schema"
	"cdc/listen/internal/txn"
)

// When a composite type gains a field, or an enum inside one a label, the stream does not describe the tables that use it again.
// Their next row would reach a copy that cannot hold it. So a mirror asks the catalog about such types before it takes a new row.

// nestedTypes returns the user-defined types of a table, if any of them holds values of another.
func nestedTypes(view *txn.View) (oids []uint32) {
	types := view.Look.Description.Types
	if !slices.ContainsFunc(types, func(one schema.UserType) bool { return one.Kind == schema.Composite || one.Kind == schema.Range }) {
		return nil
	}
	for _, one := range types {
		oids = append(oids, one.TypeID)
	}
	return oids
}

const typeVersionQuery = `
SELECT pg_current_snapshot()::text, concat_ws(' ', count(*), sum(xmin::text::int8)) FROM (
	SELECT a.xmin FROM pg_catalog.pg_type t JOIN pg_catalog.pg_attribute a ON a.attrelid = t.typrelid WHERE t.oid = ANY ($1::oid[])
	UNION ALL SELECT xmin FROM pg_catalog.pg_enum WHERE enumtypid = ANY ($1::oid[])) versions`

// typeProbe is the last answer for one table's types. It is far cheaper than a look, and holds for every transaction that it saw.
type typeProbe struct {
	version     string
	firstUnseen uint32
	running     []uint32
}

func (p *typeProbe) saw(xid uint32) bool {
	return p.version != "" && int32(xid-p.firstUnseen) < 0 && !slices.Contains(p.running, xid)
}

// mayHaveChanged reports whether the types may have changed between the last call and a transaction.
func (p *typeProbe) mayHaveChanged(ctx context.Context, session *pg.Session, types []uint32, xid uint32) (bool, error) {
	if p.saw(xid) {
		return false, nil
	}
	var snapshot, version string
	err := pg.Ask(ctx, func(ctx context.Context) error {
		return session.QueryRow(ctx, typeVersionQuery, pgx.QueryExecModeExec, types).Scan(&snapshot, &version)
	})
	if err != nil {
		return false, err
	}
	earlier := p.version
	*p = typeProbe{version: version}
	// A snapshot is spelt oldest:firstUnseen:running,running. The stream has only the lower half of each number.
	for place, field := range strings.FieldsFunc(snapshot, func(char rune) bool { return char == ':' || char == ',' }) {
		number, _ := strconv.ParseUint(field, 10, 64)
		if place == 1 {
			p.firstUnseen = uint32(number)
		} else if place > 1 {
			p.running = append(p.running, uint32(number))
		}
	}
	return version != earlier || !p.saw(xid), nil
}
