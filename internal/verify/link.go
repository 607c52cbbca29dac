package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/apply"
	"cdc/internal/capture"
	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// ends says where the source and the copy are.
type ends struct {
	source, copied sqldb.DSN
	maps           []string
	rowsPerSecond  int // from the source; zero for no limit
}

// link is the connections to the source and the copy.
type link struct {
	source, copied *database
	catalog        *sqldb.DB // of the copy, for apply
	maps           []string
	isMirror       bool
}

func (e ends) connect(ctx context.Context, c *capture.Capture) (_ *link, err error) {
	l := &link{maps: e.maps, isMirror: c.Config.Settings.Mirror}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if l.source, err = connect(ctx, "source", e.source, e.rowsPerSecond); err != nil {
		return nil, err
	}
	if err := checkSource(c, l.source); err != nil {
		return nil, err
	}
	if l.copied, err = connect(ctx, "copy", e.copied, 0); err != nil {
		return nil, err
	}
	l.catalog, err = e.copied.OpenSource(ctx)
	return l, l.copied.blame(err)
}

func (l *link) close() {
	for _, db := range []*database{l.source, l.copied} {
		if db != nil {
			db.session.Close()
		}
	}
	if l.catalog != nil {
		_ = l.catalog.Close() // it has only read
	}
}

func checkSource(c *capture.Capture, source *database) error {
	bound, found := c.Config.Source, source.session.Identity
	if c.Config.Command == capture.Listen && source.engine.followsFailover() {
		found.ID = bound.ID
	}
	if found == bound {
		return nil
	}
	return fault.New(fault.Usage, "%s is not the source of capture %s, which is database %s of server %s", source.session.DSN, c.Name, bound.Database, bound.ID).
		Hint("leave out --dsn, or give the one that the capture runs with")
}

// findCopy looks at the copy's catalog anew, and finds a table there as apply would.
func (l *link) findCopy(ctx context.Context, table capture.Covered, columns []schema.Column) (*apply.CopyTable, error) {
	copies, err := apply.OpenCopy(ctx, l.catalog, l.maps)
	if err != nil {
		return nil, err
	}
	defer copies.Close()
	found, err := copies.Table(ctx, l.source.session.Identity, schema.Name{Schema: table.Schema, Name: table.Table}, columns)
	return found, l.copied.blame(err)
}

// checkApart refuses to compare a table with itself, which would always be equal.
func (l *link) checkApart(p *pair) error {
	source, copied := p.tables[sourceSide], p.tables[copySide]
	if copied != nil && l.source.session.Identity == l.copied.session.Identity && source.Schema == copied.Schema && source.Name == copied.Name {
		return fault.New(fault.Usage, "the copy is the source itself").Hint("give --to the DSN that cdc apply writes to, and the same --map")
	}
	return nil
}

// checkVisible refuses to take a column of the copy for its own, where it may be one that the source hides from this user.
func (l *link) checkVisible(ctx context.Context, p *pair) error {
	if copied := p.tables[copySide]; copied == nil || len(copied.Columns) == len(p.names) {
		return nil
	}
	hides, err := l.source.engine.hidesColumns(ctx, l.source.session, p.tables[sourceSide])
	if hides {
		err = fault.New(fault.Usage, "this user may not read all of its columns, and the copy has more than it may").
			Hint("connect with --dsn as a user who has SELECT on the whole table")
	}
	return l.source.blame(err)
}

// checkUnmerged refuses a copy that also holds another table's rows. They would count as extra, and --repair would delete them.
func (l *link) checkUnmerged(ctx context.Context, p *pair, all []capture.Covered) error {
	for _, other := range all {
		isSame := other.Schema == p.covered.Schema && other.Table == p.covered.Table
		isMapped := slices.ContainsFunc(l.maps, func(rule string) bool { return containsFold(rule, other.Table) })
		// Only a namesake, or a table that a rule names, can be merged. That spares the others a look at the catalog.
		if isSame || other.LeftOut != "" || !isMapped && !strings.EqualFold(other.Table, p.copyName.Table) {
			continue
		}
		copied, err := l.findCopy(ctx, other, nil)
		if err != nil {
			return err
		}
		if copied.Name.Schema == p.copyName.Schema && copied.Name.Name == p.copyName.Table {
			return fault.New(fault.Usage, "%s also holds the rows of %s, and merged tables cannot be compared", p.copyName, nameOf(other)).
				Hint("name the other tables with --table")
		}
	}
	return nil
}

func containsFold(rule, name string) bool {
	return strings.Contains(strings.ToLower(strings.ReplaceAll(rule, `""`, `"`)), strings.ToLower(name))
}

func nameOf(table capture.Covered) sqldb.Name {
	return sqldb.Name{Schema: table.Schema, Table: table.Table}
}

// inTable names the table in an error.
func inTable(name sqldb.Name, err error) error { return fmt.Errorf("table %s: %w", name, err) }
