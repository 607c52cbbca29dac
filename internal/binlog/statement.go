package binlog

import (
	"slices"

	"cdc/internal/schema"
)

// Statement is SQL in the log: DDL, or a write from a session that does not log rows.
// It does not give out its text, which may hold a password.
type Statement struct {
	Effects []Effect // in the order in which they happen
	Writes  bool     // it may have changed rows, which the log then lacks
	Offset  uint64   // of the event in its file

	database string // the session's
	start    tokens
	fold     func(string) string
}

// EffectKind is what a statement does to a table.
type EffectKind int

// The kinds of effect.
const (
	Creates EffectKind = iota
	Alters
	Renames
	Truncates
	Drops
	DropsDatabase // Table has only its Schema
)

// Effect is one thing that a statement does to one table.
type Effect struct {
	Kind  EffectKind
	Table schema.Name
	To    schema.Name // for Renames

	// These are for Alters, and the first two for Creates.
	Cascades []Cascade      // that it adds
	Columns  []ColumnChange // which happen at once, so that two columns can swap names
	Doubt    string         // how it may have changed stored values in a way that no catalog shows; empty if it cannot have
}

// MayTouch reports whether the statement ran in a database or names it.
func (s *Statement) MayTouch(database string) bool {
	if s.database == database {
		return true
	}
	for in := s.start; in.more(); {
		if name := in.next(); name.isName() && in.ahead.is(".") && s.fold(name.text) == database {
			return true
		}
	}
	return false
}

// parser finds a statement's effects. The server has run it, so it is valid, and only its outline matters.
type parser struct {
	in        tokens
	statement *Statement
}

func parseStatement(text, database string, sqlMode uint64, fold func(string) string) *Statement {
	s := &Statement{database: fold(database), start: newTokens(text, sqlMode), fold: fold}
	p := parser{s.start, s}
	for p.in.accept("SET", "STATEMENT") {
		p.in.skipPast("FOR")
	}
	switch verb := p.in.next(); {
	case verb.is("CREATE"):
		p.create()
	case verb.is("ALTER"):
		p.alter()
	case verb.is("DROP"):
		p.drop()
	case verb.is("RENAME"):
		p.rename()
	case verb.is("TRUNCATE"):
		p.in.skip("TABLE")
		p.add(Effect{Kind: Truncates, Table: p.table()})
	case verb.is("REPAIR"):
		p.in.skip("NO_WRITE_TO_BINLOG", "LOCAL", "TABLE", "TABLES")
		p.eachTable(Effect{Kind: Alters, Doubt: "it was repaired"})
	case verb.is("ANALYZE"): // MariaDB's ANALYZE UPDATE also runs the update
		s.Writes = !p.in.ahead.is("TABLE", "TABLES", "NO_WRITE_TO_BINLOG", "LOCAL")
	case verb.kind != endToken:
		s.Writes = !verb.is("GRANT", "REVOKE", "SET", "FLUSH", "OPTIMIZE", "INSTALL", "UNINSTALL", "RELEASE")
	}
	return s
}

func (p *parser) add(effect Effect) { p.statement.Effects = append(p.statement.Effects, effect) }

func (p *parser) table() schema.Name {
	name := schema.Name{Schema: p.statement.database}
	if !p.in.ahead.is(".") {
		name.Name = p.statement.fold(p.in.next().text)
	}
	if p.in.accept(".") {
		if name.Name != "" {
			name.Schema = name.Name
		}
		name.Name = p.statement.fold(p.in.next().text)
	}
	return name
}

func (p *parser) eachTable(effect Effect) {
	for more := true; more; more = p.in.accept(",") {
		effect.Table = p.table()
		p.add(effect)
	}
}

func (p *parser) dropDatabase() {
	p.add(Effect{Kind: DropsDatabase, Table: schema.Name{Schema: p.statement.fold(p.in.next().text)}})
}

// index is CREATE INDEX or DROP INDEX, either of which may change which index is the key.
func (p *parser) index() {
	if p.in.skipPast("ON") {
		p.add(Effect{Kind: Alters, Table: p.table()})
	}
}

func (p *parser) create() {
	replaces := p.in.accept("OR", "REPLACE")
	p.in.skip("ONLINE", "OFFLINE", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	switch what := p.in.next(); {
	case what.is("INDEX"):
		p.index()
	case what.is("DATABASE", "SCHEMA") && replaces:
		p.dropDatabase()
	case what.is("TABLE"):
		p.in.accept("IF", "NOT", "EXISTS")
		table := p.table()
		if replaces {
			p.add(Effect{Kind: Drops, Table: table})
		}
		a := alteration{parser: p, effect: Effect{Kind: Creates, Table: table, Cascades: p.cascadesOf(table)}}
		if list := p.in; list.accept("(") && !list.ahead.is("LIKE", "SELECT") {
			a.addColumns()
		}
		p.add(a.effect)
		// Where rows are logged, the server writes the statement anew without its SELECT.
		p.statement.Writes = p.in.skipPast("SELECT")
	}
}

func (p *parser) drop() {
	switch what := p.in.next(); {
	case what.is("INDEX"):
		p.index()
	case what.is("DATABASE", "SCHEMA"):
		p.in.accept("IF", "EXISTS")
		p.dropDatabase()
	case what.is("TABLE", "TABLES"):
		p.in.accept("IF", "EXISTS")
		p.eachTable(Effect{Kind: Drops})
	}
}

func (p *parser) rename() {
	if !p.in.next().is("TABLE", "TABLES") {
		return
	}
	p.in.accept("IF", "EXISTS")
	for more := true; more; more = p.in.accept(",") {
		from := p.table()
		p.in.skipPast("TO")
		p.add(Effect{Kind: Renames, Table: from, To: p.table()})
	}
}

func contains(tokens []token, words ...string) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return t.is(words...) })
}
