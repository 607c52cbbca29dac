package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc/codec"
	"cdc/internal/apply"
	"cdc/internal/capture"
	"cdc/internal/scan"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// pair is a table of the source and its copy, as they were at one moment.
type pair struct {
	covered  capture.Covered
	copyName sqldb.Name
	tables   [2]*sqldb.Table // the copy's is nil if there is none
	lacking  []string        // the source's columns that the copy does not have

	// The columns that both have.
	names     []string
	described []schema.Column
	copied    []*apply.CopyColumn
	key       []int // indexes into those

	sides [2]*side // set by open
}

// describePair returns errAltered if the source no longer has what is covered.
func (l *link) describePair(ctx context.Context, covered capture.Covered) (_ *pair, err error) {
	p := &pair{covered: covered}
	if p.tables[sourceSide], err = l.source.table(ctx, sqldb.Name{Schema: covered.Schema, Table: covered.Table}); err != nil {
		return nil, err
	}
	columns, err := coveredColumns(ctx, l.source, p.tables[sourceSide], covered.Columns)
	if err != nil {
		return nil, err
	}
	copied, err := l.findCopy(ctx, covered, columns)
	if err != nil {
		return nil, err
	}
	p.copyName = sqldb.Name{Schema: copied.Name.Schema, Table: copied.Name.Name}
	p.tables[copySide] = copied.Catalog
	for i, one := range columns {
		if copied.Catalog == nil || copied.Columns[i] == nil {
			p.lacking = append(p.lacking, one.Name)
			continue
		}
		p.names = append(p.names, one.Name)
		p.described = append(p.described, one)
		p.copied = append(p.copied, copied.Columns[i])
	}
	for _, name := range covered.Key {
		p.key = append(p.key, slices.Index(p.names, name))
	}
	return p, nil
}

func coveredColumns(ctx context.Context, source *database, table *sqldb.Table, names []string) ([]schema.Column, error) {
	if table == nil {
		return nil, fmt.Errorf("%w, or this user may not see it", errAltered)
	}
	all, err := source.engine.describe(ctx, source.session, table)
	if err != nil {
		return nil, source.blame(err)
	}
	now := schema.Description{Columns: all}
	var columns []schema.Column
	for _, name := range names {
		if one := table.Column(name); one == nil || one.Name != name || now.Column(name) == nil {
			return nil, fmt.Errorf("%w, or this user may not see its column %s", errAltered, name)
		}
		columns = append(columns, *now.Column(name))
	}
	return columns, nil
}

// hasRowsToCompare is false if the copy lacks the table, or a column of its key.
func (p *pair) hasRowsToCompare() bool { return len(p.names) > 0 && !slices.Contains(p.key, -1) }

// shape is the same for two pairs unless the table, its copy or what the capture sends of it has been altered in between.
func (p *pair) shape() string {
	shape := fmt.Sprintf("%q %q %q %q", p.covered.Columns, p.covered.Key, p.covered.Filter, p.copyName)
	for _, table := range p.tables {
		if shape += ";"; table == nil {
			continue
		}
		for _, one := range table.Columns {
			shape += fmt.Sprintf(" %q %q", one.Name, one.Type)
		}
	}
	return shape
}

// open prepares both sides for reading.
func (p *pair) open(ctx context.Context, l *link) (err error) {
	if p.sides[sourceSide], err = p.openSource(ctx, l.source, l.isMirror); err != nil {
		return err
	}
	if p.sides[copySide], err = p.openCopy(ctx, l.copied, l.isMirror); err != nil {
		return err
	}
	for i, copied := range p.copied {
		ours, theirs := &p.sides[sourceSide].columns[i], &p.sides[copySide].columns[i]
		// A column of the very same type must hold the very same text: there 1.0 is not 1.00.
		isSameType := l.source.session.DSN.Driver == l.copied.session.DSN.Driver && ours.Type == theirs.Type
		if !isSameType && !haveOneSpelling(ours.Column, theirs.Column) {
			ours.appendCanonical, theirs.appendCanonical = copied.AppendSource, copied.AppendCopy
		}
	}
	return nil
}

// haveOneSpelling reports whether both columns hold integers, or both text. Every engine spells those alike.
func haveOneSpelling(a, b *sqldb.Column) bool {
	isInteger := func(column *sqldb.Column) bool { return !column.Array && column.IsInteger() }
	isText := func(column *sqldb.Column) bool {
		// A column of SQLite's that has no type holds numbers too.
		return !column.Array && column.Type != "" && (column.BaseID == pgtype.TextOID || column.BaseID == pgtype.VarcharOID)
	}
	return isInteger(a) && isInteger(b) || isText(a) && isText(b)
}

func (p *pair) openSource(ctx context.Context, db *database, isMirror bool) (*side, error) {
	spec := scan.Spec{Table: p.tables[sourceSide], Filter: p.covered.Filter, Only: p.covered.Only, TimesAsStored: isMirror}
	if p.covered.SoftDelete == "" {
		return openSide(ctx, db, spec, p.names, p.key)
	}
	// The mark is read even if it is not compared.
	s, err := openSide(ctx, db, spec, append(slices.Clone(p.names), p.covered.SoftDelete), p.key)
	if err != nil {
		return nil, err
	}
	mark := s.columns[len(p.names)].index
	s.columns = s.columns[:len(p.names)]
	s.isDeleted = func(row scan.Row) bool { return p.covered.IsDeleted(row[mark].Text) }
	return s, nil
}

func (p *pair) openCopy(ctx context.Context, db *database, isMirror bool) (_ *side, err error) {
	spec := scan.Spec{Table: p.tables[copySide], TimesAsStored: isMirror}
	if spec.Only, err = db.engine.hasHeirs(ctx, db.session, spec.Table); err != nil {
		return nil, db.blame(err)
	}
	names := make([]string, len(p.copied))
	for i, one := range p.copied {
		names[i] = one.Name
	}
	return openSide(ctx, db, spec, names, p.key)
}

// completeKeys spells each suspect's key for the side on which it was not found.
func (p *pair) completeKeys(suspects []*suspect) {
	for _, one := range suspects {
		switch {
		case one.keys[sourceSide] == "":
			one.keys[sourceSide] = p.respell(one.keys[copySide], p.sourceText)
		case one.keys[copySide] == "":
			one.keys[copySide] = p.respell(one.keys[sourceSide], func(index int, text []byte) ([]byte, error) { return p.copied[index].Stored(text) })
		}
	}
}

// respell returns no key if one of its values has no spelling.
func (p *pair) respell(key packedKey, spell func(index int, text []byte) ([]byte, error)) packedKey {
	var packed []byte
	for place, value := range key.values() {
		if value.State == codec.Present {
			var err error
			if value.Text, err = spell(p.key[place], value.Text); err != nil {
				return ""
			}
		}
		packed = appendPacked(packed, value)
	}
	return packedKey(packed)
}

// sourceText spells a value of the copy as an event would.
func (p *pair) sourceText(index int, text []byte) ([]byte, error) {
	ours, theirs := p.sides[sourceSide].columns[index], p.sides[copySide].columns[index]
	guess := []byte(guessSourceText(p.described[index].Base, string(text)))
	if bytes.Equal(ours.appendCanonical(nil, guess), theirs.appendCanonical(nil, text)) {
		return guess, nil
	}
	return text, nil
}
