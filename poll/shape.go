package poll

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc/internal/catalog"
	"cdc/internal/mask"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// shape is a table as it is polled. It does not change: an altered table gets a new one.
type shape struct {
	rows   *scan.Table
	look   *look
	method method

	softDelete int   // the index of that column in a row, or -1
	identities []int // of each column of a row, in a mirror whose engine has them; else nil

	// These are nil unless a column is masked.
	masks  *mask.Set
	rules  []mask.Rule // for each column of a row
	masker *mask.Masker
}

// openShape prepares a table for reading. In a mirror, positions and fingerprints go by identities, so that they outlast a rename.
func openShape(ctx context.Context, session *scan.Session, seen *look, m method, mirror bool) (*shape, error) {
	rows, err := session.Open(ctx, scan.Spec{Table: seen.table, Exclude: m.excluded, Key: m.key, Cursor: m.cursor, Only: m.only, TimesAsStored: mirror})
	if err != nil {
		return nil, err
	}
	s := &shape{rows: rows, look: seen, method: m}
	s.softDelete = slices.IndexFunc(rows.Columns, func(column *sqldb.Column) bool { return column.Name == m.softDelete })
	if mirror && seen.identity() != "" {
		for _, column := range rows.Columns {
			s.identities = append(s.identities, seen.evidence.Description.Column(column.Name).Identity)
		}
	}
	return s, nil
}

func (s *shape) name() string         { return s.look.table.Name }
func (s *shape) fullName() sqldb.Name { return nameOf(s.look.table) }
func (s *shape) hasKey() bool         { return len(s.rows.ByKey) > 0 }
func (s *shape) hasCursor() bool      { return len(s.rows.ByCursor) > 0 }
func (s *shape) cursor() scan.Term    { return s.rows.ByCursor[0] }

// compare orders two sort values of the cursor.
func (s *shape) compare(a, b []byte) int { return s.rows.CompareCursors(a, b) }

// inherited reports whether the rows of other tables are read with this one's. No index keeps their keys apart.
func (s *shape) inherited() bool { return s.look.hasHeirs && !s.method.only }

// isUnique reports whether an index keeps any two rows from agreeing in all these columns.
func isUnique(table *sqldb.Table, columns ...string) bool {
	return slices.ContainsFunc(table.Indexes, func(index sqldb.Index) bool {
		return index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return !slices.Contains(columns, name) })
	})
}

// The texts and numbers below are stored, so their spelling must not change.

// kindOf is a column's type, with all integers as one.
func kindOf(column *sqldb.Column) uint32 {
	if column.IsInteger() {
		return 0
	}
	return column.BaseID
}

func (s *shape) tableLabel() string {
	if s.identities != nil {
		return s.look.identity()
	}
	return s.rows.Name
}

func (s *shape) columnLabel(index int, name string) string {
	if s.identities != nil {
		return strconv.Itoa(s.identities[index])
	}
	return name
}

// keySpelling describes all that gives the ledger's keys their meaning.
func (s *shape) keySpelling() string {
	text := s.tableLabel()
	for _, term := range s.rows.ByKey {
		kind := kindOf(term.Column)
		if kind == pgtype.VarcharOID {
			kind = pgtype.TextOID
		}
		text += fmt.Sprintf(" %s:%d", s.columnLabel(term.Index, term.Name), kind)
	}
	return text + s.keyMark()
}

// basis describes all that gives positions their meaning. Widening an integer does not change it.
func (s *shape) basis() string {
	text := s.tableLabel()
	for _, term := range slices.Concat(s.rows.ByKey, s.rows.ByCursor) {
		sorting := term.Sorting
		if term.Column.BaseID == pgtype.BitOID {
			sorting = term.Column.Type
		}
		text += fmt.Sprintf(" %s:%d%s", s.columnLabel(term.Index, term.Name), kindOf(term.Column), sorting)
	}
	if s.softDelete >= 0 {
		text += " deleted by " + s.columnLabel(s.softDelete, s.method.softDelete)
	}
	return text + s.keyMark()
}

// signature changes with any column or mask.
func (s *shape) signature() uint64 {
	text := fmt.Append(nil, s.rows.Event.Columns)
	if s.rules != nil {
		text = fmt.Append(text, s.rules)
	}
	return xxhash.Sum64(text)
}

// columnSeeds returns, for each column of a row, the number that stands for it in a fingerprint.
func (s *shape) columnSeeds() []uint32 {
	seeds := make([]uint32, len(s.rows.Columns))
	for i, column := range s.rows.Columns {
		seeds[i] = uint32(xxhash.Sum64String(s.columnLabel(i, column.Name)))
	}
	return seeds
}

// asSent is the table as its events have it.
func (s *shape) asSent() *catalog.Table {
	sent := s.look.declared().Narrow("", func(column schema.Column) bool { return !slices.Contains(s.method.excluded, column.Name) })
	sent.Description.Key = s.method.key
	for i, column := range s.rows.Event.Columns {
		if described := &sent.Description.Columns[i]; described.TypeID != column.TypeID { // MariaDB's JSON, which its catalog calls text
			described.TypeID, described.Base.TypeID = column.TypeID, column.BaseID
		}
	}
	return sent.Masked(s.masks)
}
