package binlog

import (
	"slices"
	"strings"
)

// ColumnChange is what an ALTER TABLE does to one column.
type ColumnChange struct {
	From     string // empty for a column that is added
	To       string // empty for one that is dropped
	TypeName string // the first word of its definition, in lower case; empty if it was only renamed or dropped
	Fill     Fill   // of one that is added
}

// alteration gathers the clauses of one ALTER TABLE.
type alteration struct {
	*parser
	effect  Effect
	others  []Effect // on a second table, or the rename, which comes last
	altered []string // the columns whose defaults it may set
}

func (p *parser) alter() {
	p.in.skip("ONLINE")
	ignores := p.in.accept("IGNORE")
	p.in.skip("ONLINE")
	if !p.in.accept("TABLE") {
		return
	}
	p.in.accept("IF", "EXISTS")
	a := alteration{parser: p, effect: Effect{Kind: Alters, Table: p.table()}}
	a.effect.Cascades = p.cascadesOf(a.effect.Table)
	if ignores {
		a.doubt("ALTER IGNORE drops the rows that do not fit")
	}
	if p.in.skip("NOWAIT"); p.in.accept("WAIT") {
		p.in.next()
	}
	for more := p.in.more(); more; more = p.in.accept(",") {
		a.clause()
		// Table options and partitioning follow a clause without a comma. An engine may keep no rows, or keep them elsewhere.
		a.checkOptions(p.in.untilComma())
	}
	// MariaDB lets another clause give an added column another default.
	for i, change := range a.effect.Columns {
		if slices.ContainsFunc(a.altered, func(name string) bool { return strings.EqualFold(name, change.To) }) {
			a.effect.Columns[i].Fill = Fill{}
		}
	}
	p.add(a.effect)
	p.statement.Effects = append(p.statement.Effects, a.others...)
}

func (a *alteration) doubt(reason string) {
	if a.effect.Doubt == "" {
		a.effect.Doubt = reason
	}
}

func (a *alteration) checkOptions(rest []token) {
	at := slices.IndexFunc(rest, func(t token) bool { return t.is("ENGINE") })
	if at >= 0 && !slices.ContainsFunc(rest[at:min(at+3, len(rest))], func(t token) bool { return strings.EqualFold(t.text, "InnoDB") }) {
		a.doubt("its engine was changed")
	}
}

// indexWords follow ADD or DROP where that is not of a column. All are reserved, so none is a bare column's name.
var indexWords = []string{"INDEX", "KEY", "UNIQUE", "PRIMARY", "FULLTEXT", "SPATIAL", "CHECK", "CONSTRAINT", "FOREIGN"}

// harmlessWords begin the clauses that leave every stored value as it is.
var harmlessWords = []string{
	"ALGORITHM", "LOCK", "FORCE", "ENABLE", "DISABLE", "COMMENT", "AUTO_INCREMENT", "ENGINE", "ROW_FORMAT", "KEY_BLOCK_SIZE",
	"DEFAULT", "CHARACTER", "CHARSET", "COLLATE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "COMPRESSION", "ENCRYPTION",
	"PARTITION", "REMOVE", "COALESCE", "ANALYZE", "OPTIMIZE", "REBUILD", "CHECK",
}

func (a *alteration) clause() {
	switch in := &a.in; {
	case in.ahead.is(harmlessWords...):
	case in.accept("ALTER"):
		a.altered = append(a.altered, a.columnName())
	case in.accept("ADD"):
		a.addClause()
	case in.accept("DROP"):
		a.dropClause()
	case in.accept("CHANGE"):
		from := a.columnName()
		a.redefine(from, in.next().text)
	case in.accept("MODIFY"):
		name := a.columnName()
		a.redefine(name, name)
	case in.accept("RENAME"):
		a.renameClause()
	case in.accept("CONVERT", "TO"):
		a.doubt("its character set was converted")
	case in.ahead.is("EXCHANGE", "CONVERT"):
		const reason = "a partition's rows were moved between it and another table"
		a.doubt(reason)
		if in.skipPast("TABLE") {
			a.others = append(a.others, Effect{Kind: Alters, Table: a.table(), Doubt: reason})
		}
	case in.ahead.is("TRUNCATE"):
		a.doubt("a partition was truncated")
	default:
		a.doubt("an ALTER TABLE may have changed its rows")
	}
}

func (a *alteration) columnName() string {
	a.in.skip("COLUMN")
	if a.in.accept("IF", "EXISTS") || a.in.accept("IF", "NOT", "EXISTS") {
		a.in.skip("COLUMN")
	}
	return a.in.next().text
}

func (a *alteration) change(change ColumnChange) { a.effect.Columns = append(a.effect.Columns, change) }

func (a *alteration) addClause() {
	in := &a.in
	switch {
	case in.ahead.is(indexWords...), in.ahead.is("PARTITION"), in.accept("VECTOR", "INDEX"):
		return
	case in.accept("SYSTEM", "VERSIONING"), in.accept("PERIOD", "FOR"):
		a.doubt("its versioning was changed")
		return
	}
	in.skip("COLUMN")
	in.accept("IF", "NOT", "EXISTS")
	a.addColumns()
}

// addColumns reads one definition, or a list of them in brackets.
func (a *alteration) addColumns() {
	in := &a.in
	inList := in.accept("(")
	for more := true; more; more = inList && in.accept(",") {
		if in.ahead.is(indexWords...) || in.accept("PERIOD", "FOR") {
			in.untilComma()
			continue
		}
		name := in.next().text
		typeName := strings.ToLower(in.ahead.text)
		definition := in.untilComma()
		a.checkOptions(definition)
		a.change(ColumnChange{To: name, TypeName: typeName, Fill: fillOf(definition)})
	}
	in.accept(")")
}

func (a *alteration) dropClause() {
	switch in := &a.in; {
	case in.ahead.is(indexWords...):
	case in.ahead.is("PARTITION"):
		a.doubt("a partition was dropped")
	case in.accept("SYSTEM", "VERSIONING"), in.accept("PERIOD", "FOR"):
		a.doubt("its versioning was changed")
	default:
		a.change(ColumnChange{From: a.columnName()})
	}
}

func (a *alteration) renameClause() {
	switch in := &a.in; {
	case in.ahead.is("INDEX", "KEY"):
	case in.ahead.is("COLUMN"):
		from := a.columnName()
		in.skip("TO")
		a.change(ColumnChange{From: from, To: in.next().text})
	default:
		in.skip("TO", "AS", "=")
		a.others = append(a.others, Effect{Kind: Renames, Table: a.effect.Table, To: a.table()})
	}
}

func (a *alteration) redefine(from, to string) {
	typeName := strings.ToLower(a.in.ahead.text)
	definition := a.in.untilComma()
	a.checkOptions(definition)
	if contains(definition, "AS") {
		a.doubt("its generated column " + to + " was defined anew")
	}
	a.altered = append(a.altered, to)
	a.change(ColumnChange{From: from, To: to, TypeName: typeName})
}
