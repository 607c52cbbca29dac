package verify

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"

	"cdc/codec"
	"cdc/internal/scan"
	"cdc/internal/sqldb"
)

// pageRows is how many rows one statement sends.
const pageRows = 4000

// side is the source's table or the copy's, ready to be read. It is for one goroutine at a time.
type side struct {
	db      *database
	table   *scan.Table
	columns []column // those that are compared, in the same order on both sides
	key     []int    // indexes into columns; empty for a table without a key

	hasNullKeys bool
	pagesByKey  bool                // an index proves that paging by the key passes over no row
	isDeleted   func(scan.Row) bool // for a row that counts as absent; may be nil

	narrowed  *narrowing // nil while every row is to be read
	canonical []byte     // scratch
}

// column is one side of a pair of columns.
type column struct {
	*sqldb.Column
	index int // in a row
	// appendCanonical gives the same bytes on both sides if, and only if, the copy holds the source's value.
	appendCanonical func(dst, text []byte) []byte
}

func appendExact(dst, text []byte) []byte { return append(dst, text...) }

// openSide prepares to read the named columns. spec has the table and its filter.
func openSide(ctx context.Context, db *database, spec scan.Spec, names []string, key []int) (_ *side, err error) {
	s := &side{db: db, key: key}
	for _, one := range spec.Table.Columns {
		if !slices.Contains(names, one.Name) {
			spec.Exclude = append(spec.Exclude, one.Name)
		}
	}
	for _, index := range key {
		spec.Key = append(spec.Key, names[index])
	}
	if index := uniqueIndex(spec.Table, spec.Key); index != nil {
		spec.Key, s.pagesByKey = index.Columns, true
	}
	if s.table, err = db.session.Open(ctx, spec); err != nil {
		return nil, db.blame(err)
	}
	for _, name := range names {
		index := slices.IndexFunc(s.table.Columns, func(one *sqldb.Column) bool { return one.Name == name })
		s.columns = append(s.columns, column{s.table.Columns[index], index, appendExact})
	}
	if s.hasNullKeys, err = findsNullKey(ctx, s.table); s.hasNullKeys {
		s.pagesByKey = false
	}
	return s, db.blame(err)
}

// uniqueIndex finds one on exactly these columns, in any order.
func uniqueIndex(table *sqldb.Table, columns []string) *sqldb.Index {
	sorted := slices.Sorted(slices.Values(columns))
	for i, index := range table.Indexes {
		if index.Unique && slices.Equal(slices.Sorted(slices.Values(index.Columns)), sorted) {
			return &table.Indexes[i]
		}
	}
	return nil
}

// findsNullKey looks for a row that no comparison of keys would reach. SQLite allows one even in a primary key.
func findsNullKey(ctx context.Context, table *scan.Table) (bool, error) {
	var tests []string
	for _, term := range table.ByKey {
		if term.Column.Nullable {
			tests = append(tests, term.Name+" IS NULL")
		}
	}
	if tests == nil {
		return false, nil
	}
	return table.Finds(ctx, "WHERE "+strings.Join(tests, " OR "))
}

// split cuts the table into parts, from its beginning.
func (s *side) split(ctx context.Context) (splitter, error) {
	if !s.pagesByKey {
		return s.db.engine.splitByPlace(ctx, s.db.session, s.table)
	}
	var after scan.Position
	return func(ctx context.Context, rows int) (scan.Part, bool, error) {
		through, err := s.table.First(ctx, scan.Query{Order: s.table.ByKey, After: after, Offset: rows - 1})
		part := scan.Part{After: after, Through: through}
		after = through
		return part, through == nil, err
	}, nil
}

// read visits all of the table's rows, or those to which it has been narrowed. visit must not use the session.
func (s *side) read(ctx context.Context, visit func(*scan.Page) error) error {
	paced := func(page *scan.Page) error {
		if err := visit(page); err != nil {
			return err
		}
		return s.db.pace.pay(ctx, page.Len())
	}
	switch {
	case s.narrowed != nil:
		return s.db.blame(s.readNarrowed(ctx, visit))
	case s.pagesByKey:
		return s.db.blame(s.table.Each(ctx, scan.Query{Order: s.table.ByKey, Limit: s.db.pace.limit(pageRows)}, paced))
	}
	return s.db.blame(s.readInParts(ctx, paced))
}

func (s *side) readInParts(ctx context.Context, visit func(*scan.Page) error) error {
	next, err := s.split(ctx)
	for isLast := false; err == nil && !isLast; {
		var part scan.Part
		if part, isLast, err = next(ctx, s.db.pace.limit(pageRows)); err == nil {
			err = s.table.StreamPart(ctx, part, visit)
		}
	}
	return err
}

func (s *side) holds(row scan.Row) bool { return s.isDeleted == nil || !s.isDeleted(row) }

// fingerprint stands for a row. Without a key, both halves are of the whole row.
type fingerprint struct{ key, row uint64 }

// The seeds are new in each run, so no choice of values can make two rows collide.
var keySeed, rowSeed = maphash.MakeSeed(), maphash.MakeSeed()

func (s *side) fingerprint(row scan.Row) fingerprint {
	return fingerprint{s.keyHash(row), maphash.Bytes(rowSeed, s.canonicalRow(row))}
}

func (s *side) keyHash(row scan.Row) uint64 {
	if len(s.key) == 0 {
		return maphash.Bytes(keySeed, s.canonicalRow(row))
	}
	s.canonical = s.canonical[:0]
	for _, i := range s.key {
		s.canonical = s.columns[i].appendValue(s.canonical, row)
	}
	return maphash.Bytes(keySeed, s.canonical)
}

// canonicalRow is valid until the side's next hash.
func (s *side) canonicalRow(row scan.Row) []byte {
	s.canonical = s.canonical[:0]
	for i := range s.columns {
		s.canonical = s.columns[i].appendValue(s.canonical, row)
	}
	return s.canonical
}

func (s *side) hashOfValue(index int, row scan.Row) uint64 {
	s.canonical = s.columns[index].appendValue(s.canonical[:0], row)
	return maphash.Bytes(rowSeed, s.canonical)
}

// appendValue ends each value with a length, which is zero only for a null. So no two rows give the same bytes.
func (c *column) appendValue(dst []byte, row scan.Row) []byte {
	value, start := &row[c.index], len(dst)
	if value.State != codec.Present {
		return binary.LittleEndian.AppendUint32(dst, 0)
	}
	dst = c.appendCanonical(dst, value.Text)
	return binary.LittleEndian.AppendUint32(dst, uint32(len(dst)-start+1))
}

// appendKey packs a row's key as this side spells it.
func (s *side) appendKey(dst []byte, row scan.Row) []byte {
	for _, i := range s.key {
		dst = appendPacked(dst, row[s.columns[i].index])
	}
	return dst
}

// catalogColumns returns the columns at these indexes, or all if there are none.
func (s *side) catalogColumns(indexes []int) (columns []*sqldb.Column) {
	for _, i := range indexes {
		columns = append(columns, s.columns[i].Column)
	}
	if columns != nil {
		return columns
	}
	for _, one := range s.columns {
		columns = append(columns, one.Column)
	}
	return columns
}
