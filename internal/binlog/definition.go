package binlog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cdc/internal/fault"
	"cdc/internal/schema"
	"cdc/internal/sqldb"
)

// Action is what a foreign key does to the rows that refer to one that changes.
type Action string

// The actions that change rows. RESTRICT and NO ACTION are the empty one.
const (
	Follows  Action = "CASCADE"
	SetsNull Action = "SET NULL"
)

// Cascade is a foreign key that changes its table's rows. InnoDB does that by itself, and the log does not show it.
type Cascade struct {
	Table, Parent schema.Name
	Columns       []string `json:",omitempty"` // empty where the statement did not list them
	ParentColumns []string `json:",omitempty"`
	OnDelete      Action   `json:",omitempty"`
	OnUpdate      Action   `json:",omitempty"`
}

func (c Cascade) String() string {
	text := fmt.Sprintf("%s references %s", c.Table, c.Parent)
	if c.OnDelete != "" {
		text += " ON DELETE " + string(c.OnDelete)
	}
	if c.OnUpdate != "" {
		text += " ON UPDATE " + string(c.OnUpdate)
	}
	return text
}

// cascadesOf finds the foreign keys in the rest of a statement, and takes none of it.
func (p *parser) cascadesOf(table schema.Name) (found []Cascade) {
	// A parent without a database is in that of the table, not that of the session.
	scout := parser{p.in, &Statement{database: table.Schema, fold: p.statement.fold}}
	var columns []string
	for in := &scout.in; in.more(); {
		switch word := in.next(); {
		case word.is("FOREIGN"):
			for in.more() && !in.ahead.is("(", ",") {
				in.next()
			}
			columns = in.nameList()
		case word.is("REFERENCES"):
			cascade := Cascade{Table: table, Columns: columns, Parent: scout.table(), ParentColumns: in.nameList()}
			if cascade.readActions(in); cascade.OnDelete != "" || cascade.OnUpdate != "" {
				found = append(found, cascade)
			}
			columns = nil
		case word.is(","):
			columns = nil
		}
	}
	return found
}

func (t *tokens) nameList() (names []string) {
	for more := t.accept("("); more; more = t.next().is(",") {
		names = append(names, t.next().text)
	}
	return names
}

func (c *Cascade) readActions(in *tokens) {
	if in.accept("MATCH") {
		in.next()
	}
	for in.accept("ON") {
		action := &c.OnUpdate
		if in.next().is("DELETE") {
			action = &c.OnDelete
		}
		switch {
		case in.accept("CASCADE"):
			*action = Follows
		case in.accept("SET", "NULL"), in.accept("SET", "DEFAULT"):
			*action = SetsNull
		default:
			in.skip("RESTRICT", "NO", "ACTION")
		}
	}
}

// Definition is what only SHOW CREATE TABLE tells a user who may just read.
type Definition struct {
	Cascades  []Cascade `json:"-"`
	JSON      []string  `json:"-"`          // the columns that MariaDB checks to be JSON
	Denied    bool      `json:"-"`          // the user may read only some of its columns, or none, so all else is empty
	Versioned bool      `json:",omitempty"` // it has MariaDB's system versioning
	RowEnd    string    `json:",omitempty"` // as for Table.SetVersioned
	Volatile  bool      `json:",omitempty"` // its engine has no transactions, so a snapshot does not hold it still
}

// Definition reads a table's definition. It is empty if the table is gone.
func (s *Server) Definition(ctx context.Context, table schema.Name) (Definition, error) {
	var text string
	err := s.db.QueryRowContext(ctx, "SHOW CREATE TABLE "+sqldb.MySQL.Quote(table.Schema, table.Name)).Scan(new(string), &text)
	if err = sqldb.Classify(err); err != nil && errorNumber(err) != errNoSuchTable && fault.StatusOf(err) != fault.Usage {
		return Definition{}, err
	}
	definition := parseDefinition(text, table, s.Fold)
	definition.Denied = errorNumber(err) == errTableDenied
	return definition, nil
}

// Lacks reports whether the server says that there is no such table. It does not say so to a user who could not read it.
func (s *Server) Lacks(ctx context.Context, table schema.Name) (bool, error) {
	_, err := s.db.ExecContext(ctx, "SELECT 1 FROM "+sqldb.MySQL.Quote(table.Schema, table.Name)+" LIMIT 0")
	if sqldb.FromServer(err) {
		return errorNumber(err) == errNoSuchTable, nil
	}
	return false, sqldb.Classify(err)
}

func parseDefinition(text string, table schema.Name, fold func(string) string) Definition {
	p := parser{newTokens(text, 0), &Statement{fold: fold}}
	d := Definition{Cascades: p.cascadesOf(table)}
	for in := &p.in; in.more(); {
		switch {
		case in.accept("CHECK", "(", "json_valid", "("):
			if column := in.next(); in.accept(")", ")") {
				d.JSON = append(d.JSON, column.text)
			}
		case in.accept("PERIOD", "FOR", "SYSTEM_TIME"):
			if columns := in.nameList(); len(columns) == 2 {
				d.RowEnd = columns[1]
			}
		case in.accept("WITH", "SYSTEM", "VERSIONING"):
			d.Versioned = true
		case in.accept("ENGINE", "="):
			d.Volatile = !in.next().is("InnoDB", "ROCKSDB")
		default:
			in.next()
		}
	}
	return d
}

// Cascades returns those of the tables in these databases, and of the tables elsewhere that they lead back to.
func (s *Server) Cascades(ctx context.Context, databases []string) (cascades []Cascade, err error) {
	var tables []schema.Name
	for _, database := range databases {
		table := schema.Name{Schema: database}
		err := s.db.Each(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND engine = 'InnoDB' ORDER BY 1",
			[]any{database}, []any{&table.Name}, func() { tables = append(tables, table) })
		if err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(tables); i++ {
		definition, err := s.Definition(ctx, tables[i])
		if err != nil {
			return nil, err
		}
		for _, cascade := range definition.Cascades {
			if cascades = append(cascades, cascade); !slices.Contains(tables, cascade.Parent) {
				tables = append(tables, cascade.Parent)
			}
		}
	}
	return cascades, nil
}

// Fold spells a table's or a database's name as the log's are given.
func (s *Server) Fold(name string) string {
	if s.FoldsNames {
		return strings.ToLower(name)
	}
	return name
}
